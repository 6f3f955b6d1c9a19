"""Descriptors of small image patches, each rotated to align with its local stroke direction."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import compute_gradients, compute_luma, gaussian_blur
from ...ops.resizing import get_size

STAMP_SPACING = 10.0  # pixels between stamp centres
STROKE_DETAIL_SIGMA = 4.0  # Gaussian sigma in pixels that separates strokes from forms
TAPS_PER_SIDE = 8
COLOUR_WEIGHT = 0.25
ENERGY_WEIGHT = 1.0
DIRECTION_WEIGHT = 0.02


class Patches(NamedTuple):
    centres: Tensor  # N×2, x then y
    angles: Tensor  # N
    energies: Tensor  # N, the root mean square of the detail
    colours: Tensor  # N×3, of the low frequencies
    descriptors: Tensor  # N×D; patches with close descriptors are interchangeable


def sample_points(tensor: Tensor, points: Tensor) -> Tensor:
    """Return the ...×C values of the 1×C×H×W `tensor` at the ...×2 `points`, which are (x, y) in pixels."""
    (height, width), (x, y) = get_size(tensor), points.unbind(-1)
    grid = torch.stack([x * (2 / width), y * (2 / height)], -1).sub_(1)
    values = F.grid_sample(tensor, grid.reshape(1, 1, -1, 2), padding_mode="reflection", align_corners=False)
    return values[0, :, 0].T.reshape(*points.shape[:-1], -1)


def rotate_points(points: Tensor, angles: Tensor) -> Tensor:
    x, y, cos, sin = *points.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def compute_orientation(image: Tensor) -> Tensor:
    """Return 1×2×H×W gradient vectors with doubled angles, so that opposite gradients add instead of cancelling."""
    dx, dy = compute_gradients(compute_luma(image), 0.8)
    field = torch.cat([dx, dx], 1)
    field[:, :1].mul_(dx).addcmul_(dy, dy, value=-1)
    field[:, 1:].mul_(dy).mul_(2)
    return gaussian_blur(field, 0.4 * STAMP_SPACING)


def describe_patches(image: Tensor, centres: Tensor, orientation: Tensor, half_turns: Tensor | float = 0.0) -> Patches:
    """Return the patches at the N×2 `centres`, aligned with `orientation` and then rotated by `half_turns` × π."""
    direction = F.normalize(sample_points(orientation, centres), dim=1)
    angles = 0.5 * torch.atan2(direction[:, 1], direction[:, 0]) + torch.pi * half_turns
    step = 1.8 * STAMP_SPACING / TAPS_PER_SIDE
    taps = torch.cartesian_prod(
        *[(torch.arange(TAPS_PER_SIDE, device=image.device) - (TAPS_PER_SIDE - 1) / 2) * step] * 2
    )
    window = (-taps.square().sum(1) / (2 * (0.6 * STAMP_SPACING) ** 2)).softmax(0).sqrt()
    low_frequency = gaussian_blur(image, STROKE_DETAIL_SIGMA)
    detail = compute_luma(image).sub(compute_luma(low_frequency))
    detail_samples = (
        sample_points(gaussian_blur(detail, 0.35 * step), centres[:, None] + rotate_points(taps, angles[:, None]))[
            ..., 0
        ]
        * window
    )
    energy = sample_points(gaussian_blur(detail.square(), STAMP_SPACING / 2), centres).sqrt()
    colours = sample_points(low_frequency, centres)
    components = [
        detail_samples,
        COLOUR_WEIGHT * colours,
        ENERGY_WEIGHT * energy,
        DIRECTION_WEIGHT * direction,
    ]
    return Patches(centres, angles, energy[:, 0], colours, torch.cat(components, 1))
