"""Detection of uniform regions, such as a studio backdrop or a clear sky."""

from torch import Tensor

from ..ops.edge_aware import measure_flatness
from ..ops.filters import apply_ramp, gaussian_blur
from ..ops.resizing import get_size, limit_size, resize_bilinear

ANALYSIS_SIDE = 256
EDGE_MARGIN = 0.02  # Gaussian sigma, as a fraction of the long side
FLATNESS_RANGE = (0.9, 0.99)


def detect_uniform_regions(image: Tensor) -> Tensor:
    """Return a 1×1×h×w CPU mask of the parts of the 1×3×H×W `image` that have no texture and no edge nearby."""
    small = resize_bilinear(image, limit_size(get_size(image), ANALYSIS_SIDE)).cpu()
    return apply_ramp(
        gaussian_blur(measure_flatness(small), max(EDGE_MARGIN * max(get_size(small)), 1)), *FLATNESS_RANGE
    )
