"""Brushwork in the pattern medium, which is feature matching alone."""

from functools import partial
from itertools import pairwise
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import mstyle_core as ms
from mstyle_core.ops.filters import compute_luma, compute_ssim_map, gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear
from mstyle_core.ops.torch_state import create_generator
from mstyle_core.settings import BrushSettings
from mstyle_core.stages.brushwork import placement, renderer
from mstyle_core.stages.brushwork.atlas import Atlas
from mstyle_core.stages.brushwork.feature_bank import BankSpec, FeatureBank
from mstyle_core.stages.brushwork.feature_network import extract_brush_features
from mstyle_core.stages.brushwork.levels import plan_levels
from mstyle_core.stages.brushwork.optimiser import PyramidImage, minimise_losses
from mstyle_core.stages.brushwork.patches import compute_orientation
from mstyle_core.stages.brushwork.placement import place_stamps
from mstyle_core.stages.brushwork.stamps import create_lattice, draw_stamps
from mstyle_core.stages.brushwork.tuning import BankTuning, BrushworkTuning

CPU = torch.device("cpu")
FAST_SETTINGS = {"stroke_size": 3, "quality": "draft"}
brushwork = partial(ms.brushwork, medium="pattern")


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(painting)


@pytest.fixture(scope="module")
def fused(photo, style):
    return ms.fuse(ms.coarse_transfer(photo, style), photo)


@pytest.fixture(scope="module")
def painted(fused, style):
    return brushwork(fused, style)


@pytest.fixture(scope="module")
def draft(fused, style):
    return brushwork(fused, style, quality="draft")


def test_brushwork_returns_input_at_amount_0(fused, style):
    assert torch.equal(brushwork(fused, style, amount=0), fused)


def test_brushwork_reduces_gram_loss_and_preserves_content(photo, fused, painted, style):
    (before,), (after,) = (ms.score(x, photo, style) for x in (fused, painted))
    assert after.gram_loss < before.gram_loss / 3
    assert after.ssim > 0.2


@pytest.mark.usefixtures("few_steps")
def test_brushwork_is_determined_by_seed(fused, style):
    a, b, repeated = (brushwork(fused, style, **FAST_SETTINGS, seed=seed) for seed in (1, 2, 1))
    assert torch.equal(a, repeated)
    assert (a - b).abs().mean() > 0.005


@pytest.mark.usefixtures("few_levels")
def test_brushwork_supports_inference_mode(fused, painting):
    with torch.inference_mode():
        actual = brushwork(fused.clone(), painting.clone(), **FAST_SETTINGS)
    torch.testing.assert_close(actual, brushwork(fused, painting, **FAST_SETTINGS))


def test_brushwork_masks_preserve_outline_and_face(fused, draft, style, disc):
    subject, face = disc(512, 512, 140, (340, 256)), disc(512, 512, 50, (115, 225))
    masked = brushwork(fused, style, subject=subject, protect=face, quality="draft")
    outline = subject - disc(512, 512, 136, (340, 256))
    for region in (outline > 0, face > 0):
        masked_ssim, unmasked_ssim = (compute_ssim_map(x, fused)[region].mean() for x in (masked, draft))
        assert 1 - masked_ssim < (1 - unmasked_ssim) / 2


@pytest.mark.slow
def test_large_output_matches_small_output_with_more_detail(fused, style):
    small, large = (brushwork(fused, style, enlarge_to=side, quality="draft") for side in (1024, 2048))
    assert large.shape == (1, 3, 2048, 2048)
    assert (
        compute_ssim_map(resize_bicubic(large, (128, 128)), resize_bicubic(small, (128, 128))).mean() > 0.8
    )  # individual strokes differ
    enlarged = resize_bicubic(small, (2048, 2048))
    assert (large - gaussian_blur(large, 1)).std() > (enlarged - gaussian_blur(enlarged, 1)).std()


