"""Normalisation of packet timestamps, so that they start at 0 and have no discontinuities."""

import math
from collections import defaultdict
from fractions import Fraction
from typing import Any

import av

MIN_STEP_SECONDS, MAX_STEP_SECONDS = -0.1, 10  # a timestamp step outside this range is a discontinuity
TRACK_SKEW_RANGE = (-0.5, 2)  # seconds between two tracks at the same discontinuity


class TimestampNormaliser:
    """Raw timestamps restart in each concatenated recording, and can have any value in a corrupt packet."""

    def __init__(self, file: Any, origin: float) -> None:
        self.offsets = defaultdict[int, float](lambda: -origin)  # seconds, by track index
        self.latest_offset = -origin
        self.last_intervals: dict[int, tuple[float, float]] = {}  # start and end of each track's last packet
        self.is_broadcast = is_broadcast(file)
        self.file_end = ((file.start_time or 0) + (file.duration or math.inf)) / av.time_base

    def shift_packet(self, packet: Any) -> bool:
        """Offset the timestamps of `packet` in place, and return whether it follows a discontinuity."""
        time_base, track_index, is_discontinuous = convert_to_fraction(packet.time_base), packet.stream.index, False
        if packet.dts is not None:
            raw_time = float(packet.dts * time_base)
            if read_timestamp(packet) > max(raw_time, self.file_end) + MAX_STEP_SECONDS:
                packet.pts = packet.dts
            is_discontinuous = self._update_offset(track_index, raw_time, read_duration(packet))
        offset_ticks = round(self.offsets[track_index] / time_base)
        packet.pts, packet.dts = (None if time is None else time + offset_ticks for time in (packet.pts, packet.dts))
        return is_discontinuous

    def _update_offset(self, track_index: int, raw_time: float, duration: float) -> bool:
        """Update the track's offset, and return whether `raw_time`, in seconds, follows a discontinuity."""
        time = raw_time + self.offsets[track_index]
        start, end = self.last_intervals.get(track_index, (time, time))
        # Outside broadcast formats, a long step is a frame with a long duration.
        is_forward_jump = time - start > MAX_STEP_SECONDS and (
            self.is_broadcast or raw_time > self.file_end + MAX_STEP_SECONDS
        )
        if is_discontinuous := is_forward_jump or time - start < MIN_STEP_SECONDS:
            if not TRACK_SKEW_RANGE[0] < raw_time + self.latest_offset - end < TRACK_SKEW_RANGE[1]:
                self.latest_offset = end - raw_time  # this is the first track to reach the discontinuity
            self.offsets[track_index], time = self.latest_offset, raw_time + self.latest_offset
        self.last_intervals[track_index] = time, time + duration
        return is_discontinuous


def is_broadcast(file: Any) -> bool:
    """Return whether the format allows discontinuities. It then has no index, and its duration is an estimate."""
    return av.format.Flags.ts_discont in av.format.Flags(file.format.flags)


def convert_to_fraction(number: Any) -> Fraction:
    return Fraction(number.numerator, number.denominator)


def read_timestamp(packet_or_frame: Any) -> float:
    """Return the presentation time in seconds, or 0 if there is none."""
    ticks = packet_or_frame.dts if packet_or_frame.pts is None else packet_or_frame.pts
    return float(ticks * convert_to_fraction(packet_or_frame.time_base)) if ticks and packet_or_frame.time_base else 0.0


def read_duration(packet: Any) -> float:
    """Return the duration in seconds, or 0 if there is none."""
    return float((packet.duration or 0) * convert_to_fraction(packet.time_base))
