import pytest
import skimage.data
import torch
import torch.nn.functional as F

import mstyle_core as ms
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic

FAST_SETTINGS = {"stroke_size": 4, "quality": "draft"}


@pytest.mark.parametrize("size", [(45, 67), (16, 1024), (1024, 16), (1, 1)])
@pytest.mark.usefixtures("few_steps")
def test_paint_preserves_content_size(painting, size):
    result = ms.paint(torch.rand(1, 3, *size), painting, **FAST_SETTINGS)
    assert result.shape == (1, 3, *size)
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize("case", ["flat photo", "flat painting", "grey painting", "tiny painting"])
@pytest.mark.usefixtures("few_steps")
def test_paint_returns_finite_output_for_degenerate_images(photo, painting, case):
    style_images = {
        "flat painting": painting * 0,
        "grey painting": painting[:, [0, 0, 0]],
        "tiny painting": painting[..., :1, :1],
    }
    assert (
        ms.paint(photo * 0 if case == "flat photo" else photo, style_images.get(case, painting), **FAST_SETTINGS)
        .isfinite()
        .all()
    )


@pytest.mark.usefixtures("few_levels")
def test_batch_output_matches_individual_outputs(photo, painting):
    contents = resize_bicubic(torch.cat([photo, photo.flip(1, 3)]), (96, 128)).clamp(0, 1)
    expected = torch.cat([ms.paint(content, painting, **FAST_SETTINGS) for content in contents.split(1)])
    torch.testing.assert_close(ms.paint(contents, painting, **FAST_SETTINGS), expected, atol=2e-3, rtol=0)


def test_paint_returns_content_at_strength_0(photo, painting):
    torch.testing.assert_close(ms.paint(photo, painting, strength=0), photo, atol=1 / 255, rtol=0)


@pytest.mark.usefixtures("few_steps")
def test_paint_does_not_modify_inputs(photo, painting, disc):
    inputs = [photo.clone(), painting.clone(), disc(512, 512, 100)]
    before = [x.clone() for x in inputs]
    ms.paint(*inputs[:2], subject=inputs[2], painter=lambda crops, *_: crops.zero_(), **FAST_SETTINGS)
    assert all(map(torch.equal, inputs, before))


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        (torch.rand(3, 3, 8, 8), {"subject": torch.ones(2, 1, 8, 8)}, "3 photos and 2 subject masks"),
        (torch.full((1, 3, 8, 8), torch.nan), {}, "photo has NaN"),
        (torch.rand(1, 8, 8, 3), {}, r"shape \(1, 8, 8, 3\); it must be B×3×H×W"),
        (torch.ones(1, 3, 8, 8, dtype=torch.uint8), {}, "Divide bytes by 255"),
        (255 * torch.rand(1, 3, 8, 8), {}, "Divide it by 255"),
        (torch.linspace(-1, 1, 8).expand(1, 3, 8, 8), {}, "from -1 to 1; they must be in 0..1"),
        ("photo.jpg", {}, "is a str; it must be a tensor"),
        (torch.rand(1, 3, 8, 8), {"strength": 2}, "strength is 2"),
    ],
)
def test_paint_rejects_invalid_input(painting, contents, options, message):
    with pytest.raises(ms.MStyleError, match=message):
        ms.paint(contents, painting, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content_name", "style_name"),
    [
        ("cat", "night-cafe"),
        pytest.param("astronaut", "starry-night", marks=pytest.mark.yardstick),
        pytest.param("coffee", "church-at-auvers", marks=pytest.mark.yardstick),
    ],
)
def test_example_outputs_match_style_and_preserve_content(examples, content_name, style_name):
    """Needs no reference data. Of these metrics, `paint` optimises only the Gram loss."""
    content, style_image = (
        ms.read_picture(examples / f"{name}.jpg", long_side=448).image for name in (content_name, style_name)
    )
    result = ms.paint(content, style_image)

    def compute_colour_distance(image):
        levels = torch.linspace(0.05, 0.95, 19)
        return (image.flatten(2).quantile(levels, 2) - style_image.flatten(2).quantile(levels, 2)).abs().mean()

    def compute_texture_energy(image, quantile):
        return F.avg_pool2d((image - gaussian_blur(image, 2)).square().mean(1), 16).sqrt().quantile(quantile)

    correlation = torch.cat(
        [resize_bicubic(image, (48, 48)).mean(1).flatten(1) for image in (content, result)]
    ).corrcoef()[0, 1]
    (content_score,), (output_score,) = (ms.score(image, content, style_image) for image in (content, result))
    # Segments keep their areas, so the colour histograms still differ.
    assert compute_colour_distance(result) < 0.7 * compute_colour_distance(content)
    # The output is neither smooth nor noisy.
    assert (
        0.6 * compute_texture_energy(style_image, 0.1)
        < compute_texture_energy(result, 0.1)
        < 1.2 * compute_texture_energy(style_image, 0.5)
    )
    assert correlation > 0.8
    assert output_score.gram_loss < 0.4 * content_score.gram_loss


def test_paint_preserves_marker_position_at_odd_size(painting):
    content = torch.full((1, 3, 45, 67), 0.2)
    content[..., 28:33, 48:53] = 1
    luminance = gaussian_blur(ms.paint(content, painting, abstraction=0, keep_colours=True), 1.5).mean(1)
    assert divmod(int(luminance.argmax()), 67) == (30, 50)


def test_single_mask_and_style_broadcast_over_batch(painting, disc):
    contents, settings = torch.rand(3, 3, 32, 48), dict(subject=disc(16, 16, 5), leave="subject", brushwork=0)
    assert torch.equal(ms.paint(contents, painting, **settings)[2:], ms.paint(contents[2:], painting, **settings))


@pytest.mark.slow
@pytest.mark.usefixtures("read_once")
def test_paint_skips_redraw_without_subject(painting):
    content = torch.from_numpy(skimage.data.gravel()[:300]).expand(1, 3, -1, -1) / 255
    with pytest.warns(ms.MStyleWarning) as notices:
        result = ms.paint(content, painting, brushwork=0, painter=lambda *_: pytest.fail("`painter` was called"))
    assert "No subject" in str(notices.pop(ms.MStyleWarning).message)
    assert torch.equal(result, ms.paint(content, painting, brushwork=0))
