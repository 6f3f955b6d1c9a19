"""Optical flow between consecutive frames, and shot cut detection. All tensors are on the CPU.

A flow is 1×2×h×w: x and y displacements as fractions of the width and height. It maps each pixel of a source frame to
the position of the same scene point in a target frame.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError, format_pip_command
from ..ops.filters import compute_gradients, compute_luma, compute_magnitude, gaussian_blur
from ..ops.resizing import Size, get_size, resize_bilinear, scale_to_area
from ..stages.brushwork.patches import sample_points

try:
    import cv2
except ImportError as error:
    raise ModelError(f"Video needs OpenCV. Run: {format_pip_command('opencv-python-headless', 'numpy')}") from error

FLOW_AREA = 180_000
MAX_LANCZOS_AREA = 1_500_000  # Lanczos takes five times as long as bicubic, and larger images are less sharp
MIN_MOTION_PIXELS = 0.06  # less is noise, and would make strokes drift under a static camera
MIN_ERROR_REDUCTION = 0.0015  # by which the dense flow must beat the camera flow in a region
CHANGE_THRESHOLD = 0.05  # the warping error above which a pixel counts as changed


class Motion(NamedTuple):
    forward: Tensor  # the flow from the previous frame to the current one
    backward: Tensor

    @classmethod
    def estimate_between(cls, previous: Tensor, current: Tensor) -> "Motion | None":
        """Return the flows between two frames at their `compute_flow_size`, or None across a cut."""
        if torch.equal(previous, current):
            return cls(*torch.zeros(2, 1, 2, *get_size(current)))
        backward = _estimate_flow(current, previous)
        return None if _is_cut(previous, current, backward) else cls(_estimate_flow(previous, current), backward)


def compute_flow_size(size: Size) -> Size:
    return scale_to_area(size, min(FLOW_AREA, size[0] * size[1]), min_side=32)


def compose_flows(first: Tensor, second: Tensor) -> Tensor:
    return first + warp_bilinear(second, first, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)


def warp_bilinear(
    image: Tensor, flow: Tensor, method: int = cv2.INTER_CUBIC, border: int = cv2.BORDER_REFLECT
) -> Tensor:
    """Return `image`, of any size, resampled from the target frame of `flow` to its source frame."""
    x, y = resize_bilinear(flow * _get_size_tensor(image), get_size(image))[0]
    x, y = (x + torch.arange(x.shape[1])).numpy(), (y + torch.arange(len(y))[:, None]).numpy()
    result = torch.empty(image.shape)
    for channel, output_channel in zip(image[0].contiguous().numpy(), result[0].numpy(), strict=True):
        cv2.remap(channel, x, y, method, output_channel, border)
    return result


def warp_image(image: Tensor, flow: Tensor) -> Tensor:
    """Return `image` warped as by `warp_bilinear`, with an interpolation that keeps strokes sharp."""
    method = cv2.INTER_LANCZOS4 if image[0, 0].numel() <= MAX_LANCZOS_AREA else cv2.INTER_CUBIC
    return warp_bilinear(image, flow, method) if flow.any() else image


def compute_warping_error(current: Tensor, other: Tensor, flow: Tensor) -> Tensor:
    """Return the smoothed 1×1×h×w absolute difference between `current` and `other` warped by `flow`."""
    return gaussian_blur(gaussian_blur(current - warp_bilinear(other, flow), 1).abs().amax(1, keepdim=True), 2)


def find_out_of_frame(flow: Tensor) -> Tensor:
    target = _create_position_grid(get_size(flow)) + flow
    return ((target < 0) | (target > 1)).any(1, keepdim=True).float()


def compute_strain(flow: Tensor) -> Tensor:
    """Return the 1×1×h×w relative stretch, compression and shear of `flow`. A rotation has zero strain."""
    x_gradient, y_gradient = compute_gradients(flow * _get_size_tensor(flow), 1.5)
    x_gradient[:, 0] += 1
    y_gradient[:, 1] += 1
    shear = (x_gradient * y_gradient).sum(1, keepdim=True)
    return compute_magnitude(
        torch.cat([compute_magnitude(x_gradient) - 1, compute_magnitude(y_gradient) - 1, shear], 1)
    )


def _create_position_grid(size: Size) -> Tensor:
    y, x = ((torch.arange(side) + 0.5) / side for side in size)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]


def _get_size_tensor(tensor: Tensor) -> Tensor:
    """Return the width and height as 1×2×1×1."""
    return torch.tensor(get_size(tensor)[::-1]).view(1, 2, 1, 1)


def _estimate_flow(source: Tensor, target: Tensor) -> Tensor:
    """Return the camera flow, except in regions with clear independent motion. Dense flow drifts in flat regions."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    luma_arrays: list[Any] = [
        (255 * compute_luma(frame)[0, 0]).clamp(0, 255).round().byte().numpy() for frame in (source, target)
    ]
    dense_flow = (
        torch.from_numpy(estimator.calc(luma_arrays[0], luma_arrays[1], np.empty(0)))
        .permute(2, 0, 1)[None]
        .contiguous()
    )
    dense_flow /= _get_size_tensor(source)
    camera_flow = _estimate_camera_flow(source, dense_flow)
    source, target = gaussian_blur(source, 1), gaussian_blur(target, 1)
    dense_error, camera_error = (
        (source - warp_bilinear(target, flow)).abs().mean(1, keepdim=True) for flow in (dense_flow, camera_flow)
    )
    error_reduction = camera_error - dense_error
    evidence = (
        torch.maximum(gaussian_blur(error_reduction, 4) / 3, gaussian_blur(error_reduction, 16)) / MIN_ERROR_REDUCTION
    )
    deviation = ((dense_flow - camera_flow) * _get_size_tensor(source)).square().sum(1, keepdim=True).sqrt() / (
        4 * MIN_MOTION_PIXELS
    )
    return camera_flow.lerp(dense_flow, (evidence - 1).clamp(0, 1) * (deviation - 1).clamp(0, 1))


