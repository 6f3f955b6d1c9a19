"""Print sizes, and the resolution, bit depth and tags of output files."""

import av
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, JpegImagePlugin

import mstyle_core as ms
from mstyle_core.io.pictures import Picture, read_digest
from mstyle_core.ops.prints import compute_output_size
from mstyle_core.settings import BrushSettings


def compute_print_pixels(size, text, dpi=300):
    return compute_output_size(size, BrushSettings(print_size=text, dpi=dpi))


@pytest.mark.parametrize("text", ["60x40cm", "40 × 60 CM", " 600mm x 400mm", "60,0cm*40.0cm", '23.622x15.748"'])
def test_print_size_accepts_common_notations(text):
    assert compute_print_pixels((300, 451), text) == (4724, 7087)
    assert compute_print_pixels((9000, 6000), text) == (7087, 4724)


@given(st.integers(50, 9000), st.integers(50, 9000), st.integers(4, 40), st.integers(4, 40))
def test_output_fits_print_size_and_preserves_aspect_ratio(height, width, a, b):
    size = compute_print_pixels((height, width), f"{a}x{b}in", 100)
    assert max(size) <= 100 * max(a, b)
    assert min(size) <= 100 * min(a, b)
    assert max(size) == 100 * max(a, b) or min(size) == 100 * min(a, b)
    assert min(size) == pytest.approx(max(size) * min(height, width) / max(height, width), rel=0.011, abs=1)


@pytest.mark.parametrize(
    ("text", "hint"), [("60x40", "Write it as"), ("big", "Write it"), ("300cm", "the dpi"), ("0x4in", "from 1")]
)
def test_paint_rejects_invalid_print_size(photo, text, hint):
    with pytest.raises(ms.MStyleError, match=hint):
        ms.paint(photo, photo, print_size=text)


def test_print_size_with_different_aspect_ratio_warns_without_cropping(photo):
    with pytest.warns(ms.MStyleWarning, match="prints at 10.2×10.2 cm"):
        assert ms.paint(photo, photo, strength=0, print_size="6x4in", dpi=50).shape == (1, 3, 200, 200)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_enlarged_output_preserves_physical_size(tmp_path, suffix):
    Image.new("RGB", (60, 40)).save(tmp_path / "photo.jpg", dpi=(72, 72))
    content = ms.read_picture(tmp_path / "photo.jpg")
    for dpi, expected in ((None, 720), (300, 300)):
        ms.write_picture(path := tmp_path / f"print{suffix}", torch.rand(1, 3, 400, 600), like=content, dpi=dpi)
        assert ms.read_picture(path).tags["dpi"] == pytest.approx((expected, expected), abs=0.1)
        assert Image.open(path).getexif()[282] == pytest.approx(expected)


def test_jpeg_output_has_no_chroma_subsampling(tmp_path):
    ms.write_picture(tmp_path / "a.jpg", torch.rand(1, 3, 32, 32))
    assert JpegImagePlugin.get_sampling(Image.open(tmp_path / "a.jpg")) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("channel_count", "has_alpha"), [(3, False), (3, True), (1, False)])
def test_16_bit_output_and_tags_are_readable_by_other_decoders(tmp_path, suffix, channel_count, has_alpha):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2020:01:02 03:04:05"}
    layers = torch.rand(1, channel_count + has_alpha, 21, 34)
    content = Picture(
        layers[:, :channel_count], layers[:, channel_count:] if has_alpha else None, {"exif": exif.tobytes()}
    )
    ms.write_picture(path := tmp_path / f"a{suffix}", content.image, like=content, dpi=254, bits=16, digest="job")
    if suffix == ".tif":
        levels = tifffile.imread(path)
    else:
        with av.open(path) as file:
            levels = next(file.decode()).to_ndarray()
        assert read_digest(path) == "job"
    assert np.array_equal(np.atleast_3d(levels), (layers[0].permute(1, 2, 0) * 65535).round())
    with Image.open(path) as file:
        assert (file.info["dpi"], "icc_profile" in file.info) == ((254, 254), channel_count == 3)
        assert file.getexif().get_ifd(0x8769)[0x9003] == "2020:01:02 03:04:05"
