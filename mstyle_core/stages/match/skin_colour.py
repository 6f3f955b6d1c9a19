"""Skin detection from colour alone, for use without DINOv2. It accepts false positives, such as wood."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.edge_aware import apply_domain_transform
from ...ops.filters import apply_ramp, gaussian_blur
from ...ops.resizing import get_size, limit_size, resize_bilinear

MASK_SIDE = 256
# Each range rises from 0 at its first value to 1 at its second, and falls to 0 from its third to its fourth.
HUE_RANGE_DEGREES = (-35, -15, 38, 48)
SATURATION_RANGE = (0.06, 0.13, 0.76, 0.88)
BRIGHTNESS_RANGE = (0.06, 0.14)
CLOSING_SIZE = 5  # mask pixels; fills eyes, teeth and highlights


def estimate_skin_mask(content: Tensor) -> Tensor:
    """Return a 1×1×h×w CPU mask of the pixels of the 1×3×H×W `content` that have the colour of any human skin."""
    image = resize_bilinear(content, limit_size(get_size(content), MASK_SIDE)).clamp(0, 1).cpu()
    colours = gaussian_blur(image, 0.7)
    red, green, blue = colours.split(1, 1)
    brightness = colours.amax(1, keepdim=True)
    hue = torch.atan2(3**0.5 * (green - blue), 2 * red - green - blue).rad2deg()
    saturation = 1 - colours.amin(1, keepdim=True) / (brightness + 1e-6)
    mask = _compute_membership(hue, HUE_RANGE_DEGREES) * _compute_membership(saturation, SATURATION_RANGE)
    mask *= apply_ramp(brightness, *BRIGHTNESS_RANGE)
    for _ in range(2):  # dilation, then erosion
        mask = -F.max_pool2d(mask, CLOSING_SIZE, 1, CLOSING_SIZE // 2)
    return apply_ramp(apply_domain_transform(mask, image, MASK_SIDE / 40, 0.08, 0.005), 0.2, 0.7)


def _compute_membership(values: Tensor, corners: tuple[float, float, float, float]) -> Tensor:
    return apply_ramp(values, *corners[:2]) * (1 - apply_ramp(values, *corners[2:]))
