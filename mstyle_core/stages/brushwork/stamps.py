"""Stamps, which are rotated style patches at positions in the output, and their rendering."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.devices import get_chunk_bytes
from ...ops.resizing import Size, get_size
from .patches import STAMP_SPACING, rotate_points

WINDOW_EXPONENT = 3
STAMP_SIDE = int(2 * STAMP_SPACING)
CANVAS_PADDING = 2 * STAMP_SIDE  # centres may lie up to STAMP_SIDE outside the image


class Stamps(NamedTuple):
    centres: Tensor  # N×2, x then y
    sources: Tensor  # N×2, in the atlas
    rotations: Tensor  # N, in radians
    gains: Tensor  # N

    def select(self, indices: slice) -> "Stamps":
        return Stamps(*(values[indices] for values in self))


def create_lattice(size: Size) -> Tensor:
    """Return N×2 (x, y) centres, SPACING pixels apart, starting half a step outside the image."""
    rows, columns = (torch.arange(math.ceil(side / STAMP_SPACING + 0.5) + 1) for side in size)
    return (torch.cartesian_prod(rows, columns).flip(1) - 0.5) * STAMP_SPACING


def draw_stamps(stamps: Stamps, atlas: Tensor, size: Size) -> Tensor:
    """Return the 1×3×H×W blend of `stamps` at `size`, sampled from the 1×3×h×w `atlas`."""
    height, width = (side + 2 * CANVAS_PADDING for side in size)
    canvas = atlas.new_zeros(4, height * width)
    chunk_size = max(1, get_chunk_bytes(atlas.device) // (16 * STAMP_SIDE**2))
    for start in range(0, len(stamps.centres), chunk_size):
        pixels, values = _sample_stamp_pixels(stamps.select(slice(start, start + chunk_size)), atlas)
        x, y = (pixels + CANVAS_PADDING).long().unbind(2)
        index = (y[:, :, None] * width + x[:, None]).flatten()
        if canvas.is_cuda:  # scatter_add_ is not deterministic on CUDA
            canvas.T.index_put_((index,), values.T, accumulate=True)
        else:
            canvas.scatter_add_(1, index.expand(4, -1), values)
    weighted_sum, squared_weights = canvas.view(1, 4, height, width)[
        ..., CANVAS_PADDING:-CANVAS_PADDING, CANVAS_PADDING:-CANVAS_PADDING
    ].split(3, 1)
    # Dividing by the weights' norm, not their sum, keeps the contrast where stamps overlap.
    return weighted_sum * squared_weights.clamp(min=1e-20).rsqrt_()


def _sample_stamp_pixels(stamps: Stamps, atlas: Tensor) -> tuple[Tensor, Tensor]:
    """Return N×side×2 column and row indices, and 4×P weighted colours and squared weights for all P stamp pixels."""
    pixels = (stamps.centres[:, None] - STAMP_SPACING).round() + torch.arange(STAMP_SIDE, device=atlas.device)[:, None]
    offsets = pixels + 0.5 - stamps.centres[:, None]
    axes, (height, width) = torch.eye(2, device=atlas.device), get_size(atlas)
    grid_scale = axes[0] * (2 / width) + axes[1] * (2 / height)
    column_offsets, row_offsets = (
        rotate_points(offsets * axis, stamps.rotations[:, None]) * grid_scale for axis in axes
    )
    grid = (row_offsets + stamps.sources[:, None] * grid_scale - 1)[:, :, None] + column_offsets[:, None]
    # A batch of two, since grid_sample on a CPU is parallel only over the batch.
    grid = grid.view(2, -1, STAMP_SIDE, 2)
    colours = F.grid_sample(atlas.expand(2, -1, -1, -1), grid, padding_mode="reflection", align_corners=False)
    x, y = ((1 - offsets.abs() / STAMP_SPACING).clamp(min=0) ** WINDOW_EXPONENT).unbind(2)
    weights = y[:, :, None] * x[:, None]
    weighted = colours.flatten(2).transpose(0, 1) * (weights * stamps.gains[:, None, None]).view(2, -1)
    return pixels, torch.cat([weighted.flatten(1), weights.square().view(1, -1)])
