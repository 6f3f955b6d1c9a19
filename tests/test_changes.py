"""The `tone` and `colour` settings, the `keep` and `detail` masks, and variations."""

from functools import partial
from itertools import combinations, pairwise

import pytest
import torch
from measures import MIN_VISIBLE_DIFFERENCE, compute_blurred_difference, compute_mean_colour

import mstyle_core as ms
from mstyle_core.ops.filters import compute_luma, compute_ssim_map, gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic


@pytest.fixture(scope="module")
def content(photo):
    return resize_bicubic(photo, (192, 192)).clamp(0, 1)


@pytest.fixture(scope="module")
def paint(content, painting):
    style = ms.Style.of(painting)
    return partial(ms.paint, content, style, stroke_size=2.5, quality="draft", by_meaning=False)


@pytest.fixture(scope="module")
def baseline(paint):
    return paint()


@pytest.fixture(scope="module")
def variations(paint):
    """The outputs for seeds 0 to 3."""
    return paint(variations=4).split(1)


def extract_high_frequencies(image):
    return (compute_luma(image) - gaussian_blur(compute_luma(image), 1)).flatten()


def compute_luminance_distance(a, b):
    return gaussian_blur(compute_luma(a - b), 6).abs().mean()


def compute_chroma_distance(a, b):
    return gaussian_blur(a - b - compute_luma(a - b), 6).abs().mean()


@pytest.mark.parametrize(
    ("name", "compute_distance"), [("tone", compute_luminance_distance), ("colour", compute_chroma_distance)]
)
def test_tone_and_colour_restore_content_and_preserve_strokes(content, paint, baseline, name, compute_distance):
    results = [paint(**{name: 0}), paint(**{name: 0.5}), baseline]
    distances = [compute_distance(result, content) for result in results]
    assert all(a < 0.8 * b for a, b in pairwise(distances))
    assert distances[0] < 0.45 * distances[2]
    assert torch.cosine_similarity(extract_high_frequencies(results[0]), extract_high_frequencies(baseline), 0) > 0.9
    assert extract_high_frequencies(results[0]).std() > 0.8 * extract_high_frequencies(baseline).std()
    if name == "colour":
        assert compute_luminance_distance(results[0], baseline) < 0.01
    else:
        assert compute_chroma_distance(results[0], content) > 0.8 * compute_chroma_distance(baseline, content)


@pytest.mark.usefixtures("few_levels")
def test_keep_colours_equals_zero_tone_and_colour_and_returns_content_without_brushwork(content, paint):
    assert torch.equal(paint(keep_colours=True), paint(tone=0, colour=0))
    torch.testing.assert_close(paint(keep_colours=True, brushwork=0), content, atol=1e-5, rtol=0)


def test_keep_mask_restores_content_colours_and_preserves_strokes(content, paint, baseline, disc):
    suit, neighbourhood = (disc(192, 192, radius, (140, 50)) for radius in (26, 50))
    result = paint(keep=disc(192, 192, 34, (140, 50)))
    torch.testing.assert_close(compute_mean_colour(result, suit), compute_mean_colour(content, suit), atol=0.05, rtol=0)
    assert (compute_mean_colour(baseline, suit) - compute_mean_colour(content, suit)).abs().max() > 0.2
    assert (
        torch.cosine_similarity(*(extract_high_frequencies(x)[suit.flatten() > 0] for x in (result, baseline)), 0) > 0.9
    )
    assert ((result - baseline) * (1 - neighbourhood)).abs().max() < 0.02


@pytest.mark.usefixtures("few_levels")
def test_keep_and_protect_masks_together_preserve_content(content, paint, disc):
    mask = disc(192, 192, 40)
    assert ((paint(keep=mask, protect=mask) - content) * mask).abs().max() < 1e-5


def test_detail_mask_increases_similarity_only_inside_mask(paint, disc):
    mask, fused = disc(192, 192, 45), paint(brushwork=0)
    unmasked_ssim, masked_ssim = (
        compute_ssim_map(paint(abstraction=0.9, detail=detail_mask), fused) for detail_mask in (None, mask)
    )
    inside, outside = mask > 0, disc(192, 192, 65) == 0
    assert unmasked_ssim[inside].mean() + 0.15 < masked_ssim[inside].mean() < 0.9  # the upper bound requires strokes
    assert (masked_ssim - unmasked_ssim)[outside].mean().abs() < 0.05


def test_variations_differ_visibly_and_match_their_seeds(content, paint, baseline, variations, painting):
    assert torch.equal(variations[0], baseline)
    assert torch.equal(variations[3], paint(seed=3))
    assert all(compute_blurred_difference(a, b) > MIN_VISIBLE_DIFFERENCE for a, b in combinations(variations, 2))
    losses = [ms.score(variation, content, painting)[0].gram_loss for variation in variations]
    assert max(losses) < 2 * losses[0]


def test_enlarged_output_matches_preview_with_same_seed(paint, variations):
    previews, large = variations[1:], resize_bicubic(paint(seed=2, enlarge_to=640), (192, 192))
    first_distance, same_seed_distance, third_distance = (
        gaussian_blur(preview - large, 4).abs().mean() for preview in previews
    )
    assert same_seed_distance < 0.5 * min(first_distance, third_distance)


def test_contact_sheet_shows_each_variation_with_distinct_caption():
    greys = torch.linspace(0.2, 0.8, 3).view(3, 1, 1, 1).expand(3, 3, 100, 300)
    sheet = ms.contact_sheet(greys, seed=5)
    cells = [cell for row in sheet.chunk(2, 2) for cell in row.chunk(2, 3)]
    assert [float(cell[0, 0, 50, 150]) for cell in cells] == pytest.approx([0.2, 0.5, 0.8, 1])
    assert len({float(cell[:, :, -30:].sum()) for cell in cells}) == 4
    assert not torch.equal(sheet, ms.contact_sheet(greys))
