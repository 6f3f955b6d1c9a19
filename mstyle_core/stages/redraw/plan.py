"""Planning of crops that cover a region with the fewest pixels."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CROP_SIDE_MULTIPLE = 64  # so that many crops have the same shape and can be batched
CONTEXT_MARGIN = 32  # pixels of margin around the region in a crop
CROP_COST = 96**2  # the cost of one more seam and one more call, in pixels


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def compute_union(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


class _Covering(NamedTuple):
    cost: float
    extent: Box | None
    crops: tuple[Box, ...]


def plan_crops(region: NDArray[np.bool_], tile: int) -> list[Box]:
    """Return crops with sides from `tile / 2` to `tile` that cover the H×W `region` with a margin of CONTEXT pixels.

    A crop extends past the right or bottom border only if the image is smaller than it. The image is bisected
    recursively along grid lines, and the partition with the lowest cost is kept.
    """
    height, width = region.shape
    cell_side = max((tile - 2 * CONTEXT_MARGIN) // 4, math.ceil(max(height, width) / 16))
    cell_side = min(cell_side, tile - 2 * CONTEXT_MARGIN)

    @cache
    def find_best_covering(left: int, top: int, right: int, bottom: int) -> _Covering:
        splits = [
            (find_best_covering(left, top, x, bottom), find_best_covering(x, top, right, bottom))
            for x in range(left + 1, right)
        ]
        splits += [
            (find_best_covering(left, top, right, y), find_best_covering(left, y, right, bottom))
            for y in range(top + 1, bottom)
        ]
        if splits:
            a, b = min(splits, key=lambda pair: pair[0].cost + pair[1].cost)
            extent = a.extent.compute_union(b.extent) if a.extent and b.extent else a.extent or b.extent
            best = _Covering(a.cost + b.cost, extent, a.crops + b.crops)
        else:
            extent = _find_bounding_box(
                region, Box(left * cell_side, top * cell_side, right * cell_side, bottom * cell_side)
            )
            best = _Covering(math.inf if extent else 0, extent, ())
        if extent and max((crop := _expand_to_crop(extent, width, height, tile // 2)).size) <= tile:
            return min(best, _Covering(crop.area + CROP_COST, extent, (crop,)), key=lambda option: option.cost)
        return best

    return list(find_best_covering(0, 0, math.ceil(width / cell_side), math.ceil(height / cell_side)).crops)


def _find_bounding_box(region: NDArray[np.bool_], bounds: Box) -> Box | None:
    cropped = region[bounds.top : bounds.bottom, bounds.left : bounds.right]
    rows, columns = np.flatnonzero(cropped.any(1)) + bounds.top, np.flatnonzero(cropped.any(0)) + bounds.left
    return Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1) if len(rows) else None


def _expand_to_crop(extent: Box, width: int, height: int, min_side: int) -> Box:
    def expand_interval(start: int, end: int, limit: int) -> tuple[int, int]:
        start, end = max(0, start - CONTEXT_MARGIN), min(limit, end + CONTEXT_MARGIN)
        length = math.ceil(max(end - start, min(min_side, limit)) / CROP_SIDE_MULTIPLE) * CROP_SIDE_MULTIPLE
        start = max(0, min((start + end - length) // 2, limit - length))
        return start, start + length

    (left, right), (top, bottom) = (
        expand_interval(extent.left, extent.right, width),
        expand_interval(extent.top, extent.bottom, height),
    )
    return Box(left, top, right, bottom)
