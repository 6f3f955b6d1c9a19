"""Rasterisation of strokes by tiles, with ordered alpha compositing. The image is linear in the strokes' colours."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.devices import get_chunk_bytes
from .binning import TileBatch, TileGrid, bin_strokes
from .bristles import TEXTURE_LENGTH, TEXTURE_WIDTH, get_bristle_texture
from .stroke_set import StrokeSet, Viewport

BYTES_PER_FRAGMENT = 32
SMALL_TILE_SIDE, LARGE_TILE_SIDE = 6, 12  # pixels; the larger serves where a pixel is under half a canvas unit


class Fragments(NamedTuple):
    """For T tiles of P pixels, each under D strokes."""

    batch: TileBatch
    weights: Tensor  # T×D×P: each stroke's visible fraction of each pixel
    bristles: Tensor  # T×D×P: noise with a standard deviation of about 0.8
    along: Tensor  # T×D×P: canvas units along the stroke from its origin
    across: Tensor  # T×D×P: canvas units from its centre line


def create_tile_grid(viewport: Viewport) -> TileGrid:
    return TileGrid(viewport, LARGE_TILE_SIDE if viewport.pixel_width < 0.5 else SMALL_TILE_SIDE)


def generate_fragments(strokes: StrokeSet, grid: TileGrid) -> Iterator[Fragments]:
    viewport, device = grid.viewport, strokes.origins.device
    pixel_size = math.sqrt(viewport.pixel_width * viewport.pixel_height)
    texture = get_bristle_texture(pixel_size, device)
    steps = torch.arange(grid.side, device=device) - (grid.side - 1) / 2
    y, x = torch.cartesian_prod(steps * viewport.pixel_height, steps * viewport.pixel_width).unbind(1)
    pixel_basis = torch.stack([torch.ones_like(x), x, y])
    edge_widths = torch.hypot(strokes.softness * strokes.half_widths, strokes.softness.new_tensor(1.4 * pixel_size))
    scalars = torch.stack([strokes.half_widths, strokes.half_widths / edge_widths, strokes.dryness], 1)
    table = torch.cat([*strokes.curves, strokes.extents, strokes.noise_offsets, scalars], 1)
    for batch in bin_strokes(strokes, grid, get_chunk_bytes(device) // BYTES_PER_FRAGMENT):
        centres = grid.compute_centres(batch.tiles)
        alphas, *attributes = _compute_coverage(table[batch.stroke_indices], centres, pixel_basis, texture)
        yield Fragments(batch, _convert_to_weights(alphas.mul_(batch.is_used[..., None])), *attributes)


def composite_strokes(strokes: StrokeSet, values: Tensor, background: Tensor, viewport: Viewport) -> Tensor:
    """Return the 1×C×H×W `background` under strokes with N×C `values`."""
    grid = create_tile_grid(viewport)
    table = F.pad(values, (0, 1), value=1)  # the last channel sums to the coverage
    tiles = table.new_zeros(math.prod(grid.shape), table.shape[1], grid.side**2)
    for batch, weights, *_ in generate_fragments(strokes, grid):
        tiles[batch.tiles] = table[batch.stroke_indices].mT @ weights
    image = grid.assemble_image(tiles)
    return image[:, :-1].addcmul(1 - image[:, -1:], background)


def _compute_coverage(
    table: Tensor, tile_centres: Tensor, pixel_basis: Tensor, texture: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return T×D×P alphas, bristle noise and local coordinates. The outline is measured in half widths."""
    origin_x, origin_y, cos, sin, a, b, start, end, noise_x, noise_y, half_width, sharpness, dryness = table.split(1, 2)
    dx, dy = tile_centres[:, None, :1] - origin_x, tile_centres[:, None, 1:] - origin_y
    x = torch.cat([cos * dx + sin * dy, cos, sin], 2) @ pixel_basis
    y = torch.cat([cos * dy - sin * dx, -sin, cos], 2) @ pixel_basis
    y.addcmul_(torch.addcmul(a, b, x).mul_(x), x, value=-1)

    coordinates = torch.stack([noise_x.add(x, alpha=2 / TEXTURE_LENGTH), noise_y.add(y, alpha=2 / TEXTURE_WIDTH)], -1)
    noise = F.grid_sample(texture, coordinates.flatten(0, 1)[None], align_corners=False)
    bristles, blotches = noise.view(2, *x.shape)

    progress = (x - start).div_(end - start).clamp_(0, 1)
    across = (y / half_width).abs_()
    # The stroke is widest in its first half. Its start is blunt and its end is frayed.
    to_side = torch.addcmul(blotches * 0.09 + 0.86, progress, 1 - 1.3 * progress).sub_(across)
    fraying = (0.08 + 0.3 * progress).mul_(bristles).clamp_(max=0.45)
    to_end = (x - start).minimum(end - x).div_(half_width).add_(fraying).addcmul_(across, across, value=-0.55).add_(0.3)
    alphas = to_side.minimum(to_end).mul_(sharpness).add_(0.5).clamp_(0, 1)
    alphas = (3 - 2 * alphas).mul_(alphas).mul_(alphas)
    # The paint runs out towards the end and the sides, where it catches only the high points of the canvas.
    gaps = progress.mul_(0.8).addcmul_(across, across, value=0.8).add_(bristles, alpha=-0.6).add_(blotches, alpha=-0.8)
    gaps = gaps.sub_(0.3).clamp_(0, 1)
    return alphas.addcmul_(alphas, gaps.mul_(dryness), value=-1), bristles.add_(blotches, alpha=0.5), x, y


def _convert_to_weights(alphas: Tensor) -> Tensor:
    """Multiply T×D×P `alphas`, topmost first, in place by the transmittance of the strokes above."""
    transmittance = torch.ones_like(alphas[:, 0])
    for layer in alphas.unbind(1):
        transmittance -= layer.mul_(transmittance)
    return alphas
