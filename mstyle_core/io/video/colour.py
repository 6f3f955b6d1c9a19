"""Conversion between PyAV frames and tensors. The output is always 8-bit BT.709 4:2:0, which all players support."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
import torch
from torch import Tensor

from .graphs import apply_filters
from .hdr import Colours, apply_tone_mapping

BT709, UNSPECIFIED, BT601 = 1, 2, 6  # ITU-T H.273 code points
LIMITED_RANGE, FULL_RANGE = 1, 2
# By default FFmpeg rounds down, and each pass would darken a video by a level.
ACCURATE_SCALE_FLAGS = "flags=bicubic+accurate_rnd+full_chroma_int"
OUTPUT_FORMAT = "yuv420p", ":out_color_matrix=bt709:out_range=tv"


def set_colour_tags(frame: Any) -> Any:
    """Return `frame`. If it has no colour matrix, set the one that players assume for its size."""
    if frame.colorspace == UNSPECIFIED and not (frame.format.is_rgb or frame.format.has_palette):
        frame.colorspace = BT709 if frame.width >= 1280 or frame.height > 576 else BT601
    return frame


def convert_frame_to_tensor(frame: Any, colours: Colours) -> Tensor:
    """Return a 1×3×H×W image in 0..1, tone-mapped if `colours` requires it."""
    if colours.needs_tone_mapping:
        return apply_tone_mapping(_convert_to_raw_tensor(frame, "rgb48le").div_(65535), colours)
    return _convert_to_raw_tensor(frame, "rgb24").div_(255)


def convert_tensor_to_frame(image: Tensor) -> Any:
    pixels = image[0].mul(255).round_().byte().permute(1, 2, 0).contiguous().cpu().numpy()
    return _convert_pixel_format(av.VideoFrame.from_ndarray(pixels, "rgb24"), *OUTPUT_FORMAT)


def convert_to_bt709(frame: Any, colours: Colours) -> Any:
    """Return `frame` in `OUTPUT_FORMAT`."""
    if colours.needs_tone_mapping:
        return convert_tensor_to_frame(convert_frame_to_tensor(frame, colours))
    is_output_format = (frame.format.name, frame.colorspace) == ("yuv420p", BT709) and frame.color_range != FULL_RANGE
    return frame if is_output_format else _convert_pixel_format(frame, *OUTPUT_FORMAT)


def convert_to_array(frame: Any, pixel_format: str) -> np.ndarray:
    return _convert_pixel_format(frame, pixel_format).to_ndarray()


def _convert_to_raw_tensor(frame: Any, pixel_format: str) -> Tensor:
    return torch.from_numpy(convert_to_array(frame, pixel_format)).permute(2, 0, 1)[None].contiguous().float()


def _convert_pixel_format(frame: Any, pixel_format: str, options: str = "") -> Any:
    (converted,) = apply_filters(
        iter([frame]), [("scale", ACCURATE_SCALE_FLAGS + options), ("format", pixel_format)], Fraction(1)
    )
    return converted
