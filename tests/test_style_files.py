import shutil

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import mstyle_core as ms
from mstyle_core.models.lookup import get_bundled_path
from mstyle_core.style import files


def list_style_fields(style):
    return [list(map(tuple, group)) for group in (style.paintings, style.one_look.photos)]


@pytest.mark.usefixtures("few_steps")
def test_saved_style_round_trips_and_gives_identical_output(tmp_path, photo, painting, disc):
    photo = photo[..., :96, :128]
    masked = ms.Style.of(painting[..., :200, :200] * 0.9, mask=disc(200, 200, 80))
    style = ms.one_look(ms.blend([painting, masked], weights=[1, 2]), [photo, photo.flip(1)])
    ms.save_style(style, tmp_path / "look.safetensors")
    loaded = ms.load_style(tmp_path / "look.safetensors")
    torch.testing.assert_close(list_style_fields(loaded), list_style_fields(style), atol=0, rtol=0)
    settings = dict(net=ms.load_transfer("photorealistic"), stroke_size=4)
    assert torch.equal(ms.paint(photo, loaded, **settings), ms.paint(photo, style, **settings))
    assert (tmp_path / "look.safetensors").stat().st_size < painting.nbytes


def test_load_style_reads_format_version_1(examples):
    style = ms.load_style(examples.parent / "tests" / "released" / "style-1.safetensors")
    unmasked, masked = style.paintings
    assert (unmasked.weight, masked.weight, unmasked.mask) == (0.25, 0.75, None)
    assert torch.equal(unmasked.image, torch.arange(48).view(1, 3, 4, 4) / 255)
    assert masked.mask.flatten().tolist() == [1, 0.5, 1, 1]
    assert len(style.one_look.photos) == 1


def test_load_style_reads_all_source_tensors_of_release_0_2_0(examples, tmp_path):
    released_path = examples.parent / "tests" / "released" / "0.2.0-style.safetensors"
    ms.save_style(style := ms.load_style(released_path), tmp_path / "again.safetensors")
    source_tensors = {
        key: x for key, x in load_file(released_path).items() if "recoloured" not in key
    }  # omits derived tensors
    torch.testing.assert_close(load_file(tmp_path / "again.safetensors"), source_tensors, atol=0, rtol=0)
    assert [[image[2] for image in group] for group in list_style_fields(style)] == [[0.75, 0.25], [0.5, 0.5]]


def test_load_style_blends_directory_and_skips_unreadable_file(tmp_path, examples):
    for name in ("starry-night.jpg", "night-cafe.jpg"):
        shutil.copy(examples / name, tmp_path)
    (tmp_path / "broken.png").touch()
    with pytest.warns(ms.MStyleWarning, match="broken.png"):
        assert [style_image.weight for style_image in ms.load_style(tmp_path).paintings] == [0.5, 0.5]


def test_save_style_does_not_overwrite_by_default(tmp_path, painting):
    (path := tmp_path / "look.safetensors").write_text("mine")
    with pytest.raises(ms.MStyleError, match="exists"):
        ms.save_style(ms.Style.of(painting), path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({"version": "3"}, "Update mstyle"), ({"version": "1", "weights": '{"paintings": [1]}'}, "lacks a part")],
)
def test_load_style_rejects_unsupported_file(tmp_path, metadata, message):
    save_file({"x": torch.ones(1)}, tmp_path / "look.safetensors", {"format": "mstyle-style"} | metadata)
    with pytest.raises(ms.MStyleError, match=message):
        ms.load_style(tmp_path / "look.safetensors")
    with pytest.raises(ms.MStyleError, match="not an mstyle-style file"):
        ms.load_style(get_bundled_path("critic"))


def write_numbered_images(directory, image_count):
    """Each image's grey level is its index."""
    paths = [directory / f"{index:03}.bmp" for index in range(image_count)]
    for index, path in enumerate(paths):
        Image.new("L", (64, 64), index).save(path)
    return paths


def get_image_indices(images):
    return [round(255 * image.image.mean().item()) for image in images]


@pytest.mark.parametrize("image_count", [24, 25, 240])
def test_load_style_decodes_only_sampled_images_of_directory(tmp_path, monkeypatch, image_count):
    paths = write_numbered_images(tmp_path, image_count)
    expected = ms.blend([ms.read_picture(path).image for path in paths]).sampled
    decoded_paths = []

    def record_read(path, **options):
        decoded_paths.append(path)
        return ms.read_picture(path, **options)

    monkeypatch.setattr(files, "read_picture", record_read)
    style = ms.load_style(tmp_path)
    assert len(decoded_paths) == 24
    assert get_image_indices(style.sampled) == get_image_indices(expected)
    assert [image.weight for image in style.sampled] == [image.weight for image in expected]


def test_load_style_reports_and_replaces_unreadable_images_of_large_directory(tmp_path):
    paths = write_numbered_images(tmp_path, 72)
    paths[4].write_bytes(paths[4].read_bytes()[:2000])  # a sampled image with a valid header
    (tmp_path / "empty.png").touch()
    with pytest.warns(ms.MStyleWarning) as notices:
        style = ms.load_style(tmp_path)
    assert len(notices) == 2
    assert "empty.png" in str(notices[0].message)
    assert "004.bmp" in str(notices[1].message)
    assert get_image_indices(style.paintings) == [1, 3, *range(7, 72, 3)]


def test_load_style_keeps_every_image_of_saved_style(tmp_path):
    images = (torch.arange(30) / 255).view(30, 1, 1, 1).expand(30, 3, 64, 64)
    ms.save_style(ms.Style.of(images), tmp_path / "large.safetensors")
    assert get_image_indices(ms.load_style(tmp_path / "large.safetensors").paintings) == list(range(30))
