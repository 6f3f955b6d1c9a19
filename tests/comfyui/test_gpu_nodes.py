"""The nodes in a ComfyUI that uses a GPU."""

import sys
from functools import cache

import pytest
import random_models
import torch
from measures import assert_device_outputs_agree
from stub_gpu import StubMPS

from mstyle_core.models.lookup import locate_model
from mstyle_core.ops.resizing import resize_bicubic
from mstyle_core.settings import ADAPTER, CONTROLNET, SAM_MODEL, SD_MODEL

# The library's own device tests cover the finer levels.
pytestmark = pytest.mark.usefixtures("pack", "few_levels")

PAINT_OPTIONS = dict(model="artistic", mode="auto", stroke_size=4)


@pytest.fixture
def set_device(pack, monkeypatch):
    """Return a function that sets ComfyUI's device and clears the pack's model caches."""
    management, models = sys.modules["comfy.model_management"], sys.modules["mstyle.nodes.host.models"]
    create_patcher = models._get_patcher.__wrapped__
    monkeypatch.setattr(models, "resolve_model_path", lambda directory, name: locate_model(name))
    monkeypatch.setattr(management, "soft_empty_cache", lambda: None)
    monkeypatch.setattr(management, "mac_version", lambda: (13,))
    get_free_memory = management.get_free_memory
    monkeypatch.setattr(
        management,
        "get_free_memory",
        lambda _=None, *args, **kwargs: get_free_memory(torch.device("cpu"), *args, **kwargs),
    )

    def set_device(device):
        monkeypatch.setattr(management, "get_torch_device", lambda: device)
        monkeypatch.setattr(management, "current_loaded_models", [])
        monkeypatch.setattr(models, "_get_patcher", cache(create_patcher))
        monkeypatch.setattr(models, "_dino_cache", type(models._dino_cache)())
        return management

    return set_device


@pytest.fixture
def images(photo, painting):
    return [resize_bicubic(image, (128, 128)).clamp(0, 1).movedim(1, -1) for image in (photo, painting)]


def test_gpu_node_outputs_match_cpu(pack, gpu, set_device, images, cpu_results):
    def run_nodes(content, style):
        match = pack.MatchNode.execute(content, style)[0]
        fused = pack.Fuse.execute(
            pack.CoarseTransfer.execute(content, style, "artistic", "auto", match=match)[0], content
        )
        painted = pack.Brushwork.execute(fused[0], style, enlarge_to=0, stroke_size=4, match=match)[0]
        video_frames = pack.PaintVideo.execute(torch.cat([content, content.roll(2, 2)]), style, **PAINT_OPTIONS)[0]
        return (
            painted,
            video_frames,
            pack.Paint.execute(content, style, **PAINT_OPTIONS)[0],
            pack.Score.execute(fused[0], content, style)[3],  # single strokes differ between devices
        )

    with gpu as device:
        set_device(device)
        gpu_results = run_nodes(*(image.clone() for image in images))
    set_device(torch.device("cpu"))
    if "nodes" not in cpu_results:
        cpu_results["nodes"] = run_nodes(*images)
    for result, expected in zip(gpu_results, cpu_results["nodes"], strict=True):
        assert_device_outputs_agree(result.movedim(-1, 1), expected.movedim(-1, 1))


@torch.no_grad()
def test_gpu_redraw_with_style_tokens_matches_cpu(
    pack, stock_nodes, sd, gpu, set_device, images, token_files, disc, cpu_results
):
    def run_redraw(device):
        set_device(device)
        model, _, vae = stock_nodes.CheckpointLoaderSimple().load_checkpoint(SD_MODEL)
        control = stock_nodes.ControlNetLoader().load_controlnet(CONTROLNET)[0]
        encoder = random_models.StubEncoder(device=device)
        model = pack.StyleTokens.execute(model, images[1], ADAPTER, encoder, weight=1, style_only=True)[0]
        options = dict(sampler_name="euler", scheduler="simple", steps=1, resolution=128, control_net=control)
        assert model.load_device == device
        return pack.Redraw.execute(images[0][:, :64, :64], disc(64, 64, 20)[0], model, *sd.prompts, vae, **options)[0]

    with gpu as device:
        result = run_redraw(device)
    if "redraw" not in cpu_results:
        cpu_results["redraw"] = run_redraw(torch.device("cpu"))
    assert (result - cpu_results["redraw"]).abs().mean() < 0.01


def test_batch_is_uploaded_one_image_at_a_time(pack, set_device, photo, monkeypatch):
    coarse, frame = (resize_bicubic(photo, size).clamp(0, 1).movedim(1, -1) for size in ((54, 96), (270, 480)))
    frames, evictions = frame.repeat(40, 1, 1, 1), []
    with (gpu := StubMPS(memory_bytes=900 << 20)) as device:
        monkeypatch.setattr(set_device(device), "free_memory", lambda *arguments, **_: evictions.append(arguments))
        fused = pack.Fuse.execute(coarse, frames)[0]
    assert (fused.shape, gpu.max_upload_bytes, evictions) == (frames.shape, frames[0].nbytes, [])


def test_sam_stays_on_gpu_and_dinov2_features_are_shared(pack, set_device, images, monkeypatch):
    """Without smart memory, ComfyUI unloads every model that is not in the load request."""
    dino_class, call_devices = sys.modules["mstyle.mstyle_core.models.dino"].Dino, []
    read = dino_class.read
    monkeypatch.setattr(
        dino_class, "read", lambda dino, pixels: call_devices.append(pixels.device) or read(dino, pixels)
    )
    with StubMPS() as device:
        monkeypatch.setattr(management := set_device(device), "DISABLE_SMART_MEMORY", True)
        subject = pack.Subject.execute(images[0], SAM_MODEL, include="", exclude="")[0]
        model_devices = [next(loaded_model.model.parameters()).device for loaded_model in management.loaded_models()]
        assert model_devices == [device] * 2
        assert call_devices == [device]
        pack.MatchNode.execute(*images)
        match_call_count = len(call_devices)
        for abstraction in (0.3, 0.7):
            pack.Paint.execute(*images, abstraction=abstraction, **PAINT_OPTIONS)
        assert len(call_devices) == match_call_count
        set_device(device)
        pack.MatchNode.execute(images[0], images[1].clone())
        assert len(call_devices) == 2 * match_call_count
    assert 0.2 < subject.mean() < 0.8


def test_progress_increases_and_stays_below_total(pack, monkeypatch):
    fractions = []
    monkeypatch.setattr(
        "comfy.utils.ProgressBar.update_absolute", lambda bar, value: fractions.append(value / bar.total)
    )
    on_step = sys.modules["mstyle.nodes.host.reporting"].create_progress_callback(1)
    for _ in range(500):
        on_step()
    assert fractions == sorted(fractions)
    assert 0.7 < fractions[110] < fractions[400] < fractions[-1] < 0.96
