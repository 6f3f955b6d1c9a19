import errno
import io
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import av
import psutil
import pytest
import torch
from mock_dino import encode_colours
from PIL import Image, PngImagePlugin

import mstyle_core as ms
from mstyle_core.cli import main
from mstyle_core.io.pictures import read_digest, read_mask


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, examples):
    monkeypatch.chdir(tmp_path)
    Image.open(examples / "starry-night.jpg").reduce(4).save("style.jpg")
    Image.open(examples / "cat.jpg").resize((90, 60)).save("cat.jpg")

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["mstyle", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr())

    return run_cli


@pytest.fixture
def run_paint(run_cli):
    return lambda *arguments: run_cli("paint", "--style", "style.jpg", "--brushwork", 0, *arguments)


def test_paint_command_matches_library(run_cli, few_steps):
    assert run_cli("paint", "cat.jpg", "--style", "style.jpg", "-o", "out.png", "--stroke-size", 3, "--seed", 5)[0] == 0
    content, style, result = (ms.read_picture(name).image for name in ("cat.jpg", "style.jpg", "out.png"))
    torch.testing.assert_close(result, ms.paint(content, style, stroke_size=3, seed=5), atol=1 / 255, rtol=0)


def test_paint_preserves_alpha(run_paint):
    cutout = Image.open("cat.jpg")
    cutout.putalpha(Image.linear_gradient("L").resize(cutout.size))
    cutout.save("cutout.png")
    run_paint("cutout.png", "-o", "out.png")
    assert Image.open("out.png").getchannel("A").tobytes() == cutout.getchannel("A").tobytes()


