"""The contrast and direction of a style's marks at each position, and their transfer to the matching content."""

from typing import NamedTuple

import torch
from torch import Tensor

from ....ops.filters import compute_magnitude, gaussian_blur
from ....ops.resizing import Size, get_size, resize_bilinear, scale_size
from ..feature_network import compute_grid_size, unflatten_pixels
from ..levels import WORKING_SIDE, Level, resize_style_image
from ..renderer import FeatureMatcher
from ..strokes.stroke_set import CANVAS_SIDE
from ..strokes.tracer import compute_double_angle_gradients
from ..variation import is_mirrored

ANALYSIS_SIDE = 768
MARK_SIGMAS = (0.9, 7.0)  # pixels; marks lie between the two
WINDOW_SIGMA, DIRECTION_SIGMA = 6.0, 20.0  # pixels
CONTRAST_OFFSET = 0.002
MAP_SCALE = 0.25


class MarkMaps(NamedTuple):
    """Each map is 1×C×h×w."""

    log_contrast: Tensor  # of the RGB distance between a mark and its surroundings
    coherence: Tensor  # about 0.15 for dabs and blended paint, and 0.5 for long, parallel strokes
    direction: Tensor  # a vector at twice the marks' angle; it is short where they have no common direction


def measure_marks(image: Tensor) -> Tensor:
    """Return the channels of the MarkMaps of a 1×3×H×W `image` with a nominal side of about ANALYSIS_SIDE."""
    size = scale_size(get_size(image), MAP_SCALE)
    fine, coarse = (gaussian_blur(image, sigma) for sigma in MARK_SIGMAS)
    # A mean of logarithms, and of unit vectors, gives little weight to the outlines of objects.
    log_contrast = resize_bilinear((compute_magnitude(fine - coarse) + CONTRAST_OFFSET).log(), size)
    gradients = compute_double_angle_gradients(image, 1).sum(2)
    directions = resize_bilinear(-gradients / (compute_magnitude(gradients) + 1e-6), size)
    window = WINDOW_SIGMA * MAP_SCALE
    coherence = gaussian_blur(compute_magnitude(gaussian_blur(directions, 0.8 * window)), window)
    direction = gaussian_blur(directions, DIRECTION_SIGMA * MAP_SCALE)
    return torch.cat([gaussian_blur(log_contrast, window), coherence, direction], 1)


def transfer_marks(matcher: FeatureMatcher, matched: Tensor, level: Level, size: Size) -> MarkMaps:
    """Return, at `size`, the marks of the style's cells that are nearest to those of `matched`, which is at `level`."""
    style, bank = matcher.job.style, matcher.get_bank(level.scale, matched.device)
    style_maps = style.get_or_compute(
        "mark maps",
        lambda: [measure_marks(resize_style_image(x, ANALYSIS_SIDE / WORKING_SIDE).image.cpu()) for x in style.sampled],
    )
    cells = bank.sample_maps(style_maps).to(matched)
    if is_mirrored(matcher.settings.seed):
        cells[:, 3] *= -1
    features = matcher.network(matched, len(bank.columns))
    search = matcher.create_search(matched, bank, matcher.maps)
    indices, grid_size = (
        search.find_nearest(features.compute_hypercolumns(), matcher.on_step),
        compute_grid_size(matched),
    )
    maps = unflatten_pixels(cells[indices], grid_size)
    sigma = matcher.tuning.oil.brush_map_sigma * max(grid_size) / CANVAS_SIDE
    return MarkMaps(*resize_bilinear(gaussian_blur(maps, sigma), size).split([1, 1, 2], 1))
