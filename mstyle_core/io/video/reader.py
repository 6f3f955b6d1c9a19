"""Decoding of timestamped frames as a player displays them: upright, deinterlaced and with square pixels."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby, islice
from typing import Any

from ...errors import InputError
from ...ops.checks import check_frames, check_pixels
from ...ops.resizing import Size
from .alpha import composite_over_black, select_decoder
from .clock import convert_to_fraction
from .colour import set_colour_tags
from .graphs import Filter, apply_filters, get_frame_format
from .interlacing import create_deinterlace_filters, detect_field_parity
from .orientation import read_orientation_filters
from .source import Source, pair_with_next


class Reader:
    """An iterable of PyAV frames of one size. Both dimensions are even, as players require."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.end_pts = 0  # the end of the last frame read, in units of `source.time_base`

    def __iter__(self) -> Iterator[Any]:
        source, size = self.source, None
        orientation_filters = read_orientation_filters(source)
        with source.open_container() as file:
            track = file.streams[source.video_index]
            frames = composite_over_black(
                map(set_colour_tags, self._retime_frames(source.decode_frames(track, select_decoder(track)))), source
            )
            for (_, parity), pairs in groupby(
                detect_field_parity(frames), lambda pair: (get_frame_format(pair[0]), pair[1])
            ):
                run = (frame for frame, _ in pairs)
                first_frame, *lookahead = islice(run, 2)
                size = size or _compute_display_size(first_frame, source.pixel_aspect)
                check_pixels(str(source.path), size)
                filters = create_deinterlace_filters(parity, is_single_frame=not lookahead)
                filters += _create_resize_filters(first_frame, source, size) + orientation_filters
                for frame in apply_filters(chain([first_frame], lookahead, run), filters, source.time_base):
                    frame.pts = round(frame.pts * convert_to_fraction(frame.time_base) / source.time_base)
                    yield frame
        if size is None and source.start:
            raise InputError(f"{source.path} ends before {source.start:g} s. Choose an earlier start.")
        if size is None:
            raise InputError(f"{source.path} has no frames that can be read. Export it again as MP4.")

    def _retime_frames(self, frames: Iterator[Any]) -> Iterator[Any]:
        """Yield the frames of the selected time range, with timestamps from 0. Each frame lasts until the next."""
        time_base = self.source.time_base
        default_duration, max_pts = (
            max(round(1 / (self.source.frame_rate * time_base)), 1),
            self.source.duration / time_base,
        )
        start, frame_count = None, 0
        for frame, next_frame in pair_with_next(frames):
            start = min(frame.pts or 0, 0) if start is None else start
            has_next_pts = next_frame is not None and next_frame.pts is not None
            end = max(next_frame.pts, start + 1) if has_next_pts else start + (frame.duration or default_duration)
            if end > 0 and start < max_pts:
                check_frames(frame_count := frame_count + 1)
                frame.pts, self.end_pts = max(start, 0), math.ceil(min(end, max_pts))
                yield frame
            start = end


def _compute_display_size(frame: Any, pixel_aspect: Fraction) -> Size:
    """Return the size before rotation. Non-square pixels enlarge one side, and an odd side is rounded down."""
    height, width = round(frame.height * max(1 / pixel_aspect, 1)), round(frame.width * max(pixel_aspect, 1))
    return max(height // 2 * 2, 2), max(width // 2 * 2, 2)


def _create_resize_filters(frame: Any, source: Source, size: Size) -> list[Filter]:
    filters: list[Filter] = []
    height, width = size
    if (
        display_size := _compute_display_size(frame, source.pixel_aspect)
    ) != size:  # video calls change size mid-stream
        scale = min(height / display_size[0], width / display_size[1])
        scaled_size = ":".join(str(max(2 * round(side * scale / 2), 2)) for side in display_size[::-1])
        filters += [("scale", scaled_size), ("pad", f"{width}:{height}:-1:-1")]
    elif source.pixel_aspect != 1 or min(frame.height, frame.width) == 1:
        filters.append(("scale", f"{width}:{height}:flags=lanczos+accurate_rnd"))
    else:
        filters.append(("crop", f"{width}:{height}:0:0"))
    return filters
