"""The choice between oil strokes and feature matching alone, from the style's images."""

from ...ops.filters import compute_luma, gaussian_blur
from ...ops.resizing import get_size, limit_size
from ...style import Style, WeightedImage
from ...style.light import ToneStatistics
from ...style.margins import crop_frame

ANALYSIS_SIDE = 384
DETAIL_SIGMAS = (0.6, 3)  # pixels
# Prints and watercolours have blank, bright paper beside crisp marks.
PAPER_LUMA, MAX_PAPER_DETAIL, MIN_PAPER_AREA, MIN_PRINT_CONTRAST = 0.7, 0.012, 0.095, 0.057
WHITE_PAPER_LUMAS = (0.7, 0.93)  # the least median and 90th percentile
# Drawings and mosaics have thin dark lines, which skew the detail.
MAX_LINE_SKEWNESS, MIN_DRAWING_CONTRAST, MIN_MOSAIC_CONTRAST = -0.7, 0.035, 0.09


def select_medium(style: Style, medium: str) -> str:
    """Return `medium`, or for "auto" the medium of most of the style's images by weight: "oil" or "pattern"."""
    if medium != "auto":
        return medium
    oil_weight = style.get_or_compute("oil weight", lambda: sum(x.weight for x in style.sampled if _is_oil(x)))
    return "oil" if oil_weight >= 0.5 else "pattern"


def _is_oil(style_image: WeightedImage) -> bool:
    style_image = style_image.resize_image(limit_size(get_size(style_image.image), ANALYSIS_SIDE))
    tones, luma = ToneStatistics.from_image(style_image), compute_luma(crop_frame(style_image).image).cpu()
    detail = gaussian_blur(luma, DETAIL_SIGMAS[0]) - gaussian_blur(luma, DETAIL_SIGMAS[1])
    contrast = detail.square().mean().sqrt() + 1e-6
    is_blank = (luma > PAPER_LUMA) & (gaussian_blur(detail.square(), 2).sqrt() < MAX_PAPER_DETAIL)
    is_print = is_blank.float().mean() > MIN_PAPER_AREA and contrast > MIN_PRINT_CONTRAST
    is_white = luma.median() > WHITE_PAPER_LUMAS[0] and luma.quantile(0.9) > WHITE_PAPER_LUMAS[1]
    min_line_contrast = MIN_DRAWING_CONTRAST if tones.paper > 0.9 else MIN_MOSAIC_CONTRAST
    has_lines = (detail / contrast).pow(3).mean() < MAX_LINE_SKEWNESS and contrast > min_line_contrast
    return not (is_print or is_white or has_lines or tones.monochrome * tones.paper > 0.5)