def test_batch_continues_after_unreadable_file(run_paint, tmp_path):
    (tmp_path / "album" / "day 2").mkdir(parents=True)
    for name in ("a.jpg", "a.JPEG", "day 2/b.jpg", "._a.jpg"):
        shutil.copy("cat.jpg", f"album/{name}")
    (tmp_path / "album" / "[bad].jpg").write_text("no picture")
    exit_code, text = run_paint("album", "-o", "out")
    assert exit_code == 1
    assert "[bad].jpg cannot be read" in text
    output_names = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")}
    assert output_names == {"a.jpg.png", "a.JPEG.png", "day 2/b.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cat.jpg", "-o", "cat.jpg", "--overwrite"], "is an input"),
        (["cat.jpg", "-o", "style.jpg", "--overwrite"], "is an input"),
        (["cat.jpg", "-o", "old.png"], "pass --overwrite"),
        (["cat.jpg", "old.png", "-o", "new.png"], "Name a folder"),
        (["cat.jpg", "-o", "new.gif"], "new.gif is not a kind of picture that mstyle saves"),
        (["dog.jpg", "-o", "new.png"], "no file or folder at dog.jpg"),
    ],
)
def test_paint_rejects_invalid_paths_without_changing_files(run_paint, tmp_path, arguments, message):
    shutil.copy("cat.jpg", "old.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    exit_code, text = run_paint(*arguments)
    assert (exit_code, message in text) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_score_prints_scores_and_writes_similarity_map(run_cli):
    exit_code, text = run_cli("score", "cat.jpg", "--photo", "cat.jpg", "--style", "style.jpg", "--map", "map.png")
    assert (exit_code, text.startswith("SSIM 1.000, cosine 1.000, Gram loss ")) == (0, True)
    assert ms.read_picture("map.png").image.min() == 1


@pytest.mark.slow
def test_subject_command_writes_mask(run_cli, examples):
    assert run_cli("subject", examples / "coffee.jpg", "--box", 170, 15, 415, 310, "-o", "mask.png")[0] == 0
    assert read_mask("mask.png")[0, 0, [60, 20], [290, 20]].tolist() == [1, 0]


def test_models_lists_required_models_and_their_status(run_cli, tmp_path, examples):
    (tmp_path / "elsewhere" / "cn").mkdir(parents=True)
    (tmp_path / "elsewhere" / "cn" / "control_v11f1e_sd15_tile_fp16.safetensors").touch()
    (tmp_path / "extra_model_paths.yaml").write_text("other:\n  base_path: elsewhere\n  controlnet: cn\n")
    _, text = run_cli("models", examples.parent / "workflows" / "two_stage.json", "--comfyui", tmp_path)
    states = {line.split()[1].split("/")[0]: line.split()[0] for line in text.splitlines()}
    assert states == {
        "checkpoints": "missing",
        "controlnet": "present",
        "sams": "missing",
        "dinov2": "missing",
        "clip_vision": "missing",
        "ipadapter": "missing",
    }
    assert "dinov2" in run_cli("models", examples.parent / "workflows" / "video.json")[1]
    Path("plain.json").write_text('{"nodes": [{"type": "MStyleFuse"}]}')
    assert "needs none" in run_cli("models", "plain.json")[1]


@pytest.fixture
def album(run_cli, tmp_path, examples):
    (tmp_path / "album").mkdir()
    for name, size in (("cat", (90, 60)), ("coffee", (60, 90)), ("rocket", (120, 80))):
        Image.open(examples / f"{name}.jpg").resize(size).save(f"album/{name}.jpg")
    Image.open(examples / "night-cafe.jpg").reduce(4).save("cafe.jpg")
    return sorted((tmp_path / "album").iterdir())


def read_image(path):
    return ms.read_picture(path).image


def assert_saved(path, expected):
    torch.testing.assert_close(read_image(path), expected, atol=1 / 255, rtol=0)


def test_multiple_styles_use_separate_directories_with_one_look(run_paint, album):
    assert run_paint("album", "-s", "cafe.jpg", "-o", "out", "--one-look")[0] == 0
    for name in ("style", "cafe"):
        look = ms.one_look(read_image(f"{name}.jpg"), map(read_image, album))
        for content_path in album:
            assert_saved(f"out/{name}/{content_path.stem}.png", ms.paint(read_image(content_path), look, brushwork=0))


def test_weighted_styles_and_saved_style_match_library_blend(run_cli, album):
    expected = ms.paint(
        read_image("cat.jpg"), ms.blend([read_image("style.jpg"), read_image("cafe.jpg")], weights=[1, 3]), brushwork=0
    )
    run_cli("paint", "cat.jpg", "-s", "style.jpg", "-s", "cafe.jpg=3", "-o", "a.png", "--brushwork", 0)
    run_cli("style", "style.jpg", "cafe.jpg=3", "-o", "mix.safetensors")
    run_cli("paint", "cat.jpg", "-s", "mix.safetensors", "-o", "b.png", "--brushwork", 0)
    assert_saved("a.png", expected)
    assert_saved("b.png", expected)


def test_paint_applies_subject_background_and_style_mask(run_paint, album, disc):
    ms.write_picture("mask.png", mask := disc(60, 90, 25))
    run_paint(
        "cat.jpg", "--subject", "mask.png", "--background", "cafe.jpg", "--style-mask", "mask.png", "-o", "out.png"
    )
    style = ms.Style.of(read_image("style.jpg"), mask=mask)
    assert_saved(
        "out.png", ms.paint(read_image("cat.jpg"), style, subject=mask, background=read_image("cafe.jpg"), brushwork=0)
    )


@pytest.mark.parametrize("output", ["out", "album", "album/out"])
def test_batch_resumes_without_rewriting_outputs(run_paint, album, tmp_path, output):
    run_paint("album", "-o", output)
    first, *others = sorted((tmp_path / output).glob("*.png"))
    first.unlink()
    modification_times = [path.stat().st_mtime_ns for path in others]
    exit_code, text = run_paint("album", "-o", output)
    assert (exit_code, "2 of 3 pictures were done" in text) == (0, True)
    assert sorted((tmp_path / output).rglob("*.png")) == [first, *others]
    assert [path.stat().st_mtime_ns for path in others] == modification_times


@pytest.mark.parametrize("change", ["setting", "painting", "photo"])
def test_batch_rejects_outputs_of_different_job(run_paint, album, change):
    run_paint("album", "-o", "out")
    if change != "setting":
        shutil.copy("cafe.jpg", "style.jpg" if change == "painting" else album[1])
    exit_code, text = run_paint("album", "-o", "out", *["--strength=0.5"] * (change == "setting"))
    assert (exit_code, "pass --overwrite" in text) == (1, True)


def test_batch_rejects_output_path_collision(run_paint, album):
    assert "would both be saved as" in run_paint("album", "cat.jpg", "-o", "out")[1]


@pytest.mark.parametrize(
    "command",
    [
        "paint album -s paintings -o paintings",
        "paint album -s style.jpg --background paintings -o paintings",
        "score cat.jpg --photo cat.jpg -s paintings --map paintings/cat.png",
    ],
)
def test_image_in_style_directory_is_never_overwritten(run_cli, album, command):
    os.mkdir("paintings")
    Image.open("cafe.jpg").save("paintings/cat.png")
    before = Path("paintings/cat.png").read_bytes()
    exit_code, text = run_cli(*command.split(), "--overwrite")
    assert (exit_code, "cat.png is an input" in text, Path("paintings/cat.png").read_bytes()) == (1, True, before)


@pytest.fixture
def set_decode_hook(monkeypatch):
    """Return a function that installs a hook, which is called with each content path before it is decoded."""

    def install_hook(hook):
        def open_with_hook(path, *arguments, **options):
            if not options:
                hook(Path(path))
            return original_open(path, *arguments, **options)

        original_open = Image.open
        monkeypatch.setattr(Image, "open", open_with_hook)

    return install_hook


def list_outputs(directory="out"):
    return {path.relative_to(directory).as_posix() for path in Path(directory).rglob("*.*")}


def test_output_of_concurrent_run_is_not_overwritten(run_paint, album, set_decode_hook):
    set_decode_hook(lambda path: path.name == "coffee.jpg" and Path("out/rocket.png").write_text("other run"))
    exit_code, text = run_paint("album", "-o", "out")
    assert (exit_code, "made meanwhile" in text, Path("out/rocket.png").read_text()) == (1, True, "other run")
    assert len(list_outputs()) == 4


def test_batch_includes_gifs_and_symlinks_and_reports_skipped_paths(run_paint, album, monkeypatch):
    for directory in ("elsewhere", "album/locked"):
        os.mkdir(directory)
        shutil.copy("cat.jpg", directory)
    os.symlink("../elsewhere", "album/linked")
    os.symlink("../album", "elsewhere/loop")
    Image.open("cat.jpg").save("album/still.gif")
    for name in ("raw.CR2", "cat.xmp"):
        Path("album", name).touch()
    original_scandir = os.scandir

    def scan_or_deny(path):  # mocked, since permissions do not apply to root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", scan_or_deny)
    _, text = run_paint("album", "-o", "out")
    assert list_outputs() == {"cat.png", "coffee.png", "rocket.png", "still.png", "linked/cat.png"}
    assert [text.count(name) for name in ("locked: Permission denied", "raw.CR2", "cat.xmp")] == [1, 1, 0]


def test_earlier_outputs_are_inputs_only_when_passed_explicitly(run_paint, album):
    run_paint("album", "-o", "album/first")
    assert "results of an earlier run" in run_paint("album", "-o", "second")[1]
    run_paint("album/first", "-o", "third")
    assert list_outputs("second") == list_outputs("third") == {"cat.png", "coffee.png", "rocket.png"}


def test_unreadable_files_do_not_abort_one_look_or_style_directory(run_cli, album, monkeypatch):
    os.mkdir("paintings")
    shutil.copy("cafe.jpg", "paintings")
    for directory in ("album", "paintings"):
        os.symlink("gone.jpg", f"{directory}/broken.jpg")
        os.symlink("endless.jpg", f"{directory}/endless.jpg")
    exit_code, text = run_cli("paint", "album", "-s", "paintings", "-o", "out", "--one-look", "--brushwork=0")
    assert (exit_code, "2 of 5 pictures were skipped" in text, text.count("Left out of the style")) == (1, True, 2)
    assert list_outputs() == {"cat.png", "coffee.png", "rocket.png"}


def test_batch_skips_image_after_out_of_memory_error(run_paint, album, monkeypatch):
    def fuse_or_exhaust_memory(coarse, content, on_step):
        return torch.empty(1 << 60) if content.shape[2:] == (90, 60) else ms.fuse(coarse, content, on_step=on_step)

    monkeypatch.setattr("mstyle_core.pipeline.fuse_image", fuse_or_exhaust_memory)
    exit_code, text = run_paint("album", "-o", "out")
    assert (exit_code, "coffee.jpg: There is not enough memory" in text, list_outputs()) == (
        1,
        True,
        {"cat.png", "rocket.png"},
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has an out-of-memory killer")
def test_batch_skips_image_whose_estimate_exceeds_free_memory(run_paint, album, monkeypatch):
    Image.new("RGB", (2000, 2000)).save("album/big.jpg")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=600e6))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    exit_code, text = run_paint("album", "-o", "out", "--device=cpu")
    assert (exit_code, "big.jpg: The picture needs 0.7 GB" in text, len(list_outputs())) == (1, True, 3)


