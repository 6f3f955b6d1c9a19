"""Video encoding in segments, so that a job can resume, and muxing of the segments with the audio."""

import heapq
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av

from .audio import add_audio_stream, copy_stream_tags
from .clock import convert_to_fraction, read_timestamp
from .colour import BT709, LIMITED_RANGE
from .source import Source, pair_with_next

# Without B-frames, segments concatenate without re-encoding, and each frame keeps its timestamp.
H264 = "libx264", {"crf": "17", "bf": "0"}
VP9 = "libvpx-vp9", {"crf": "24", "b": "0", "row-mt": "1"}


def write_segment(path: Path, frames: Iterable[tuple[int, Any]], source: Source, container_format: str) -> None:
    """Encode pairs of a timestamp and a frame in `OUTPUT_FORMAT`, with the codec for `container_format`."""
    codec, options = VP9 if container_format == "webm" else H264
    with av.open(str(path.absolute()), "w", "nut") as file:  # NUT stores any time base exactly
        stream: Any = file.add_stream(codec, source.frame_rate, options)
        context = stream.codec_context
        for pts, frame in frames:
            if not context.is_open:
                context.width, context.height, context.time_base = frame.width, frame.height, source.time_base
                context.pix_fmt, context.thread_type = frame.format.name, "FRAME"
                _set_bt709_tags(context)
            frame.pts, frame.time_base = pts, source.time_base
            frame.pict_type = av.video.frame.PictureType.NONE  # else the source's frame types would be forced
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    with path.open("r+b") as segment_file:
        os.fsync(segment_file)


def join_segments(
    path: Path, segment_paths: Sequence[Path], end_pts: int, source: Source, container_format: str
) -> None:
    """Mux the segments and the audio of `source`. The last frame lasts until `end_pts`, in `source.time_base` units."""
    with av.open(str(path.absolute()), "w", container_format) as file, ExitStack() as cleanup:
        with av.open(str(segment_paths[0].absolute())) as first_segment:
            video_stream = file.add_stream_from_template(first_segment.streams.video[0], opaque=True)
        video_stream.time_base, video_stream.codec_context.framerate = source.time_base, source.frame_rate
        _set_bt709_tags(video_stream.codec_context)
        with source.open_container() as original:
            audio_packets = [
                add_audio_stream(file, source, track) for track in original.streams.audio if track.codec_context
            ]
        packet_iterators = [_read_video_packets(segment_paths, end_pts, source, video_stream), *audio_packets]
        for packets in packet_iterators:
            if isinstance(packets, Generator):  # it holds a file open for as long as a traceback references it
                cleanup.callback(packets.close)
        for packet in heapq.merge(*packet_iterators, key=read_timestamp):
            file.mux(packet)


def copy_video(source: Path, destination: Path, tags: Mapping[str, str]) -> None:
    """Remux an MP4 from `join_segments` to `destination`, adding the metadata `tags`."""
    options = {"movflags": "use_metadata_tags+faststart"}
    with av.open(str(source)) as original, av.open(str(destination), "w", "mp4", options=options) as file:
        file.metadata.update(tags)
        streams = [file.add_stream_from_template(track, opaque=True) for track in original.streams]
        for stream, track in zip(streams, original.streams, strict=True):
            copy_stream_tags(stream, like=track)
        for packet in _demux_packets(original):
            packet.stream = streams[packet.stream_index]
            file.mux(packet)


def _set_bt709_tags(context: Any) -> None:
    context.colorspace = context.color_primaries = context.color_trc = BT709
    context.color_range = LIMITED_RANGE


def _read_video_packets(segment_paths: Sequence[Path], end_pts: int, source: Source, stream: Any) -> Iterator[Any]:
    def read_segment_packets() -> Iterator[Any]:
        for segment_path in segment_paths:
            with av.open(str(segment_path.absolute())) as file:
                for packet in _demux_packets(file):
                    packet.pts = packet.dts = round(
                        packet.pts * convert_to_fraction(packet.time_base) / source.time_base
                    )
                    packet.stream, packet.time_base = stream, source.time_base
                    yield packet

    for packet, next_packet in pair_with_next(read_segment_packets()):
        packet.duration = (end_pts if next_packet is None else next_packet.pts) - packet.pts
        yield packet


def _demux_packets(file: Any) -> Iterator[Any]:
    return (packet for packet in file.demux() if packet.size)
