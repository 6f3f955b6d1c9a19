"""The paper's second training stage: a LoRA for SD1.5, the style-token adapter, or both."""

import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import Tensor

from ..errors import MStyleWarning, TrainingError
from ..io.tensors import write_tensors
from ..models.clip import ClipFeatures, load_clip
from ..models.dino import load_dino
from ..models.ip_adapter import Adapter, load_adapter, save_adapter
from ..models.sam import load_sam
from ..models.stable_diffusion import load_sd15
from ..ops.torch_state import create_generator
from ..settings import PROCESS_TIMEOUT
from ..stages.redraw.tokens import Steering, encode_blank_image, encode_style_images
from ..stages.redraw.unet import Context, prepare_unet
from ..stages.subject.stage import find_subject
from .latents import Encoders, Latents, encode_images, encode_text
from .loop import SAVE_EVERY, Task, check_run_directory, run_training
from .pictures import CaptionedImage, compute_fingerprint
from .recipes import StyleRecipe

LORA_TARGETS = ["to_q", "to_k", "to_v", "to_out.0"]
SHEET_STEPS = 12


class StyleTask(Task):
    def __init__(self, pipeline: Any, adapter: Adapter | None, recipe: StyleRecipe, data: Latents) -> None:
        from diffusers import DDIMScheduler
        from peft import LoraConfig

        super().__init__()
        self.recipe, self.data, self.adapter = recipe, data, adapter
        self.unet, self.vae = pipeline.unet.requires_grad_(False), pipeline.vae.requires_grad_(False)
        self.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
        if recipe.lora:
            self.unet.add_adapter(LoraConfig(r=recipe.rank, lora_alpha=recipe.alpha, target_modules=LORA_TARGETS))
        if adapter is not None:
            adapter.requires_grad_(True).train()
        for weight in self.parameters():
            if weight.requires_grad:
                weight.data = weight.data.float()
        if recipe.checkpointing:
            self.unet.enable_gradient_checkpointing()

    def _predict_noise(self, noisy: Tensor, timestep: Tensor, text: Tensor, clip: tuple[Tensor, ...]) -> Tensor:
        context: Tensor | Context = text
        if self.adapter is not None:
            layers = self.adapter(self.adapter.image_proj(ClipFeatures(*clip[:2]), clip[2]))
            context = Context(text, [Steering(*layer) for layer in layers], range(len(noisy)))
        return self.unet(noisy, timestep, context).sample.float()

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        latent, noise, timestep, text, weights = batch[:5]
        error = (
            self._predict_noise(self.scheduler.add_noise(latent, noise, timestep), timestep, text, batch[5:]) - noise
        )
        sample_losses = (error.square().mean(1, keepdim=True) * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3))
        return {"noise": sample_losses.mean()}

    def render_sample_sheet(self) -> Tensor:
        """Return a training image beside two images sampled with its caption and tokens."""
        latent, _, _, text, _, *clip = (x[None].to(self.unet.device) for x in self.data[0])
        latents = [latent]
        self.scheduler.set_timesteps(SHEET_STEPS)
        for seed in range(2):
            x = torch.randn(latent.shape, generator=create_generator(seed)).to(latent)
            for timestep in self.scheduler.timesteps:
                x = self.scheduler.step(self._predict_noise(x, timestep, text, tuple(clip)), timestep, x).prev_sample
            latents.append(x)
        with torch.autocast(latent.device.type, enabled=False):  # the VAE can overflow in half precision
            return torch.cat([self.vae.decode(x / self.vae.config.scaling_factor).sample for x in latents], 3) / 2 + 0.5

    def export_weights(self, output_directory: Path) -> None:
        if self.recipe.lora:
            write_tensors(
                output_directory / "lora.safetensors", convert_to_kohya(self.unet, self.recipe.alpha), {"format": "pt"}
            )
        if self.adapter is not None:
            save_adapter(self.adapter, output_directory / "adapter.safetensors")


def convert_to_kohya(unet: Any, alpha: float) -> dict[str, Tensor]:
    """Return the LoRA in kohya's layout. diffusers' conversion would write the rank as alpha."""
    tensors = {}
    for name, layer in unet.named_modules():
        if hasattr(layer, "lora_A"):
            key = f"lora_unet_{name.replace('.', '_')}"
            tensors[f"{key}.lora_down.weight"] = layer.lora_A["default"].weight
            tensors[f"{key}.lora_up.weight"] = layer.lora_B["default"].weight
            tensors[f"{key}.alpha"] = torch.tensor(float(alpha))
    return tensors


def prepare_task(
    items: list[CaptionedImage], output_directory: Path, recipe: StyleRecipe, accelerator: Accelerator
) -> StyleTask:
    """Load the models and encode the images. The encoders are released on return."""
    if not (recipe.lora or recipe.tokens):
        raise TrainingError("With neither a LoRA nor style tokens there is nothing to train. Choose one.")
    check_run_directory(output_directory, recipe)
    device = accelerator.device
    pipeline = load_sd15("StableDiffusionPipeline", recipe.checkpoint, recipe.config)
    pipeline.vae.to(device), pipeline.text_encoder.to(device)
    adapter, clip = load_adapter(recipe.adapter) if recipe.tokens else None, None
    with torch.no_grad():
        unconditional = {"text": encode_text(pipeline, "").cpu()}
        if adapter is not None:
            encoder = load_clip(recipe.clip_vision).to(device)
            prepare_unet(pipeline.unet, adapter)
            clip = partial(encode_style_images, encode=encoder, adapter=adapter)
            unconditional |= {name: value[0] for name, value in encode_blank_image(encoder, adapter)._asdict().items()}
    # Loaded on first use, as a resumed run needs neither model.
    get_subject_finder = cache(
        lambda: partial(find_subject, sam=load_sam().to(device), saliency=load_dino().to(device))
    )
    encoders = Encoders(pipeline, clip, (lambda image: get_subject_finder()(image)) if recipe.masks else None)
    with accelerator.main_process_first(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No subject", MStyleWarning)  # many artworks are landscapes
        files = encode_images(items, encoders, recipe.crop, output_directory / "cache" / recipe.compute_cache_key())
    pipeline.unet.to({"fp16": torch.float16, "bf16": torch.bfloat16}.get(accelerator.mixed_precision, torch.float32))
    torch.manual_seed(recipe.seed)
    data = Latents(files, unconditional, recipe.batch * accelerator.num_processes, recipe.seed)
    return StyleTask(pipeline, adapter, recipe, data)


def train_style(
    items: list[CaptionedImage],
    output_directory: Path,
    recipe: StyleRecipe,
    *,
    precision: str | None = None,
    save_every: int = SAVE_EVERY,
) -> None:
    """Write lora.safetensors and adapter.safetensors. `precision` is no, fp16 or bf16; by default half on a GPU."""
    if precision is None and torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    recipe = replace(
        recipe, fingerprint=compute_fingerprint([item.path for item in items], captions=(i.caption for i in items))
    )
    accelerator = Accelerator(
        mixed_precision=precision, kwargs_handlers=[InitProcessGroupKwargs(timeout=PROCESS_TIMEOUT)]
    )
    task = prepare_task(items, output_directory, recipe, accelerator)
    run_training(task, task.data, recipe, output_directory, save_every, accelerator)
