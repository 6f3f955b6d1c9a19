"""Key frames. The first of a shot is painted as a still; later ones reuse the warped strokes that still match."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..job import ImageJob
from ..ops.edge_aware import apply_domain_transform
from ..ops.filters import apply_ramp, compute_magnitude, gaussian_blur
from ..ops.resizing import get_size, resize_bilinear
from ..ops.torch_state import disable_grad_and_autocast
from ..pipeline import Pipeline
from ..style import Style
from ..style.match import Match
from .frames import Frame
from .motion import compute_strain, compute_warping_error, find_out_of_frame, warp_bilinear, warp_image
from .renderer import KeyFrameRenderer, WarpedStrokes

# The warping errors and strains over which the reuse of previous strokes falls from 1 to 0.
ERROR_RAMP, FACE_ERROR_RAMP = (0.04, 0.08), (0.015, 0.04)
STRAIN_RAMP = (0.3, 0.6)
RESAMPLING_DEGRADATION, STRAIN_DEGRADATION = 0.38, 2.0
NEW_AREA_RAMP = (0.3, 0.9)  # the repainted fractions over which the colour update rate rises from 0 to 1
PAN_UPDATE_RATE = 3  # the update rate reaches 1 when the camera moves by a third of the image
FACE_UPDATE_RATE = 0.3  # without it, a face that is detected late would keep the style's colours
FACE_MASK_DECAY = 0.7  # per key frame in which the face is not detected


class KeyFrame(NamedTuple):
    """The tensors are on the CPU, without bars or fade. Their field names are keys in a checkpoint file."""

    frame: Frame
    painting: Tensor
    strokes: Tensor  # `painting` before it is blended by `brushwork`, `protect` and the content's colours
    coarse: Tensor  # the result of the colour transfer
    guide: Tensor  # `Frame.guide` as it was when each pixel was last painted
    faces: Tensor  # 1×1×h×w


@disable_grad_and_autocast()
def paint_key(
    pipeline: Pipeline, style: Style, frame: Frame, previous: tuple[KeyFrame, Tensor] | None = None
) -> KeyFrame:
    """Return `frame` painted as a key frame. `previous` is the previous key frame and the flow to it."""
    if previous and torch.equal(frame.guide, previous[0].frame.guide):
        return previous[0]._replace(frame=frame)
    masks = frame.masks.map_tensors(lambda mask: mask.to(frame.device))
    job = pipeline.transfer_colours(
        ImageJob(content=frame.extract_content().to(frame.device), style=style, masks=masks)
    )
    content, coarse, guide = job.content, job.get_coloured_image().cpu(), frame.guide
    faces, renderer = _extract_face_mask(job.match, guide), KeyFrameRenderer(None)
    if previous:
        previous_key_frame, flow = previous
        faces = faces.maximum(FACE_MASK_DECAY * warp_bilinear(previous_key_frame.faces, flow).clamp(0, 1))
        reuse_weight = _compute_reuse_weight(compute_warping_error(guide, previous_key_frame.guide, flow), flow, faces)
        coarse, colour_change = _stabilise_colours(
            coarse,
            warp_image(previous_key_frame.coarse, flow),
            guide,
            reuse_weight,
            _compute_colour_update_rate(reuse_weight, flow, faces),
        )
        guide = guide.lerp(warp_image(previous_key_frame.guide, flow), reuse_weight)
        strokes = warp_image(previous_key_frame.strokes, flow) + resize_bilinear(colour_change, get_size(content))
        renderer = KeyFrameRenderer(
            WarpedStrokes(*(tensor.to(content) for tensor in (strokes, reuse_weight, _estimate_degradation(flow))))
        )
    (layer,) = pipeline.plan_brushwork(replace(job, coloured=coarse.to(content)), renderer.plan_marks)
    output = layer.render(pipeline.settings, pipeline.on_step).cpu()
    return KeyFrame(frame, output, output if renderer.strokes is None else renderer.strokes, coarse, guide, faces)


def _extract_face_mask(match: Match | None, guide: Tensor) -> Tensor:
    if match is None or match.scene.people is None:
        return torch.zeros_like(guide[:, :1])
    return apply_ramp(resize_bilinear(match.scene.people.faces, get_size(guide)), 0.2, 0.7)


def compute_change_weight(warping_error: Tensor, faces: Tensor) -> Tensor:
    """Map `warping_error` to 0..1. The ramp is lower in `faces`, where a small change alters the expression."""
    return apply_ramp(warping_error, *ERROR_RAMP).lerp(apply_ramp(warping_error, *FACE_ERROR_RAMP), faces)


def _compute_reuse_weight(warping_error: Tensor, flow: Tensor, faces: Tensor) -> Tensor:
    """Return 1×1×h×w weights, 0 where to repaint. Those regions are dilated to cover strokes that extend past them."""
    repaint_weight = (
        compute_change_weight(warping_error, faces)
        .maximum(apply_ramp(compute_strain(flow), *STRAIN_RAMP))
        .maximum(find_out_of_frame(flow))
    )
    return 1 - (1.5 * gaussian_blur(F.max_pool2d(repaint_weight, 7, 1, 3), 3)).clamp(0, 1)


def _estimate_degradation(flow: Tensor) -> Tensor:
    """Return 1×1×h×w values in 0..1 for how much warping by `flow` blurs and stretches the strokes."""
    motion_weight = apply_ramp(compute_magnitude(flow) * max(get_size(flow)), 0, 0.5)
    degradation = RESAMPLING_DEGRADATION * motion_weight + STRAIN_DEGRADATION * compute_strain(flow)
    return gaussian_blur(degradation, 3).clamp(0, 1)


def _compute_colour_update_rate(reuse_weight: Tensor, flow: Tensor, faces: Tensor) -> Tensor:
    """Return the 1×1×h×w weight of this frame's colours. It rises with camera motion, not with a moving object."""
    return (
        apply_ramp(1 - reuse_weight.mean(), *NEW_AREA_RAMP)
        + PAN_UPDATE_RATE * compute_magnitude(flow).median()
        + FACE_UPDATE_RATE * faces
    ).clamp(max=1)


def _stabilise_colours(
    current: Tensor, previous: Tensor, guide: Tensor, reuse_weight: Tensor, update_rate: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the `current` coarse colours blended towards `previous`, and the resulting change from `previous`."""
    size = get_size(current)
    content, reuse_weight, update_rate, previous = (
        resize_bilinear(tensor, size) for tensor in (guide[:, :3], reuse_weight, update_rate, previous)
    )
    offset = gaussian_blur(previous - current, 1)
    weighted_offset, weight_sum = apply_domain_transform(
        torch.cat([offset * reuse_weight, reuse_weight], 1), content, max(size) / 6, 0.2, 0.02
    ).split(3, 1)
    # Repainted regions take the offset of adjacent reused regions.
    offset = (weighted_offset / (weight_sum + 0.03)).lerp(offset, reuse_weight)
    return (current + (1 - update_rate) * offset).clamp_(0, 1), -update_rate * gaussian_blur(offset, 1)
