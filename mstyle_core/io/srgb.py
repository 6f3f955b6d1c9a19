"""Conversion of a decoded image file to upright 8-bit sRGB."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from ..errors import emit_notice
from .colour_tags import read_declared_colour_space
from .icc import parse_icc_colour_space
from .samples import is_high_depth_grey, read_16_bit_samples, read_high_depth_grey

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
# The creation date is fixed, not the import time, so that two runs of a job write identical bytes.
SRGB_BYTES = SRGB.tobytes()[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + SRGB.tobytes()[36:]
_Tag = ExifTags.Base


def convert_to_srgb(file: Image.Image, path: Path, raw_mode: str) -> Image.Image:
    """Return mode RGB or RGBA, without metadata. `raw_mode` is from `get_raw_mode`, before `file` was loaded."""
    image, alpha = file, None
    if is_high_depth_grey(file):  # convert() would clip these
        image = Image.fromarray((read_high_depth_grey(file, path) * 255).round().astype("u1"))
        if file.has_transparency_data:
            alpha = Image.fromarray(np.asarray(file) != file.info["transparency"])
    elif file.has_transparency_data:
        image = file.convert("RGBA")
        alpha = image.getchannel("A")
    if colour_space := read_declared_colour_space(file, path):
        if (samples := read_16_bit_samples(file, path, raw_mode)) is None:
            samples = np.asarray(image.convert("RGB")) * np.uint16(257 if colour_space.is_full_range else 256)
        image = colour_space.convert_to_srgb(samples)
    elif icc := file.info.get("icc_profile"):
        image = _apply_icc_profile(image, icc, file, path, raw_mode)
    image = image.convert("RGB")
    if alpha is not None:
        image.putalpha(alpha)
    # Clear the metadata first: `exif_transpose` would serialise it, and raise on a tag of the wrong type.
    image.info = {}
    image.getexif()[_Tag.Orientation] = file.getexif().get(_Tag.Orientation)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _apply_icc_profile(image: Image.Image, icc: bytes, file: Image.Image, path: Path, raw_mode: str) -> Image.Image:
    # Pillow opens a 16-bit grey PNG with alpha as RGBA.
    stored_mode = "LA" if raw_mode == "LA;16B" else file.mode
    mode = "CMYK" if stored_mode == "CMYK" else Image.getmodebase(stored_mode).replace("P", "RGB")
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        # Converters often keep a profile whose colour space no longer matches the pixels.
        if profile.profile.xcolor_space.strip().replace("GRAY", "L") != mode:
            return image
        transform = ImageCms.buildTransform(profile, SRGB, mode, "RGB")
    except (OSError, TypeError, UnicodeError, ImageCms.PyCMSError):
        emit_notice(f"The colour profile in {path} is damaged, so its colours are taken as sRGB.")
        return image
    if (samples := read_16_bit_samples(file, path, raw_mode)) is not None and (
        colour_space := parse_icc_colour_space(icc)
    ):
        return colour_space.convert_to_srgb(samples)
    return transform.apply(image.convert(mode))
