"""Images on a GPU with masks and styles on the CPU. The tests run on stub GPUs, and on real GPUs if available."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from measures import assert_device_outputs_agree
from stub_gpu import StubCUDA, StubMPS

import mstyle_core as ms
from mstyle_core.ops import memory
from mstyle_core.ops.filters import compute_ssim_map
from mstyle_core.ops.guided import fit_local_slopes
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear
from mstyle_core.settings import BrushSettings
from mstyle_core.stages.brushwork.memory import estimate_peak_bytes
from mstyle_core.stages.brushwork.oil import medium

JOBS = {
    "paint": lambda x, style, mask: ms.paint(x, style, subject=mask, protect=mask, stroke_size=4),
    "regions": lambda x, style, mask: ms.paint(x, style, subject=mask, leave="subject", stroke_size=4),
    "keep colours": lambda x, style, mask: ms.paint(x, style, keep_colours=True, stroke_size=4),
    "changes": lambda x, style, mask: ms.paint(x, style, keep=mask, detail=mask, protect=mask, seed=1, stroke_size=4),
    "one look": lambda x, style, mask: ms.paint(x, ms.one_look(style, [x]), stroke_size=4),
    "video": lambda x, style, mask: [
        *ms.paint_video([x, x.roll(3, 3), x.roll(6, 3)], style, protect=mask, stroke_size=4)
    ][-1],
    "redraw": lambda x, style, mask: ms.redraw(x, ms.edge_band(mask.to(x)), painter=lambda crops, *_: crops**2),
    "score": lambda x, style, mask: ms.similarity_map(x, x.cpu() * ms.score(x, x.cpu() / 2, style)[0].ssim),
    "portrait": lambda x, style, mask: ms.paint(x, style, stroke_size=4),
    "subject": lambda x, style, mask: ms.find_subject(x, rough=mask),
}


@pytest.mark.parametrize(
    "job", [pytest.param(job, marks=[pytest.mark.slow] * (job in ("subject", "portrait"))) for job in JOBS]
)
@pytest.mark.usefixtures("few_steps")
def test_gpu_output_matches_cpu_output(gpu, job, cpu_results, photo, painting, disc):
    if job == "subject" and isinstance(gpu, StubCUDA):
        pytest.skip("emulating TF32 for SAM is slow, and StubMPS detects the same errors")
    mask = disc(60, 72, 24)
    image, painting = resize_bicubic(photo, (200, 240)).clamp(0, 1), painting[..., :200, :200]
    with gpu as device:
        result = JOBS[job](image.to(device), ms.Style.of(painting, mask=mask), mask)
        assert result.device.type == device.type
        result = result.cpu()
    if job not in cpu_results:
        cpu_results[job] = JOBS[job](image, ms.Style.of(painting, mask=mask), mask)
    assert_device_outputs_agree(result, cpu_results[job])


def test_gpu_preserves_precision_of_local_variances(gpu, photo):
    """Low-contrast detail on a bright background is the most sensitive to rounding."""
    a, b = 0.9 + 0.05 * photo, 0.9 + 0.05 * photo.roll(1, 3)
    for compute_statistic in (compute_ssim_map, lambda a, b: fit_local_slopes(a, b, 1.5, 1e-3)):
        with gpu as device:
            result = compute_statistic(a.to(device), b.to(device)).cpu()
        torch.testing.assert_close(result, compute_statistic(a, b), atol=2e-3, rtol=0)


def test_gpu_gram_loss_matches_cpu_gram_loss(gpu, cpu_results, photo, painting):
    image = resize_bicubic(photo, (140, 140)).clamp(0, 1)
    with gpu as device:
        result = ms.paint(image.to(device), painting, stroke_size=3).cpu()
    if "all steps" not in cpu_results:
        cpu_results["all steps"] = ms.paint(image, painting, stroke_size=3)
    actual, expected = (ms.score(x, image, painting)[0] for x in (result, cpu_results["all steps"]))
    assert actual.gram_loss == pytest.approx(expected.gram_loss, rel=0.15)


def test_gpu_resize_supports_large_reduction_factors(gpu):
    image = torch.rand(1, 3, 60, 7680)
    for resize in (resize_bicubic, resize_bilinear):
        with gpu as device:
            result = resize(image.to(device), (2, 26)).cpu()
        torch.testing.assert_close(result, resize(image, (2, 26)))


@given(st.lists(st.integers(2, 300), min_size=4, max_size=4))
def test_resize_matches_torch_interpolate(sides):
    image, size = torch.rand(2, 3, *sides[:2]), tuple(sides[2:])
    for resize, mode in ((resize_bicubic, "bicubic"), (resize_bilinear, "bilinear")):
        expected = F.interpolate(image, size, mode=mode, antialias=True)
        torch.testing.assert_close(resize(image, size), expected, atol=1e-4, rtol=0)


def test_upload_count_is_independent_of_step_and_chunk_counts(photo, painting, monkeypatch):
    plan_levels, photo = medium.plan_levels, photo[..., :128, :256]

    def count_uploads(max_steps, chunk_size):
        def plan_limited_levels(*arguments):
            return [level._replace(steps=min(level.steps, max_steps)) for level in plan_levels(*arguments)]

        monkeypatch.setattr(medium, "plan_levels", plan_limited_levels)
        monkeypatch.setattr("mstyle_core.ops.devices.GPU_CHUNK_BYTES", chunk_size)
        with (gpu := StubMPS()) as device:
            ms.paint(photo.to(device), painting, stroke_size=3, quality="draft")
        return gpu.upload_count

    count_uploads(1, 1 << 26)  # uploads the model weights
    assert count_uploads(10, 1 << 19) == count_uploads(1, 1 << 26) > 0


@pytest.mark.parametrize(
    ("stub", "invalid_operation"),
    [
        (StubMPS, torch.Tensor.double),
        (StubMPS, torch.Tensor.numpy),
        (StubMPS, lambda x: x + torch.ones(2)),
        (StubMPS, lambda x: F.interpolate(x, (1, 50), mode="bilinear", antialias=True)),
        (StubMPS, lambda x: F.adaptive_avg_pool2d(x, (1, 3))),
        (StubCUDA, lambda x: F.interpolate(x, (1, 2), mode="bicubic", antialias=True)),
        (StubCUDA, lambda x: torch.testing.assert_close(F.conv2d(x, x[..., :1] * 0 + 1).cpu(), x.cpu())),
    ],
)
def test_stub_gpus_reproduce_device_restrictions(stub, invalid_operation):
    with stub() as device, pytest.raises(AssertionError):
        invalid_operation(torch.rand(1, 1, 1, 100).to(device))


@pytest.mark.parametrize("stub", [StubCUDA, StubMPS])
def test_device_selection_keeps_8k_on_6_gb_gpu_and_moves_larger_image_to_cpu(stub):
    with stub(memory_bytes=5 << 30) as device:
        assert (
            memory.select_device_by_memory(device, estimate_peak_bytes((4320, 7680), BrushSettings(quality="best")))
            == device
        )
        assert (
            memory.select_device_by_memory(device, estimate_peak_bytes((12000, 16000), BrushSettings())).type == "cpu"
        )


def test_free_bytes_includes_reserved_but_unallocated_memory():
    with StubCUDA(memory_bytes=100) as device:
        torch.cuda.memory_reserved.return_value, torch.cuda.memory_allocated.return_value = 50, 20
        assert memory.get_free_bytes(device) == 130


@pytest.mark.parametrize("job", [ms.paint, ms.brushwork, ms.transfer, lambda *a, **k: next(ms.paint_video(*a, **k))])
def test_job_exceeding_free_memory_is_rejected_before_first_step(job, photo, painting):
    steps = []
    with StubCUDA(memory_bytes=1 << 20) as device, pytest.raises(ms.MStyleError, match="move it to the CPU"):
        job(photo.to(device), painting, on_step=lambda: steps.append(1))
    assert not steps
