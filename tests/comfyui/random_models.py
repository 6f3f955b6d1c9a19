"""Seeded random-weight diffusion models in the files' real layouts, small enough for a CPU.

They keep the channel counts from which ComfyUI detects a model's family, but use the same count at every level.
"""

import json
import math
import zlib
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import save_file

from mstyle_core.models.clip import ClipFeatures

UNET_OPTIONS = dict(
    image_size=32,
    in_channels=4,
    model_channels=320,
    use_spatial_transformer=True,
    legacy=False,
    dtype=torch.float32,
    device="meta",
)
SD15 = UNET_OPTIONS | dict(
    num_res_blocks=[2] * 4,
    channel_mult=[1] * 4,
    context_dim=768,
    num_heads=8,
    transformer_depth=[1] * 6 + [0] * 2,
    transformer_depth_middle=1,
)
LORA_TARGET = "up_blocks_3_attentions_2_transformer_blocks_0_attn2_to_v"


def create_random_weights(module, prefix=""):
    """Return random values for every float tensor of `module`. Zero-initialised layers would pass any comparison."""
    tensors = {}
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            values = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
            if tensor.ndim > 1:
                values *= 0.8 / math.sqrt(tensor[0].numel())
            else:
                values = values * 0.05 + name.endswith("weight")
            tensors[prefix + name] = values.half()
    return tensors


