"""Matrix and greyscale ICC profiles, for 16-bit samples. Pillow's ImageCms transforms RGB only at 8 bits."""

import struct

import numpy as np

from .colour_space import ColourSpace, FloatArray, TransferFunction

# The colorants of sRGB in the D50 profile connection space, as columns.
_SRGB_TO_XYZ = np.array(
    [[0.436035, 0.385117, 0.143051], [0.222488, 0.716905, 0.060607], [0.013916, 0.097076, 0.713913]]
)
_PARAMETER_COUNTS = (1, 3, 4, 5, 7)  # by parametric function type


def parse_icc_colour_space(icc: bytes) -> ColourSpace | None:
    """Return None for a profile that is defined by lookup tables. `icc` must have been validated by ImageCms."""
    (tag_count,) = struct.unpack_from(">I", icc, 128)
    entries = struct.iter_unpack(">4sII", icc[132 : 132 + 12 * tag_count])
    tags = {signature: icc[offset : offset + size] for signature, offset, size in entries}
    if b"A2B0" in tags or icc[20:24] != b"XYZ ":
        return None
    if icc[16:20] == b"GRAY":
        return ColourSpace([_parse_curve(tags[b"kTRC"])] * 3, np.eye(3))
    colorants = np.stack([_parse_fixed_point(tags[name], 8, 3) for name in (b"rXYZ", b"gXYZ", b"bXYZ")], 1)
    curves = [_parse_curve(tags[name]) for name in (b"rTRC", b"gTRC", b"bTRC")]
    return ColourSpace(curves, np.linalg.solve(_SRGB_TO_XYZ, colorants))


def _parse_fixed_point(tag: bytes, offset: int, count: int) -> FloatArray:
    return np.frombuffer(tag, ">i4", count, offset) / 65536


def _parse_curve(tag: bytes) -> TransferFunction:
    """Parse a curveType or a parametricCurveType. The parameters are named as in the ICC specification."""
    if tag[:4] == b"curv":
        table = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12], "big"), 12)
        if len(table) > 1:
            return lambda signal: np.interp(signal, np.linspace(0, 1, len(table)), table / 65535)
        return lambda signal: signal ** (table[0] / 256 if len(table) else 1)
    function_type = int.from_bytes(tag[8:10], "big")
    parameters = _parse_fixed_point(tag, 12, _PARAMETER_COUNTS[function_type])
    g, a, b, c, d, e, f = np.append(parameters, (1, 1, 0, 0, 0, 0, 0)[len(parameters) :]).tolist()
    if function_type == 2:  # here c is an offset
        e = c
    return lambda signal: np.where(signal >= d, (a * signal + b).clip(0) ** g + e, c * signal + f)
