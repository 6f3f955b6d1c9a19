"""The analysis of a frame before painting: bar detection and the exclusion of hidden pixels."""

import pytest
import torch
import torch.nn.functional as F

from mstyle_core.job import Masks
from mstyle_core.ops.resizing import resize_bicubic
from mstyle_core.video.bars import FULL_FRAME_BOX, detect_active_area
from mstyle_core.video.frames import Frame


def create_night_scene(window_probability, seed):
    """Return a dark sky above aligned rows of lit windows."""
    windows = torch.rand(9, 32, generator=torch.Generator().manual_seed(seed)) < window_probability
    skyline = torch.kron(windows.float(), F.pad(torch.full((5, 4), 0.8), (2, 2, 0, 5)))
    return F.pad(skyline, (0, 0, 90, 0)).expand(1, 3, -1, -1) + 0.02


@pytest.mark.parametrize("window_probability", [0.2, 0.5, 1])
@pytest.mark.parametrize("seed", range(3))
def test_lit_windows_are_not_detected_as_bar_edges(window_probability, seed):
    assert detect_active_area(create_night_scene(window_probability, seed), FULL_FRAME_BOX) == FULL_FRAME_BOX


def test_title_on_black_is_not_detected_as_bar_edges():
    image = torch.zeros(1, 3, 180, 320)
    image[..., 80:100, 60:260] = (torch.arange(200) % 12 < 8).float()
    assert detect_active_area(image, FULL_FRAME_BOX) == FULL_FRAME_BOX


@pytest.mark.parametrize("padding", [(0, 0, 30, 30), (200, 200, 0, 0), (200, 200, 30, 30)])
def test_bars_are_detected_around_a_dark_scene(photo, padding):
    image = 0.05 + 0.2 * resize_bicubic(photo, (180, 240)).clamp(0, 1)
    padded = F.pad(image, padding)
    assert torch.equal(detect_active_area(padded, FULL_FRAME_BOX).crop_image(padded), image)


@pytest.mark.parametrize("gain", [0.1, 1])
def test_hidden_pixels_do_not_influence_a_frame(photo, gain):
    image = gain * resize_bicubic(photo, (600, 800)).clamp(0, 1)  # larger than the flow's size
    alpha = F.pad(torch.ones(1, 1, 401, 601), (99, 100, 99, 100))
    first, second = (
        Frame(image.where(alpha > 0, hidden), Masks(within=alpha), image.device).analyse_after(None)
        for hidden in (torch.zeros_like(image), torch.rand_like(image))
    )
    assert (first.box, first.fade) == (second.box, second.fade)
    assert torch.equal(first.guide, second.guide)
    assert torch.equal(first.compose_output(first.extract_content()), second.compose_output(second.extract_content()))
