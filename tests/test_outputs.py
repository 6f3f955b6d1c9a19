"""Atomic writes preserve existing files after a full disk, a concurrent run or a killed process."""

import subprocess
import sys
from contextlib import contextmanager

import av
import pytest
import torch

import mstyle_core as ms
from mstyle_core.io.outputs import write_atomically


@contextmanager
def limit_file_size(max_bytes):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".webp", ".safetensors", ".mp4", ".mkv"])
def test_full_disk_preserves_old_file_and_leaves_no_partial_file(tmp_path, examples, photo, suffix):
    def save_output():
        if suffix == ".safetensors":
            ms.save_style(ms.Style.of(photo), path, overwrite=True)
        elif suffix in (".mp4", ".mkv"):
            ms.paint_video_file(examples / "coffee-pan.mp4", path, photo, strength=0, overwrite=True)
        else:
            ms.write_picture(path, photo)

    path = tmp_path / f"a{suffix}"
    save_output()
    size = path.stat().st_size
    path.write_text("old")
    with limit_file_size(size - 10), pytest.raises(OSError, match=rf"a\{suffix} was not saved.*Free some disk space"):
        save_output()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_file_created_during_video_job_and_video_are_both_kept(tmp_path, examples, photo):
    path = tmp_path / "out.mp4"
    with pytest.raises(ms.MStyleError, match="made meanwhile") as error:
        ms.paint_video_file(
            examples / "coffee-pan.mp4", path, photo, strength=0, on_frame=lambda _: path.write_text("mine")
        )
    (video_path,) = set(tmp_path.iterdir()) - {path}
    assert (path.read_text(), str(video_path) in str(error.value)) == ("mine", True)
    with av.open(str(video_path)) as file:
        assert file.streams.video[0].frames == 24


def test_two_runs_with_identical_output_create_one_file(tmp_path):
    code = "import sys, torch, mstyle_core as ms\n"
    code += "ms.write_picture(sys.argv[1], torch.ones(1, 3, 4, 4), overwrite=False)"
    ms.write_picture(tmp_path / "a.png", torch.ones(1, 3, 4, 4))
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.png"], check=True)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.png"]


def test_partial_file_is_removed_after_its_writer_is_killed(tmp_path):
    def write_other_file():
        with write_atomically(tmp_path / "b") as partial_path:
            partial_path.write_text("b")

    code = f"""
import pathlib, sys
from {write_atomically.__module__} import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as partial:
    print(flush=True)
    input()
"""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a"], **pipes) as writer:
        writer.stdout.readline()
        write_other_file()
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        writer.kill()
    write_other_file()
    assert list(tmp_path.iterdir()) == [tmp_path / "b"]


def test_write_error_names_output_path(tmp_path, photo):
    (tmp_path / "a.png").mkdir()
    with pytest.raises(OSError, match=r"a\.png was not saved.*Choose another output"):
        ms.write_picture(tmp_path / "a.png", photo)
