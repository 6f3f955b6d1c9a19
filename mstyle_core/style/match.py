"""The result of the Match stage, which the later stages read."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..ops.edge_signatures import MIN_SIMILARITY_OF_COPY, EdgeSignature
from ..scene import Scene
from . import Style


@dataclass(frozen=True, kw_only=True, eq=False)
class Correspondence:
    """K segments of the source images, and their counterparts in a style. All tensors are on the CPU.

    The source images determine the colour mapping: the content image alone, or all those of One Look.
    """

    source_segments: Sequence[Tensor]  # 1×K×h×w for each source image, summing to 1 at each pixel
    source_weights: Sequence[Tensor]  # K×1×h×w for each source image: the pixels in each segment's statistics
    target_weights: Sequence[Tensor]  # the same for each of the style's `sampled` images
    target_people: Sequence[Tensor]  # 1×3×h×w for each of those: eyes and mouths, heads and limbs, clothes
    confidences: Sequence[Tensor]  # K for each of those, from 0 for a segment without a real counterpart to 1
    areas: Tensor  # K, summing to 1
    subject: Tensor  # K, from 0 for a segment of the background to 1 for one of the subject

    @property
    def source_fractions(self) -> Tensor:
        """N×K: the fraction of each segment that lies in each source image."""
        return F.normalize(torch.stack([weights.sum((1, 2, 3)) for weights in self.source_weights]), p=1, dim=0)

    def compute_target_usage(self, segments: Tensor) -> list[Tensor]:
        """Return, for each style image, 1×1×h×w weights of the counterparts of the 1×K×h×w `segments`."""
        areas = segments.sum((2, 3)).view(-1, 1, 1, 1)
        return [(areas * weights).sum(0, keepdim=True) for weights in self.target_weights]


@dataclass(frozen=True, kw_only=True, eq=False)
class Match:
    """The analysis of one content image for one style. All tensors are on the CPU."""

    scene: Scene
    segments: Tensor  # 1×K×h×w, summing to 1 at each pixel
    correspondence: Correspondence
    content_signature: EdgeSignature
    style_signatures: Sequence[EdgeSignature]

    def validate_inputs(self, image: Tensor, style: Style, min_similarity: float = MIN_SIMILARITY_OF_COPY) -> None:
        """Raise InputError unless this match was computed for `style` and for the source of the 1×3×H×W `image`."""
        counts = len(self.correspondence.target_weights), len(self.style_signatures)
        is_same_count = counts == (len(style.sampled), len(style.signatures))
        pairs = zip(self.style_signatures, style.signatures, strict=False)
        if not is_same_count or any(a.compute_similarity(b) < MIN_SIMILARITY_OF_COPY for a, b in pairs):
            raise InputError("`match` was made for another style. Connect the same style to Match and to this stage.")
        if self.content_signature.compute_similarity(EdgeSignature.from_image(image)) < min_similarity:
            raise InputError(
                "`match` was made for another photo, or another crop of it. "
                "Connect the same photo to Match and to this stage."
            )


Matches = Match | Sequence[Match] | None


def normalise_matches(match: Matches) -> Sequence[Match] | None:
    """Return `match` as a sequence, or None."""
    if match is not None and not isinstance(match, Match | Sequence):
        raise InputError(f"The match is a {type(match).__name__}. Give what `match` returns.")
    return [match] if isinstance(match, Match) else match
