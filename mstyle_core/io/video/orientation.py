"""The rotation and mirroring that a video's display matrix specifies."""

from typing import Any

import numpy as np
from av.sidedata.sidedata import Type

from .graphs import Filter, apply_filters
from .source import Source

SIDE_DATA_TYPE_COUNT = 64  # an upper bound on FFmpeg's AVFrameSideDataType, of which PyAV may know only a part


def read_orientation_filters(source: Source) -> list[Filter]:
    """Return the filters that apply the first frame's display matrix, rounded to a multiple of 90 degrees."""
    with source.open_container() as file:
        frame = next(source.decode_frames(file.streams[source.video_index]), None)
        matrix = None if frame is None else _read_display_matrix(frame, source)
    if matrix is None:
        return []
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    is_transposed = abs(b) > abs(a)
    x_scale, y_scale = (c, b) if is_transposed else (a, d)
    conditions = {
        ("transpose", "cclock_flip"): is_transposed,
        ("hflip", None): x_scale < 0,
        ("vflip", None): y_scale < 0,
    }
    return [video_filter for video_filter, is_required in conditions.items() if is_required]


def _read_display_matrix(frame: Any, source: Source) -> bytes | None:
    """Delete all other side data before reading `side_data`, which wraps every entry.

    PyAV 17.1 and 19.0 double-free an entry that has metadata, such as an ICC profile, and 17.1 raises on EXIF.
    """
    other_types = (index for index in range(SIDE_DATA_TYPE_COUNT) if index != Type.DISPLAYMATRIX.value)
    filters = [("sidedata", f"mode=delete:type={index}") for index in other_types]
    (stripped,) = apply_filters(iter([frame]), filters, source.time_base)
    matrix = stripped.side_data.get("DISPLAYMATRIX")
    return None if matrix is None else bytes(matrix)
