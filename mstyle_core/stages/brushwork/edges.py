"""Detectors of the forms that every medium keeps. Images have about MAP_SCALE pixels per canvas unit."""

from torch import Tensor

from ...ops.filters import apply_ramp, compute_magnitude, gaussian_blur
from .strokes.tracer import compute_double_angle_gradients

MAP_SCALE = 0.5
EDGE_WINDOW = 5  # canvas units
EDGE_STRENGTH_RANGE = (0.0035, 0.016)  # coherent gradient per canvas unit
ACCENT_CONTRAST_RANGE = (0.025, 0.065)


def measure_long_edges(image: Tensor) -> Tensor:
    """Return a mask of the edges that keep one direction over EDGE_WINDOW. Gradients in texture cancel."""
    brightened = 1.25 * (image.clamp(min=0) + 0.05) ** 0.6  # edges in shadows count too
    field = compute_double_angle_gradients(brightened, 0.8).mean(2)
    coherent = compute_magnitude(gaussian_blur(field, EDGE_WINDOW * MAP_SCALE))
    total = gaussian_blur(compute_magnitude(field), EDGE_WINDOW * MAP_SCALE) + 1e-9
    strength = coherent.sqrt() * MAP_SCALE * apply_ramp(coherent / total, 0.35, 0.75)
    return apply_ramp(strength, *EDGE_STRENGTH_RANGE)


def measure_contrast(image: Tensor) -> Tensor:
    """Return the 1×1×h×w local magnitude of the fine detail of `image`."""
    return gaussian_blur(compute_magnitude(image - gaussian_blur(image, 2)), 2)


def detect_accents(contrast: Tensor) -> Tensor:
    """Return a mask of small objects, such as a distant ship, whose `contrast` far exceeds that around them."""
    peaks = apply_ramp(contrast - 1.5 * gaussian_blur(contrast, 16), *ACCENT_CONTRAST_RANGE)
    return (3 * gaussian_blur(peaks, 4)).clamp(max=1)
