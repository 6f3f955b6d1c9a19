import io
import struct

import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin

import mstyle_core as ms
from mstyle_core.io.pictures import convert_to_tensor, read_mask


def test_read_picture_decodes_every_format_sample(shared):
    paths = [p for p in (shared / "images" / "formats").iterdir() if p.suffix in (".png", ".jpg")]
    assert len(paths) > 170
    for path in paths:
        image = ms.read_picture(path).image
        assert image.shape[:2] == (1, 3), path
        assert 0 <= image.min() <= image.max() <= 1, path


@pytest.mark.parametrize("suffix", [".PNG", ".jpg", ".webp", ".avif", ".tiff", ".heic", ".bmp"])
def test_write_picture_round_trips(tmp_path, photo, suffix):
    ms.write_picture(path := tmp_path / f"фото 1{suffix}", photo[..., :64, :96])
    assert (ms.read_picture(path).image - photo[..., :64, :96]).abs().mean() < 0.02
    assert list(tmp_path.iterdir()) == [path]


def test_16_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.full((4, 4), 128 * 257, np.uint16)).save(tmp_path / "grey.png")
    assert torch.equal(ms.read_picture(tmp_path / "grey.png").image, torch.full((1, 3, 4, 4), 128 / 255))


def test_output_is_upright_and_keeps_dpi_and_date_without_gps(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    Image.new("RGB", (40, 20)).save(tmp_path / "in.jpg", exif=exif, dpi=(300, 300))
    content = ms.read_picture(tmp_path / "in.jpg")
    ms.write_picture(tmp_path / "out.jpg", content.image, like=content)
    with Image.open(tmp_path / "out.jpg") as output:
        assert (output.size, output.info["dpi"], "icc_profile" in output.info) == ((20, 40), (300, 300), True)
        assert not {ExifTags.IFD.GPSInfo, ExifTags.Base.Orientation} & set(output.getexif())
        assert output.getexif().get_ifd(ExifTags.IFD.Exif) == {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}


def read_image(path):
    return ms.read_picture(path).image


@pytest.fixture(scope="module")
def reference(examples):
    return Image.open(examples / "cat.jpg").resize((96, 64))


def build_profile(red, green, blue):
    """Return an sRGB ICC profile whose colorant tags are renamed to the channels `red`, `green` and `blue`."""
    icc = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    offsets = [icc.index(f"{name}XYZ".encode()) for name in "rgb"]
    for offset, name in zip(offsets, (red, green, blue), strict=True):
        icc[offset] = ord(name)
    return bytes(icc)


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".webp", ".avif", ".tif", ".HEIC"])
def test_rotated_file_with_profile_matches_reference_and_keeps_tags(tmp_path, reference, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.XResolution] = exif[ExifTags.Base.YResolution] = 300
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    stored = Image.merge("RGB", reference.split()[::-1]).transpose(Image.Transpose.ROTATE_90)
    quality = {} if suffix == ".tif" else {"quality": 98}
    stored.save(
        path := tmp_path / f"写真 1{suffix}",
        exif=exif.tobytes(),
        icc_profile=build_profile(*"bgr"),
        dpi=(300, 300),
        **quality,
    )
    content = ms.read_picture(path)
    assert (content.image - convert_to_tensor(reference)).abs().mean() < 0.012
    ms.write_picture(output_path := tmp_path / f"out{suffix}", content.image, like=content)
    with Image.open(output_path) as output:
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(output.info["icc_profile"]))
        assert (output.size, output.getexif()[ExifTags.Base.XResolution]) == (
            reference.size,
            pytest.approx(300, abs=0.01),
        )
        assert output.getexif().get_ifd(ExifTags.IFD.Exif) == {ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05"}
        assert not output.getexif().get_ifd(ExifTags.IFD.GPSInfo)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.png"), ("L", "a.jfif"), ("LA", "a.png"), ("1", "a.bmp")],
)
def test_other_image_modes_match_rgb_reference(tmp_path, reference, mode, name):
    reference.convert(mode).save(tmp_path / name, icc_profile=build_profile(*"rgb"))
    assert (read_image(tmp_path / name) - convert_to_tensor(reference.convert(mode).convert("RGB"))).abs().mean() < 0.02


@pytest.mark.parametrize(("dtype", "scale"), [("<u2", 257), (">u2", 257), ("i4", 257), ("f4", 1 / 255)])
def test_high_bit_depth_grey_tiffs_are_scaled(tmp_path, reference, dtype, scale):
    Image.fromarray((np.array(reference.convert("L"), "f8") * scale).astype(dtype)).save(tmp_path / "a.tif")
    assert torch.equal(read_image(tmp_path / "a.tif"), convert_to_tensor(reference.convert("L").convert("RGB")))


def test_format_samples_match_equivalent_encodings(shared):
    directory = shared / "images" / "formats"
    for index in range(9):
        assert (
            read_image(directory / f"Portrait_{index}.jpg") - read_image(directory / "Portrait_1.jpg")
        ).abs().mean() < 0.02
    for path in directory.glob("basi*.png"):
        assert torch.equal(read_image(path), read_image(path.with_name(path.name.replace("basi", "basn"))))
    for path in directory.glob("tb*.png"):
        assert ms.read_picture(path).alpha is not None, path