def test_batch_accepts_filename_outside_console_encoding(run_paint, album, monkeypatch):
    shutil.copy("cat.jpg", "album/a 写真.jpg")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert (run_paint("album", "-o", "out")[0], len(list_outputs())) == (0, 4)


def test_accelerate_distributes_files_and_reports_unreadable_file(album, tmp_path, launch_two_processes):
    (tmp_path / "album" / "bad.jpg").touch()
    process = launch_two_processes("paint", "album", "-s", "style.jpg", "-o", "out", "--brushwork=0", check=False)
    assert (process.returncode != 0, "1 of 4 pictures were skipped" in process.stderr) == (True, True)
    assert [process.stdout.count(f"{content_path.stem}.png") for content_path in album] == [1, 1, 1]
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_video_command_forwards_mask_and_seed(run_cli, examples, disc, monkeypatch):
    ms.write_picture("mask.png", mask := disc(60, 90, 25))
    monkeypatch.setattr("mstyle_core.video.files.paint_video_file", paint_video_file := mock.Mock())
    run_cli(
        "video", examples / "coffee-pan.mp4", "-s", "style.jpg", "-o", "out.mp4", "--protect", "mask.png", "--seed=3"
    )
    call_options = paint_video_file.call_args.kwargs
    assert (torch.equal(call_options["protect"], mask), call_options.get("subject"), call_options["settings"].seed) == (
        True,
        None,
        3,
    )


