"""Compositing of transparent video over black, before any other stage can read the hidden pixels."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from .colour import convert_to_array
from .graphs import apply_filters
from .source import Source

# FFmpeg's native VP8 and VP9 decoders discard the alpha plane.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# Interpolating subsampled chroma would mix hidden samples into visible pixels.
NEAREST_CHROMA = "flags=neighbor+accurate_rnd+full_chroma_int+full_chroma_inp:interl=-1"


def select_decoder(track: Any) -> Any:
    """Return an object whose `decode` method preserves the alpha plane of `track`."""
    decoder_name = ALPHA_DECODERS.get(track.codec_context.codec.canonical_name)
    if decoder_name and any(key.lower() == "alpha_mode" and value != "0" for key, value in track.metadata.items()):
        return av.CodecContext.create(decoder_name, "r")
    return track


def composite_over_black(frames: Iterator[Any], source: Source) -> Iterator[Any]:
    """Yield opaque frames. A frame whose pixel format has no alpha is unchanged."""
    is_padding = _is_alpha_padding(source)
    return (_composite_frame(frame, source) if _has_alpha(frame) and not is_padding else frame for frame in frames)


def _composite_frame(frame: Any, source: Source) -> Any:
    """Multiply a converted copy in place, which preserves the frame's timestamp and interlacing flags.

    FFmpeg's premultiply filter darkens opaque pixels at 8 bits, and corrupts some rows at 16.
    """
    pixel_format, dtype = ("rgba64le", "<u2") if frame.format.components[0].bits > 8 else ("rgba", "u1")
    (frame,) = apply_filters(iter([frame]), [("scale", NEAREST_CHROMA), ("format", pixel_format)], source.time_base)
    frame.make_writable()  # the decoder may still reference this buffer
    plane, max_level = frame.planes[0], np.iinfo(dtype).max
    item_size = np.dtype(dtype).itemsize
    pixels = np.ndarray(
        (frame.height, frame.width, 4), dtype, plane, strides=(plane.line_size, 4 * item_size, item_size)
    )
    pixels[..., :3] = np.rint(pixels[..., :3] * (pixels[..., 3:] / np.float32(max_level)))
    pixels[..., 3] = max_level
    return frame


def _has_alpha(frame: Any) -> bool:
    return frame.format.has_palette or any(component.is_alpha for component in frame.format.components)


def _is_alpha_padding(source: Source) -> bool:
    """32-bit RGB in AVI often has a fourth byte that is 0 in every frame, which FFmpeg reports as alpha."""
    with source.open_container() as file:
        return file.format.name == "avi" and all(
            _has_alpha(frame) and not convert_to_array(frame, "rgba")[..., 3].any()
            for frame in source.decode_frames(file.streams[source.video_index])
        )
