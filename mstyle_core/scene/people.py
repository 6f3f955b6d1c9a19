"""The people and pets that were detected in a content image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.filters import apply_ramp, gaussian_blur, inpaint_push_pull
from ..ops.resizing import get_size, resize_bilinear
from .box import Box

BORDER_SIGMA = 0.02  # fraction of the long side
MIN_FACE_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class People:
    """Each mask is 1×1×h×w, on the CPU."""

    boxes: tuple[Box, ...]  # one for each face
    skin: Tensor  # human faces, necks and limbs
    figure: Tensor  # `skin` and hair
    faces: Tensor  # human and animal
    features: Tensor  # eyes and mouths
    clothes: Tensor

    @classmethod
    def from_channels(cls, boxes: tuple[Box, ...], masks: Tensor) -> "People":
        """Return the record whose masks are the channels of the 1×5×h×w `masks`, in field order."""
        return cls(boxes, *masks.split(1, 1))

    def restrict_to_mask(self, mask: Tensor) -> "People | None":
        """Return the people under the 1×1×h×w `mask`, or None if it covers no face.

        The masks are extrapolated past its border, or a cut-out would get an outline in the background's colours.
        """
        inside = resize_bilinear(mask.cpu(), get_size(self.skin))
        if not (boxes := tuple(box for box in self.boxes if box.crop_image(inside).mean() > MIN_FACE_COVERAGE)):
            return None
        masks = torch.cat([self.skin, self.figure, self.faces, self.features, self.clothes], 1) * inside
        depth = gaussian_blur(inside, BORDER_SIGMA * max(get_size(inside)))
        core, is_near = apply_ramp(depth, 0.85, 0.97), apply_ramp(depth, 0.01, 0.05)
        missing = (1 - (self.figure + self.clothes).clamp(max=1) * inside) * (1 - core) * is_near
        return People.from_channels(boxes, (masks + missing * inpaint_push_pull(masks, core + 1e-6)).clamp_(max=1))
