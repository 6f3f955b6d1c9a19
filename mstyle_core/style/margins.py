"""Exclusion of the regions of a style image that are not brushwork: the frame, the paper's edge and the signature."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import compute_luma
from ..ops.resizing import get_size, limit_size, resize_bilinear
from ..scene.box import Box
from . import WeightedImage

MAX_FRAME_FRACTION = 0.15  # of the side
INSET_FRACTION = 0.015
MIN_FRAME_CONTRAST = 0.025
SIGNATURE_CORNER_SIZE = (0.14, 0.3)  # height and width, as fractions, of a corner that may be signed


def find_inner_box(style_image: WeightedImage) -> Box:
    """Return the box inside the innermost straight edges that span a side, or the whole image if it has a mask."""
    if style_image.mask is not None:
        return Box(0.5, 0.5, 1, 1)
    luma = compute_luma(resize_bilinear(style_image.image, limit_size(get_size(style_image.image), 192)))[0, 0].cpu()
    top, bottom, left, right = (
        _measure_frame_width(x) + INSET_FRACTION for x in (luma, luma.flip(0), luma.T, luma.T.flip(0))
    )
    return Box((left + 1 - right) / 2, (top + 1 - bottom) / 2, 1 - left - right, 1 - top - bottom)


def compute_sampling_weights(style_image: WeightedImage, size: tuple[int, int]) -> Tensor:
    """Return 1×1×h×w weights for sampling strokes, which sum to the weight of `style_image`."""
    y, x = ((torch.arange(side) + 0.5) / side for side in size)
    weights = (
        (y.minimum(1 - y)[:, None] > SIGNATURE_CORNER_SIZE[0]) | (x.minimum(1 - x) > SIGNATURE_CORNER_SIZE[1])
    ).float()[None, None]
    if style_image.mask is not None:
        mask = resize_bilinear(style_image.mask.cpu(), size)
        weights = weights * (mask > 0.95)
        weights = weights if weights.any() else mask + 1e-12
    return weights * style_image.weight / weights.sum()


def crop_frame(style_image: WeightedImage) -> WeightedImage:
    return style_image._replace(image=find_inner_box(style_image).crop_image(style_image.image))


def _measure_frame_width(luma: Tensor) -> float:
    """Return the width of the frame at the top of the H×W `luma`, as a fraction of H."""
    row_count = int(MAX_FRAME_FRACTION * len(luma))
    if row_count < 4:
        return 0.0
    differences = (luma[2 : row_count + 2] - luma[:row_count])[None]
    # Pooling over rows tolerates a slightly rotated scan.
    rises, falls = (F.max_pool2d(x, (3, 1), 1, (1, 0))[0].quantile(0.25, dim=1) for x in (differences, -differences))
    contrast = rises.maximum(falls)
    edges = (contrast > MIN_FRAME_CONTRAST + 2 * contrast.median().clamp(min=0)).nonzero()
    return (int(edges.max()) + 2) / len(luma) if len(edges) else 0.0
