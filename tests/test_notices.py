"""Warnings for input that is valid but probably unintended."""

import warnings

import pytest
import torch

import mstyle_core as ms
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic


@pytest.fixture
def content(photo):
    return resize_bicubic(photo, (64, 96)).clamp(0, 1)


@pytest.fixture(autouse=True)
def raise_on_unexpected_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ms.MStyleWarning)
        yield


@pytest.mark.parametrize("name", ["subject", "protect", "keep", "detail"])
def test_mask_with_different_aspect_ratio_warns(content, disc, name):
    def paint_with_mask(mask):
        ms.paint(content, content, strength=0, **{name: mask})

    for compatible_mask in (disc(21, 32, 5), disc(640, 955, 50), torch.ones(1, 1, 8, 8)):
        paint_with_mask(compatible_mask)
    with pytest.warns(ms.MStyleWarning, match=f"{name} mask is 64×96 and the picture is 96×64"):
        paint_with_mask(disc(96, 64, 20))


def test_empty_band_warns(content, disc):
    with pytest.warns(ms.MStyleWarning, match="width and its feather are both 0"):
        band = ms.edge_band(disc(64, 96, 20), width=0, feather=0)
    with pytest.warns(ms.MStyleWarning, match="Nothing was redrawn"):
        assert torch.equal(ms.redraw(content, band, painter=None), content)


def test_score_warns_on_unrelated_images(content, painting):
    ms.score(ms.paint(content, painting, stroke_size=4, quality="draft", abstraction=1), content, painting)
    with pytest.warns(ms.MStyleWarning, match="does not seem to be made from this photo"):
        ms.score(resize_bicubic(painting, (64, 96)), content, painting)


def test_load_transfer_warns_on_ineffective_mode():
    ms.load_transfer("artistic", mode="artistic")
    with pytest.warns(ms.MStyleWarning, match="set the model to photorealistic"):
        ms.load_transfer("artistic", mode="photorealistic")


def test_tiny_style_image_warns_and_does_not_blur_the_content(photo, painting):
    content = resize_bicubic(photo, (192, 192)).clamp(0, 1)
    with pytest.warns(ms.MStyleWarning, match="only 32×24"):
        result = ms.brushwork(content, resize_bicubic(painting, (24, 32)).clamp(0, 1), stroke_size=2)
    actual, expected = ((image - gaussian_blur(image, 1)).std() for image in (result, content))
    assert actual > 0.5 * expected  # an enlarged style image leaves 0.1
