"""Both painters on seeded random weights, loaded by the stock loaders and by diffusers."""

import sys
from dataclasses import asdict, replace

import huggingface_hub
import pytest
import random_models
import torch
from cases import mark_yardstick

import mstyle_core as ms
from mstyle_core.cli import app
from mstyle_core.settings import ADAPTER
from mstyle_core.stages.redraw.painter import Window
from mstyle_core.stages.redraw.plan import Box

SAMPLING = ms.Sampling(steps=3, denoise=0.6)
IMAGE = torch.rand(1, 3, 128, 128, generator=torch.Generator().manual_seed(0))
WINDOWS = [Window(0, Box(x, y, x + 64, y + 64), (128, 128)) for x, y in ((0, 0), (64, 32))]
JOB = ms.cut(IMAGE, WINDOWS), torch.linspace(0, 1, 64).expand(2, 1, 64, 64), WINDOWS, [11, 12]


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def create_comfy_painter(stock_nodes, sd):
    def create_painter(sampler="euler", strength=SAMPLING.control_strength, model=sd.model, batch=None):
        apply = stock_nodes.ControlNetApplyAdvanced().apply_controlnet
        prompts = apply(*sd.prompts, sd.control, IMAGE.movedim(1, -1), strength, 0, 1)
        painter = sys.modules["mstyle.nodes.host.sampler"].ComfyPainter
        return painter(model, *prompts, sd.vae, SAMPLING, sampler, "simple", batch)

    return create_painter


@pytest.fixture
def run_redraw(pack, sd, disc):
    def run_node(model=sd.model, prompts=sd.prompts, **options):
        settings = asdict(SAMPLING) | dict(seed=0, sampler_name="euler", scheduler="simple", resolution=128, tile=512)
        image = IMAGE[..., :64].movedim(1, -1)
        return pack.Redraw.execute(image, disc(128, 64, 20)[0], model, *prompts, sd.vae, **settings | options)[0]

    return run_node


@pytest.fixture
def small_token_files(tmp_path):
    random_models.write_clip(clip := tmp_path / "clip.safetensors", 64, 64, 2)
    return dict(adapter=random_models.write_adapter(tmp_path / "adapter.safetensors", input_width=64), clip_vision=clip)


def compute_max_difference(actual, expected):
    return (actual - expected).abs().max().item()


def test_painters_agree_with_lora_and_differ_without_controlnet(
    stock_nodes, sd, create_comfy_painter, sd15_files, config_directory
):
    checkpoint, controlnet, lora = sd15_files
    patched = stock_nodes.LoraLoaderModelOnly().load_lora_model_only(sd.model, lora.name, 0.7)[0]
    painter = ms.load_painter(checkpoint, controlnet, loras={lora: 0.7}, config=config_directory, sampling=SAMPLING)
    expected = painter(*JOB)
    assert compute_max_difference(create_comfy_painter(model=patched)(*JOB), expected) < 1e-3
    assert compute_max_difference(create_comfy_painter(model=patched, strength=0)(*JOB), expected) > 1e-2
    assert compute_max_difference(create_comfy_painter()(*JOB), expected) > 1e-2
    assert compute_max_difference(replace(painter, batch=2)(*JOB), expected) < 1e-3


@pytest.mark.parametrize("sampler", ["euler_ancestral", "dpmpp_2m_sde", *mark_yardstick("dpmpp_2m", "ddim")])
def test_batch_size_does_not_change_result(create_comfy_painter, sampler):
    batched = create_comfy_painter(sampler, batch=2)(*JOB)
    assert (
        compute_max_difference(batched[1:], create_comfy_painter(sampler, batch=1)(*(argument[1:] for argument in JOB)))
        < 1e-3
    )


def test_denoising_strength_follows_mask(create_comfy_painter, sd, monkeypatch):
    latents = []
    monkeypatch.setattr(sd.vae, "decode", lambda x: latents.append(x) or torch.zeros(1, 64, 64, 3))
    create_comfy_painter()(*JOB)
    change = (torch.cat(latents) - sd.vae.encode(JOB[0].movedim(1, -1))).abs().mean((0, 1, 2))
    assert change[0] < 1e-3 < change[3] < change[-1]


def test_conditioning_hint_equals_node_hint(stock_nodes, sd, run_redraw):
    hint = IMAGE[..., 64:].movedim(1, -1)
    prompts = stock_nodes.ControlNetApplyAdvanced().apply_controlnet(*sd.prompts, sd.control, hint, 0.6, 0, 1)
    node_hint_result = run_redraw(control_net=sd.control, hint=hint)
    assert torch.equal(run_redraw(prompts=prompts), node_hint_result)
    assert (
        compute_max_difference(run_redraw(control_net=sd.control, hint=hint, control_strength=0.3), node_hint_result)
        > 1e-3
    )
    assert prompts[0][0][1]["control"].cond_hint_original.shape == (1, 3, 128, 64)
    assert "denoise_mask_function" not in sd.model.model_options


def test_third_party_model_patch_applies(sd, run_redraw):
    patched = sd.model.clone()
    patched.set_model_attn2_output_patch(lambda attended, options: attended * 3)
    assert compute_max_difference(run_redraw(model=patched), run_redraw()) > 1e-3


def test_sdxl_redraws_and_mismatched_controlnet_is_rejected(sd, run_redraw):
    model, control = random_models.create_sdxl()
    prompts = [[[torch.randn(1, 77, 2048), {"pooled_output": torch.randn(1, 1280)}]] for _ in range(2)]
    assert (
        compute_max_difference(
            run_redraw(model, prompts, control_net=control, steps=1), run_redraw(model, prompts, steps=1)
        )
        > 1e-3
    )
    with pytest.raises(Exception, match=r"ControlNet is for SD1\.5, but the checkpoint is Segmind_Vega"):
        run_redraw(model, prompts, control_net=sd.control)


