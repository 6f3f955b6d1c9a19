"""Load Picture and Cut-Out or Mask, on files as cameras and the mask editor save them."""

import struct
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms, ImageOps

from mstyle_core.io.pictures import convert_to_tensor, read_picture
from mstyle_core.io.srgb import SRGB, SRGB_BYTES

RED = (220, 30, 40)
P3_COLORANTS = {b"rXYZ": (0.5151, 0.2412, -0.0011), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}


def create_p3_profile():
    profile = bytearray(SRGB_BYTES)
    for tag, colorant in P3_COLORANTS.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in colorant))
    return bytes(profile)


def write_source(path, examples, orientation=1):
    """Write a Display P3 photo with a red corner. A PNG is a cut-out with a hole and a semi-transparent band."""
    image = Image.open(examples / "coffee.jpg").resize((120, 80))
    image.paste(RED, (0, 0, 16, 16))
    profile = create_p3_profile()
    image = ImageCms.applyTransform(
        image, ImageCms.buildTransform(SRGB, ImageCms.core.profile_frombytes(profile), "RGB", "RGB")
    )
    if path.suffix == ".png":
        alpha = np.zeros((80, 120), "u1")
        alpha[15:, 20:100], alpha[60:70, 40:50], alpha[15:20, 20:100] = 255, 0, 128
        image.putalpha(Image.fromarray(alpha))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(path, icc_profile=profile, exif=exif, quality=100, subsampling=0)
    return read_picture(path)


def write_edit(directory, image, mask, paint=None):
    """Write the editor's layers for the RGB `image` and the H×W uint8 `mask`, and return the widget's value."""
    paint = paint or Image.new("RGBA", image.size)
    paint.save(directory / "clipspace-paint-1.png")
    composite = Image.alpha_composite(image.convert("RGBA"), paint)
    for name, layer in {"mask": image, "painted-masked": composite}.items():
        Image.fromarray(np.dstack([np.asarray(layer)[..., :3], 255 - mask])).save(directory / f"clipspace-{name}-1.png")
    return "clipspace-painted-masked-1.png [input]"


def create_stroke():
    stroke = np.zeros((80, 120), "u1")
    stroke[30:40, :60] = 255  # from the frame, across the cut-out's outline
    return stroke


@pytest.fixture
def input_directory(pack, tmp_path, monkeypatch):
    for name in ("input", "output", "temp"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(f"folder_paths.{name}_directory", str(tmp_path / name))
    return tmp_path / "input"


@pytest.fixture
def run_cut_out(pack, stock_nodes):
    def run_nodes(name, image_node_id="loader"):
        prompt = {
            "loader": {"class_type": "LoadImage", "inputs": {"image": name}},
            "cut_out": {"inputs": {"image": [image_node_id, 0], "mask": ["loader", 1]}},
        }
        with mock.patch.object(pack.CutOut, "hidden", SimpleNamespace(prompt=prompt, unique_id="cut_out")):
            return pack.CutOut.execute(*stock_nodes.LoadImage().load_image(name))

    return run_nodes


def assert_equals_picture(image, picture):
    expected = picture.image if picture.alpha is None else torch.cat([picture.image, picture.alpha], 1)
    assert torch.equal(image.movedim(-1, 1), expected)


def test_loaders_apply_colour_profile(pack, input_directory, examples, run_cut_out):
    write_source(input_directory / "p3.jpg", examples)
    assert Image.open(input_directory / "p3.jpg").getpixel((4, 4)) == pytest.approx((202, 54, 52), abs=2)
    image, alpha, drawn = pack.LoadImage.execute("p3.jpg").args
    for output in (image, run_cut_out("p3.jpg")[0]):
        assert (output[0, 4, 4] * 255).tolist() == pytest.approx(RED, abs=3)
    assert torch.equal(alpha, torch.ones(1, 80, 120))
    assert torch.equal(drawn, torch.zeros(1, 80, 120))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "is_inverted"), [("photo.jpg", False), ("photo.jpg", True), ("cut-out.png", False)])
def test_cut_out_restores_source_of_edit(input_directory, examples, run_cut_out, name, is_inverted, orientation):
    picture = write_source(input_directory / name, examples, orientation)
    stored = Image.open(input_directory / name).convert("RGBA")
    if picture.alpha is not None:
        stored.convert("RGB").save(input_directory / "opaque-duplicate.bmp")
    stroke, alpha = 255 - create_stroke() if is_inverted else create_stroke(), np.asarray(stored)[..., 3]
    photo, drawn = run_cut_out(write_edit(input_directory, stored, np.maximum(stroke, 255 - alpha))).args

    assert_equals_picture(photo, picture)
    expected = Image.fromarray(stroke * (alpha > 0))
    expected.getexif()[ExifTags.Base.Orientation] = orientation
    assert torch.equal(drawn, convert_to_tensor(ImageOps.exif_transpose(expected))[0])