def test_video_command_paints_all_frames_at_source_rate(run_cli, examples):
    clip = examples / "coffee-pan.mp4"
    assert "mstyle video" in run_cli("paint", clip, "-s", "style.jpg", "-o", "out.png")[1]
    assert run_cli("video", clip, "-s", "style.jpg", "-o", "out.mp4", "--brushwork", 0, "--natural-skin", 0)[0] == 0
    with av.open("out.mp4") as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        assert (len(frames), file.streams.video[0].average_rate) == (24, 12)
    assert frames[-1][..., 2].mean() > frames[-1][..., 0].mean()


def test_variations_write_contact_sheet_and_are_reproducible_by_seed(run_cli, few_levels, tmp_path):
    common_arguments = "paint", "cat.jpg", "-s", "style.jpg", "--stroke-size=4"
    assert run_cli(*common_arguments, "-o", "out", "--variations=3", "--seed=7")[0] == 0
    names = ["cat-seed7.png", "cat-seed8.png", "cat-seed9.png", "cat-sheet.png"]
    assert sorted(os.listdir("out")) == names
    assert Image.open("out/cat-sheet.png").width > 2 * 90
    run_cli(*common_arguments, "-o", "again.png", "--seed=8")
    assert Image.open("again.png").tobytes() == Image.open("out/cat-seed8.png").tobytes()

    os.remove("out/cat-seed9.png")
    assert run_cli(*common_arguments, "-o", "out", "--variations=3", "--seed=7")[0] == 0
    assert sorted(os.listdir("out")) == names
    (tmp_path / "mine-seed1.png").write_text("mine")
    assert "mine-seed1.png exists" in run_cli(*common_arguments, "-o", "mine.png", "--variations=2")[1]


def test_print_output_has_requested_size_dpi_and_bit_depth(run_paint):
    assert run_paint("cat.jpg", "-o", "print.tif", "--print-size=6x4in", "--dpi=50", "--bits=16")[0] == 0
    with Image.open("print.tif") as file:
        assert (file.size, file.info["dpi"], file.tag_v2[258]) == ((300, 200), (50, 50), (16, 16, 16))


