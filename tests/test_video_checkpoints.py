"""Stopping and resuming video jobs."""

import sys
import warnings
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch
from mock_dino import encode_colours
from videos import read_frames, write_video

import mstyle_core as ms
from mstyle_core.io.tensors import create_header, read_tensors, write_tensors
from mstyle_core.io.video import writer
from mstyle_core.io.video.colour import convert_tensor_to_frame
from mstyle_core.ops.resizing import resize_bicubic

FRAME_COUNT = 4
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="psutil lists memory maps reliably only on Linux")


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(resize_bicubic(painting, (48, 64)).clamp(0, 1))


@pytest.fixture
def paint_clip(style, tmp_path, monkeypatch):
    """Return a function that paints in.mp4 and returns the notices."""
    monkeypatch.chdir(tmp_path)
    write_video("in.mp4", range(0, 100 * FRAME_COUNT, 100), sounds=[("aac", "mono")])

    def paint(output="out.mp4", source="in.mp4", **options):
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always", ms.MStyleWarning)
            ms.paint_video_file(source, output, style, **dict(brushwork=0, overwrite=True) | options)
        return "\n".join(str(notice.message) for notice in notices)

    return paint


@pytest.fixture
def checkpoint(paint_clip):
    """The directory of a job without DINOv2 that was interrupted after its first frame."""
    interrupt_painting(paint_clip)
    (directory,) = list_checkpoints()
    return directory


def interrupt_painting(paint_clip, **options):
    with pytest.raises(KeyboardInterrupt):
        paint_clip(on_frame=mock.Mock(side_effect=KeyboardInterrupt), **options)


def list_checkpoints():
    return list(Path().glob("*.unfinished"))


def list_files_in_use(directory):
    process = psutil.Process()
    return [file.path for file in process.open_files() + process.memory_maps() if str(directory) in file.path]


@pytest.mark.parametrize("other_job", [dict(duration=0.1), dict(strength=0), dict(source="other.mp4")], ids=str)
def test_finishing_another_job_keeps_and_reports_checkpoint(paint_clip, checkpoint, other_job):
    write_video("other.mp4", [0])
    notices = paint_clip(**other_job)
    assert checkpoint.name in notices
    assert str(Path.cwd()) in notices
    assert "from frame 2" in paint_clip()
    assert list_checkpoints() == []


@pytest.mark.parametrize(("pattern", "size"), [("*.nut", None), ("*.nut", 300), ("*.safetensors", 300)])
def test_damaged_checkpoint_yields_complete_video(paint_clip, checkpoint, pattern, size):
    (path,) = checkpoint.glob(pattern)
    if size is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:size])
    assert f"{path.name} is missing, damaged" in paint_clip()
    assert len(read_frames("out.mp4")) == FRAME_COUNT


def test_segment_deleted_during_painting_raises(paint_clip):
    with pytest.raises(ms.MStyleError, match=r"0000000\.nut was deleted"):
        paint_clip(on_frame=lambda _: (list_checkpoints()[0] / "0000000.nut").unlink(missing_ok=True))
    assert not Path("out.mp4").exists()


def test_run_with_dino_supersedes_fallback_checkpoint(paint_clip, checkpoint):
    assert paint_clip(dino=lambda _: encode_colours) == ""
    assert not checkpoint.exists()
    paint_clip("expected.mp4", dino=lambda _: encode_colours)
    assert Path("out.mp4").read_bytes() == Path("expected.mp4").read_bytes()


def test_fallback_run_neither_resumes_nor_removes_dino_checkpoint(paint_clip):
    interrupt_painting(paint_clip, dino=lambda _: encode_colours)
    assert "from frame" not in paint_clip()
    assert "from frame 2" in paint_clip(dino=lambda _: encode_colours)


@pytest.mark.parametrize("is_stream", [False, True])
def test_dino_that_arrives_during_video_is_not_used(paint_clip, style, photo, is_stream):
    dino = mock.Mock(side_effect=[None, encode_colours, encode_colours])
    frames = torch.cat([photo[..., ::8, offset::8][..., :48, :64] for offset in range(2)])
    if is_stream:
        list(ms.paint_video(frames, style, brushwork=0, dino=dino))
    else:
        write_video("in.mp4", [0, 100], create_frame=lambda index: convert_tensor_to_frame(frames[index, None]))
        paint_clip(dino=dino)
    assert dino.call_count == 1


@linux_only
def test_resume_does_not_map_checkpoint(paint_clip, checkpoint):
    files_in_use = []
    notices = paint_clip(on_frame=lambda _: files_in_use.extend(list_files_in_use(checkpoint / "key-frame")))
    assert ("from frame 2" in notices, files_in_use) == (True, [])


@linux_only
@pytest.mark.parametrize(
    ("file_format", "is_mapped"), [("mstyle-style", False), ("mstyle-training", False), ("mstyle-adapter", True)]
)
def test_read_tensors_maps_only_model_weights(tmp_path, file_format, is_mapped):
    write_tensors(path := tmp_path / "file.safetensors", {"ones": torch.ones(4)}, create_header(file_format))
    tensors, _ = read_tensors(path)
    assert (bool(list_files_in_use(tmp_path)), tensors["ones"].sum()) == (is_mapped, 4)


@linux_only
@pytest.mark.parametrize("strength", [0, 1])
def test_cancel_closes_source_while_traceback_is_alive(paint_clip, tmp_path, strength):
    with pytest.raises(KeyboardInterrupt) as interruption:
        paint_clip(strength=strength, on_step=mock.Mock(side_effect=[None, KeyboardInterrupt]))
    assert (list_files_in_use(tmp_path), interruption.type) == ([], KeyboardInterrupt)


@linux_only
def test_cancel_during_join_closes_source_and_segments(paint_clip, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "read_timestamp", mock.Mock(side_effect=[0, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt) as interruption:
        paint_clip(strength=0)
    assert (list_files_in_use(tmp_path), interruption.type) == ([], KeyboardInterrupt)
