"""An estimate of painting's peak memory, without its inputs, from the measurements in docs/speed.md."""

import math

from ...ops.prints import compute_output_size
from ...ops.resizing import Size
from ...settings import BrushSettings
from .levels import QUALITY_PRESETS

MODEL_BYTES = 400 << 20
RENDER_BYTES_PER_PIXEL = 75
MATCHING_BYTES_PER_PIXEL, BYTES_PER_MATCHED_PIXEL = 36, 750
MIN_MATCHED_PIXEL_COUNT = 420_000  # equivalent to the planning of oil strokes, which is the same at any size
RESULT_BYTES_PER_PIXEL = 24  # for each result after the first


def estimate_peak_bytes(size: Size, settings: BrushSettings, result_count: int = 1) -> int:
    """Return the larger peak of rendering and of feature matching, for an input of `size` in either medium."""
    pixel_count = math.prod(compute_output_size(size, settings))
    matched_count = max(min(pixel_count, QUALITY_PRESETS[settings.quality].area), MIN_MATCHED_PIXEL_COUNT)
    matching_bytes = MATCHING_BYTES_PER_PIXEL * pixel_count + BYTES_PER_MATCHED_PIXEL * matched_count
    peak_bytes = max(RENDER_BYTES_PER_PIXEL * pixel_count, matching_bytes if settings.brushwork else 0)
    return MODEL_BYTES + peak_bytes + RESULT_BYTES_PER_PIXEL * (result_count - 1) * pixel_count
