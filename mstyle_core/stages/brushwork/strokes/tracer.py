"""Orientation fields, and curves that follow them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.filters import compute_gradients, compute_magnitude, gaussian_blur
from ..patches import sample_points
from .stroke_set import Curves, Viewport

STEP_COUNT = 4  # in each direction
INERTIA = 0.25
MAX_DEFLECTION = 0.55  # of a curve's end from its tangent, as a fraction of its half length


def compute_double_angle_gradients(image: Tensor, sigma: float) -> Tensor:
    """Return the 1×2×C×H×W gradients of each channel of `image`, with doubled angles and squared lengths."""
    dx, dy = compute_gradients(image, sigma)
    return torch.stack([dx.square() - dy.square(), 2 * dx * dy], 1)


def compute_orientation_field(image: Tensor, gradient_sigma: float, window_sigma: float, epsilon: float) -> Tensor:
    """Return the 1×2×H×W edge direction as a vector at twice its angle, so that opposite directions add up.

    Its length is about the square root of the edge strength, and less for gradients under `epsilon` per pixel.
    """
    field = -compute_double_angle_gradients(image, gradient_sigma).sum(2)  # an edge is normal to its gradient
    field = field / (compute_magnitude(field) + epsilon**2).sqrt()
    return gaussian_blur(field, window_sigma).add_(gaussian_blur(field, 4 * window_sigma), alpha=0.3)


def trace_curves(
    origins: Tensor, half_lengths: Tensor, angle_offsets: Tensor, field: Tensor, viewport: Viewport
) -> Curves:
    """Return cubics through the N×2 canvas `origins` that follow `field`, turned by `angle_offsets` in radians."""

    def sample_directions(points: Tensor) -> Tensor:
        cos, sin = sample_points(field, viewport.convert_to_pixels(points)).unbind(-1)
        angles = 0.5 * torch.atan2(sin, cos) + angle_offsets
        return torch.stack([angles.cos(), angles.sin()], -1)

    tangents = sample_directions(origins)
    points, directions = origins.expand(2, -1, -1), torch.stack([tangents, -tangents])
    step_lengths = half_lengths[:, None] / STEP_COUNT
    for _ in range(STEP_COUNT):
        targets = sample_directions(points + 0.5 * step_lengths * directions)
        # The cosine flips a reversed direction, and ignores an edge that crosses the curve.
        directions = F.normalize(INERTIA * directions + targets * (targets * directions).sum(2, keepdim=True), dim=2)
        points = points + step_lengths * directions
    offsets = (points - origins) / half_lengths[:, None]
    along = (offsets * tangents).sum(2).abs().clamp(min=0.7)
    deflections = offsets[..., 1] * tangents[:, 0] - offsets[..., 0] * tangents[:, 1]
    forward, backward = (deflections / along.square()).clamp(-MAX_DEFLECTION, MAX_DEFLECTION)
    coefficients = [(forward + backward) / (2 * half_lengths), (forward - backward) / (2 * half_lengths.square())]
    return Curves(origins, tangents, torch.stack(coefficients, 1))
