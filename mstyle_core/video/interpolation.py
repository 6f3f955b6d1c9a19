"""Interpolation of the frames between two key frames, by warping and blending the outputs of both."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from ..ops.filters import apply_ramp, gaussian_blur
from ..ops.guided import add_detail, fit_colour_slopes
from ..ops.resizing import get_size, resize_bilinear, scale_size
from ..ops.torch_state import disable_grad_and_autocast
from ..pipeline import Pipeline
from .frames import Frame
from .key_frames import KeyFrame, compute_change_weight
from .motion import compose_flows, compute_strain, compute_warping_error, find_out_of_frame, warp_bilinear, warp_image

HALF_WEIGHT_ERROR, HALF_WEIGHT_STRAIN = 0.02, 0.25  # each halves a key frame's confidence
SLOPE_SCALE = 1 / 4

KeyFramePair = tuple[KeyFrame, KeyFrame]


def interpolate_frames(
    span: Sequence[tuple[Frame, Tensor]], key_frames: KeyFramePair, pipeline: Pipeline
) -> Iterator[Tensor]:
    """Yield the 1×3×H×W output for each frame of `span` except the last, which is the later key frame.

    `span` pairs each frame with its flow to the earlier key frame.
    """
    frames, backward_flows = zip(*span, strict=True)
    step_flows = [frame.motion.forward for frame in reversed(frames[1:])]
    forward_flows = list(accumulate(step_flows, lambda flow, step_flow: compose_flows(step_flow, flow)))[::-1]
    # A duplicate frame does not advance the time, so it gets the same output as its predecessor.
    times = list(
        accumulate(
            int(not torch.equal(previous.guide, current.guide))
            for previous, current in pairwise([key_frames[0].frame, *frames])
        )
    )
    stroke_opacity = pipeline.settings.stroke_opacity
    for frame, time, *flows in zip(frames, times, backward_flows, forward_flows, strict=False):
        pipeline.on_step()
        yield frame.compose_output(
            _interpolate_frame(frame, time / max(times[-1], 1), key_frames, flows, stroke_opacity)
        )


@disable_grad_and_autocast()
def _interpolate_frame(
    frame: Frame, time: float, key_frames: KeyFramePair, flows: list[Tensor], stroke_opacity: float
) -> Tensor:
    if time in (0, 1):
        return key_frames[int(time)].painting
    pairs = list(zip(key_frames, flows, strict=True))
    warping_errors = [compute_warping_error(frame.guide, key_frame.frame.guide, flow) for key_frame, flow in pairs]
    later_weight = _compute_later_weight(time, warping_errors, flows)
    output = _blend_pair([warp_image(key_frame.painting, flow) for key_frame, flow in pairs], later_weight)
    faces = _blend_pair([warp_bilinear(key_frame.faces, flow) for key_frame, flow in pairs], later_weight).clamp_(0, 1)
    # Where strokes cover the content, its noise is suppressed. Elsewhere, all of its detail is kept.
    warping_error = _blend_pair(warping_errors, later_weight)
    residual_weight = compute_change_weight(2 * warping_error, faces).clamp_(min=1 - stroke_opacity)
    if frame.masks.protect is not None:
        residual_weight = residual_weight.maximum(resize_bilinear(frame.masks.protect, get_size(residual_weight)))
    if not residual_weight.any():
        return output
    predicted_content = _blend_pair(
        [warp_bilinear(key_frame.frame.extract_content(), flow) for key_frame, flow in pairs], later_weight
    )
    return _add_residual(output, predicted_content, frame.extract_content(), residual_weight)


def _compute_later_weight(time: float, warping_errors: list[Tensor], flows: list[Tensor]) -> Tensor:
    """Return the later key frame's 1×1×h×w blend weight: `time`, in 0..1, reweighted by the two confidences."""
    earlier_confidence, later_confidence = map(_compute_confidence, warping_errors, flows)
    later_weight = time * later_confidence / torch.lerp(earlier_confidence, later_confidence, time)
    return gaussian_blur(later_weight, 1).clamp_(0, 1)


def _compute_confidence(warping_error: Tensor, flow: Tensor) -> Tensor:
    is_inside = 1 - apply_ramp(gaussian_blur(find_out_of_frame(flow), 2), 0, 0.5)
    return (is_inside + 1e-6) / (
        1 + (warping_error / HALF_WEIGHT_ERROR) ** 4 + (compute_strain(flow) / HALF_WEIGHT_STRAIN) ** 4
    )


def _blend_pair(pair: list[Tensor], later_weight: Tensor) -> Tensor:
    return pair[0].lerp(pair[1], resize_bilinear(later_weight, get_size(pair[0])))


def _add_residual(output: Tensor, predicted_content: Tensor, content: Tensor, residual_weight: Tensor) -> Tensor:
    """Return `output` plus the content that neither key frame predicts, such as a blink, in the local colours."""
    size = scale_size(get_size(residual_weight), SLOPE_SCALE)
    slopes = fit_colour_slopes(resize_bilinear(predicted_content, size), resize_bilinear(output, size))
    return add_detail(
        output, slopes, (content - predicted_content).mul_(resize_bilinear(residual_weight, get_size(content)))
    )
