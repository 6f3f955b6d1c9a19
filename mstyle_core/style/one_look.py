"""One Look: a style whose colour mapping is determined jointly by several content images."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from torch import Tensor

from ..errors import InputError
from ..ops.checks import validate_image
from ..ops.resizing import resize_to_coarse
from ..settings import TransferSettings, accept_settings
from . import OneLook, Style, WeightedImage, convert_to_style

MAX_CONTENT_IMAGES = 48

Item = TypeVar("Item")


def select_representatives(items: Sequence[Item]) -> list[Item]:
    """Return at most MAX_CONTENT_IMAGES evenly spaced `items`."""
    count = min(len(items), MAX_CONTENT_IMAGES)
    return [items[index * len(items) // count] for index in range(count)]


@accept_settings(TransferSettings, without=("strength", "natural_skin"))
def one_look(
    style: Style | Tensor,
    photos: Iterable[Tensor],
    *,
    settings: TransferSettings,
    on_step: Callable[[], None] = lambda: None,
) -> Style:
    """Return `style` with one colour mapping for all `photos`, so that similar objects get similar colours in each.

    Args:
        style: A Style, or B×3×H×W images to blend.
        photos: One B×3×H×W batch, or several of any sizes.
    """
    coarse_images: list[Tensor] = []
    for batch in photos.split(1) if isinstance(photos, Tensor) else photos:
        on_step()
        coarse_images += resize_to_coarse(validate_image("photo", batch), settings.coarse_side).cpu().split(1)
    if not coarse_images:
        raise InputError("One Look got no photos. Give at least one.")
    return attach_one_look(convert_to_style(style), coarse_images)


def attach_one_look(style: Style, coarse_images: list[Tensor]) -> Style:
    """Return `style` with its colour mapping determined by the 1×3×h×w `coarse_images`."""
    coarse_images = select_representatives(coarse_images)
    return replace(
        style, one_look=OneLook(tuple(WeightedImage(image, None, 1 / len(coarse_images)) for image in coarse_images))
    )
