"""Colour spaces that a file declares without an ICC profile: PNG's cICP, gAMA and cHRM, and HEIF's and AVIF's nclx."""

import re
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import emit_notice
from .colour_space import (
    SRGB_CHROMATICITIES,
    ColourSpace,
    HdrColourSpace,
    TransferFunction,
    compute_matrix_to_srgb,
    decode_srgb,
)
from .video.hdr import HLG, PQ, Colours

# By ITU-T H.273 code point. The codes that are not listed are unspecified or close to sRGB.
_CHROMATICITIES = {
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # NTSC 1953
    8: (0.31, 0.316, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # generic film
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),  # CIE XYZ
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_TRANSFER_FUNCTIONS: dict[int, TransferFunction] = {
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    9: lambda signal: np.where(signal > 0, 10 ** (2 * (signal - 1)), 0),
    10: lambda signal: np.where(signal > 0, 10 ** (2.5 * (signal - 1)), 0),
    17: lambda signal: signal**2.6 * (52.37 / 48),
}
# Encoders approximate sRGB with gAMA and cHRM. Values within these tolerances are read as sRGB.
_GAMMA_TOLERANCE, _CHROMATICITY_TOLERANCE = 0.05, 0.015


def read_declared_colour_space(file: Image.Image, path: Path) -> ColourSpace | HdrColourSpace | None:
    """Return None for sRGB, and where the ICC profile applies. A PNG's HDR code points override its profile."""
    has_profile = bool(file.info.get("icc_profile"))
    if file.format in ("HEIF", "AVIF") and not has_profile:
        with path.open("rb") as stream:
            nclx = re.search(rb"colrnclx\0(.)\0(.)", stream.read(1 << 16), re.DOTALL)
        # The decoder has already applied the range and the matrix coefficients.
        return _build_from_code_points(ord(nclx[1]), ord(nclx[2]), is_full_range=True) if nclx else None
    if file.format != "PNG":
        return None
    if cicp := _read_cicp_chunk(path):
        primaries, transfer, _, is_full_range = cicp
        if has_profile and transfer not in (PQ, HLG):
            return None
        return _build_from_code_points(primaries, transfer, bool(is_full_range))
    return None if has_profile or "srgb" in file.info else _build_from_gamma_and_chromaticities(file, path)


def _read_cicp_chunk(path: Path) -> bytes | None:
    """Pillow discards this chunk, which precedes the pixel data."""
    with path.open("rb") as stream:
        stream.seek(8)
        while True:
            length, chunk_type = struct.unpack(">I4s", stream.read(8))
            if (length, chunk_type) == (4, b"cICP"):
                return stream.read(4)
            if chunk_type == b"IDAT":
                return None
            stream.seek(length + 4, 1)


def _build_from_code_points(primaries: int, transfer: int, is_full_range: bool) -> ColourSpace | HdrColourSpace | None:
    if transfer in (PQ, HLG):
        return HdrColourSpace(Colours(transfer, primaries), is_full_range)
    if primaries not in _CHROMATICITIES and transfer not in _TRANSFER_FUNCTIONS and is_full_range:
        return None
    matrix = compute_matrix_to_srgb(_CHROMATICITIES.get(primaries, SRGB_CHROMATICITIES))
    return ColourSpace([_TRANSFER_FUNCTIONS.get(transfer, decode_srgb)] * 3, matrix, is_full_range)


def _build_from_gamma_and_chromaticities(file: Image.Image, path: Path) -> ColourSpace | None:
    gamma, chromaticities = file.info.get("gamma"), file.info.get("chromaticity")
    has_srgb_gamma = not gamma or abs(gamma * 2.2 - 1) <= _GAMMA_TOLERANCE
    try:
        if not chromaticities or abs(np.subtract(chromaticities, SRGB_CHROMATICITIES)).max() <= _CHROMATICITY_TOLERANCE:
            if has_srgb_gamma:
                return None
            chromaticities = SRGB_CHROMATICITIES
        matrix = compute_matrix_to_srgb(chromaticities)
    except ValueError:  # a wrong value count, or a singular matrix
        emit_notice(f"The cHRM chunk in {path} is invalid, so its colours are read as sRGB.")
        return None
    return ColourSpace([(lambda signal: signal ** (1 / gamma)) if gamma else decode_srgb] * 3, matrix)
