"""The eight rotations and reflections of an image, numbered as EXIF orientations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

IDENTITY = 1
# Whether the last two axes are transposed, and the axes that are then reversed.
ORIENTATIONS: dict[int, tuple[bool, tuple[int, ...]]] = {
    1: (False, ()),
    2: (False, (-1,)),
    3: (False, (-2, -1)),
    4: (False, (-2,)),
    5: (True, ()),
    6: (True, (-1,)),
    7: (True, (-2, -1)),
    8: (True, (-2,)),
}


def apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return a view of the …×H×W `pixels`, transformed as a viewer displays a file with that `orientation`."""
    is_transposed, reversed_axes = ORIENTATIONS[orientation]
    return np.flip(pixels.swapaxes(-1, -2) if is_transposed else pixels, reversed_axes)


def invert_orientation(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)
