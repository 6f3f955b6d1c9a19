"""Rectangles in coordinates that are relative to the image size."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.resizing import get_size

FADE_FRACTION = 0.15  # of a crop's side


class Box(NamedTuple):
    """A centre and a size, as fractions of the image's sides, so that it is independent of resolution."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_mask(cls, mask: Tensor) -> "Box":
        """Return the bounding box of the boolean 1×1×h×w `mask`, or the whole image if the mask is empty."""
        positions = (mask if mask.any() else ~mask)[0, 0].nonzero().flip(1)
        low, high = (x / torch.tensor(get_size(mask)[::-1]) for x in (positions.amin(0), positions.amax(0) + 1))
        return cls(*((low + high) / 2).tolist(), *(high - low).tolist())

    def scale_about_centre(self, factor: float) -> "Box":
        """Return this box scaled by `factor` about its centre, and clipped to the image."""
        left, right = max(self.x - factor * self.width / 2, 0), min(self.x + factor * self.width / 2, 1)
        top, bottom = max(self.y - factor * self.height / 2, 0), min(self.y + factor * self.height / 2, 1)
        return Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)

    def convert_to_parent(self, crop: "Box") -> "Box":
        """Return this box, which is relative to `crop`, in the coordinates of the image that contains `crop`."""
        x, y = crop.x + (self.x - 0.5) * crop.width, crop.y + (self.y - 0.5) * crop.height
        return Box(x, y, self.width * crop.width, self.height * crop.height)

    def is_overlapping(self, other: "Box") -> bool:
        """Return whether the boxes overlap by about half or more along both axes."""
        x_distance, y_distance = abs(self.x - other.x), abs(self.y - other.y)
        return 2 * x_distance < max(self.width, other.width) and 2 * y_distance < max(self.height, other.height)

    def crop_image(self, image: Tensor) -> Tensor:
        """Return a view of the B×C×H×W `image` inside this box, of at least one pixel."""
        for axis, centre, extent in ((2, self.y, self.height), (3, self.x, self.width)):
            side = image.shape[axis]
            start = min(max(round((centre - extent / 2) * side), 0), side - 1)
            image = image.narrow(axis, start, max(min(round((centre + extent / 2) * side), side) - start, 1))
        return image

    def compute_fade_window(self, image: Tensor) -> Tensor:
        """Return h×w blend weights for the crop: 1 in its centre, and 0 at sides that are not on the image border."""
        ramps = []
        for side, centre, extent in zip(
            self.crop_image(image).shape[2:], (self.y, self.x), (self.height, self.width), strict=True
        ):
            positions = (torch.arange(side).to(image) + 0.5) / side
            start_distance, end_distance = (
                positions + (centre - extent / 2 < 1e-6),
                1 - positions + (centre + extent / 2 > 1 - 1e-6),
            )
            ramps.append((start_distance.minimum(end_distance) / FADE_FRACTION).clamp(max=1))
        return ramps[0][:, None] * ramps[1]
