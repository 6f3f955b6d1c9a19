"""Detection of beards, which need a finer brush than skin."""

import torch
from torch import Tensor

from ....ops.filters import apply_ramp, compute_luma, gaussian_blur
from .tuning import OilTuning


def detect_beard(image: Tensor, faces: Tensor, tuning: OilTuning) -> Tensor:
    """Return a mask of the parts of `faces` that have fine texture and are much darker than the rest."""
    luma = compute_luma(image)
    mean, texture = gaussian_blur(torch.cat([luma, (luma - gaussian_blur(luma, 0.7)).abs()], 1), 3).split(1, 1)
    relative_luma = mean / ((luma * faces).sum() / (faces.sum() + 1e-6) + 1e-3)
    is_dark = 1 - apply_ramp(relative_luma, *tuning.beard_luma_range)
    return faces * is_dark * apply_ramp(texture, *tuning.beard_texture_range)
