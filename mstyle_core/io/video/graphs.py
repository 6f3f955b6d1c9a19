"""FFmpeg filter graphs."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from typing import Any

import av
from av.filter import Graph

Filter = tuple[str, str | None]  # a name and its arguments


def apply_filters(frames: Iterator[Any], filters: Iterable[Filter], time_base: Fraction) -> Iterator[Any]:
    """Yield the filtered frames. `frames` are video or audio, and must all have the same `get_frame_format`."""
    first_frame, graph = next(frames), Graph()
    buffer_name = "abuffer" if isinstance(first_frame, av.AudioFrame) else "buffer"
    nodes = [
        (buffer_name, f"{get_frame_format(first_frame)}:time_base={time_base}"),
        *filters,
        (f"{buffer_name}sink", None),
    ]
    graph.link_nodes(*(graph.add(*node) for node in nodes)).configure()
    for frame in chain([first_frame], frames, [None]):
        graph.push(frame)
        while True:
            try:
                yield graph.pull()
            except (av.BlockingIOError, av.EOFError):
                break


def get_frame_format(frame: Any) -> str:
    if isinstance(frame, av.VideoFrame):
        pixel_options = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        return f"{pixel_options}:colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    has_named_layout = "channels" not in frame.layout.name  # a track may specify only a channel count
    layout = frame.layout.name if has_named_layout else f"{frame.layout.nb_channels}C"
    return f"sample_rate={frame.sample_rate}:sample_fmt={frame.format.name}:channel_layout={layout}"
