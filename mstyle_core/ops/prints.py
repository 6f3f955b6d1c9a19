"""The output size in pixels, from the print and enlargement settings."""

from ..errors import InputError, emit_notice
from ..settings import MAX_SIDE, BrushSettings
from .print_size import UNITS_PER_INCH, parse_print_size
from .resizing import Size, enlarge_size, scale_size

ASPECT_RATIO_TOLERANCE = 0.01  # within this relative difference, the content is stretched to the print


def compute_print_sides(settings: BrushSettings) -> list[int]:
    """Return the print's long side in pixels, then its short side if given. The list is empty without `print_size`."""
    if not settings.print_size.strip():
        return []
    sides = [round(inches * settings.dpi) for inches in parse_print_size(settings.print_size)]
    if not 1 <= min(sides) <= max(sides) <= MAX_SIDE:
        description = f"A print of {settings.print_size} at {settings.dpi} dpi is {'×'.join(map(str, sides))} pixels"
        raise InputError(f"{description}, and a side must be from 1 to {MAX_SIDE}. Change the size or the dpi.")
    return sorted(sides, reverse=True)


def compute_output_size(size: Size, settings: BrushSettings) -> Size:
    """Return the output size for content of `size`. The print takes its orientation, and it is fitted, not cropped."""
    if not (sides := compute_print_sides(settings)):
        return enlarge_size(size, settings.enlarge_to)
    if len(sides) == 1:
        return scale_size(size, sides[0] / max(size))
    height, width = sides if size[0] > size[1] else sides[::-1]
    min_scale, max_scale = sorted((height / size[0], width / size[1]))
    return (height, width) if max_scale < min_scale * (1 + ASPECT_RATIO_TOLERANCE) else scale_size(size, min_scale)


def warn_if_aspect_ratio_differs(size: Size, settings: BrushSettings) -> None:
    sides, (height, width) = compute_print_sides(settings), compute_output_size(size, settings)
    if len(sides) == 2 and sorted((height, width), reverse=True) != sides:
        fitted_size = "×".join(f"{side / settings.dpi * UNITS_PER_INCH['cm']:.1f}" for side in (width, height))
        emit_notice(
            f"The photo has another shape, so it prints at {fitted_size} cm. Crop it to fill {settings.print_size}."
        )
