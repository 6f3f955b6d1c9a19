"""Rendering of oil strokes at any size: their colours, and their relief under a light from the top left."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ....ops.filters import compute_gradients
from ....ops.resizing import Size, resize_height, resize_strip
from ..strokes.rasteriser import create_tile_grid, generate_fragments
from ..strokes.stroke_set import CanvasSize, StrokeSet, Viewport
from .surface import Surface

BAND_AREA = 1_500_000  # pixels that are rasterised at once
BAND_OVERLAP = 12  # pixels; a multiple of the tile side, and wider than the relief's filter
RELIEF_SIGMA, MAX_RELIEF_SIGMA = 0.3, 2.5  # in canvas units, and in pixels
WEAVE_PERIOD, WEAVE_HEIGHT = 2.0, 0.1  # of the canvas, which shows where the paint is thin
MAX_SHADING = 0.35
SPECULAR_FRACTION = 0.2  # of the shading, which is added and not multiplied, so that dark paint has relief too


def render_strokes(
    strokes: StrokeSet,
    surface: Surface,
    base_layer: Tensor,
    canvas_size: CanvasSize,
    size: Size,
    relief: float,
    on_step: Callable[[], None],
) -> Tensor:
    """Return the 1×3×H×W image at `size`, in 0..1. It is computed in bands, which overlap so that no seam shows."""
    viewport, (height, width) = Viewport.from_canvas(canvas_size, size), size
    result = base_layer.new_empty(1, 3, height, width)
    base_layer = resize_height(base_layer, result)
    band_height = BAND_OVERLAP * max(BAND_AREA // (width * BAND_OVERLAP), 4)
    for top in range(0, height, band_height):
        on_step()
        rows = slice(max(top - BAND_OVERLAP, 0), min(top + band_height + BAND_OVERLAP, height))
        band = _render_band(
            strokes,
            surface,
            resize_strip(base_layer, rows, result),
            viewport.crop_pixels(rows, slice(0, width)),
            relief,
        )
        result[:, :, top : top + band_height] = band[:, :, top - rows.start :][:, :, :band_height]
    return result


def _render_band(strokes: StrokeSet, surface: Surface, base_layer: Tensor, viewport: Viewport, relief: float) -> Tensor:
    grid = create_tile_grid(viewport)
    ones = torch.ones_like(strokes.thickness[:, None])
    tiles = base_layer.new_zeros(math.prod(grid.shape), 5, grid.side**2)
    # The channels are RGB, the height and the coverage.
    flat = torch.cat([strokes.colours, strokes.thickness[:, None], ones], 1)
    streaked = torch.cat([strokes.streaks, 0.24 * strokes.thickness[:, None], 0 * ones], 1)
    for fragments in generate_fragments(strokes, grid):
        batch, weights, bristles, _, across = fragments
        sums = flat[batch.stroke_indices].mT @ weights + streaked[batch.stroke_indices].mT @ bristles.mul_(weights)
        sums[:, :3] += surface.composite_fragments(fragments)
        # The brush pushes paint to its sides.
        ridges = across.div_(strokes.half_widths[batch.stroke_indices, None]).square_().clamp_(max=1).mul_(weights)
        sums[:, 3:4] += 0.6 * strokes.thickness[batch.stroke_indices][:, None] @ ridges
        tiles[batch.tiles] = sums
    colours, heights, coverage = grid.assemble_image(tiles).split([3, 1, 1], 1)
    colours = colours.addcmul(1 - coverage, base_layer)
    if (weave_visibility := min(WEAVE_PERIOD / viewport.pixel_width / 3 - 1, 1)) > 0:
        heights.addcmul_(
            (1.3 - heights).clamp_(min=0.15), _compute_weave(viewport, heights.device), value=weave_visibility
        )
    dx, dy = compute_gradients(heights, min(max(RELIEF_SIGMA / viewport.pixel_width, 0.45), MAX_RELIEF_SIGMA))
    slope = (0.6 / viewport.pixel_width) * dx + dy / viewport.pixel_height
    shading = MAX_SHADING * (slope * (2 * relief / MAX_SHADING)).tanh_()
    return colours.addcmul_(colours + SPECULAR_FRACTION, shading).clamp_(0, 1)


def _compute_weave(viewport: Viewport, device: torch.device) -> Tensor:
    """Return the H×W height of a plain weave. Its threads are unevenly spaced, so it forms no moiré pattern."""
    y, x = (
        (start + pixel_size * (torch.arange(side, device=device) + 0.5)) * (math.pi / WEAVE_PERIOD)
        for side, start, pixel_size in zip(
            viewport.size, (viewport.top, viewport.left), (viewport.pixel_height, viewport.pixel_width), strict=True
        )
    )
    rows, columns = (phase + 0.7 * (0.43 * phase).sin() + 1.3 * (0.17 * phase).sin() for phase in (y[:, None], x))
    return WEAVE_HEIGHT * (rows.sin() * columns.sin() + 0.3 * (2 * rows).cos() + 0.3 * (2 * columns).cos())