def _estimate_camera_flow(image: Tensor, flow: Tensor) -> Tensor:
    """Return the flow of the affine transform that RANSAC fits to `flow` at the corner features of `image`."""
    pixels, zero_flow = _create_position_grid(get_size(image)) * _get_size_tensor(image), torch.zeros_like(flow)
    corners = cv2.goodFeaturesToTrack(compute_luma(image)[0, 0].numpy(), 600, 0.005, 8)
    if corners is None or len(corners) < 8:
        return zero_flow
    source_points = torch.from_numpy(corners).view(-1, 2) + 0.5
    target_points = source_points + sample_points(flow * _get_size_tensor(image), source_points)
    matrix, _ = cv2.estimateAffine2D(source_points.numpy(), target_points.numpy(), ransacReprojThreshold=0.4)
    if matrix is None:
        return zero_flow
    affine = torch.from_numpy(matrix).float()
    shifts = torch.einsum("ij,bjhw->bihw", affine[:, :2], pixels) + affine[:, 2, None, None] - pixels
    return zero_flow if shifts.abs().mean() < MIN_MOTION_PIXELS else shifts / _get_size_tensor(image)


def _is_cut(previous: Tensor, current: Tensor, backward: Tensor) -> bool:
    """Return whether many pixels changed and little of either frame's high-frequency detail matches the other's."""
    changed_fraction = (
        (compute_warping_error(current, previous, backward) + find_out_of_frame(backward) > CHANGE_THRESHOLD)
        .float()
        .mean()
    )
    if changed_fraction <= 0.2:
        return False
    details = [
        compute_luma(gaussian_blur(frame, 0.8) - gaussian_blur(frame, 3))
        for frame in (warp_bilinear(previous, backward), current)
    ]
    previous_energy, current_energy, covariance = (
        gaussian_blur(a * b, 4) for a, b in ((details[0],) * 2, (details[1],) * 2, details)
    )
    is_correlated = covariance > 0.7 * (previous_energy * current_energy).sqrt()
    matched_fraction = max(
        float((is_correlated & (energy > 1e-5)).sum() / (energy > 1e-5).sum().clamp(min=1))
        for energy in (previous_energy, current_energy)
    )
    return bool(matched_fraction < 0.35 and (changed_fraction > 0.6 or (previous_energy > 1e-5).float().mean() > 0.1))