@pytest.mark.parametrize(
    ("option", "hint"), [("--bits=16", "with a .png or .tif"), ("--print-size=60", "60cm or 60in")]
)
def test_invalid_print_options_are_rejected_before_painting(run_paint, monkeypatch, option, hint):
    monkeypatch.setattr("mstyle_core.pipeline.paint", None)
    assert hint in run_paint("cat.jpg", "-o", "print.jpg", option)[1]


def test_keep_and_detail_options_read_mask_files(run_cli, few_levels, disc):
    ms.write_picture("mask.png", mask := disc(60, 90, 20))
    run_cli(
        "paint",
        "cat.jpg",
        "-s",
        "style.jpg",
        "-o",
        "out.png",
        "--stroke-size=4",
        "--keep=mask.png",
        "--detail=mask.png",
    )
    content, style, result = (ms.read_picture(name).image for name in ("cat.jpg", "style.jpg", "out.png"))
    torch.testing.assert_close(
        result, ms.paint(content, style, stroke_size=4, keep=mask, detail=mask), atol=1 / 255, rtol=0
    )


@pytest.fixture
def small_album(run_cli):
    """Write two content images, and a style image that is small enough to analyse quickly."""
    os.mkdir("album")
    Image.open("style.jpg").resize((64, 48)).save("style.jpg")
    for name, angle in (("a", 0), ("b", 180)):
        Image.open("cat.jpg").resize((48, 32)).rotate(angle).save(f"album/{name}.png")


def read_outputs(directory="out"):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def retouch_pixel(path):
    """Change one pixel, and preserve the job's record as some editors do."""
    (text_chunks := PngImagePlugin.PngInfo()).add_text("mstyle", read_digest(Path(path)))
    image = Image.open(path)
    image.putpixel((0, 0), (1, 2, 3))
    image.save(path, pnginfo=text_chunks)


@pytest.mark.usefixtures("small_album")
@pytest.mark.parametrize("options", [[], ["--bits=16", "--variations=2"]], ids=str)
def test_fallback_results_are_repainted_once_dino_is_available(run_paint, monkeypatch, options):
    run_paint("album", "-o", "out", *options)
    assert "2 of 2 pictures were done" in run_paint("album", "-o", "out", *options)[1]
    monkeypatch.setattr(
        "mstyle_core.models.dino.load_dino_or_none", load_dino := mock.Mock(return_value=encode_colours)
    )
    fallback_outputs = read_outputs()
    assert run_paint("album", "-o", "out", *options)[0] == run_paint("album", "-o", "expected", *options)[0] == 0
    assert read_outputs() == read_outputs("expected") != fallback_outputs
    load_dino.reset_mock()
    assert "2 of 2 pictures were done" in run_paint("album", "-o", "out", *options)[1]
    load_dino.assert_not_called()


@pytest.mark.usefixtures("small_album")
@pytest.mark.parametrize("is_during_run", [False, True])
def test_retouched_fallback_result_is_kept(run_paint, monkeypatch, set_decode_hook, is_during_run):
    run_paint("album", "-o", "out")
    monkeypatch.setattr("mstyle_core.models.dino.load_dino_or_none", lambda load: encode_colours)
    if is_during_run:
        set_decode_hook(lambda path: path == Path("album/a.png") and retouch_pixel("out/b.png"))
    else:
        retouch_pixel("out/b.png")
    _, text = run_paint("album", "-o", "out")
    assert ("made meanwhile" if is_during_run else "edited afterwards") in text
    assert Image.open("out/b.png").getpixel((0, 0)) == (1, 2, 3)


