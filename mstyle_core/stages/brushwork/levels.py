"""The resolution levels of the Brushwork stage, from coarse to fine."""

import math
from typing import NamedTuple

from ...errors import emit_notice
from ...ops.checks import format_size
from ...ops.resizing import Size, get_size, scale_size
from ...scene.people import People
from ...settings import BrushSettings
from ...style import Style, WeightedImage

WORKING_SIDE = 416  # of the content and style images at scale 1, where the forms are settled
MIN_SIDE = 24
MAX_STYLE_ENLARGEMENT = 1.3
MIN_STYLE_SIDE = 128
TYPICAL_FACE_WIDTH = 0.21  # as a fraction of the nominal side
FACE_ZOOM_RANGE = (0.85, 1.45)
MAX_STAMPED_AREA = 13_000_000  # pixels; a larger output is upsampled from this area


class QualityPreset(NamedTuple):
    steps: int  # at scale 1
    fine_steps: int  # at each larger scale
    area: int  # the maximum pixel count for feature matching


# Scales under 1 are the same at every quality, so a draft has the forms of the final output.
QUALITY_PRESETS = {
    "draft": QualityPreset(4, 0, 0),
    "standard": QualityPreset(16, 6, 1_100_000),
    "best": QualityPreset(40, 16, 3_200_000),
}


class Level(NamedTuple):
    scale: float
    size: Size
    steps: int  # of feature matching; a level with none gets stamps


def compute_nominal_side(size: Size) -> float:
    """Return the long side in pixels, reduced for a panorama, whose strokes would be too large for its height."""
    return min(max(size), math.sqrt(2 * math.prod(size)))


def compute_level_size(size: Size, scale: float) -> Size:
    height, width = scale_size(size, scale * WORKING_SIDE / compute_nominal_side(size))
    return max(height, MIN_SIDE), max(width, MIN_SIDE)


def resize_style_image(style_image: WeightedImage, scale: float) -> WeightedImage:
    """Return `style_image` at `scale`, limited to about its native size, since upsampling would blur its strokes."""
    size = get_size(style_image.image)
    native_scale = compute_nominal_side(size) / WORKING_SIDE
    max_scale = max(native_scale, min(MAX_STYLE_ENLARGEMENT * native_scale, 1))
    return style_image.resize_image(compute_level_size(size, min(scale, max_scale)))


def warn_if_low_resolution(style: Style) -> None:
    """Issue a notice if even the largest image of `style` is too small to show brushstrokes."""
    size = max((get_size(style_image.image) for style_image in style.sampled), key=max)
    if max(size) < MIN_STYLE_SIDE:
        emit_notice(
            f"The painting is only {format_size(size)}, which is too small to show its brushstrokes. "
            "Use a scan that is 1000 to 2000 pixels long."
        )


def quantise_style_scale(style: Style, scale: float) -> float:
    """Return `scale` rounded to a half octave and limited by the style's resolution, so that caches are reused."""
    native_scale = (
        max(compute_nominal_side(get_size(style_image.image)) for style_image in style.sampled) / WORKING_SIDE
    )
    return min(2 ** (round(2 * math.log2(scale)) / 2), max(native_scale, 1))


def compute_face_zoom(people: People, size: Size) -> float:
    """Return a factor for the stroke size, from the width of the smallest face."""
    width = min(box.width for box in people.boxes) * size[1] / compute_nominal_side(size)
    min_zoom, max_zoom = FACE_ZOOM_RANGE
    return min(max((width / TYPICAL_FACE_WIDTH) ** 0.5, min_zoom), max_zoom)


def plan_levels(size: Size, stroke_size: float, settings: BrushSettings) -> list[Level]:
    """Return the levels, coarsest first. A larger `stroke_size` shrinks the content relative to the style images."""
    preset, levels = QUALITY_PRESETS[settings.quality], list[Level]()
    full_scale = compute_nominal_side(size) / WORKING_SIDE * stroke_size

    def add_level(scale: float, steps: int) -> None:
        levels.append(Level(scale, compute_level_size(size, scale / stroke_size), steps))

    def compute_scale_for_area(area: int) -> float:
        return full_scale * min(1, math.sqrt(area / math.prod(size)))

    def add_octaves(end_scale: float, steps: int) -> None:
        start_scale = levels[-1].scale
        count = max(round(math.log2(end_scale / start_scale) + 0.2), 1) if end_scale > 1.02 * start_scale else 0
        for octave in range(1, count + 1):
            add_level(start_scale * (end_scale / start_scale) ** (octave / count), steps)

    coarse_steps = {0.125: round(48 * settings.abstraction - 24), 0.25: round(40 * settings.abstraction), 0.5: 36}
    for scale, steps in (coarse_steps | {1.0: preset.steps}).items():
        if steps > 0 and (scale < 2 * full_scale or not levels):  # a thumbnail needs no finer level
            add_level(scale, steps)
    add_octaves(compute_scale_for_area(preset.area), preset.fine_steps)
    add_octaves(compute_scale_for_area(MAX_STAMPED_AREA), 0)
    return levels