def test_temporal_model_redraws_crops_independently(pack):
    (model, vae), prompts = random_models.create_wan(), [[[torch.randn(1, 8, 4096), {}]] for _ in range(2)]
    painter = sys.modules["mstyle.nodes.host.sampler"].ComfyPainter(
        model, *prompts, vae, SAMPLING, "euler", "simple", 2
    )
    batched = painter(*JOB)
    assert batched.shape == JOB[0].shape
    assert compute_max_difference(batched[1:], painter(*(argument[1:] for argument in JOB))) < 1e-5
    assert compute_max_difference(batched[0], batched[1]) > 1e-2


def test_cli_redraw_changes_only_edge_band(sd15_files, small_token_files, config_directory, examples, tmp_path, disc):
    checkpoint, controlnet, lora = sd15_files
    ms.write_picture(tmp_path / "mask.png", subject := disc(300, 451, 90))
    common_options = ["paint", examples / "cat.jpg", "-s", examples / "starry-night.jpg", "--brushwork=0"]
    redraw_options = ["--redraw", "--checkpoint", checkpoint, "--controlnet", controlnet, "--lora", f"{lora}=0.5"]
    redraw_options += [
        "--config",
        config_directory,
        "--adapter",
        small_token_files["adapter"],
        "--clip-vision",
        small_token_files["clip_vision"],
        "--steps=1",
        "--resolution=128",
        "--subject",
        tmp_path / "mask.png",
    ]
    for name, extra_options in ("a.png", []), ("b.png", redraw_options):
        app(list(map(str, [*common_options, *extra_options, "-o", tmp_path / name])), standalone_mode=False)
    changed = (ms.read_picture(tmp_path / "a.png").image != ms.read_picture(tmp_path / "b.png").image).any(1, True)
    assert not changed[ms.edge_band(subject) == 0].any()
    assert changed[ms.edge_band(subject) == 1].float().mean() > 0.9


def test_offline_error_reports_connection(sd15_files, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for controlnet in (sd15_files[1], "lllyasviel/control_v11f1e_sd15_tile"):
        with pytest.raises(ms.MStyleError, match=r"cannot be reached\. Check the connection"):
            ms.load_painter(sd15_files[0], controlnet)


def test_painters_agree_with_style_tokens(
    pack, sd, vit_h, create_comfy_painter, sd15_files, token_files, config_directory, painting
):
    patched = pack.StyleTokens.execute(sd.model, painting.movedim(1, -1), ADAPTER, vit_h, weight=0.8)[0]
    unsteered = ms.load_painter(*sd15_files[:2], config=config_directory, sampling=SAMPLING)
    expected = unsteered.steered(painting, adapter=token_files[0], clip_vision=token_files[1], weight=0.8)(*JOB)
    assert compute_max_difference(create_comfy_painter(model=patched, batch=2)(*JOB), expected) < 1e-3
    assert compute_max_difference(unsteered(*JOB), expected) > 1e-2


def test_gpu_diffusers_painter_with_tokens_matches_cpu(
    gpu, sd15_files, config_directory, small_token_files, painting, cpu_results
):
    def run_painter(device):
        options = dict(config=config_directory, sampling=ms.Sampling(steps=1), device=device)
        painter = ms.load_painter(*sd15_files[:2], **options).steered(painting, **small_token_files)
        assert (painter.pipeline.dtype == torch.float16) == (device.type == "cuda")
        return painter(JOB[0][:1].to(device), JOB[1][:1].to(device), WINDOWS[:1], [11]).cpu()

    with gpu as device:
        result = run_painter(device)
        float32_painter = ms.load_painter(*sd15_files[:2], config=config_directory, device=device, precision="float32")
    assert float32_painter.pipeline.dtype == torch.float32
    if "painter" not in cpu_results:
        cpu_results["painter"] = run_painter(torch.device("cpu"))
    assert (result - cpu_results["painter"]).abs().mean() < 0.01


def test_encoder_is_loaded_once_for_all_styles(sd15_files, config_directory, small_token_files, painting, photo):
    painter = ms.load_painter(*sd15_files[:2], config=config_directory)
    first = painter.steered(painting, **small_token_files)
    small_token_files["clip_vision"].rename(small_token_files["clip_vision"].with_name("moved"))
    assert not torch.equal(painter.steered(photo, **small_token_files).steering[0].values, first.steering[0].values)


@pytest.mark.usefixtures("few_levels")
def test_check_command_writes_redraw_sheet(base_directory, sd15_files, config_directory, tmp_path, monkeypatch, disc):
    monkeypatch.setattr(sys.modules["mstyle_core.cli.check"], "PAIRS", {"astronaut": "mona-lisa"})
    monkeypatch.setattr("mstyle_core.check.find_subject", lambda photo: disc(512, 512, 20, (80, 40)))
    options = [
        "--comfyui",
        base_directory,
        "--config",
        config_directory,
        "--steps=2",
        "--resolution=128",
        "--device=cpu",
        "-o",
        tmp_path,
    ]
    app(["check", *map(str, options)], standalone_mode=False)
    before, *after = ms.read_picture(tmp_path / "redraw.png").image[:, :, :-40].chunk(4, 3)
    assert len({float((panel - before).abs().sum()) for panel in [before, *after]}) == 4
