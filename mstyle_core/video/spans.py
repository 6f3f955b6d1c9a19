"""Splitting a stream of frames into spans that each end in a key frame, and painting them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.memory import check_free_memory
from ..ops.resizing import get_size
from ..pipeline import Pipeline
from ..stages.brushwork.memory import estimate_peak_bytes
from ..style import Style
from .frames import Frame
from .interpolation import interpolate_frames
from .key_frames import KeyFrame, compute_change_weight, paint_key
from .masks import VideoMasks
from .motion import compose_flows, compute_warping_error, find_out_of_frame

MIN_SPAN_FRAMES, MAX_SPAN_FRAMES = 6, 12  # a span's key frame costs about as much as a still
MAX_BUFFERED_IMAGES = MAX_SPAN_FRAMES + 14  # including the tensors of the key frames
MAX_CHANGED_FRACTION = 0.4  # a span ends early if more of a frame differs from the previous key frame


class Span(NamedTuple):
    outputs: Iterable[Tensor]  # on the CPU
    frame_count: int
    device: torch.device  # of the input frames
    key_frame: KeyFrame | None  # None for a blank frame


def analyse_frames(
    images: Iterable[tuple[int, Tensor]], masks: VideoMasks, pipeline: Pipeline, previous: Frame | None = None
) -> Iterator[Frame]:
    """Yield a Frame for each frame index and 1×3×H×W image. `previous` is the preceding frame of a resumed job."""
    for index, (frame_index, image) in enumerate(images):
        if index == 0:
            check_free_memory(image.device, estimate_peak_bytes(get_size(image), pipeline.settings))
            check_free_memory(torch.device("cpu"), MAX_BUFFERED_IMAGES * image.nbytes)
        pipeline.on_step()
        cpu_image = image.detach().to("cpu", copy=True)  # the caller may reuse its buffer
        previous = Frame(cpu_image, masks.get_frame_masks(frame_index, cpu_image), image.device).analyse_after(previous)
        yield previous


def paint_spans(
    frames: Iterable[Frame], pipeline: Pipeline, style: Style, key_frame: KeyFrame | None = None
) -> Iterator[Span]:
    """Yield the painted spans of `frames`. `key_frame` is the preceding key frame of a resumed job."""
    pending: list[tuple[Frame, Tensor]] = []  # each with its flow to the key frame
    for frame in itertools.chain(frames, [None]):
        motion = frame and frame.motion
        if frame and motion:
            pending.append((frame, compose_flows(motion.backward, pending[-1][1]) if pending else motion.backward))
        if key_frame and pending and (not motion or _is_key_frame_due(pending, key_frame)):
            previous_key_frame = key_frame
            key_frame = paint_key(pipeline, style, pending[-1][0], (previous_key_frame, pending[-1][1]))
            outputs = itertools.chain(
                interpolate_frames(pending, (previous_key_frame, key_frame), pipeline),
                [key_frame.frame.compose_output(key_frame.painting)],
            )
            yield Span(outputs, len(pending), key_frame.frame.device, key_frame)
            pending = []
        if frame and not motion:  # a shot starts
            key_frame = None if frame.is_blank else paint_key(pipeline, style, frame)
            output = frame.compose_output(key_frame.painting if key_frame else frame.extract_content())
            yield Span([output], 1, frame.device, key_frame)


def _is_key_frame_due(pending: list[tuple[Frame, Tensor]], key_frame: KeyFrame) -> bool:
    frame, flow = pending[-1]
    if not MIN_SPAN_FRAMES <= len(pending) < MAX_SPAN_FRAMES:
        return len(pending) == MAX_SPAN_FRAMES
    change_weight = compute_change_weight(
        compute_warping_error(frame.guide, key_frame.frame.guide, flow), key_frame.faces
    ).maximum(find_out_of_frame(flow))
    return bool(change_weight.mean() > MAX_CHANGED_FRACTION)
