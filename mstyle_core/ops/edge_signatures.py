"""Small edge maps that identify an image at any size, also after recolouring or painting."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from .checks import format_size
from .filters import compute_gradients, compute_magnitude, convert_to_opponent, gaussian_blur
from .resizing import get_size, resize_bilinear, scale_size

SIGNATURE_SIDE = 64
# Unrelated images score under 0.08 in 99.9% of pairs, a resized copy over 0.8, and a stylised copy over 0.4.
MIN_SIMILARITY_OF_COPY, MIN_SIMILARITY_OF_STYLISED = 0.5, 0.1
MIN_EDGE_STRENGTH = 0.002  # gradient per signature pixel; weaker edges are noise
ASPECT_RATIO_TOLERANCE = 0.12  # other stylisers round each side to a multiple of 64


@dataclass(frozen=True, eq=False)
class EdgeSignature:
    edges: Tensor | None  # 1×2×64×64 on the CPU; None for an image that is uniform or smaller than that

    @classmethod
    def from_image(cls, image: Tensor) -> "EdgeSignature":
        """Return the signature of a 1×3×H×W image. Doubled gradient angles make it invariant to inverted contrast."""
        if min(get_size(image)) < SIGNATURE_SIDE:
            return cls(None)
        dx, dy = compute_gradients(
            convert_to_opponent(resize_bilinear(image, (SIGNATURE_SIDE, SIGNATURE_SIDE)).cpu()), 0.6
        )
        field = torch.stack([dx.square() - dy.square(), 2 * dx * dy], 1).sum(2)
        strength = compute_magnitude(field)
        if strength.max() < MIN_EDGE_STRENGTH**2:
            return cls(None)
        # Local normalisation and a high-pass keep one dominant edge or direction from deciding the comparison.
        field = field / (gaussian_blur(strength, 3) + strength + MIN_EDGE_STRENGTH**2)
        return cls(field - gaussian_blur(field, 3))

    def compute_similarity(self, other: "EdgeSignature") -> float:
        """Return the correlation of the edge maps: near 0 for unrelated images, and 1 if either has no edges."""
        if self.edges is None or other.edges is None:
            return 1.0
        return F.cosine_similarity(self.edges.flatten(1), other.edges.flatten(1)).item()


def is_same_scene(stylised: Tensor, content: Tensor) -> bool:
    """Return whether the 1×3×h×w `stylised` image has the edges of the 1×3×H×W `content` image."""
    similarity = EdgeSignature.from_image(stylised).compute_similarity(EdgeSignature.from_image(content))
    return similarity >= MIN_SIMILARITY_OF_STYLISED


def validate_same_scene(name: str, stylised: Tensor, content: Tensor) -> None:
    """Raise InputError unless `stylised`, the input called `name`, has the aspect ratio and edges of `content`."""
    hint = f"Connect the photo that `{name}` was made from, with the same crop."
    actual_size = get_size(stylised)
    expected_size = scale_size(get_size(content), max(actual_size) / max(get_size(content)))
    if any(abs(a - b) > ASPECT_RATIO_TOLERANCE * b + 1 for a, b in zip(actual_size, expected_size, strict=True)):
        sizes = f"`{name}` is {format_size(actual_size)} and the photo is {format_size(get_size(content))}"
        raise InputError(f"{sizes}, so their aspect ratios differ. {hint}")
    if not is_same_scene(stylised, content):
        raise InputError(f"`{name}` does not show the same scene as the photo. {hint}")
