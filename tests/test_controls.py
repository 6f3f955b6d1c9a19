"""Strength, blends, regions and One Look."""

from functools import partial
from itertools import pairwise

import pytest
import torch
from measures import compute_mean_colour

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic

paint = partial(ms.paint, stroke_size=2.5, quality="draft")


@pytest.fixture(scope="module")
def content(photo):
    return resize_bicubic(photo, (192, 192)).clamp(0, 1)


@pytest.fixture(scope="module")
def night_style(painting):
    return ms.Style.of(painting)


@pytest.fixture(scope="module")
def cafe_style(examples):
    return ms.load_style(examples / "night-cafe.jpg")


@pytest.mark.usefixtures("few_levels")
def test_strength_increases_distance_from_content_monotonically(content, night_style):
    distances = [
        (paint(content, night_style, strength=strength) - content).abs().mean() for strength in (0, 0.02, 0.3, 0.6, 1)
    ]
    assert distances[0] == 0
    assert distances[1] < 0.1 * distances[-1]
    assert all(a < b for a, b in pairwise(distances))


@pytest.mark.usefixtures("few_levels")
def test_blend_colour_follows_weights(content, night_style, cafe_style):
    reds = [
        compute_mean_colour(paint(content, ms.blend([night_style, cafe_style], weights=[3 - w, w])))[0]
        for w in range(4)
    ]
    assert all(a < b for a, b in pairwise(reds))
    assert torch.equal(paint(content, ms.blend([night_style, cafe_style], weights=[5, 0])), paint(content, night_style))


@pytest.mark.usefixtures("few_levels")
def test_blend_accepts_many_style_images(content):
    colours = torch.rand(30, 3, 1, 1) * 0.3 + torch.tensor([0.6, 0.1, 0.1]).view(3, 1, 1)
    style = ms.blend([(colour + 0.1 * torch.rand(1, 3, 40, 60)) for colour in colours])
    torch.testing.assert_close(
        compute_mean_colour(paint(content, style)), colours.mean((0, 2, 3)) + 0.05, atol=0.1, rtol=0
    )


@pytest.mark.parametrize("weights", [[0, 0], [2, -1], [1], [1, float("nan")]])
def test_blend_rejects_invalid_weights(night_style, weights):
    with pytest.raises(ms.MStyleError, match="weights"):
        ms.blend([night_style, night_style], weights=weights)


@pytest.mark.usefixtures("few_levels")
def test_subject_and_background_use_separate_styles(content, night_style, cafe_style, disc):
    mask = disc(192, 192, 70)
    result = paint(content, cafe_style, subject=mask, background=night_style, natural_skin=0)
    for style, region in ((cafe_style, mask), (night_style, 1 - mask)):
        error = compute_mean_colour(result, region) - compute_mean_colour(style.paintings[0].image)
        assert error.abs().max() < 0.06


@pytest.mark.parametrize("leave", ["subject", "background"])
@pytest.mark.usefixtures("few_levels")
def test_leave_preserves_region_and_interpolates_soft_mask(content, night_style, leave):
    ramp = torch.linspace(-1, 2, 192).clamp(0, 1).expand(1, 1, 192, 192)
    change = (paint(content, night_style, subject=ramp, leave=leave) - content).abs().mean(1, keepdim=True)
    painted = 1 - ramp if leave == "subject" else ramp
    assert change[painted == 0].max() == 0
    assert change[(painted > 0) & (painted < 0.1)].mean() < 0.15 * change[painted == 1].mean()


@pytest.mark.usefixtures("few_levels")
def test_subject_does_not_affect_background(content, night_style, disc):
    mask = disc(192, 192, 50)
    dark, bright = (
        paint(content.lerp(torch.tensor(v), mask), night_style, subject=mask, leave="subject") for v in (0.0, 1.0)
    )
    assert ((dark - bright) * (1 - mask)).abs().max() < 1e-3


@pytest.mark.usefixtures("few_levels")
def test_transparent_pixels_do_not_affect_output(content, night_style, disc):
    alpha = disc(192, 192, 70)
    assert torch.equal(paint(content * alpha, night_style, alpha=alpha), paint(content, night_style, alpha=alpha))


def test_subject_finder_does_not_receive_transparent_pixels(content, night_style, disc):
    inputs, alpha = [], disc(192, 192, 70)
    for image in (content, content * alpha):
        paint(
            image,
            night_style,
            strength=0,
            alpha=alpha,
            leave="subject",
            subject_finder=lambda x: inputs.append(x) or alpha,
        )
    assert torch.equal(*inputs)


def test_paint_rejects_background_style_with_leave_background(content, night_style, disc):
    with pytest.raises(ms.MStyleError, match="Choose one"):
        paint(content, night_style, subject=disc(9, 9, 3), background=night_style, leave="background")


@pytest.mark.usefixtures("few_levels")
def test_style_mask_selects_style_pixels(content):
    left = (torch.arange(200) < 100).float().expand(1, 1, 200, 200)
    style_image = 0.2 * torch.rand(1, 3, 200, 200) + 0.7 * torch.cat([left, 0 * left, 1 - left], 1)
    red, _, blue = compute_mean_colour(paint(content, ms.Style.of(style_image, mask=left), natural_skin=0))
    assert red > 0.7 > 0.2 > blue


@pytest.mark.usefixtures("few_levels")
def test_one_look_shares_colour_mapping(examples, night_style):
    """Each content image has a patch of the same colour at its centre. It is a skin tone, so `natural_skin` is 0."""
    contents = []
    for name, size in (("coffee", (200, 300)), ("rocket", (480, 320)), ("cat", (150, 150))):
        contents.append(content := resize_bicubic(ms.read_picture(examples / f"{name}.jpg").image, size).clamp(0, 1))
        crop_centre(content, 5).copy_(torch.tensor([0.5, 0.4, 0.35]).view(3, 1, 1))
    independent_std, shared_std = (
        torch.stack(
            [compute_mean_colour(crop_centre(paint(content, style, natural_skin=0), 8)) for content in contents]
        )
        .std(0)
        .max()
        for style in (night_style, ms.one_look(night_style, contents))
    )
    assert shared_std < min(0.03, independent_std / 4)


@pytest.mark.usefixtures("few_levels")
def test_blend_preserves_one_look(content, night_style, cafe_style):
    contents = [content, content.flip(1) / 2]
    look, expected = (
        ms.one_look(night_style, contents),
        paint(content, ms.one_look(ms.blend([night_style, cafe_style]), contents)),
    )
    for other_style in (cafe_style, ms.one_look(cafe_style, contents)):
        assert torch.equal(paint(content, ms.blend([look, other_style])), expected)
    assert ms.blend([look, cafe_style], weights=[1, 0]).one_look is look.one_look


def crop_centre(image, divisor):
    height, width = image.shape[2:]
    rows, columns = height // divisor, width // divisor
    return image[..., height // 2 - rows : height // 2 + rows, width // 2 - columns : width // 2 + columns]


def test_paint_rejects_alpha_count_mismatch_before_subject_detection(content, night_style):
    with pytest.raises(ms.MStyleError, match="2 pictures and 3 alphas"):
        paint(content.repeat(2, 1, 1, 1), night_style, alpha=torch.rand(3, 1, 8, 8), leave="subject")


def test_keep_colours_without_brushwork_loads_no_model(content, night_style):
    assert torch.equal(paint(content, night_style, keep_colours=True, brushwork=0, dino=pytest.fail), content)