def write_sd15(checkpoint: Path, controlnet: Path, lora: Path):
    import comfy.ops
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.models.autoencoder import AutoencoderKL
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
    from comfy.sd1_clip import SDClipModel

    options = SD15 | dict(transformer_depth_output=[1] * 9 + [0] * 3, operations=comfy.ops.disable_weight_init)
    vae = dict(double_z=True, z_channels=4, resolution=256, in_channels=3, out_ch=3, ch=128, ch_mult=[1, 2, 4, 4])
    vae |= dict(num_res_blocks=2, attn_resolutions=[], dropout=0.0)
    tensors = create_random_weights(UNetModel(out_channels=4, **options), "model.diffusion_model.")
    tensors |= create_random_weights(AutoencoderKL(ddconfig=vae, embed_dim=4), "first_stage_model.")
    tensors |= create_random_weights(SDClipModel().transformer.text_model, "cond_stage_model.transformer.text_model.")
    generator = torch.Generator().manual_seed(0)
    adapter = {
        f"lora_unet_{LORA_TARGET}.lora_down.weight": torch.randn(4, 768, generator=generator) / 4,
        f"lora_unet_{LORA_TARGET}.lora_up.weight": torch.randn(320, 4, generator=generator) / 2,
        f"lora_unet_{LORA_TARGET}.alpha": torch.tensor(2.0),
    }
    for path, content in (
        (checkpoint, tensors),
        (controlnet, create_random_weights(ControlNet(hint_channels=3, **options))),
        (lora, adapter),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(content, path)


def write_diffusers_configs(directory: Path, comfyui: Path):
    """Write the configs that diffusers would download for the files of `write_sd15`."""
    from diffusers import AutoencoderKL, ControlNetModel, EulerDiscreteScheduler, UNet2DConditionModel
    from transformers import CLIPTextConfig

    shape = dict(
        block_out_channels=(320,) * 4,
        layers_per_block=2,
        cross_attention_dim=768,
        attention_head_dim=8,
        down_block_types=("CrossAttnDownBlock2D",) * 3 + ("DownBlock2D",),
    )
    with torch.device("meta"):
        components = {
            "unet": UNet2DConditionModel(up_block_types=("UpBlock2D",) + ("CrossAttnUpBlock2D",) * 3, **shape),
            "controlnet": ControlNetModel(**shape),
            "vae": AutoencoderKL(
                block_out_channels=(128, 256, 512, 512),
                down_block_types=("DownEncoderBlock2D",) * 4,
                up_block_types=("UpDecoderBlock2D",) * 4,
                layers_per_block=2,
            ),
        }
    components["scheduler"] = EulerDiscreteScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
    for name, component in components.items():
        component.save_config(directory / name)
    CLIPTextConfig.from_json_file(comfyui / "comfy" / "sd1_clip_config.json").save_pretrained(
        directory / "text_encoder"
    )
    load_tokenizer(comfyui).save_pretrained(directory / "tokenizer")
    index = {
        name: ["diffusers", type(component).__name__] for name, component in components.items() if name != "controlnet"
    }
    index |= {"text_encoder": ["transformers", "CLIPTextModel"], "tokenizer": ["transformers", "CLIPTokenizer"]}
    (directory / "model_index.json").write_text(json.dumps(index | {"_class_name": "StableDiffusionPipeline"}))


def create_sdxl():
    """Return a MODEL and a CONTROL_NET of the SDXL family, with the depths of its smallest member, Segmind Vega."""
    import comfy.controlnet
    import comfy.ops
    import comfy.sd
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

    options = UNET_OPTIONS | dict(
        num_res_blocks=[2, 2, 2],
        channel_mult=[1, 1, 1],
        context_dim=2048,
        num_head_channels=64,
        use_linear_in_transformer=True,
        num_classes="sequential",
        adm_in_channels=2816,
        transformer_depth=[0, 0, 1, 1, 2, 2],
        transformer_depth_middle=1,
        transformer_depth_output=[0, 0, 0, 1, 1, 1, 2, 2, 2],
        operations=comfy.ops.disable_weight_init,
    )
    model = comfy.sd.load_diffusion_model_state_dict(create_random_weights(UNetModel(out_channels=4, **options)))
    return model, comfy.controlnet.load_controlnet_state_dict(
        create_random_weights(ControlNet(hint_channels=3, **options))
    )


def create_wan():
    """Return a MODEL of Wan 2.1, and the VAE that it shares with Qwen-Image. Their latents have a time axis."""
    import comfy.ops
    import comfy.sd
    from comfy.ldm.wan.model import WanModel
    from comfy.ldm.wan.vae import WanVAE

    shape = dict(dim=128, ffn_dim=128, num_heads=1, num_layers=1, operations=comfy.ops.disable_weight_init)
    vae = WanVAE(dim=8, z_dim=16, dim_mult=[1, 2, 4, 4], temperal_downsample=[False, True, True])
    return comfy.sd.load_diffusion_model_state_dict(create_random_weights(WanModel(**shape))), comfy.sd.VAE(
        create_random_weights(vae)
    )


def write_clip(path: Path, width=1280, projection=1024, layers=32):
    """Write a CLIP vision model, ViT-H by default."""
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    config = CLIPVisionConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        projection_dim=projection,
        num_hidden_layers=layers,
        num_attention_heads=16,
        patch_size=14,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.device("meta"):
        model = CLIPVisionModelWithProjection(config)
    save_file(create_random_weights(model), path)


def write_adapter(path: Path, plus=True, input_width=None, width=768, layer_width=320):
    """Write an IP-Adapter in the published layout, which is defined here independently of the code under test."""
    shapes = {f"ip_adapter.{index}.to_{x}_ip.weight": (layer_width, width) for index in range(1, 32, 2) for x in "kv"}
    if plus:
        projection_shapes = {
            "latents": (1, 16, width),
            "proj_in.weight": (width, input_width or 1280),
            "proj_out.weight": (width, width),
        }
        vectors = ["proj_in.bias", "proj_out.bias", "norm_out.weight", "norm_out.bias"]
        for index in range(4):
            matrices = {"0.to_q": (1, 1), "0.to_kv": (2, 1), "0.to_out": (1, 1), "1.1": (4, 1), "1.3": (1, 4)}
            projection_shapes |= {
                f"layers.{index}.{name}.weight": (a * width, b * width) for name, (a, b) in matrices.items()
            }
            vectors += [
                f"layers.{index}.{name}.{x}" for name in ("0.norm1", "0.norm2", "1.0") for x in ("weight", "bias")
            ]
    else:
        projection_shapes = {"proj.weight": (4 * width, input_width or 1024), "proj.bias": (4 * width,)}
        vectors = ["norm.weight", "norm.bias"]
    shapes |= {
        f"image_proj.{key}": shape for key, shape in (projection_shapes | dict.fromkeys(vectors, (width,))).items()
    }
    layout = SimpleNamespace(state_dict=lambda: {key: torch.empty(shape) for key, shape in shapes.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(create_random_weights(layout), path)
    return path


@torch.no_grad()
def create_colour_vae():
    """Return a VAE whose latents follow local colour and are centred on brown. A random VAE's are nearly constant."""
    from diffusers import AutoencoderKL

    blocks = dict(down_block_types=("DownEncoderBlock2D",) * 4, up_block_types=("UpDecoderBlock2D",) * 4)
    vae = AutoencoderKL(block_out_channels=(32,) * 4, norm_num_groups=1, scaling_factor=25.0, **blocks)
    for name, weight in vae.encoder.named_parameters():
        if "downsamplers" in name and weight.ndim == 4:
            torch.nn.init.dirac_(weight)
        elif "conv2" in name or "to_out" in name:
            weight.zero_()
        elif weight.ndim == 4:
            weight *= 3 * torch.nn.functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
    brown = torch.tensor([-0.25, -0.4, -0.55]).view(1, 3, 1, 1).expand(1, 3, 64, 64)
    vae.quant_conv.bias[:4] -= vae.encode(brown).latent_dist.mode().mean((0, 2, 3))
    return vae


def write_tiny_sd(directory: Path, comfyui: Path):
    """Write a diffusers model with SD's layout, an encoder and an adapter, small enough to train in a test."""
    from diffusers import DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    torch.manual_seed(0)
    narrow_options = dict(block_out_channels=(32,) * 4, norm_num_groups=4)
    text = CLIPTextConfig(hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=1)
    StableDiffusionPipeline(
        unet=UNet2DConditionModel(cross_attention_dim=64, attention_head_dim=2, **narrow_options),
        vae=create_colour_vae(),
        text_encoder=CLIPTextModel(text),
        tokenizer=load_tokenizer(comfyui),
        scheduler=DDIMScheduler(
            beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(directory / "sd")
    write_clip(directory / "clip.safetensors", 64, 64, 2)
    write_adapter(directory / "adapter.safetensors", input_width=64, width=64, layer_width=32)
    return {
        "checkpoint": str(directory / "sd"),
        "clip_vision": str(directory / "clip.safetensors"),
        "adapter": str(directory / "adapter.safetensors"),
    }


def load_tokenizer(comfyui: Path):
    from transformers import CLIPTokenizer

    return CLIPTokenizer.from_pretrained(comfyui / "comfy" / "sd1_tokenizer", model_max_length=77)


class StubEncoder:
    """A stub of ComfyUI's CLIP, in which each patch's features depend only on its colour."""

    model_type, image_size = "clip_vision_model", 224

    def __init__(self, width=1280, device="cpu"):
        self.load_device = torch.device(device)
        self.projection = torch.randn(3, width, generator=torch.Generator().manual_seed(0)).to(device)

    @cached_property
    def patcher(self):
        from comfy.model_patcher import ModelPatcher

        return ModelPatcher(torch.nn.Identity(), self.load_device, torch.device("cpu"))

    def __call__(self, image):
        patches = (torch.nn.functional.avg_pool2d(image, 14).flatten(2).mT @ self.projection).sin()
        return ClipFeatures(patches.mean(1)[:, :1024], torch.cat([patches.mean(1, keepdim=True), patches], 1))

    def run_model(self, pixels, intermediate_output):
        embedding, hidden = self(pixels)
        return None, hidden, embedding

    model = run_model  # the attribute that ComfyUI's interface requires
