"""The nodes' handling of tensor layouts, alpha and masks."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from unittest import mock

import pytest
import torch

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic
from mstyle_core.settings import Setting, get_settings

pytestmark = pytest.mark.usefixtures("pack", "few_levels", "read_once")


@pytest.fixture
def image(photo):
    return resize_bicubic(photo, (96, 128)).clamp(0, 1).movedim(1, -1)


@pytest.fixture
def run_brushwork(pack, painting):
    style = painting.movedim(1, -1)
    return lambda image, **masks: pack.Brushwork.execute(image, style, stroke_size=4, enlarge_to=0, **masks)[0]


def test_nodes_preserve_alpha_and_accept_half_precision(pack, image, painting, run_brushwork):
    rgba = torch.cat([image, torch.rand(1, 96, 128, 1)], 3).half()
    coarse = pack.CoarseTransfer.execute(rgba, painting.movedim(1, -1), "artistic", "auto")[0]
    result = run_brushwork(pack.Fuse.execute(coarse, rgba)[0])
    assert result.dtype == torch.float32
    assert torch.equal(result[..., 3], rgba[..., 3].float())


def test_placeholder_mask_is_ignored_and_drawn_mask_applies(image, run_brushwork, disc):
    unmasked, mask = run_brushwork(image), disc(64, 64, 20)[0]
    assert torch.equal(run_brushwork(image, protect=torch.zeros(1, 64, 64)), unmasked)
    assert torch.equal(run_brushwork(image, protect=mask / 255), unmasked)  # the mask of an alpha of 254
    assert not torch.equal(run_brushwork(image, protect=mask), unmasked)
    assert torch.equal(run_brushwork(image, protect=mask[0]), run_brushwork(image, protect=mask))


def test_style_node_excludes_transparent_pixels(pack, painting, disc):
    hole = disc(*painting.shape[2:], 100)
    (style_image,) = pack.MakeStyle.execute(painting.movedim(1, -1), ignore=hole[0])[0].paintings
    assert torch.equal(style_image.mask, 1 - hole)


def test_band_node_accepts_2d_mask_and_logs_notices(pack, disc, caplog):
    assert pack.EdgeBand.execute(disc(90, 120, 30)[0, 0])[0].shape == (1, 90, 120)
    pack.EdgeBand.execute(torch.zeros(1, 90, 120))
    assert "mask is empty" in caplog.text


def test_score_node_matches_library(pack, image, painting):
    output = pack.Score.execute(image * 0.8, image, painting.movedim(1, -1))
    (expected,) = ms.score(image.movedim(-1, 1) * 0.8, image.movedim(-1, 1), painting)
    assert output.args[:3] == pytest.approx(expected[:3])
    assert (output[3].shape, output[4], output[5]) == (image.shape, str(expected), pytest.approx(expected.style_left))


@pytest.fixture
def run_paint(pack):
    settings = dict(model="artistic", mode="auto", leave="nothing", stroke_size=4)
    return lambda content, style, **options: pack.Paint.execute(content, style, **settings | options)[0]


def test_variations_preserve_alpha_and_produce_contact_sheet(pack, image, painting, disc):
    alphas = torch.cat([disc(96, 128, radius) for radius in (30, 45)]).movedim(1, -1)
    contents, style = torch.cat([image.expand(2, -1, -1, -1), alphas], 3), painting.movedim(1, -1)
    options = dict(model="artistic", mode="auto", stroke_size=4, print_size="2in", dpi=64)
    painted, sheet = pack.Paint.execute(contents, style, variations=2, **options).args
    assert torch.equal(painted[..., 3:], alphas[[0, 0, 1, 1]])
    assert torch.equal(painted[3:], pack.Paint.execute(contents[1:], style, seed=1, **options)[0])
    assert torch.equal(
        sheet.movedim(-1, 1), ms.contact_sheet(painted[:2, ..., :3].movedim(-1, 1), alpha=disc(96, 128, 30))
    )


def test_stage_nodes_match_paint_on_transparent_image(pack, run_paint, image, painting, disc):
    alpha, style = disc(96, 128, 40).movedim(1, -1), painting.movedim(1, -1)
    options = dict(tone=0.5, keep=disc(96, 128, 20)[0])
    content = torch.cat([image.lerp(torch.tensor([0.0, 1, 0]), 1 - alpha), alpha], 3)
    fused = pack.Fuse.execute(pack.CoarseTransfer.execute(content, style, "artistic", "auto")[0], content)[0]
    staged_result = pack.Brushwork.execute(fused, style, photo=content, stroke_size=4, **options)[0]
    paint_result = run_paint(torch.cat([image, alpha], 3), style, by_meaning=False, **options)
    assert ((staged_result - paint_result) * alpha).abs().mean() < 0.002


def test_save_print_writes_unique_names_with_dpi(pack, base_directory, image):
    for file_format in ("TIFF, 16-bit", "JPEG"):
        pack.SavePrint.execute(torch.cat([image, image]), "shop/wall", file_format, 150)
    files = sorted((base_directory / "output" / "shop").iterdir())
    assert [file.name[5:] for file in files] == ["00001_.tif", "00002_.tif", "00003_.jpg", "00004_.jpg"]
    assert all(ms.read_picture(file).tags["dpi"] == (150, 150) for file in files)


def test_paint_is_repeatable_and_does_not_mutate_inputs(run_paint, image, painting, disc):
    inputs = [image.clone(), painting.movedim(1, -1).clone(), disc(96, 128, 30)[0]]
    before = [tensor.clone() for tensor in inputs]
    first, second, repeated = (
        run_paint(inputs[0], style, subject=inputs[2]) for style in (inputs[1], inputs[0], inputs[1])
    )
    assert torch.equal(first, repeated)
    assert not torch.equal(first, second)
    assert all(map(torch.equal, inputs, before))


def test_empty_full_size_mask_means_no_subject(run_paint, image, painting):
    assert torch.equal(
        run_paint(image, painting.movedim(1, -1), subject=torch.zeros(96, 128), leave="background"), image
    )


def test_one_look_accepts_list_of_mixed_sizes(pack, run_paint, image, painting):
    contents = [image, image.transpose(1, 2)[:, :100].flip(3)]
    (style,) = pack.OneLookNode.execute([painting.movedim(1, -1)], contents)[0]
    shared_style = ms.one_look(painting, [content.movedim(-1, 1) for content in contents])
    for content in contents:
        assert torch.equal(
            run_paint(content, style).movedim(-1, 1), ms.paint(content.movedim(-1, 1), shared_style, stroke_size=4)
        )


def test_saved_styles_get_unique_names_and_reload(pack, base_directory, image, examples):
    blend = pack.BlendStyles.execute(style_1=image, style_2=image / 2, weight_1=3, weight_2=1, weight_3=1, weight_4=1)
    for _ in range(2):
        pack.SaveStyle.execute(blend[0], "mine/duo")
    shutil.copytree(examples, base_directory / "models" / "mstyle_styles" / "a painter")
    options = pack.LoadStyle.define_schema().inputs[0].options
    assert {"a painter", "mine/duo_00001_.safetensors", "mine/duo_00002_.safetensors"} <= set(options)
    assert [
        style_image.weight for style_image in pack.LoadStyle.execute("mine/duo_00002_.safetensors")[0].paintings
    ] == [0.75, 0.25]
    assert len(pack.LoadStyle.execute("a painter")[0].paintings) == 11


def test_save_style_does_not_reuse_name_of_moved_style(pack, base_directory, image):
    def save_style(style_image):
        return pack.SaveStyle.execute(style_image, "moved").ui.value.removeprefix("Saved as ")

    def load_style_image(name):
        return pack.LoadStyle.execute(name)[0].paintings[0].image.movedim(1, -1)

    output_directory, model_directory = (
        base_directory / "output" / "mstyle_styles",
        base_directory / "models" / "mstyle_styles",
    )
    model_directory.mkdir(exist_ok=True)
    shutil.move(output_directory / (first_name := save_style(image)), model_directory)
    second_name = save_style(image / 2)
    assert torch.equal(load_style_image(first_name), image)
    assert torch.equal(load_style_image(second_name), image / 2)
    # An earlier release would have reused the first name.
    shutil.move(output_directory / second_name, output_directory / first_name)
    assert torch.equal(load_style_image(f"{first_name} (2)"), image / 2)


def test_load_style_detects_changes_and_lists_only_loadable_entries(pack, base_directory, examples):
    style_directory = base_directory / "models" / "mstyle_styles"
    for directory in ("nested/early", "empty", "saved"):
        (style_directory / directory).mkdir(parents=True)
    shutil.copy(examples.parent / "tests" / "released" / "style-1.safetensors", style_directory / "saved")
    fingerprints = set()
    for name in ("cat.jpg", "coffee.jpg"):
        shutil.copy(examples / name, style_directory / "nested" / "early" / "a.jpg")
        fingerprints.add(pack.LoadStyle.fingerprint_inputs("nested"))
    options = set(pack.LoadStyle.define_schema().inputs[0].options)
    assert len(fingerprints) == 2
    assert options & {"nested", "empty", "saved", "saved/style-1.safetensors"} == {
        "nested",
        "saved/style-1.safetensors",
    }


def test_paths_outside_comfyui_directories_are_rejected(pack, run_paint, image, base_directory, tmp_path):
    ms.save_style(ms.Style.of(image.movedim(-1, 1)), outside := tmp_path / "outside.safetensors")
    for name in (str(outside), os.path.relpath(outside, base_directory / "models" / "mstyle")):
        with pytest.raises(Exception, match="outside the output folder"):
            pack.SaveStyle.execute(image, name)
        with pytest.raises(Exception, match="no style called"):
            pack.LoadStyle.execute(name)
        with pytest.raises(Exception, match="is not in models/mstyle"):
            run_paint(image, image, model=name)
    assert list(tmp_path.iterdir()) == [outside]


def test_models_load_and_unload_through_host_with_low_vram(run_paint, image, monkeypatch):
    management = sys.modules["comfy.model_management"]

    def list_loaded_modules():
        return [type(module).__name__ for model in management.loaded_models() for module in model.model.children()]

    monkeypatch.setattr(management, "vram_state", management.VRAMState.LOW_VRAM)
    management.unload_all_models()
    first = run_paint(image, image.flip(3))
    for _ in range(3):
        run_paint(image, image, brushwork=0)
    assert sorted(list_loaded_modules()) == ["Dino", "TransferNet"]
    management.unload_all_models()
    assert list_loaded_modules() == []
    assert torch.equal(run_paint(image, image.flip(3)), first)


def test_pack_import_preserves_sys_path_and_adds_no_top_level_module(
    stock_nodes, base_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("server.PromptServer.instance", mock.Mock(), raising=False)  # receives the pack's routes
    shutil.copytree(base_directory / "custom_nodes" / "mstyle", directory := tmp_path / "again")
    path, modules = list(sys.path), set(sys.modules)
    with ThreadPoolExecutor() as executor:  # the browser may be using this thread's event loop
        assert executor.submit(asyncio.run, stock_nodes.load_custom_node(str(directory))).result()
    assert sys.path == path
    pack_modules = [name for name in set(sys.modules) - modules if str(directory) in repr(sys.modules[name])]
    assert {name.partition(".")[0] for name in pack_modules} == {str(directory).replace(".", "_x_")}


def test_new_setting_becomes_last_optional_widget(pack, monkeypatch):
    for node, function in ((pack.Paint, "paint"), (pack.PaintVideo, "paint_video"), (pack.Brushwork, "brushwork")):
        before, settings = node.define_schema().inputs, get_settings(getattr(sys.modules[node.__module__], function))
        monkeypatch.setitem(settings, "wetness", Setting(0.5, "How wet.", (0, 2)))
        *existing_inputs, new_input = node.define_schema().inputs
        assert [node_input.id for node_input in existing_inputs] == [node_input.id for node_input in before]
        assert (new_input.id, new_input.optional, new_input.default, new_input.max, new_input.tooltip) == (
            "wetness",
            True,
            0.5,
            2,
            "How wet.",
        )


def test_optional_widgets_keep_released_order(pack):
    brushwork_widgets = ["abstraction", "quality"]
    for node, expected in (
        (pack.Paint, ["natural_skin", "by_meaning", *brushwork_widgets]),
        (pack.PaintVideo, [*brushwork_widgets, "tone", "colour"]),
        (pack.CoarseTransfer, ["natural_skin"]),
        (pack.Brushwork, ["keep_colours", *brushwork_widgets]),
    ):
        widgets = [
            node_input.id
            for node_input in node.define_schema().inputs
            if node_input.optional and hasattr(node_input, "default")
        ]
        assert widgets[: len(expected)] == expected


def test_video_node_accepts_masks_and_alpha(pack, image, painting, disc):
    frames, mask, style = torch.cat([image, image.roll(2, 2)]), disc(96, 128, 30)[0], painting.movedim(1, -1)
    cut_out = torch.cat([frames, 1 - mask.roll(40, 2)[..., None].expand(2, -1, -1, -1)], 3)
    result = pack.PaintVideo.execute(cut_out, style, model="artistic", mode="auto", protect=mask, stroke_size=4)[0]
    masks = dict(protect=mask[None], alpha=cut_out[:, None, ..., 3])
    expected = torch.cat([*ms.paint_video(frames.movedim(-1, 1), painting, stroke_size=4, **masks)])
    assert torch.equal(result, torch.cat([expected.movedim(1, -1), cut_out[..., 3:]], 3))


def test_in_memory_video_can_be_trimmed_painted_and_encoded(pack, image, tmp_path):
    from comfy_api.latest import InputImpl, Types

    frames = torch.linspace(0, 0.9, 10).view(-1, 1, 1, 1).expand(-1, 48, 64, 3)
    video = InputImpl.VideoFromComponents(Types.VideoComponents(frames, Fraction(10))).as_trimmed(0.3, 0.4)
    painted = pack.PaintVideoFile.execute(video, image, model="artistic", mode="auto", strength=0)[0]
    painted.save_to(path := str(tmp_path / "out.mp4"), crf=10)
    for result in (painted, InputImpl.VideoFromFile(path)):
        assert result.get_components().images[:, 0, 0, 0].tolist() == pytest.approx([0.3, 0.4, 0.5, 0.6], abs=0.03)


def test_video_exceeding_memory_is_rejected(pack, image):
    with pytest.raises(Exception, match="Paint Video, which streams"):
        pack.PaintVideo.execute(torch.zeros(1, 1, 1, 3).expand(400_000, 2160, 3840, 3), image)


def test_load_style_lists_example_styles(pack, examples):
    assert "example: great-wave" in pack.LoadStyle.define_schema().inputs[0].options
    (loaded,) = pack.LoadStyle.execute("example: great-wave")[0].paintings
    assert torch.equal(loaded.image, ms.read_picture(examples / "great-wave.jpg").image)


def test_style_node_passes_style_through_and_rejects_mask(pack, image, disc):
    style = pack.MakeStyle.execute(image)[0]
    assert pack.MakeStyle.execute(style, ignore=torch.zeros(1, 64, 64))[0] is style
    with pytest.raises(Exception, match="needs the painting itself"):
        pack.MakeStyle.execute(style, mask=disc(96, 128, 30)[0])


def test_miswired_inputs_raise_specific_errors(pack, image):
    with pytest.raises(Exception, match="swapped"):
        pack.PaintVideo.execute(image, image.expand(24, -1, -1, -1), model="artistic", mode="auto")
    with pytest.raises(Exception, match=r"2 coarse pictures and 3 photos\. Each coarse picture needs the photo"):
        pack.Fuse.execute(image.expand(2, -1, -1, -1), image.expand(3, -1, -1, -1))
