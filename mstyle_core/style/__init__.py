"""The Style type, which every stage takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ..errors import InputError
from ..ops.caching import Cached
from ..ops.checks import validate_image, validate_mask, zip_batches
from ..ops.edge_signatures import EdgeSignature
from ..ops.filters import inpaint_push_pull
from ..ops.resizing import Size, get_size, limit_size, resize_bicubic, resize_mask

MAX_STYLE_SIDE = 2048
MAX_SAMPLED_IMAGES = 24


class WeightedImage(NamedTuple):
    """A style or content image, with its weight in the statistics of a group."""

    image: Tensor  # 1×3×H×W
    mask: Tensor | None  # 1×1×h×w, 1 on the pixels that are included
    weight: float

    def resize_image(self, size: Size) -> "WeightedImage":
        mask = None if self.mask is None else resize_mask(self.mask, size)
        return WeightedImage(resize_bicubic(self.image, size).clamp(0, 1), mask, self.weight)

    def mirror_image(self) -> "WeightedImage":
        return WeightedImage(self.image.flip(3), None if self.mask is None else self.mask.flip(3), self.weight)


@dataclass(frozen=True, eq=False)
class OneLook(Cached):
    """The content images that determine a style's colour mapping, at their coarse size."""

    photos: tuple[WeightedImage, ...]

    @property
    def area(self) -> int:
        return round(sum(content.weight * content.image[0, 0].numel() for content in self.photos))


@dataclass(frozen=True, eq=False)
class Style(Cached):
    """Style images of bounded size, their masks, and blend weights that sum to 1.

    Whatever a stage derives from them is only cached, so a style does not depend on any network.
    """

    paintings: tuple[WeightedImage, ...]
    one_look: OneLook | None = None

    @cached_property
    def sampled(self) -> tuple[WeightedImage, ...]:
        """At most MAX_SAMPLED_IMAGES images, sampled by weight, which bounds the cost of a large style."""
        if len(self.paintings) <= MAX_SAMPLED_IMAGES:
            return self.paintings
        cumulative_weights = torch.tensor([style_image.weight for style_image in self.paintings]).cumsum(0)
        counts = Counter(
            torch.searchsorted(
                cumulative_weights, (torch.arange(MAX_SAMPLED_IMAGES) + 0.5) / MAX_SAMPLED_IMAGES
            ).tolist()
        )
        return tuple(self.paintings[i]._replace(weight=count / MAX_SAMPLED_IMAGES) for i, count in counts.items())

    @cached_property
    def signatures(self) -> tuple[EdgeSignature, ...]:
        """One for each sampled style image, then one for each One Look content image."""
        images = (*self.sampled, *(self.one_look.photos if self.one_look else ()))
        return tuple(EdgeSignature.from_image(weighted.image) for weighted in images)

    @classmethod
    def of(
        cls, paintings: Tensor, *, mask: Tensor | None = None, ignore: Tensor | None = None, alpha: Tensor | None = None
    ) -> "Style":
        """Return an equal blend of the B×3×H×W `paintings`, using the pixels in `mask` and `alpha` but not `ignore`."""
        paintings = validate_image("painting", paintings)
        ignore = validate_mask("mask to ignore", ignore, paintings)
        batches = zip_batches(
            paintings=paintings,
            masks=validate_mask("painting's mask", mask, paintings),
            masks_to_ignore=None if ignore is None else 1 - ignore,
            alphas=validate_mask("painting's alpha", alpha),
        )
        size = limit_size(get_size(paintings), MAX_STYLE_SIDE)
        return cls(tuple(_apply_masks(image, masks, 1 / len(batches)).resize_image(size) for image, *masks in batches))


Styles = Style | Sequence[Style] | Tensor


def convert_to_style(style: Style | Tensor) -> Style:
    return style if isinstance(style, Style) else Style.of(style)


def convert_to_styles(style: Styles) -> Sequence[Style]:
    """Return a single style, or one for each image of a batch."""
    if isinstance(style, Sequence) and not isinstance(style, str):
        return [convert_to_style(item) for item in style]
    if isinstance(style, Style):
        return [style]
    return list(map(Style.of, validate_image("painting", cast(Tensor, style)).split(1)))


def _apply_masks(image: Tensor, masks: list[Tensor | None], weight: float) -> WeightedImage:
    """Return `image` with the product of `masks`. Excluded pixels are inpainted, since filters near them read them."""
    partial_masks = [resize_mask(m.to(image), get_size(image)) for m in masks if m is not None and m.min() < 1]
    if not partial_masks:
        return WeightedImage(image, None, weight)
    mask = torch.stack(partial_masks).prod(0)
    if not mask.any():
        raise InputError("The painting is fully transparent or masked out. Leave a part of it to learn from.")
    return WeightedImage(inpaint_push_pull(image, mask), mask, weight)
