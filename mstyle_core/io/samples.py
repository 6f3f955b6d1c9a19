"""The samples of an image file at 16 bits, where Pillow's image modes would reduce or clip them."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ..errors import InputError
from .colour_space import FloatArray

_Tag = ExifTags.Base
_OPPOSITE_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_high_depth_grey(file: Image.Image) -> bool:
    return file.mode[0] in "IF"


def read_high_depth_grey(file: Image.Image, path: Path) -> FloatArray:
    """Return the H×W levels of an integer or float greyscale image, in 0..1."""
    tags = getattr(file, "tag_v2", {})
    bits, signed = tags.get(_Tag.BitsPerSample, [16])[0], tags.get(_Tag.SampleFormat) == (2,)
    white = 1 if file.mode == "F" else 2 ** min(bits - signed, 16) - 1  # Pillow saves 16 bits in 32
    levels = np.asarray(file) / white
    if not -0.5 <= levels.min() <= levels.max() <= 2:
        raise InputError(f"{path} has {bits}-bit levels outside 0 to {white}. Save it again with 8 or 16 bits.")
    if tags.get(_Tag.PhotometricInterpretation) == 0:  # WhiteIsZero, which Pillow applies only up to 8 bits
        levels = 1 - levels
    return levels.clip(0, 1)


def read_16_bit_samples(file: Image.Image, path: Path, raw_mode: str) -> NDArray[np.uint16] | None:
    """Return H×W×3 samples, or None if Pillow can decode only 8 bits of each."""
    if is_high_depth_grey(file):
        return np.dstack([(read_high_depth_grey(file, path) * 65535).round().astype("u2")] * 3)
    if raw_mode == "LA;16B":  # unpacked as 8-bit RGBA, channel 1 is the low byte of the grey sample
        low_bytes = _decode_with_raw_mode(path, "RGBA")[..., 1:2]
    elif match := re.fullmatch(r"(RGB[AX]?;16)([BLN])", raw_mode):
        # Pillow keeps the high byte of each sample. With the opposite byte order, it keeps the low byte.
        low_bytes = _decode_with_raw_mode(path, match[1] + _OPPOSITE_BYTE_ORDER[match[2]])[..., :3]
    else:
        return None
    return np.asarray(file)[..., :3].astype("u2") * np.uint16(256) + low_bytes.astype("u2")


def get_raw_mode(file: Any) -> str:
    """Return Pillow's name for the stored pixel layout of a PNG or TIFF, else "". `file` must not be loaded yet."""
    is_interleaved_tiff = file.format == "TIFF" and file.tag_v2.get(_Tag.PlanarConfiguration) != 2
    return _get_decoder_arguments(file.tile[0])[0] if file.format == "PNG" or is_interleaved_tiff else ""


def _get_decoder_arguments(tile: Any) -> tuple[Any, ...]:
    """The first argument is the raw mode."""
    return tile[3] if isinstance(tile[3], tuple) else (tile[3],)


def _decode_with_raw_mode(path: Path, raw_mode: str) -> NDArray[np.uint8]:
    file: Any
    with Image.open(path) as file:
        tiles = [(*tile[:3], (raw_mode, *_get_decoder_arguments(tile)[1:])) for tile in file.tile]
        # A tile is a named tuple in recent Pillow releases, and a plain tuple in older ones.
        file.tile = list(map(getattr(file.tile[0], "_make", tuple), tiles))
        return np.asarray(file)
