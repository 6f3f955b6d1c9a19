"""Audio tracks, which are stream-copied where that is safe and re-encoded otherwise."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import Any

from .clock import convert_to_fraction, read_timestamp
from .graphs import apply_filters, get_frame_format
from .source import Source

COPYABLE_CODECS = {"webm": ("opus", "vorbis"), "other": ("aac", "ac3", "eac3", "alac")}
SAMPLE_RATE = 48_000
PRIMING_SECONDS = 0.05  # the pre-roll that a decoder needs before time 0


def add_audio_stream(output: Any, source: Source, track: Any) -> Iterator[Any]:
    """Add a stream for `track` of `source` to the container `output`, and return its packets."""
    is_webm, codec = output.format.name == "webm", track.codec_context
    if not (formats := _scan_formats(source, track.index)):
        return iter(())
    if len(formats) > 1:
        source.record_fault("sound that changes its format", formats[1][1])
    is_intact = len(formats) == 1 and not source.faults
    if is_intact and codec.codec.canonical_name in COPYABLE_CODECS["webm" if is_webm else "other"]:
        stream = output.add_stream_from_template(track)
        packets = _copy_packets(source, track.index, stream)
    else:
        layout = "mono" if max(channel_count for channel_count, _ in formats) == 1 else "stereo"
        stream = output.add_stream("libopus" if is_webm else "aac", SAMPLE_RATE, layout=layout)
        packets = _encode_packets(source, track.index, stream)
    copy_stream_tags(stream, like=track)
    return packets


def copy_stream_tags(stream: Any, like: Any) -> None:
    """Copy the language, title and disposition of the track `like` to `stream`."""
    tags = {name: _decode_tag(like.metadata[name]) for name in ("language", "title") if name in like.metadata}
    stream.metadata.update(tags)
    stream.disposition = like.disposition.value


def _decode_tag(value: str) -> str:
    """Return `value` without surrogate escapes. A tag that is not UTF-8 is decoded as Windows-1252."""
    encoded = value.encode("utf-8", "surrogateescape")
    try:
        return encoded.decode("utf-8")
    except UnicodeDecodeError:
        return encoded.decode("cp1252", "replace")


def _scan_formats(source: Source, track_index: int) -> list[tuple[int, float]]:
    """Return the channel count and start in seconds of each run of one format. Decoding also records any faults."""
    with source.open_container() as file:
        first_frames = (
            next(run) for _, run in groupby(source.decode_frames(file.streams[track_index]), get_frame_format)
        )
        return [(frame.layout.nb_channels, read_timestamp(frame)) for frame in first_frames]


def _copy_packets(source: Source, track_index: int, stream: Any) -> Iterator[Any]:
    with source.open_container() as file:
        for packet in source.read_packets(file.streams[track_index]):
            if -PRIMING_SECONDS < read_timestamp(packet) < source.duration:
                packet.stream = stream
                yield packet


def _encode_packets(source: Source, track_index: int, stream: Any) -> Iterator[Any]:
    sample_offset = 0
    for frame in _resample_frames(source, track_index, stream.codec_context.layout.name):
        frame.pts, frame.time_base = sample_offset, Fraction(1, SAMPLE_RATE)
        sample_offset += frame.samples
        if sample_offset > source.duration * SAMPLE_RATE:
            break
        yield from stream.encode(frame)
    yield from stream.encode(None)


def _resample_frames(source: Source, track_index: int, layout: str) -> Iterator[Any]:
    """Yield frames at `SAMPLE_RATE` from time 0. Gaps are filled with silence to keep audio and video in sync."""
    sample_offset = 0
    with source.open_container() as file:
        track = file.streams[track_index]
        for _, run in groupby(source.decode_frames(track), get_frame_format):
            first_frame = next(run)
            gap_options = (
                f"async=1:min_hard_comp=0.02:first_pts={sample_offset * first_frame.sample_rate // SAMPLE_RATE}"
            )
            # Integer samples, since a corrupt packet can decode to floats that an encoder rejects.
            filters = [
                ("aresample", f"{SAMPLE_RATE}:{gap_options}"),
                ("aformat", f"sample_fmts=s32:channel_layouts={layout}"),
            ]
            for frame in apply_filters(chain([first_frame], run), filters, convert_to_fraction(track.time_base)):
                sample_offset += frame.samples
                yield frame
