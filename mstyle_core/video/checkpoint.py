"""The checkpoint of a video job: a directory beside the output, with the encoded segments and the last key frame."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, ModelError, emit_notice
from ..io.tensors import check_format, compute_sha256, create_header, read_metadata, read_tensors, write_tensors
from ..scene.box import Box
from .fades import Fade
from .frames import Frame
from .key_frames import KeyFrame

CHECKPOINT_FORMAT = "mstyle-video"
STATE_FILE_NAME = "key-frame.safetensors"


class VideoCheckpoint:
    def __init__(self, directory: Path) -> None:
        self.directory, self.state_path = directory, directory / STATE_FILE_NAME
        self._segment_checksums: dict[str, str] = {}  # by file name, in playback order

    def restore_progress(self) -> int:
        """Return the number of frames that are already encoded. A checkpoint that fails validation is discarded."""
        if not self.state_path.exists():
            return 0
        try:
            check_format(self.state_path, metadata := read_metadata(self.state_path), CHECKPOINT_FORMAT)
            self._segment_checksums = json.loads(metadata["segments"])
            frame_count, invalid_path = int(metadata["frames"]), self._find_invalid_segment()
        except (ModelError, KeyError, ValueError):
            invalid_path = self.state_path
        if invalid_path is None:
            return frame_count
        self._segment_checksums = {}
        for path in (self.state_path, *self.directory.glob("*.nut")):
            path.unlink()
        emit_notice(
            f"The checkpoint file {invalid_path} is missing, damaged or outdated. Painting restarts at frame 1."
        )
        return 0

    def get_segment_path(self, first_frame_index: int) -> Path:
        return self.directory / f"{first_frame_index:07}.nut"

    def register_segment(self, path: Path) -> None:
        """Append a completely written segment to the video."""
        self._segment_checksums[path.name] = compute_sha256(path)

    def list_segments(self) -> list[Path]:
        """Return the registered segments, after verifying their checksums."""
        if invalid_path := self._find_invalid_segment():
            raise InputError(f"The segment {invalid_path} was deleted or modified during painting. Run the job again.")
        return [self.directory / name for name in self._segment_checksums]

    def save(self, frame_count: int, key_frame: KeyFrame) -> None:
        tensors = {name: getattr(key_frame, name).clone() for name in key_frame._fields[1:]}
        metadata = create_header(
            CHECKPOINT_FORMAT,
            frames=frame_count,
            segments=json.dumps(self._segment_checksums),
            box=json.dumps(key_frame.frame.box),
            fade=json.dumps(key_frame.frame.fade),
        )
        write_tensors(self.state_path, tensors, metadata)

    def load(self, frame: Frame) -> KeyFrame:
        """Return the saved key frame. `frame` is the last encoded frame, decoded again from the source."""
        tensors, metadata = read_tensors(self.state_path, hint=f"Delete {self.directory} to start again.")
        frame = replace(frame, box=Box(*json.loads(metadata["box"])), fade=Fade(*json.loads(metadata["fade"])))
        return KeyFrame(frame, **tensors)

    def _find_invalid_segment(self) -> Path | None:
        for name, checksum in self._segment_checksums.items():
            if not (path := self.directory / name).is_file() or compute_sha256(path) != checksum:
                return path
        return None


@contextmanager
def open_checkpoint(destination: Path, fingerprint: str, is_fallback: bool) -> Iterator[VideoCheckpoint]:
    """Yield the locked checkpoint for a job's `fingerprint`. It is kept if the block raises, and removed otherwise.

    A run without DINOv2 (`is_fallback`) has a separate checkpoint, which a finished run with DINOv2 supersedes.
    The checkpoints of other jobs are reported and never removed.
    """
    fallback_directory = destination.with_name(f"{destination.name}.{fingerprint}-no-dino.unfinished")
    directory = (
        fallback_directory if is_fallback else destination.with_name(f"{destination.name}.{fingerprint}.unfinished")
    )
    checkpoint = VideoCheckpoint(directory)
    directory.mkdir(parents=True, exist_ok=True)
    lock = _create_lock(directory)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is painting {destination}. Wait for it, or choose another output.") from None
    try:
        yield checkpoint
    finally:
        lock.release()
        if not checkpoint.state_path.exists():
            shutil.rmtree(directory, ignore_errors=True)
    for obsolete_directory in filter(_is_idle, (directory, fallback_directory)):
        shutil.rmtree(obsolete_directory, ignore_errors=True)
    _report_checkpoints(destination.parent)


def _report_checkpoints(output_directory: Path) -> None:
    descriptions = []
    for directory in filter(_is_idle, sorted(output_directory.glob(f"*.{'[0-9a-f]' * 8}*.unfinished"))):
        with suppress(OSError):  # another run may remove it concurrently
            size_bytes = sum(path.stat().st_size for path in directory.iterdir())
            descriptions.append(f"{directory.name} ({size_bytes / 1e6:.1f} MB)")
    if descriptions:
        emit_notice(
            f"{output_directory.absolute()} has checkpoints of other stopped video jobs: {', '.join(descriptions)}. "
            "Run a job again to resume it, or delete its directory."
        )


def _is_idle(directory: Path) -> bool:
    """Return whether `directory` exists and no running job holds its lock."""
    if directory.is_dir():
        with suppress(OSError), _create_lock(directory):  # filelock's Timeout is an OSError
            return True
    return False


def _create_lock(directory: Path) -> FileLock:
    return FileLock(directory / "lock", timeout=0)
