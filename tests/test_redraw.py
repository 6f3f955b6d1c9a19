import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mstyle_core as ms
from mstyle_core.io.pictures import read_mask
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.resizing import resize_bilinear, scale_size
from mstyle_core.stages.redraw.plan import CONTEXT_MARGIN, plan_crops
from mstyle_core.stages.redraw.stage import compute_working_size


def paint_noise(crops, masks, windows, seeds):
    return torch.stack([torch.rand(crops.shape[1:], generator=torch.Generator().manual_seed(s)) for s in seeds])


def create_gradient(height, width):
    return (0.2 + 0.3 * torch.linspace(0, 1, height)[:, None] + 0.3 * torch.linspace(0, 1, width)).expand(1, 3, -1, -1)


@given(st.integers(1, 1300), st.integers(1, 1300), st.sampled_from([256, 512, 1024]), st.integers(0, 40), st.randoms())
def test_plan_crops_covers_region_with_context(height, width, tile, point_count, random):
    points = [(random.randrange(height), random.randrange(width)) for _ in range(point_count)]
    region = np.zeros((height, width), bool)
    for point in points:
        region[point] = True
    boxes = plan_crops(region, tile)
    for y, x in points:
        assert any(
            b.left <= max(0, x - CONTEXT_MARGIN)
            and b.top <= max(0, y - CONTEXT_MARGIN)
            and b.right >= min(width, x + 1 + CONTEXT_MARGIN)
            and b.bottom >= min(height, y + 1 + CONTEXT_MARGIN)
            for b in boxes
        )
    for box in boxes:
        assert region[box.top : box.bottom, box.left : box.right].any()
        for side, start, limit in zip(box.size, (box.top, box.left), (height, width), strict=True):
            assert side % 64 == 0
            assert min(tile // 2, limit) <= side <= tile
            assert start == 0 or 0 < start <= limit - side


def test_band_crops_cover_at_most_half_of_image_area(shared):
    area_fractions = []
    for path in sorted((shared / "images" / "subjects").glob("*.png"))[::5]:
        mask = read_mask(path)
        mask = resize_bilinear(mask, compute_working_size(scale_size(mask.shape[2:], 2048 / max(mask.shape))))
        boxes = plan_crops(ms.edge_band(mask)[0, 0].numpy() > 0, 512)
        area_fractions.append(sum(box.area for box in boxes) / mask.numel())
    assert np.mean(area_fractions) <= 0.5


@pytest.mark.parametrize("size", [(45, 67), (600, 900), (1500, 2500), (16, 1024)])
def test_redraw_changes_only_band(disc, size):
    image, band = torch.rand(1, 3, *size), ms.edge_band(disc(*size, min(size) / 3))
    changed = (ms.redraw(image, band, painter=paint_noise) != image).any(1, keepdim=True)
    assert not changed[band == 0].any()
    assert changed[band > 0.5].float().mean() > 0.99


def test_redraw_preserves_protected_pixels(disc):
    image, protect = torch.rand(1, 3, 200, 200), disc(200, 200, 40)
    changed = (ms.redraw(image, torch.ones(1, 1, 64, 64), painter=paint_noise, protect=protect) != image).any(1, True)
    assert not changed[protect == 1].any()
    assert changed[protect == 0].float().mean() > 0.99


def test_redraw_skips_painter_for_empty_band():
    image = torch.rand(1, 3, 96, 128)
    assert torch.equal(ms.redraw(image, torch.zeros(1, 1, 64, 64), painter=None), image)


def test_redraw_corrects_luminance_drift(disc):
    image, band = create_gradient(600, 800), ms.edge_band(disc(600, 800, 200))
    result = ms.redraw(image, band, painter=lambda crops, *_: crops - 0.03)
    assert (result - image).abs().max() < 1 / 255


@pytest.mark.parametrize("side", [516, 900])
def test_redraw_with_identity_painter_returns_input(side):
    image = create_gradient(side, side)
    result = ms.redraw(image, torch.ones(1, 1, side, side), painter=lambda crops, *_: crops)
    torch.testing.assert_close(result, image, atol=1e-5, rtol=0)


def test_redraw_blends_differing_crops_without_seam():
    def paint_stripes(crops, masks, windows, seeds):  # of opposite sign in the left and right crops
        signs = torch.tensor([1.0 if w.box.left == 0 else -1.0 for w in windows]).view(-1, 1, 1, 1)
        return crops + 0.2 * signs * (torch.arange(crops.shape[2])[:, None] % 2 * 2 - 1)

    image = torch.full((1, 3, 256, 800), 0.5)
    row = (ms.redraw(image, torch.ones(1, 1, 256, 800), painter=paint_stripes) - image)[0, 0, 129]
    assert row[0] > 0.19 > -0.19 > row[-1]
    assert row.diff().abs().max() < 0.02


def test_redraw_downscales_large_image_and_preserves_high_frequencies(disc):
    frame_sizes = set()

    def blur_crops(crops, masks, windows, seeds):
        frame_sizes.update(window.frame for window in windows)
        return gaussian_blur(crops, 2)

    image, band = torch.rand(1, 3, 1000, 6000), ms.edge_band(disc(1000, 6000, 400))
    result = ms.redraw(image, band, painter=blur_crops)
    assert frame_sizes == {(256, 1536)}
    assert result[:, :1][band == 1].std() > 0.9 * image.std()


def test_cut_aligns_hint_of_any_size_with_each_crop():
    images = torch.cat([create_gradient(800, 1000), create_gradient(800, 1000).flip(3)])
    hints, recorded_windows = resize_bilinear(images, (400, 500)), []

    def assert_hints_match(crops, masks, windows, seeds):
        torch.testing.assert_close(ms.cut(hints, windows), crops, atol=2e-3, rtol=0)
        recorded_windows.extend(windows)
        return crops

    ms.redraw(images, torch.ones(1, 1, 800, 1000), painter=assert_hints_match)
    assert len(recorded_windows) >= 8
    assert {window.image for window in recorded_windows} == {0, 1}


def test_redraw_batch_matches_individual_output_and_depends_on_seed(disc):
    images, band = torch.rand(2, 3, 100, 100), disc(100, 100, 30)
    assert torch.equal(
        ms.redraw(images, band, painter=paint_noise)[1:], ms.redraw(images[1:], band, painter=paint_noise)
    )
    assert not torch.equal(
        ms.redraw(images, band, painter=paint_noise), ms.redraw(images, band, painter=paint_noise, seed=1)
    )


def test_redraw_rejects_nan_from_painter():
    with pytest.raises(ms.MStyleError, match=r"redraw gave NaN.*fp32"):
        ms.redraw(torch.rand(1, 3, 64, 64), torch.ones(1, 1, 64, 64), painter=lambda crops, *_: crops * torch.nan)


def test_tiny_subject_uses_standard_crop_size():
    mask, recorded_windows = torch.zeros(1, 1, 1024, 1024), []
    mask[..., 500:502, 500:502] = 1
    for width, feather in ((0, 0), (0.5, 0)):
        band = ms.edge_band(mask, width=width, feather=feather)
        ms.redraw(
            create_gradient(1024, 1024),
            band,
            painter=lambda crops, _, windows, __: recorded_windows.extend(windows) or crops,
        )
    assert {(window.box.size, window.frame) for window in recorded_windows} == {((256, 256), (1024, 1024))}