@pytest.mark.usefixtures("small_album")
@pytest.mark.parametrize("old_strength", [0, 0.5])
def test_interrupted_overwrite_resumes(run_paint, set_decode_hook, old_strength):
    run_paint("album", "-o", "out", f"--strength={old_strength}")
    retouch_pixel("out/b.png")
    command = "album", "-o", "out", "--strength=0", "--overwrite"
    interrupt = mock.Mock(side_effect=[KeyboardInterrupt, None, None])
    set_decode_hook(lambda path: path == Path("album/b.png") and interrupt())
    assert run_paint(*command)[0] != 0
    exit_code, text = run_paint(*command)
    assert (exit_code, "1 of 2 pictures were done" in text, list_outputs()) == (0, True, {"a.png", "b.png"})
    assert_saved("out/b.png", read_image("album/b.png"))
    retouch_pixel("out/a.png")
    assert "were done" not in run_paint(*command)[1]
    assert_saved("out/a.png", read_image("album/a.png"))


@pytest.mark.usefixtures("small_album")
@pytest.mark.parametrize(("edited_path", "reason"), [("album/b.png", "has changed"), ("out/b.png", "was edited")])
def test_edited_file_skips_only_its_job_and_reports_reason(run_paint, edited_path, reason):
    run_paint("album", "-o", "out", "--strength=0")
    os.remove("out/a.png")
    shutil.copy("album/a.png", edited_path)
    expected_bytes = Path("out/b.png").read_bytes()
    exit_code, text = run_paint("album", "-o", "out", "--strength=0")
    assert (exit_code, reason in text, "1 of 2 pictures were skipped" in text) == (1, True, True)
    assert (list_outputs(), Path("out/b.png").read_bytes()) == ({"a.png", "b.png"}, expected_bytes)


@pytest.mark.usefixtures("small_album")
def test_results_of_other_settings_stop_batch(run_paint):
    run_paint("album", "-o", "out", "--strength=0")
    os.remove("out/a.png")
    exit_code, text = run_paint("album", "-o", "out")
    assert (exit_code, "made with other settings" in text, list_outputs()) == (1, True, {"b.png"})


@pytest.mark.parametrize("obstacle", ["read-only directory", "read-only file", "directory", "file as parent"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("paint cat.jpg -s style.jpg", "a.png"),
        ("subject cat.jpg", "a.png"),
        ("style style.jpg", "a.safetensors"),
        ("video cat.jpg -s style.jpg", "a.mp4"),
    ],
)
def test_unwritable_output_is_refused_before_work(run_cli, monkeypatch, command, name, obstacle):
    for target in ("pipeline.paint", "models.sam.load_sam", "style.files.save_style", "video.files.Source"):
        monkeypatch.setattr(f"mstyle_core.{target}", None)
    Image.new("RGB", (64, 64), "red").save("style.jpg")
    output = Path("out", name)
    if obstacle == "file as parent":
        output.parent.touch()
    elif obstacle == "directory":
        (output := output / "cat.png" if name == "a.png" else output).mkdir(parents=True)
    elif obstacle == "read-only file":  # permissions are mocked, since they do not apply to root
        output.parent.mkdir()
        output.touch()
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    else:
        monkeypatch.setattr(Path, "touch", mock.Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))
    exit_code, text = run_cli(*command.split(), "-o", Path("out", name), "--overwrite")
    assert (exit_code, f"The output {output}" in text, "hoose another output" in text) == (1, True, True)


@pytest.mark.usefixtures("small_album")
@pytest.mark.parametrize(
    "command",
    ["subject", "paint -s style.jpg --brushwork=0 --subject=auto", "paint -s style.jpg --brushwork=0 --one-look"],
)
def test_transparent_pixels_do_not_affect_result(run_cli, monkeypatch, command):
    find_subject = mock.Mock(side_effect=lambda image, **hints: image.mean(1, keepdim=True))
    monkeypatch.setattr("mstyle_core.stages.subject.stage.find_subject", find_subject)
    monkeypatch.setattr("mstyle_core.models.sam.load_sam", mock.Mock())
    for name, hidden_colour in (("red", (255, 0, 0, 0)), ("white", (255, 255, 255, 0))):
        cutout = Image.open("album/a.png").convert("RGBA")
        cutout.paste(hidden_colour, (0, 0, 24, 32))
        cutout.save("cutout.png")
        assert run_cli(*command.split(), "cutout.png", "-o", f"{name}.png")[0] == 0
    assert_saved("red.png", read_image("white.png"))
    if "--one-look" not in command:
        torch.testing.assert_close(*(call.args[0] for call in find_subject.call_args_list))
