"""A perceptual signature that identifies an image after a resize, rotation, reflection or colour conversion."""

import base64
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .orientation import ORIENTATIONS, apply_orientation
from .resizing import resize_bilinear

THUMBNAIL_SIDE = 20
MIN_CORRELATION = 0.8


@dataclass(frozen=True, eq=False)
class ImageSignature:
    width: int
    height: int
    thumbnail: NDArray[np.uint8]  # THUMBNAIL_SIDE × THUMBNAIL_SIDE

    @classmethod
    def from_image(cls, image: Tensor, alpha: Tensor | None = None) -> "ImageSignature":
        """A drawn mask can alter `alpha`, so it is used only if the 1×3×H×W `image` is uniform (a silhouette)."""
        size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
        thumbnail = resize_bilinear(image, size).mean(1)
        if alpha is not None and thumbnail.std() < 1 / 255:
            thumbnail = resize_bilinear(alpha, size)[0]
        return cls(image.shape[3], image.shape[2], thumbnail[0].clamp(0, 1).mul(255).round().byte().cpu().numpy())

    @classmethod
    def parse(cls, text: str) -> "ImageSignature":
        """Invert `serialize`. Raises ValueError if `text` is malformed."""
        width, height, encoded = text.split(":")
        if min(int(width), int(height)) < 1:
            raise ValueError(f"the signature's size must be positive, got {width}×{height}")
        thumbnail = np.frombuffer(base64.urlsafe_b64decode(encoded), np.uint8)
        return cls(int(width), int(height), thumbnail.reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE))

    def serialize(self) -> str:
        return f"{self.width}:{self.height}:{base64.urlsafe_b64encode(self.thumbnail.tobytes()).decode()}"

    def find_orientation(self, target: "ImageSignature") -> int | None:
        """Return the first orientation that maps this image onto `target`, or None if they are different images."""
        for orientation in ORIENTATIONS:
            if _is_same_thumbnail(apply_orientation(self.thumbnail, orientation), target.thumbnail):
                return orientation
        return None

    def map_point(self, point: tuple[float, float], target: "ImageSignature", orientation: int) -> tuple[int, int]:
        """Return the pixel of `target` that corresponds to `point`, an (x, y) in this image."""
        is_transposed, reversed_axes = ORIENTATIONS[orientation]
        x, y = (point[0] + 0.5) / self.width, (point[1] + 0.5) / self.height
        if is_transposed:
            x, y = y, x
        x, y = 1 - x if -1 in reversed_axes else x, 1 - y if -2 in reversed_axes else y
        return min(max(int(x * target.width), 0), target.width - 1), min(
            max(int(y * target.height), 0), target.height - 1
        )


def _is_same_thumbnail(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    """Correlate mixed differences, which cancel the horizon and the gradients common to unrelated images."""
    if np.abs(first.astype(int) - second).max() <= 1:
        return True
    first_detail, second_detail = (np.diff(np.diff(pixels.astype(float)), axis=0) for pixels in (first, second))
    norm_product = np.linalg.norm(first_detail) * np.linalg.norm(second_detail)
    return bool((first_detail * second_detail).sum() > MIN_CORRELATION * norm_product)