def test_stamps_rotate_to_content_orientation():
    vertical_stripes = torch.rand(1, 3, 1, 420).expand(-1, -1, 420, -1)
    horizontal_stripes = (0.5 + 0.2 * (torch.arange(420.0)[:, None] / 6).sin()).expand(1, 3, -1, 420)
    atlas = Atlas.from_style(ms.Style.of(vertical_stripes), 1, 4, CPU)
    strokes = draw_stamps(
        place_stamps(horizontal_stripes, create_lattice((420, 420)), atlas, create_generator(0)),
        atlas.pixels,
        (420, 420),
    )
    assert compute_orientation(vertical_stripes)[0, 0].mean() > 0 > compute_orientation(strokes)[0, 0].mean()


def test_feature_bank_excludes_frame_paper_margin_and_corners():
    smooth = gaussian_blur(torch.rand(1, 3, 400, 500), 3)
    with_margin = F.pad(smooth[..., :320, :400], (40,) * 4, value=0.95)
    for style_image, margin in ((smooth, 0.01), (F.pad(with_margin, (10,) * 4, value=0.1), 0.1)):
        spec = BankSpec(extract_brush_features, 0.5, 5, False, CPU, BankTuning())
        (positions,) = FeatureBank.from_style(ms.Style.of(style_image), spec, lambda: None).positions
        x, y = torch.minimum(positions, 1 - positions).unbind(1)
        assert margin < x.min() < margin + 0.08
        assert margin < y.min() < margin + 0.08
        assert not ((x < 0.28) & (y < 0.14)).any()


@given(st.integers(24, 9000), st.integers(24, 9000), st.floats(0.5, 3.9), st.floats(0, 1))
def test_plan_levels_increases_scale_and_shares_coarse_levels_across_qualities(height, width, stroke_size, abstraction):
    settings = [BrushSettings(abstraction=abstraction, quality=quality) for quality in ("draft", "standard", "best")]
    draft, standard, best = plans = [
        plan_levels((height, width), stroke_size, brush_settings) for brush_settings in settings
    ]
    for levels in plans:
        assert all(1 < b.scale / a.scale < 2.7 for a, b in pairwise(levels))
        assert [level for level in levels if level.scale < 1] == [level for level in draft if level.scale < 1]
    assert sum(x.steps for x in draft) <= sum(x.steps for x in standard) <= sum(x.steps for x in best)


def test_plan_levels_changes_size_at_every_stroke_size_step():
    sizes = [plan_levels((400, 300), step / 20, BrushSettings())[0].size for step in range(10, 31)]
    assert all(a > b for a, b in pairwise(sizes))


@pytest.mark.slow
def test_stroke_size_and_abstraction_reduce_content_similarity(fused, draft, style):
    def compute_similarity(image):
        return compute_ssim_map(*(resize_bicubic(x, (128, 128)) for x in (image, fused))).mean()

    def compute_draft_similarity(**settings):
        return compute_similarity(brushwork(fused, style, quality="draft", **settings))

    by_size = [
        compute_similarity(draft),
        compute_draft_similarity(stroke_size=2),
        compute_draft_similarity(stroke_size=4),
    ]
    by_abstraction = [
        compute_draft_similarity(abstraction=0),
        compute_similarity(draft),
        compute_draft_similarity(abstraction=0.75),
        compute_draft_similarity(abstraction=1),
    ]
    for similarities in (by_size, by_abstraction):
        assert all(a > b + 0.03 for a, b in pairwise(similarities)), (by_size, by_abstraction)


def test_brushwork_preserves_face_without_match(fused, painted, disc):
    face = disc(512, 512, 35, (120, 224))[0, 0] > 0
    details = torch.stack(
        [compute_luma(gaussian_blur(x, 1) - gaussian_blur(x, 5))[0, 0, face] for x in (fused, painted)]
    )
    assert details.corrcoef()[0, 1] > 0.7


def test_draft_quality_approximates_standard_quality(fused, painted, draft):
    assert gaussian_blur(draft - painted, 2).abs().mean() < 0.65 * gaussian_blur(fused - painted, 2).abs().mean()


def test_brushwork_removes_content_grain(fused, style):
    large = resize_bicubic(fused, (768, 768))
    grain = torch.rand(1, 1, 768, 768) - 0.5
    grain -= gaussian_blur(grain, 0.7)
    result = brushwork((large + 0.2 * grain).clamp(0, 1), style, **FAST_SETTINGS)
    assert (
        torch.cosine_similarity(compute_luma(result - gaussian_blur(result, 0.7)).flatten(), grain.flatten(), 0).abs()
        < 0.05
    )