def test_excessive_pixel_count_is_rejected_from_header(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    Image.new("RGB", (1, 1)).save(path := tmp_path / "huge.bmp")
    path.write_bytes(path.read_bytes()[:18] + (20000).to_bytes(4, "little") * 2 + path.read_bytes()[26:])
    with pytest.raises(ms.MStyleError, match="20000×20000; the limit is 268 megapixels"):
        ms.read_picture(path)
    with pytest.raises(ms.MStyleError, match="the limit is 268 megapixels"):
        ms.paint(torch.zeros(1, 3, 1, 1).expand(1, 3, 90000, 90000), torch.zeros(1, 3, 8, 8))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byte_order", "<>")
def test_planar_16_bit_tiff_is_decoded(tmp_path, reference, compression, byte_order):
    planes = np.array(reference).transpose(2, 0, 1).astype("u2") * 256 + 100
    layout = dict(photometric="rgb", planarconfig="separate", compression=compression, byteorder=byte_order)
    tifffile.imwrite(tmp_path / "a.tif", planes, **layout)
    assert torch.equal(read_image(tmp_path / "a.tif"), convert_to_tensor(reference))
    assert not TiffImagePlugin.READ_LIBTIFF


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_min_is_white_tiff_is_inverted(tmp_path, reference, dtype, white):
    levels = (255 - np.array(reference.convert("L"), "f8")) * white / 255
    tifffile.imwrite(tmp_path / "a.tif", levels.astype(dtype), photometric="miniswhite")
    assert torch.equal(read_image(tmp_path / "a.tif"), convert_to_tensor(reference.convert("L").convert("RGB")))


@pytest.mark.parametrize(("dtype", "level"), [("u4", 2**30), ("f4", 200)])
def test_32_bit_levels_of_unknown_scale_are_rejected(tmp_path, dtype, level):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), level, dtype))
    with pytest.raises(ms.MStyleError, match=r"a\.tif has 32-bit levels"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("icc", [b"not a profile", build_profile(*"rgb")[:200], build_profile(*"xyz")], ids=len)
def test_corrupt_profile_warns_and_falls_back_to_srgb(tmp_path, reference, icc):
    reference.save(tmp_path / "a.png", icc_profile=icc)
    with pytest.warns(ms.MStyleWarning, match="profile"):
        assert torch.equal(read_image(tmp_path / "a.png"), convert_to_tensor(reference))


def test_exif_resolution_stored_as_text_is_tolerated(tmp_path, reference):
    entries = [struct.pack("<HHI4s", *entry) for entry in ((274, 3, 1, b"\6"), (282, 2, 3, b"72"), (283, 2, 3, b"n/a"))]
    exif = b"Exif\0\0II*\0\x08\0\0\0\3\0" + b"".join(entries) + bytes(4)
    for name in ("a.jpg", "a.webp"):
        reference.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, quality=98)
        content = ms.read_picture(tmp_path / name)
        assert (content.image - convert_to_tensor(reference)).abs().mean() < 0.012
        ms.write_picture(tmp_path / "out.jpg", content.image, like=content)


def test_animation_warns_and_uses_first_frame(tmp_path, reference):
    reference.save(tmp_path / "a.png", save_all=True, append_images=[reference.rotate(180)])
    with pytest.warns(ms.MStyleWarning, match="only the first"):
        assert torch.equal(read_image(tmp_path / "a.png"), convert_to_tensor(reference))


@pytest.mark.parametrize("outlier_alpha", [254, 0])
def test_read_mask_ignores_alpha_of_single_pixel(tmp_path, disc, outlier_alpha):
    mask = disc(96, 128, 30)
    image = Image.fromarray(mask[0, 0].bool().numpy()).convert("RGBA")
    image.putpixel((0, 0), (0, 0, 0, outlier_alpha))
    image.save(tmp_path / "mask.png")
    assert torch.equal(read_mask(tmp_path / "mask.png"), mask)


@pytest.mark.parametrize("colour", ["black", "white", "red"])
def test_read_mask_uses_alpha_of_cutout(tmp_path, disc, colour):
    mask, image = disc(96, 128, 30), Image.new("RGB", (128, 96), colour)
    image.putalpha(Image.fromarray(mask[0, 0].bool().numpy()))
    image.save(tmp_path / "mask.png")
    assert torch.equal(read_mask(tmp_path / "mask.png"), mask)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (torch.full((1, 3, 4, 4), 128, dtype=torch.uint8), "Divide bytes by 255"),
        (torch.full((1, 1, 4, 4), 128, dtype=torch.uint8), "Divide it by 255"),
        (torch.full((1, 3, 4, 4), 128.0), "Divide it by 255"),
        (torch.full((1, 3, 4, 4), torch.nan), "NaN"),
        (torch.rand(2, 3, 4, 4), "2 pictures cannot all go"),
        (torch.rand(3, 4, 4), "must be B×3×H×W"),
    ],
)
def test_write_picture_rejects_invalid_tensor(tmp_path, image, message):
    with pytest.raises(ms.MStyleError, match=message):
        ms.write_picture(tmp_path / "a.png", image)
    assert not list(tmp_path.iterdir())
