"""The colour map, which keeps a segment's own colours where the style has no counterpart for it."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from measures import compute_mean_colour
from skimage.color import rgb2lab

import mstyle_core as ms
from mstyle_core.ops.filters import compute_luma, convert_to_opponent
from mstyle_core.ops.resizing import resize_bilinear
from mstyle_core.stages.transfer.palette_projection import project_colours
from mstyle_core.stages.transfer.tuning import TransferTuning
from mstyle_core.style.light import ToneStatistics
from mstyle_core.style.palette import Palette

pytestmark = pytest.mark.usefixtures("read_once")


def create_colour(*rgb):
    return torch.tensor(rgb).view(1, 3, 1, 1)


@pytest.fixture(scope="module")
def auvers(examples):
    return ms.load_style(examples / "church-at-auvers.jpg")


@pytest.fixture(scope="module")
def spotlit_style(painting, disc):
    """A dark brown image with one lit part."""
    light = 0.15 + 0.85 * disc(*painting.shape[2:], 70)
    return ms.Style.of(light * (0.4 + 0.6 * compute_luma(painting)) * create_colour(1, 0.8, 0.55))


@settings(max_examples=10)
@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_projection_of_fixed_colours_keeps_their_luma_and_the_palettes_saturation(height, width, gain):
    style = ms.Style.of(gain * torch.rand(1, 3, height, width))
    palette = Palette.from_image(style.paintings[0])
    colours = convert_to_opponent(torch.rand(50, 3))
    projected = project_colours(colours, torch.full([50], 0.02), torch.zeros(50), palette, TransferTuning())
    assert torch.equal(projected[:, 0], colours[:, 0])
    assert projected[:, 1:].norm(dim=1).max() <= palette.colours[:, 1:].norm(dim=1).max() + 1e-4


def test_free_colours_take_the_styles_proportions_and_fixed_colours_the_nearest_hue(painting):
    palette = Palette.from_image(ms.Style.of(painting).paintings[0])
    olive = convert_to_opponent(torch.tensor([0.4, 0.38, 0.22]) + 0.05 * torch.randn(50, 3))
    fixed, free = (
        project_colours(olive, torch.full([50], 0.02), torch.full([50], freedom), palette, TransferTuning())
        for freedom in (0.0, 1.0)
    )
    assert fixed[:, 2].mean() > 0.05 > -0.05 > free[:, 2].mean()  # yellow, and blue


@pytest.mark.slow
@pytest.mark.parametrize("model", ["artistic", "photorealistic"])
def test_red_saucer_takes_the_colour_of_a_small_orange_roof(examples, auvers, disc, model):
    content = ms.read_picture(examples / "coffee.jpg").image
    result = ms.paint(content, auvers, net=ms.load_transfer(model), brushwork=0)
    red, green, blue = compute_mean_colour(result, disc(400, 600, 15, (230, 440)))
    assert red > 1.5 * green > 2 * blue


@pytest.mark.slow
def test_hill_under_a_clear_sky_stays_green(auvers, disc):
    hill = disc(192, 256, 300, (430, 128))
    content = create_colour(0.55, 0.68, 0.92).lerp(create_colour(0.22, 0.4, 0.15) + 0.03 * torch.randn_like(hill), hill)
    result = ms.paint(content, auvers, brushwork=0)
    assert [compute_mean_colour(result, mask).argmax() for mask in (hill, 1 - hill)] == [1, 2]


def test_dark_lines_stay_darker_than_their_background(auvers, disc):
    lines = disc(256, 256, 80) - disc(256, 256, 77) + disc(256, 256, 40) - disc(256, 256, 38)
    luma = compute_luma(ms.paint((1 - lines).expand(1, 3, -1, -1), auvers, brushwork=0))
    assert compute_mean_colour(luma, lines) < 0.5 * compute_mean_colour(luma, 1 - disc(256, 256, 90))


def test_lines_on_a_recoloured_backdrop_have_no_halo(auvers, disc):
    lines = disc(512, 512, 160) - disc(512, 512, 155)
    result = ms.paint((1 - lines).expand(1, 3, -1, -1), auvers, brushwork=0)
    near, far = disc(512, 512, 168) - disc(512, 512, 163), 1 - disc(512, 512, 200)
    assert (compute_mean_colour(result, near) - compute_mean_colour(result, far)).abs().max() < 0.05


def test_grey_ramp_keeps_its_order(auvers):
    ramp = torch.linspace(0, 1, 256).expand(1, 3, 64, -1) + 0.03 * torch.randn(1, 1, 64, 256)
    luma = resize_bilinear(compute_luma(ms.paint(ramp.clamp(0, 1), auvers, brushwork=0)), (1, 8))
    assert (luma.diff() > 0).all()


def test_falloff_is_measured_from_the_style(spotlit_style, auvers):
    spotlit, daylit = (ToneStatistics.from_image(style.paintings[0]).falloff for style in (spotlit_style, auvers))
    assert spotlit > 0.9 > 0.3 > daylit


@pytest.mark.slow
@pytest.mark.parametrize("lit_side", [-1, 1], ids=["left", "right"])
def test_directed_light_follows_the_lit_side_and_does_not_lighten_dark_skin(photo, spotlit_style, disc, lit_side):
    (match,) = ms.match(photo, spotlit_style)
    skin = resize_bilinear(match.scene.people.skin, (512, 512))
    light = 1 + 0.3 * lit_side * ((torch.arange(512) - 225) / 50).tanh()
    content = photo.lerp(photo * light * create_colour(0.5, 0.38, 0.32), skin)
    result = ms.coarse_transfer(content, spotlit_style, match=match, max_side=512)
    content = resize_bilinear(content, result.shape[2:])
    masks = [disc(512, 512, 8, (126, 225 + 27 * side)) for side in (lit_side, -lit_side)] + [skin]
    lit, shaded, skin = (resize_bilinear(mask, result.shape[2:]) for mask in masks)
    gains = compute_luma(result) / compute_luma(content).clamp(min=0.01)
    assert compute_mean_colour(gains, shaded) < 0.75 * compute_mean_colour(gains, lit)
    before, after = (torch.from_numpy(rgb2lab(x[0].numpy(), channel_axis=0))[None, :1] for x in (content, result))
    assert compute_mean_colour(after - before, skin) < 1
