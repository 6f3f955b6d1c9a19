"""Strokes as vectors. Lengths are in canvas units, of which an image's nominal side has CANVAS_SIDE."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ....ops.resizing import Size, get_size
from ..patches import sample_points

CANVAS_SIDE = 1024
MAX_NOISE_OFFSET = 0.6
NOISE_ROW_COUNT = 2**14

CanvasSize = tuple[float, float]  # height, width


class Curves(NamedTuple):
    """N cubics y = a·x² + b·x³, each in a frame whose x axis is its tangent at its origin."""

    origins: Tensor  # N×2: x, y
    tangents: Tensor  # N×2, of unit length
    coefficients: Tensor  # N×2: a, b

    def compute_points(self, along: Tensor, across: Tensor) -> Tensor:
        """Return N×...×2 canvas points, for local coordinates that broadcast to N×...; `across` is from the curve."""
        shape = (-1, *[1] * (along.ndim - 1))
        (x, y), (cos, sin), (a, b) = ([column.view(shape) for column in field.unbind(1)] for field in self)
        across = across + along.square() * (a + b * along)
        return torch.stack([x + cos * along - sin * across, y + sin * along + cos * across], -1)


class StrokeSet(NamedTuple):
    """N strokes, in the order of painting."""

    origins: Tensor  # as in Curves
    tangents: Tensor
    coefficients: Tensor
    extents: Tensor  # N×2: the local x where the stroke starts (negative) and ends (positive)
    half_widths: Tensor  # N
    softness: Tensor  # N: the width of the edge, as a fraction of the half width
    dryness: Tensor  # N, in 0..1: how much the bristles' gaps reveal the paint below
    thickness: Tensor  # N: the height of the paint
    noise_offsets: Tensor  # N×2: the stroke's position in the bristle texture
    colours: Tensor  # N×3
    streaks: Tensor  # N×3: added in proportion to the bristle noise

    @classmethod
    def concatenate_sets(cls, sets: Sequence["StrokeSet"]) -> "StrokeSet":
        return cls._make(map(torch.cat, zip(*sets, strict=True)))

    @property
    def curves(self) -> Curves:
        return Curves(self.origins, self.tangents, self.coefficients)

    def select_strokes(self, selection: Tensor) -> "StrokeSet":
        return StrokeSet._make(field[selection] for field in self)

    def select_noise(self, table: Tensor) -> Tensor:
        """Return each stroke's row of a random `table` with NOISE_ROW_COUNT rows, whatever the other strokes are."""
        positions = (self.noise_offsets[:, 0] / MAX_NOISE_OFFSET + 1) / 2
        return table.to(positions.device)[(positions * (NOISE_ROW_COUNT - 1)).long()]

    def sample_maps(self, canvas_size: CanvasSize, *maps: Tensor) -> tuple[Tensor, ...]:
        """Return the N×1 values at the strokes' origins of each of the 1×1×h×w `maps`, which cover the canvas."""
        pixels = Viewport.from_canvas(canvas_size, get_size(maps[0])).convert_to_pixels(self.origins)
        return sample_points(torch.cat(maps, 1), pixels).split(1, 1)


class Viewport(NamedTuple):
    """A pixel grid over a rectangle of the canvas."""

    size: Size
    pixel_width: float  # in canvas units
    pixel_height: float
    left: float = 0
    top: float = 0

    @classmethod
    def from_canvas(cls, canvas_size: CanvasSize, size: Size) -> "Viewport":
        return cls(size, canvas_size[1] / size[1], canvas_size[0] / size[0])

    def crop_pixels(self, rows: slice, columns: slice) -> "Viewport":
        return self._replace(
            size=(rows.stop - rows.start, columns.stop - columns.start),
            left=self.left + columns.start * self.pixel_width,
            top=self.top + rows.start * self.pixel_height,
        )

    def convert_to_pixels(self, points: Tensor) -> Tensor:
        """Return the ...×2 canvas `points` in pixels from the top left corner."""
        x, y = points.unbind(-1)
        return torch.stack([(x - self.left) / self.pixel_width, (y - self.top) / self.pixel_height], -1)

    def convert_to_canvas(self, pixels: Tensor) -> Tensor:
        x, y = pixels.unbind(-1)
        return torch.stack([x * self.pixel_width + self.left, y * self.pixel_height + self.top], -1)
