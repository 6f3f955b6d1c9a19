"""Assignment of strokes to the square pixel tiles that they touch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .stroke_set import StrokeSet, Viewport

MAX_OVERSHOOT = 0.75  # how far bristles reach past a stroke's nominal end, in half widths
WIDTH_MARGIN = 1.25  # the same for its sides, as a factor
OUTLINE_SAMPLE_COUNT = 5


class TileGrid(NamedTuple):
    viewport: Viewport
    side: int  # pixels

    @property
    def shape(self) -> tuple[int, int]:
        return math.ceil(self.viewport.size[0] / self.side), math.ceil(self.viewport.size[1] / self.side)

    def compute_centres(self, tiles: Tensor) -> Tensor:
        """Return the ...×2 canvas points at the centres of `tiles`, which are row-major indices."""
        column_count = self.shape[1]
        cells = torch.stack([tiles % column_count, tiles // column_count], -1)
        return self.viewport.convert_to_canvas((cells + 0.5) * self.side)

    def assemble_image(self, tiles: Tensor) -> Tensor:
        """Return the T×C×side² values of all tiles, in row-major order, as 1×C×H×W."""
        (row_count, column_count), (height, width) = self.shape, self.viewport.size
        image = tiles.view(row_count, column_count, -1, self.side, self.side).permute(2, 0, 3, 1, 4)
        return image.reshape(1, -1, row_count * self.side, column_count * self.side)[..., :height, :width]


class TileBatch(NamedTuple):
    """T tiles of about equal depth."""

    tiles: Tensor  # T row-major indices
    stroke_indices: Tensor  # T×D, topmost first
    is_used: Tensor  # T×D; false in the padding of a tile with fewer than D strokes


def bin_strokes(strokes: StrokeSet, grid: TileGrid, max_fragment_count: int) -> Iterator[TileBatch]:
    """Yield every tile that a stroke touches, in batches of about `max_fragment_count` stroke pixels."""
    tiles, stroke_indices = _find_overlaps(strokes, grid)
    tiles, order = tiles.flip(0).sort(stable=True)
    stroke_indices = stroke_indices.flip(0)[order]
    depths = torch.bincount(tiles, minlength=math.prod(grid.shape))
    starts = depths.cumsum(0) - depths
    depths, by_depth = depths.sort(descending=True, stable=True)
    depth_list, first = depths.tolist(), 0
    used_count = len(depth_list) - depth_list.count(0)
    while first < used_count:
        depth = depth_list[first]
        last = min(first + max(max_fragment_count // (depth * grid.side**2), 1), used_count)
        ranks, batch = torch.arange(depth, device=tiles.device), by_depth[first:last]
        positions = (starts[batch, None] + ranks).clamp_(max=len(tiles) - 1)
        yield TileBatch(batch, stroke_indices[positions], ranks < depths[first:last, None])
        first = last


def _find_overlaps(strokes: StrokeSet, grid: TileGrid) -> tuple[Tensor, Tensor]:
    """Return the tile and the stroke index of each overlap, ordered by stroke."""
    viewport, device = grid.viewport, strokes.origins.device
    pixel_size = max(viewport.pixel_width, viewport.pixel_height)
    feather = 0.5 * strokes.softness * strokes.half_widths + pixel_size
    half_widths = WIDTH_MARGIN * strokes.half_widths + feather
    overshoot = MAX_OVERSHOOT * strokes.half_widths + feather
    starts, ends = strokes.extents[:, 0] - overshoot, strokes.extents[:, 1] + overshoot
    along = starts[:, None].lerp(ends[:, None], torch.linspace(0, 1, OUTLINE_SAMPLE_COUNT, device=device))
    outline = torch.cat([strokes.curves.compute_points(along, sign * half_widths[:, None]) for sign in (-1, 1)], 1)
    outline = viewport.convert_to_pixels(outline) / grid.side
    limits = torch.tensor(grid.shape[::-1], device=device)
    low = (outline.amin(1) - 0.2).floor().long().clamp(min=0)
    spans = ((outline.amax(1) + 0.2).ceil().long().minimum(limits) - low).clamp(min=0)

    counts = spans[:, 0] * spans[:, 1]
    indices = torch.repeat_interleave(counts)
    ranks = torch.arange(len(indices), device=device) - (counts.cumsum(0) - counts)[indices]
    first_column, first_row, span = torch.stack([*low.unbind(1), spans[:, 0]], 1)[indices].unbind(1)
    rows = ranks // span
    tiles = (first_row + rows) * grid.shape[1] + first_column + ranks - rows * span

    table = torch.cat([*strokes.curves, torch.stack([starts, ends, half_widths], 1)], 1)
    origin_x, origin_y, cos, sin, a, b, start, end, half_width = table[indices].unbind(1)
    centre_x, centre_y = grid.compute_centres(tiles).unbind(1)
    dx, dy = centre_x - origin_x, centre_y - origin_y
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    radius = 0.5 * grid.side * pixel_size * (cos.abs() + sin.abs())  # of a tile, along either local axis
    max_slope = (x * (2 * a + 3 * b * x)).abs() + radius * (a + 3 * b * x).abs()
    is_near = (y - x.square() * (a + b * x)).abs() < half_width + radius * (1 + max_slope)
    (overlaps,) = (is_near & (x > start - radius) & (x < end + radius)).nonzero(as_tuple=True)
    return tiles[overlaps], indices[overlaps]