def test_cut_out_aligns_mask_with_processed_image(input_directory, examples, run_cut_out):
    write_source(input_directory / "photo.jpg", examples, orientation=6)
    name = write_edit(input_directory, Image.open(input_directory / "photo.jpg"), 255 - create_stroke())
    photo, drawn = run_cut_out(name, image_node_id="filter").args
    assert photo.shape == (1, 80, 120, 3)
    assert torch.equal(drawn[0], torch.from_numpy(create_stroke() == 0).float())


def test_cut_out_without_source_keeps_outer_transparency(input_directory, examples, run_cut_out, disc):
    alpha, stroke = disc(80, 120, 35)[0, 0], disc(80, 120, 10)[0, 0]
    image = Image.open(examples / "cat.jpg").resize((120, 80))
    write_source(input_directory / "unrelated.jpg", examples)
    output = run_cut_out(write_edit(input_directory, image, ((1 - alpha + stroke) * 255).byte().numpy()))
    assert torch.equal(output[0][0, ..., 3], alpha)
    assert torch.equal(output[1][0], stroke)
    assert "is missing or has changed" in output.ui["notices"][0]


@pytest.mark.parametrize("source", ["photo.jpg", "unrelated.jpg", ""])
def test_loader_keeps_rotation_and_paint_from_editor(pack, input_directory, examples, source):
    picture = write_source(input_directory / "photo.jpg", examples, orientation=6)
    Image.open(examples / "cat.jpg").resize((120, 80)).save(input_directory / "unrelated.jpg")
    expected = picture.image[0].movedim(0, -1).rot90(-1).clone()
    rotated = Image.fromarray(expected.mul(255).round().byte().numpy())
    paint = Image.new("RGBA", rotated.size)
    paint.paste((0, 255, 0, 255), (5, 5, 10, 10))
    expected[5:10, 5:10] = torch.tensor([0.0, 1, 0])
    output = pack.LoadImage.execute(write_edit(input_directory, rotated, create_stroke(), paint), source)
    assert torch.equal(output[0][0], expected)
    assert torch.equal(output[2][0], torch.from_numpy(create_stroke()) / 255)
    assert not output.ui


def test_loader_opens_only_files_in_comfyui_directories(pack, input_directory, examples):
    picture = write_source(outside := input_directory.parent / "outside.jpg", examples)
    (input_directory / "link.jpg").symlink_to(outside)
    edit_name = write_edit(input_directory, Image.open(outside), create_stroke())
    for name in ("../outside.jpg", "../outside.jpg [temp]", str(outside), "link.jpg"):
        assert "is outside ComfyUI's" in pack.LoadImage.validate_inputs(name)
        for inputs in ([name], [edit_name, name]):
            with pytest.raises(ValueError, match="is outside ComfyUI's"):
                pack.LoadImage.execute(*inputs)
    assert pack.LoadImage.execute(edit_name).ui["notices"]  # the search does not follow the symlink
    assert "does not exist" in pack.LoadImage.validate_inputs("missing.jpg")
    for directory in ("output", "temp"):
        write_source(input_directory.parent / directory / "inside.jpg", examples)
        assert pack.LoadImage.validate_inputs(f"inside.jpg [{directory}]") is True
        assert_equals_picture(pack.LoadImage.execute(f"inside.jpg [{directory}]")[0], picture)


def test_loader_fingerprint_changes_with_file(pack, input_directory, examples):
    write_source(input_directory / "photo.jpg", examples)
    fingerprint = pack.LoadImage.fingerprint_inputs("photo.jpg")
    write_source(input_directory / "photo.jpg", examples, orientation=3)
    assert pack.LoadImage.fingerprint_inputs("photo.jpg") != fingerprint


def test_mask_editor_preserves_source_and_drawing(browser, pack, tmp_path, examples):
    """The source is a Display P3 cut-out with an EXIF orientation. The second edit inverts the first."""
    picture = write_source(path := tmp_path / "portrait-cut-out.png", examples, orientation=6)
    browser.load_template("quick")
    browser.upload_file("Photo", path)
    masks = []
    for is_inverted in (False, True):
        masks.append(browser.edit_mask("Photo", invert=is_inverted))
        (inputs,) = (node["inputs"] for node in browser.get_prompt().values() if node["_meta"]["title"] == "Photo")
        image, alpha, drawn = pack.LoadImage.execute(**inputs).args
        assert_equals_picture(image, picture)
        assert torch.equal(alpha, picture.alpha[0])
        assert torch.equal((drawn[0] * 255).round(), masks[-1])
    assert set(picture.alpha[0, 0][masks[0] == 255].tolist()) >= {0, 1}
    assert torch.equal(masks[1], 255 - masks[0])