def test_brushwork_reproduces_mosaic_tiles_and_flat_regions():
    colours = resize_bilinear(torch.rand(1, 3, 4, 4), (16, 16)).repeat_interleave(16, 2).repeat_interleave(16, 3)
    mosaic, sky = 0.5 + 0.4 * colours, torch.full((1, 3, 128, 128), 0.6)
    mosaic[..., ::16, :] = mosaic[..., 1::16, :] = mosaic[..., ::16] = mosaic[..., 1::16] = 0.05
    flat = torch.full((1, 3, 256, 256), 0.6)
    flat[..., 170:, :] = mosaic[..., 170:, :]
    mosaic_result, flat_result = (compute_luma(brushwork(sky, style)) for style in (mosaic, flat))
    assert (mosaic_result < 0.45).float().mean() > 0.05
    assert (flat_result - gaussian_blur(flat_result, 2)).abs().median() < 0.01


def test_long_edges_stay_straight(examples, monkeypatch):
    towers = torch.full((1, 3, 160, 208), 0.75)
    towers[..., 30:, 40:80] = towers[..., 70:, 120:170] = 0.35
    style = ms.load_style(examples / "great-wave.jpg")

    def measure_edge_deviation():
        luma = compute_luma(brushwork(towers, style, stroke_size=2, quality="draft"))[0, 0, 80:150]
        return torch.cat([luma[:, column - 2 : column + 2] for column in (40, 80, 120, 170)], 1).std(0).mean()

    deviation = measure_edge_deviation()
    monkeypatch.setitem(BrushworkTuning.__init__.__kwdefaults__, "edge_detail_weight", 0)
    assert deviation < 0.8 * measure_edge_deviation()


def test_greyscale_style_adds_no_chroma(fused, painting):
    result = brushwork(
        compute_luma(fused).expand_as(fused), compute_luma(painting).expand_as(painting), **FAST_SETTINGS
    )
    assert (result - result.mean(1, keepdim=True)).abs().mean() < 0.004


def test_brushwork_is_cancellable_between_expensive_operations(fused, style, monkeypatch):
    events = []

    def record_calls(function):
        return lambda *arguments: events.append("work") or function(*arguments)

    for module, name in ((renderer, "compute_losses"), (renderer, "draw_stamps"), (placement, "_assign_keys")):
        monkeypatch.setattr(module, name, record_calls(getattr(module, name)))
    options = dict(stroke_size=2, quality="draft")
    brushwork(fused, style, **options, on_step=lambda: events.append("on_step"))
    assert events.count("work") > 40
    assert "work work" not in " ".join(events)

    cancel = mock.Mock(side_effect=[None] * (events.count("on_step") // 2) + [KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        brushwork(fused, style, **options, on_step=cancel)


@given(st.integers(33, 120), st.integers(33, 120))
def test_optimiser_step_is_independent_of_image_size(height, width):
    def run_step(size):
        start, ones = torch.full((1, 3, *size), 0.5), torch.ones(1, 1, *size)
        image = PyramidImage(start, torch.eye(3), ones, 0.1, BrushworkTuning())
        result = minimise_losses(image, lambda x, _: {"sum": 1e9 * x[..., 16:20, 16:20].sum()}, 1, BrushworkTuning())
        return 10 * (result - start)[..., :32, :32]

    expected = run_step((128, 128))
    assert expected[..., 16:20, 16:20].max() < -1
    torch.testing.assert_close(run_step((height, width)), expected, atol=1e-3, rtol=0)


@pytest.mark.usefixtures("few_steps")
def test_feature_banks_are_reused_across_content_sizes(painting, monkeypatch):
    style, from_style = ms.Style.of(painting), mock.Mock(wraps=FeatureBank.from_style)
    monkeypatch.setattr(FeatureBank, "from_style", from_style)
    call_counts = []
    for size in ((200, 200), (150, 210), (220, 170)):
        brushwork(torch.rand(1, 3, *size), style, stroke_size=3)
        call_counts.append(from_style.call_count)
    assert 0 < call_counts[0] == call_counts[-1]
