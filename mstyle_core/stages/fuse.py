"""Upsampling of a coarse stylised image, guided by the content image."""

from collections.abc import Callable

from torch import Tensor

from ..errors import InputError
from ..ops.checks import concatenate_batch, format_size, validate_image, zip_batches
from ..ops.edge_signatures import validate_same_scene
from ..ops.guided import upsample_guided
from ..ops.resizing import get_size
from ..ops.torch_state import disable_grad_and_autocast

MAX_COARSE_SCALE = 1.15  # relative to the content; other stylisers round their output size up


@disable_grad_and_autocast()
def fuse(coarse: Tensor, content: Tensor, *, on_step: Callable[[], None] = lambda: None) -> Tensor:
    """Return `coarse` at the size of `content`, as B×3×H×W, with the missing high frequencies taken from `content`.

    They are recoloured by the local colour mapping, so an edge that the stylisation softened stays soft.

    Args:
        coarse: B×3×h×w stylised images, with the aspect ratio of `content` and no larger.
        content: The B×3×H×W images that they were made from.
    """
    coarse, content = validate_image("coarse picture", coarse), validate_image("photo", content)
    check_counts(len(coarse), len(content))
    pairs = zip_batches(coarse_pictures=coarse, photos=content)
    if min(a / b for a, b in zip(get_size(coarse), get_size(content), strict=True)) > MAX_COARSE_SCALE:
        raise InputError(
            f"`coarse` is {format_size(get_size(coarse))}, which is larger than the {format_size(get_size(content))} "
            "photo. Swap the two inputs, or scale `coarse` down."
        )
    for coarse_image, content_image in pairs:
        validate_same_scene("coarse", coarse_image, content_image)
    return concatenate_batch(
        [fuse_image(coarse_image, content_image, on_step) for coarse_image, content_image in pairs]
    )


def fuse_image(coarse: Tensor, content: Tensor, on_step: Callable[[], None]) -> Tensor:
    """Return `fuse` of one pair that is known to belong together, as 1×3×H×W in 0..1."""
    return upsample_guided(coarse.to(content), content, on_step).clamp_(0, 1)


def check_counts(coarse_count: int, content_count: int) -> None:
    if coarse_count != content_count and min(coarse_count, content_count) > 1:
        raise InputError(
            f"Got {coarse_count} coarse pictures and {content_count} photos. Each coarse picture needs the photo "
            "that it was made from, so give the same photos as to the coarse transfer."
        )
