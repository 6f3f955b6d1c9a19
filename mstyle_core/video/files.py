"""Painting a video from file to file."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from ..errors import InputError, emit_notice
from ..io.directories import VIDEO_SUFFIXES
from ..io.outputs import refuse_overwrite, write_atomically
from ..io.tensors import compute_sha256
from ..io.video.colour import convert_frame_to_tensor, convert_tensor_to_frame, convert_to_bt709
from ..io.video.reader import Reader
from ..io.video.source import Source
from ..io.video.writer import join_segments, write_segment
from ..models.dino import DinoSource, get_default_dino
from ..models.transfer_net import TransferNet
from ..pipeline import Pipeline
from ..settings import STILL_IMAGE_SETTINGS, PipelineSettings, accept_settings
from ..style import Style, convert_to_style
from .checkpoint import VideoCheckpoint, open_checkpoint
from .frames import Frame
from .masks import VideoMasks
from .spans import analyse_frames, paint_spans


@accept_settings(PipelineSettings, without=STILL_IMAGE_SETTINGS)
def paint_video_file(
    source: str | Path,
    destination: str | Path,
    style: Style | Tensor,
    *,
    settings: PipelineSettings,
    start: float = 0,
    duration: float = 0,
    overwrite: bool = False,
    device: str | torch.device = "cpu",
    net: TransferNet | None = None,
    dino: DinoSource = get_default_dino,
    on_step: Callable[[], None] = lambda: None,
    on_frame: Callable[[int], None] = lambda frame_count: None,
    **masks: Tensor | None,
) -> None:
    """Run `paint_video` on a video file, and write an .mp4, .mov, .mkv or .webm. An interrupted job resumes.

    Args:
        start, duration: The time range to paint, in seconds. A duration of 0 extends to the end.
        device: The device on which key frames are painted.
        style, net, dino, masks: As for `paint_video`.
        on_frame: Called after each frame with the estimated frame count of this run, or 0 if it is unknown.
    """
    destination, style, video_masks = Path(destination), convert_to_style(style), VideoMasks(**masks)
    if (container_format := VIDEO_SUFFIXES.get(destination.suffix.lower())) is None:
        raise InputError(f"{destination} needs a video's extension: {', '.join(VIDEO_SUFFIXES)}.")
    refuse_overwrite([destination], [Path(source)], overwrite)
    video, device = Source(Path(source), start, duration), torch.empty(0, device=device).device
    needs_dino = settings.by_meaning and not settings.changes_nothing
    encoder = dino(device) if needs_dino else None  # resolved once, so that all key frames use it or none does
    pipeline, reader = Pipeline(settings, net, on_step, lambda _: encoder), Reader(video)
    with (
        open_checkpoint(
            destination, _compute_fingerprint(video, pipeline, style, video_masks), needs_dino and encoder is None
        ) as checkpoint,
        write_atomically(destination, overwrite) as partial_path,
        # After an exception, the traceback would keep the generator and its source file open.
        closing(cast(Generator[Any, None, None], iter(reader))) as frames,
    ):
        if completed_count := checkpoint.restore_progress():
            emit_notice(
                f"The painting of {video.path.name} goes on from frame {completed_count + 1}, "
                "where an earlier run stopped."
            )
        remaining_count = max(video.frame_count - completed_count, 0)
        if settings.changes_nothing:
            write_segment(
                checkpoint.get_segment_path(0),
                _convert_unpainted_frames(frames, video, pipeline, lambda: on_frame(remaining_count)),
                video,
                container_format,
            )
            checkpoint.register_segment(checkpoint.get_segment_path(0))
        else:
            for _ in _paint_segments(
                frames, video, checkpoint, completed_count, container_format, pipeline, style, video_masks, device
            ):
                on_frame(remaining_count)
        join_segments(partial_path, checkpoint.list_segments(), reader.end_pts, video, container_format)
    video.report_faults()


def _convert_unpainted_frames(
    frames: Iterator[Any], video: Source, pipeline: Pipeline, on_frame: Callable[[], None]
) -> Iterator[tuple[int, Any]]:
    for frame in frames:
        pipeline.on_step()
        yield frame.pts, convert_to_bt709(frame, video.colours)
        on_frame()


def _paint_segments(
    decoded_frames: Iterator[Any],
    video: Source,
    checkpoint: VideoCheckpoint,
    completed_count: int,
    container_format: str,
    pipeline: Pipeline,
    style: Style,
    masks: VideoMasks,
    device: torch.device,
) -> Iterator[int]:
    """Write a segment per span after `completed_count` frames, and yield its frame indices once it is saved."""
    timestamps = deque[int]()
    frames, key_frame = islice(enumerate(decoded_frames), max(completed_count - 1, 0), None), None
    if completed_count:
        image = convert_frame_to_tensor(next(frames)[1], video.colours)
        key_frame = checkpoint.load(Frame(image, masks.get_frame_masks(completed_count - 1, image), device))

    def read_images() -> Iterator[tuple[int, Tensor]]:
        for index, frame in frames:
            timestamps.append(frame.pts)
            yield index, convert_frame_to_tensor(frame, video.colours).to(device)

    for span in paint_spans(
        analyse_frames(read_images(), masks, pipeline, key_frame and key_frame.frame), pipeline, style, key_frame
    ):
        output_frames = ((timestamps.popleft(), convert_tensor_to_frame(output)) for output in span.outputs)
        write_segment(checkpoint.get_segment_path(completed_count), output_frames, video, container_format)
        checkpoint.register_segment(checkpoint.get_segment_path(completed_count))
        completed_count += span.frame_count
        if span.key_frame:
            checkpoint.save(completed_count, span.key_frame)
        yield from range(completed_count - span.frame_count, completed_count)


def _compute_fingerprint(video: Source, pipeline: Pipeline, style: Style, masks: VideoMasks) -> str:
    """Return a hash of all inputs that affect the output, so that only an identical job resumes a checkpoint."""
    image_records = [*style.paintings, *(style.one_look.photos if style.one_look else ())]
    weights = pipeline.net.state_dict().values() if pipeline.net else ()
    values: list[Any] = [compute_sha256(video.path), video.origin, video.duration, pipeline.settings, *masks, *weights]
    digest = hashlib.sha256()
    for value in (*values, *(field for record in image_records for field in record)):
        if isinstance(value, Tensor):
            digest.update(value.detach().float().cpu().contiguous().numpy())
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()[:8]
