"""The directed light of an old master's portrait: it falls off across the face, and from the face down the body."""

import torch
from torch import Tensor

from ...ops.filters import compute_luma
from ...ops.resizing import get_size, resize_bilinear
from ...scene.box import Box
from ...scene.people import People
from ...style import Style
from ...style.light import average_over_tone_statistics
from .tuning import TransferTuning

DEFAULT_DIRECTION = (-0.8, -0.6)  # x and y towards the light, for a face that is lit evenly
DEFAULT_DIRECTION_WEIGHT = 0.04  # as a relative luma gradient per face width


def apply_directed_light(
    image: Tensor, content: Tensor, people: People, style: Style, strength: float, tuning: TransferTuning
) -> Tensor:
    """Return the 1×3×H×W `image` with its people shaded by the style's fall-off."""
    falloff = strength * float(average_over_tone_statistics(style, lambda tones: tones.falloff * tones.darkness))
    if falloff == 0:
        return image
    luma = compute_luma(resize_bilinear(content, get_size(people.faces))).cpu()
    shadow = torch.stack([_compute_shadow(luma, people.faces, box, tuning) for box in people.boxes]).amin(0)
    mask = (people.figure + people.clothes + people.faces).clamp(max=1)
    return (image * resize_bilinear((-falloff * shadow * mask).exp(), get_size(image)).to(image)).clamp_(0, 1)


def _compute_shadow(luma: Tensor, faces: Tensor, box: Box, tuning: TransferTuning) -> Tensor:
    """Return the 1×1×h×w attenuation of the logarithm of the light, per unit of fall-off, around the face in `box`."""
    height, width = get_size(luma)
    y, x = (torch.arange(side) + 0.5 - centre * side for side, centre in ((height, box.y), (width, box.x)))
    offsets = torch.stack(torch.broadcast_tensors(x, y[:, None]), -1) / (box.width * width)  # in face widths
    distances = offsets.norm(dim=2)
    # The lit side is the content's own, so the new shadows agree with those that it has.
    weights = faces[0, 0] * (distances < 0.5) + 1e-12
    weights = weights / weights.sum()
    relative_luma = luma[0, 0] / ((weights * luma[0, 0]).sum() + 0.02)
    gradient = 16 * ((weights * (relative_luma - (weights * relative_luma).sum()))[..., None] * offsets).sum((0, 1))
    direction = gradient * torch.tensor([1, 0]) + DEFAULT_DIRECTION_WEIGHT * torch.tensor(DEFAULT_DIRECTION)
    direction = direction / direction.norm().clamp(min=1e-6)
    side = (-(offsets @ direction + tuning.shadow_offset) / tuning.shadow_softness).sigmoid()
    return (
        tuning.side_shadow * side - tuning.light_gain + tuning.body_shadow * ((distances - 0.6).clamp(min=0) / 2).tanh()
    )[None, None]
