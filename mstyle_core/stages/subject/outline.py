"""Conversion of SAM's 256×256 logits to the subject's opacity at full resolution."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import apply_ramp
from ...ops.guided import apply_guided_filter
from ...ops.resizing import get_size, limit_size, resize_bilinear
from .band import remove_small_components
from .matte import estimate_matte

MATTE_SIDE = 1024
GUIDE_SIGMA, GUIDE_DAMPING = 0.7, 1e-5
MIN_COMPONENT_FRACTION = 5e-4
BORDER_WIDTH = 2  # logit pixels along the image border, which are low regardless of the content


def convert_logits_to_alpha(logits: Tensor, image: Tensor) -> Tensor:
    """Return 1×1×H×W opacity, which is 0 or 1 except in hair and on the pixels that the outline crosses."""
    logits = F.pad(
        logits[..., BORDER_WIDTH:-BORDER_WIDTH, BORDER_WIDTH:-BORDER_WIDTH], (BORDER_WIDTH,) * 4, "replicate"
    )
    inside = logits > 0
    cleaned = torch.from_numpy(remove_small_components(inside[0, 0].numpy(), MIN_COMPONENT_FRACTION))
    logits = torch.where(inside == cleaned, logits, torch.where(cleaned, 4.0, -4.0))
    small_image = resize_bilinear(image, limit_size(get_size(image), MATTE_SIDE))
    alpha = estimate_matte(small_image.cpu(), resize_bilinear(logits, get_size(small_image)) > 0).to(image)
    # The guided filter denoises the matte and adds the finer strands of the full-size image.
    return apply_ramp(apply_guided_filter(alpha, small_image, image, GUIDE_SIGMA, GUIDE_DAMPING), 0.04, 0.96)
