"""Declared colour spaces and 16-bit samples are converted to sRGB."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

import mstyle_core as ms
from mstyle_core.io.pictures import open_picture
from mstyle_core.io.sixteen_bit import encode_png
from mstyle_core.io.srgb import SRGB, SRGB_BYTES

SRGB_RED, P3_RED = (220, 30, 40), (202, 53, 51)
DARK_RAMP = np.arange(2048, dtype="u2").reshape(32, 64)  # 8 distinct high bytes
DARK_RGB = np.dstack([DARK_RAMP, DARK_RAMP[::-1], DARK_RAMP[:, ::-1]])


def encode_srgb(linear):
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def assert_pixels(path, expected, tolerance=1):
    actual = np.asarray(open_picture(path))[..., :3]
    assert np.abs(actual - np.asarray(expected, float)).max() <= tolerance


def build_png_info(**chunks):
    info = PngImagePlugin.PngInfo()
    for name, data in chunks.items():
        info.add(name.encode(), data)
    return info


def pack_png_values(*values):
    return struct.pack(f">{len(values)}I", *(round(value * 100_000) for value in values))


def pack_fixed_point(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def build_parametric_curve(function_type, *parameters):
    return b"para" + struct.pack(">4xH2x", function_type) + pack_fixed_point(*parameters)


def build_table_curve(*entries):
    return b"curv" + struct.pack(f">4xI{len(entries)}H", len(entries), *entries)


def build_profile(curve, is_grey=False, colorants=None):
    """By default, with the colorants of sRGB."""
    colorants = colorants or [getattr(SRGB.profile, f"{name}_colorant")[0] for name in ("red", "green", "blue")]
    tags = {"kTRC": curve} if is_grey else {f"{channel}TRC": curve for channel in "rgb"}
    if not is_grey:
        for channel, colorant in zip("rgb", colorants, strict=True):
            tags[f"{channel}XYZ"] = b"XYZ \0\0\0\0" + pack_fixed_point(*colorant)
    table, body = struct.pack(">I", len(tags)), b""
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature.encode(), 132 + 12 * len(tags) + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = SRGB_BYTES[4:16] + (b"GRAY" if is_grey else b"RGB ") + SRGB_BYTES[20:128]
    return struct.pack(">I", 128 + len(table) + len(body)) + header + table + body


LINEAR_CURVE = build_parametric_curve(0, 1)
SRGB_CHRM = pack_png_values(0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
P3_CHRM = pack_png_values(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)


@pytest.mark.parametrize(
    ("chunks", "stored", "expected"),
    [
        (dict(cICP=bytes([12, 13, 0, 1])), P3_RED, SRGB_RED),
        (dict(cICP=bytes([12, 13, 0, 1]), gAMA=pack_png_values(1)), P3_RED, SRGB_RED),
        (dict(cICP=bytes([1, 8, 0, 1])), (0, 55, 128), (0, 128, 188)),
        (dict(cICP=bytes([1, 13, 0, 0])), (16, 126, 235), (0, 128, 255)),
        (dict(cICP=bytes([11, 13, 0, 1])), (200, 200, 200), (200, 200, 200)),
        (dict(cICP=bytes([9, 16, 0, 1])), (107, 107, 107), (128, 128, 128)),  # 40 cd/m², with white at 203
        (dict(gAMA=pack_png_values(1)), (0, 55, 128), (0, 128, 188)),
        (dict(gAMA=pack_png_values(1 / 1.8)), (0, 128, 255), (0, 146, 255)),
        (dict(cHRM=P3_CHRM), P3_RED, SRGB_RED),
    ],
)
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_png_colour_chunks_are_applied(tmp_path, chunks, stored, expected, mode):
    image = Image.new("RGB", (4, 4), stored).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / "a.png", pnginfo=build_png_info(**chunks))
    assert_pixels(tmp_path / "a.png", expected, tolerance=2)


@pytest.mark.parametrize(
    "chunks",
    [
        dict(gAMA=pack_png_values(0.45455), cHRM=SRGB_CHRM),
        dict(gAMA=pack_png_values(0.45)),
        dict(gAMA=pack_png_values(0)),
        dict(sRGB=b"\0", gAMA=pack_png_values(1), cHRM=P3_CHRM),
        dict(cICP=bytes([1, 13, 0, 1]), gAMA=pack_png_values(1)),
        dict(cICP=bytes([2, 2, 0, 1])),
    ],
)
def test_srgb_png_is_decoded_unchanged(tmp_path, chunks):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), "u1")
    Image.fromarray(pixels).save(tmp_path / "a.png", pnginfo=build_png_info(**chunks))
    assert_pixels(tmp_path / "a.png", pixels, tolerance=0)


def test_invalid_chromaticities_are_reported_and_read_as_srgb(tmp_path):
    Image.new("RGB", (4, 4), SRGB_RED).save(tmp_path / "a.png", pnginfo=build_png_info(cHRM=bytes(32)))
    with pytest.warns(ms.MStyleWarning, match="cHRM chunk"):
        assert_pixels(tmp_path / "a.png", SRGB_RED, tolerance=0)


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [(12, 13, P3_RED, SRGB_RED), (9, 18, (128, 128, 128), (143, 143, 143)), (1, 13, SRGB_RED, SRGB_RED)],
)
def test_nclx_colour_space_is_applied(tmp_path, suffix, primaries, transfer, stored, expected):
    Image.new("RGB", (16, 16), stored).save(path := tmp_path / f"a{suffix}", quality=100)
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"colrnclx") + 8, primaries, transfer)
    path.write_bytes(content)
    assert_pixels(path, expected, tolerance=3)


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("declaration", ["icc", "gAMA"])
def test_linear_16_bit_png_keeps_shadow_levels(tmp_path, channel_count, declaration):
    colour = DARK_RGB if channel_count > 2 else DARK_RAMP[..., None]
    samples = colour if channel_count % 2 else np.dstack([colour, np.full_like(DARK_RAMP, 51 * 257)])
    options = {"icc_profile": build_profile(LINEAR_CURVE, is_grey=channel_count < 3)}
    if declaration == "gAMA":
        options = {"pnginfo": build_png_info(gAMA=pack_png_values(1))}
    (path := tmp_path / "a.png").write_bytes(encode_png(samples, options))
    assert_pixels(path, encode_srgb(colour / 65535), tolerance=0.6)
    alpha = ms.read_picture(path).alpha
    assert alpha is None if channel_count % 2 else alpha.unique().tolist() == pytest.approx([0.2])


@pytest.mark.parametrize("samples", [DARK_RGB, DARK_RAMP], ids=["rgb", "grey"])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("layout", [{}, dict(compression="zlib", predictor=True), dict(tile=(16, 16))], ids=str)
def test_linear_16_bit_tiff_keeps_shadow_levels(tmp_path, samples, byte_order, layout):
    icc = build_profile(LINEAR_CURVE, is_grey=samples.ndim == 2)
    rotated_180 = [(274, "H", 1, 3)]
    tifffile.imwrite(tmp_path / "a.tif", samples, iccprofile=icc, byteorder=byte_order, extratags=rotated_180, **layout)
    assert_pixels(tmp_path / "a.tif", encode_srgb(np.atleast_3d(samples)[::-1, ::-1] / 65535), tolerance=0.6)


@pytest.mark.parametrize(
    "curve",
    [
        build_table_curve(),
        build_table_curve(461),
        build_table_curve(*(round(65535 * value**2) for value in np.linspace(0, 1, 64))),
        build_parametric_curve(0, 1.8),
        build_parametric_curve(1, 2, 1.1, -0.1),
        build_parametric_curve(2, 2, 1.1, -0.1, 0),
        build_parametric_curve(3, 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045),
        build_parametric_curve(4, 2, 0.9, 0, 0.2, 0.3, 0.1, 0),
    ],
    ids=range(8),
)
def test_16_bit_icc_conversion_matches_littlecms(tmp_path, curve):
    prophoto_colorants = [(0.7977, 0.288, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)]
    icc = build_profile(curve, colorants=prophoto_colorants)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "u1")
    tifffile.imwrite(tmp_path / "a.tif", pixels * np.uint16(257), iccprofile=icc)
    expected = ImageCms.profileToProfile(Image.fromarray(pixels), io.BytesIO(icc), SRGB)
    assert_pixels(tmp_path / "a.tif", expected)
