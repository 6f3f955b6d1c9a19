"""Converts between ComfyUI's VIDEO and files."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import folder_paths
from comfy_api.latest import Input, InputImpl

from ...mstyle_core.io.video.lossless import write_lossless_video
from ...mstyle_core.io.video.writer import copy_video


@contextmanager
def import_video(video: Input.Video) -> Iterator[Path]:
    """Yield the path of a file that contains `video`, without its trim applied."""
    # For Create Video's output, `get_stream_source` encodes lossy, untagged H.264, which fails on odd dimensions.
    source = None if isinstance(video, InputImpl.VideoFromComponents) else video.get_stream_source()
    if isinstance(source, str):
        yield Path(source)
        return
    with TemporaryDirectory() as directory:
        path = Path(directory, "video")
        if source is None:
            components = video.get_components()
            audio = components.audio
            audio_track = (audio["waveform"][0], int(audio["sample_rate"])) if audio else None
            write_lossless_video(path, components.images, components.frame_rate, audio_track)
        else:
            path.write_bytes(source.getbuffer())
        yield path


def get_work_path(source: Path, start: float, duration: float) -> Path:
    """Return the output path. Its checkpoint must survive the temp directory's clearing and a run on another trim."""
    return Path(
        folder_paths.get_user_directory(), "mstyle-unfinished", f"{source.stem[:40]}-{start:g}-{duration:g}.mp4"
    )


def export_video(output_path: Path) -> Input.Video:
    """Move the file at `output_path` to the temp directory, and return it as a VIDEO."""
    (directory := Path(folder_paths.get_temp_directory())).mkdir(parents=True, exist_ok=True)
    return _OutputVideo(str(shutil.move(output_path, directory / f"mstyle-{secrets.token_hex(8)}.mp4")))


class _OutputVideo(InputImpl.VideoFromFile):
    def save_to(
        self,
        path: Any,
        format: Any = "auto",
        codec: Any = "auto",
        metadata: Any = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        """Bypass ComfyUI's remuxing, which drops the audio tracks' languages and default flags."""
        if any(value is not None for value in (*arguments, *options.values())) or not str(path).endswith(".mp4"):
            return super().save_to(path, format, codec, metadata, *arguments, **options)
        tags = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in (metadata or {}).items()
        }
        return copy_video(Path(self.get_stream_source()), Path(path), tags)
