"""The readable packets and frames of a video file, with continuous timestamps that start at 0."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import av

from ...errors import InputError, emit_notice
from ...ops.checks import check_frames, check_pixels
from .clock import TimestampNormaliser, convert_to_fraction, is_broadcast, read_duration, read_timestamp
from .hdr import Colours

MAX_PADDING_SECONDS = 0.25  # audio that precedes the video by less than this is encoder padding
TRUNCATION_TOLERANCE_SECONDS = 0.5  # how much shorter than its declared duration a file may be
READ_AHEAD_SECONDS = 10  # reading stops this long after the selected time range
# Older PyAV raises on a tag that is not UTF-8. Version 19 always escapes such bytes, and has no such option.
OPEN_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if hasattr(av.container.Container, "metadata_errors") else {}
)


class Source:
    """The range of a video file that begins at `start` and lasts `duration` seconds. A duration of 0 is unlimited."""

    def __init__(self, path: Path, start: float = 0, duration: float = 0) -> None:
        if not path.is_file():
            raise InputError(f"There is no file at {path}. Check the path.")
        if not (0 <= start < math.inf and 0 <= duration < math.inf):
            raise InputError(f"start is {start} and duration is {duration}; each must be 0 or more seconds.")
        self.path, self.start, self.duration = path, start, duration or math.inf
        self.faults: dict[str, float] = {}  # the first occurrence in seconds, by description
        with self.open_container() as file:
            track = file.streams.best("video")
            if track is None or track.disposition & av.stream.Disposition.attached_pic:
                raise InputError(f"{path} has no picture. Choose a video.")
            if not track.codec_context:
                raise InputError(f"{path} is in a codec that cannot be read. Export it again as MP4.")
            self.size = track.codec_context.height, track.codec_context.width  # before rotation and scaling
            check_pixels(str(path), self.size)
            self.video_index, self.time_base = track.index, convert_to_fraction(track.time_base)
            self.colours = Colours(track.codec_context.color_trc, track.codec_context.color_primaries)
            self.pixel_aspect = convert_to_fraction(track.sample_aspect_ratio or 1)
            # A browser's recording declares 1000 frames per second, as its time base is 1 ms.
            self.frame_rate = convert_to_fraction(
                next(rate for rate in (track.guessed_rate, track.average_rate, 30) if rate and 0 < rate <= 240)
            )
            self.origin = _find_start_time(file, track) + start
            # A Matroska file's duration is measured from time 0, not from its first timestamp.
            skipped_seconds = self.origin if "matroska" in file.format.name else start
            selected_seconds = min(max((file.duration or 0) / av.time_base - skipped_seconds, 0), self.duration)
            self.frame_count = (
                round(selected_seconds * self.frame_rate) if start or duration or not track.frames else track.frames
            )
            if not is_broadcast(file):
                check_frames(self.frame_count)

    @contextmanager
    def open_container(self) -> Iterator[Any]:
        try:
            file = av.open(str(self.path.absolute()), **OPEN_OPTIONS)  # an absolute path is never parsed as a URL
        except av.FFmpegError as error:
            if isinstance(error, PermissionError):
                raise
            raise InputError(
                f"{self.path} cannot be read as a video ({error.strerror}). Export it again as MP4."
            ) from error
        with file:
            yield file

    def read_packets(self, track: Any) -> Iterator[Any]:
        """Yield the packets of `track`. All tracks are demuxed, to keep them in sync across a discontinuity."""
        normaliser = TimestampNormaliser(track.container, self.origin)
        for packet in self._demux_packets(track.container):
            if packet.stream.type not in ("video", "audio"):
                continue
            if normaliser.shift_packet(packet):
                self.record_fault("a break in its timing", read_timestamp(packet))
            if packet.stream.index == track.index:
                if packet.is_corrupt:
                    self.record_fault(_describe_corruption(track), read_timestamp(packet))
                if read_timestamp(packet) > self.duration + READ_AHEAD_SECONDS:
                    return
                yield packet

    def decode_frames(self, track: Any, decoder: Any = None) -> Iterator[Any]:
        """Yield the frames that are intact or that FFmpeg could conceal errors in. `decoder` overrides the default."""
        time = 0.0
        for packet in chain(self.read_packets(track), [None]):
            time = time if packet is None else read_timestamp(packet)
            try:
                frames = (decoder or track).decode(packet)
            except av.FFmpegError:
                frames = None
            if frames is None or any(frame.is_corrupt for frame in frames):
                self.record_fault(_describe_corruption(track), time)
            yield from frames or ()

    def record_fault(self, fault: str, time: float) -> None:
        """Record the first occurrence of `fault`, unless `time`, in seconds, is outside the selected range."""
        if (not self.start or time >= -MAX_PADDING_SECONDS) and time <= self.duration:
            self.faults.setdefault(fault, max(time, 0))

    def report_faults(self) -> None:
        if self.faults:
            description = ", ".join(f"{fault} at {time:.1f} s" for fault, time in self.faults.items())
            emit_notice(
                f"{self.path.name} has {description}. All that could be read is painted. Check the result there."
            )

    def _demux_packets(self, file: Any) -> Iterator[Any]:
        end, is_truncated = 0.0, False
        try:
            for packet in file.demux():
                if packet.size:
                    end = max(end, read_timestamp(packet) + read_duration(packet))
                    yield packet
        except av.FFmpegError:
            is_truncated = True
        if is_truncated or end < (file.duration or 0) / av.time_base - TRUNCATION_TOLERANCE_SECONDS:
            self.record_fault("an early end", end - self.origin)


def pair_with_next(items: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield each item with its successor, which is None for the last item."""
    return pairwise(chain(items, [None]))


def _find_start_time(file: Any, track: Any) -> float:
    """Return the raw timestamp in seconds at which playback starts, skipping audio encoder padding."""
    file_start, video_start = (file.start_time or 0) / av.time_base, float((track.start_time or 0) * track.time_base)
    return video_start if 0 <= video_start - file_start < MAX_PADDING_SECONDS else file_start


def _describe_corruption(track: Any) -> str:
    return "damaged sound" if track.type == "audio" else "a damaged picture"
