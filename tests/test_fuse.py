import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic, scale_size

sides = st.integers(1, 80)


@given(sides, sides, st.floats(0.01, 1))
def test_fuse_reconstructs_content_from_unchanged_coarse_image(height, width, scale):
    content = torch.rand(1, 3, height, width)
    coarse = resize_bicubic(content, scale_size((height, width), scale)).clamp(0, 1)
    torch.testing.assert_close(ms.fuse(coarse, content), content, atol=5e-3, rtol=0)


def test_fuse_restores_detail_in_transferred_colours(photo):
    expected = 0.9 - 0.7 * photo.flip(1)
    coarse = resize_bicubic(expected, (128, 128))
    error = (ms.fuse(coarse, photo) - expected).abs().mean()
    assert error < 0.25 * (resize_bicubic(coarse, (512, 512)) - expected).abs().mean()


def test_fuse_rejects_swapped_cropped_and_unrelated_inputs(photo, painting):
    coarse = resize_bicubic(photo, (256, 256))
    with pytest.raises(ms.MStyleError, match="Swap the two inputs"):
        ms.fuse(photo, coarse)
    with pytest.raises(ms.MStyleError, match="`coarse` is 256×160 and the photo is 512×512"):
        ms.fuse(coarse[:, :, :160], photo)
    with pytest.raises(ms.MStyleError, match="does not show the same scene"):
        ms.fuse(resize_bicubic(painting, (256, 256)), photo)


def test_fuse_accepts_sides_rounded_by_another_styliser(photo):
    content = photo[:, :, :333, :500]
    assert ms.fuse(resize_bicubic(content, (320, 512)), content).shape == content.shape
