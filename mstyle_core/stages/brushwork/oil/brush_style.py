"""The width and the colours of a style's own brush marks, measured from its images."""

from typing import NamedTuple

import torch
from torch import Tensor

from ....ops.filters import compute_luma, compute_magnitude, gaussian_blur
from ....ops.resizing import get_size
from ....ops.torch_state import create_generator
from ....style import Style, WeightedImage
from ....style.margins import compute_sampling_weights, crop_frame
from ..levels import WORKING_SIDE, compute_nominal_side, resize_style_image
from ..patches import sample_points
from ..strokes.stroke_set import CANVAS_SIDE, Viewport
from ..strokes.tracer import compute_orientation_field, trace_curves
from .mark_maps import ANALYSIS_SIDE

SAMPLE_COUNT = 3000
GRAIN_SIGMA, FORM_SIGMA = 0.9, 9.0  # pixels; brush marks lie between the two
TEXTURE_QUANTILE = 0.5  # positions with stronger large edges show objects, and are not sampled
MAX_LAG = 24  # pixels
CORRELATION_THRESHOLD = 0.25


class BrushStyle(NamedTuple):
    """Lengths are in canvas units."""

    width: float
    colour_axes: Tensor  # 3×3: as rows, the principal axes of the marks' colour offsets, times their deviations


def get_brush_style(style: Style) -> BrushStyle:
    """Return the cached mean over the style's images, by their blend weights."""

    def measure_style() -> BrushStyle:
        measures = [[image.weight * x for x in _measure_image(image)] for image in style.sampled]
        width, covariance = (torch.stack(column).sum(0) for column in zip(*measures, strict=True))
        variances, axes = torch.linalg.eigh(covariance + 1e-9 * torch.eye(3))
        return BrushStyle(float(width), (axes * variances.clamp(min=0).sqrt()).T)

    return style.get_or_compute("brush style", measure_style)


def _measure_image(style_image: WeightedImage) -> tuple[Tensor, Tensor]:
    """Return the width of the marks, and the 3×3 covariance of the colour offsets."""
    style_image = crop_frame(resize_style_image(style_image, ANALYSIS_SIDE / WORKING_SIDE))
    image = style_image.image.cpu()
    size, smooth, forms = get_size(image), gaussian_blur(image, GRAIN_SIGMA), gaussian_blur(image, FORM_SIGMA)
    marks = smooth - forms
    probabilities = compute_sampling_weights(style_image, size).flatten().double().cumsum(0)
    draws = 0.9999 * probabilities[-1] * torch.rand(SAMPLE_COUNT, generator=create_generator(0))
    indices = torch.searchsorted(probabilities, draws)
    points = torch.stack([indices % size[1], indices // size[1]], 1) + 0.5
    object_edges = gaussian_blur(compute_magnitude(forms - gaussian_blur(forms, 2 * FORM_SIGMA)), FORM_SIGMA)
    edge_strengths = sample_points(object_edges, points)[:, 0]
    points = points[edge_strengths <= edge_strengths.quantile(TEXTURE_QUANTILE)]

    luma = compute_luma(marks)
    deviation = gaussian_blur(luma.square(), FORM_SIGMA).sqrt()
    normalised = luma / (deviation + 0.003)
    field = compute_orientation_field(marks, 0.7, 4, 0.002)
    lengths = torch.full((len(points),), float(MAX_LAG))
    curves = trace_curves(points, lengths, torch.zeros(len(points)), field, Viewport(size, 1, 1))
    lags = torch.arange(MAX_LAG + 1.0)[None]
    across = _measure_correlation_length(sample_points(normalised, curves.compute_points(0 * lags, lags))[..., 0])
    width = 2 * across * CANVAS_SIDE / max(compute_nominal_side(size), ANALYSIS_SIDE / 2)
    offsets = sample_points(marks, points)
    magnitudes = offsets.norm(dim=1)
    return width, offsets[magnitudes <= magnitudes.quantile(0.9)].T.cov()


def _measure_correlation_length(profiles: Tensor) -> Tensor:
    """Return the lag at which the autocorrelation of N×L `profiles` falls to CORRELATION_THRESHOLD, at least 1."""
    correlation = (profiles * profiles[:, :1]).mean(0)
    correlation = (correlation / correlation[0].clamp(min=1e-6)).cummin(0).values
    drops = (correlation[:-1] - correlation[1:]).clamp(min=1e-6)
    return ((correlation[:-1] - CORRELATION_THRESHOLD) / drops).clamp(0, 1).sum().clamp(min=1)
