"""Blending of styles."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import InputError
from . import Style, convert_to_style
from .one_look import attach_one_look


def blend(styles: Sequence[Style | Tensor], *, weights: Sequence[float] | None = None) -> Style:
    """Return a blend of `styles`, each a Style or B×3×H×W images. Only the ratios of `weights`, one for each, matter.

    If any style comes from `one_look`, the blend has one colour mapping for the same content images.
    """
    weights = [1.0] * len(styles) if weights is None else weights
    if len(weights) != len(styles):
        raise InputError(f"Got {len(styles)} styles and {len(weights)} weights. Give one weight for each.")
    if not (0 < (total := sum(weights)) < math.inf and min(weights) >= 0):
        raise InputError(f"The weights are {list(weights)}. None may be negative, and at least one must be above 0.")
    weighted_styles = [
        (convert_to_style(style), weight) for style, weight in zip(styles, weights, strict=True) if weight > 0
    ]
    if len(weighted_styles) == 1 and weighted_styles[0][0].one_look:
        return weighted_styles[0][0]
    blended = Style(
        tuple(
            image._replace(weight=image.weight * weight / total)
            for style, weight in weighted_styles
            for image in style.paintings
        )
    )
    content_images: list[Tensor] = []
    for content in (
        content.image for style, _ in weighted_styles if style.one_look for content in style.one_look.photos
    ):
        if not any(torch.equal(content, other) for other in content_images):
            content_images.append(content)
    return attach_one_look(blended, content_images) if content_images else blended
