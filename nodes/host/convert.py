"""Converts between ComfyUI's IMAGE (B×H×W×C) and MASK (B×H×W) and the library's images, masks and styles."""

import comfy.model_management as management
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ...mstyle_core.errors import InputError
from ...mstyle_core.ops.checks import zip_batches
from ...mstyle_core.ops.layers import flatten_alpha, inpaint_transparent
from ...mstyle_core.ops.resizing import get_size, resize_mask
from ...mstyle_core.style import Style

_style_cache = WeakIdKeyDictionary()


def extract_colour(image: Tensor) -> Tensor:
    channels = image.movedim(-1, 1).float()
    return channels[:, :3] if channels.shape[1] >= 3 else channels[:, :1].expand(-1, 3, -1, -1)


def extract_alpha(image: Tensor) -> Tensor | None:
    return image[:, None, ..., 3].float() if image.shape[-1] == 4 else None


def extract_visible_colour(image: Tensor) -> Tensor:
    """Return B×3×H×W colours, with those of transparent pixels replaced by inpainting."""
    return (
        extract_colour(image)
        if (alpha := extract_alpha(image)) is None
        else inpaint_transparent(extract_colour(image), alpha)
    )


def flatten_image(image: Tensor) -> Tensor:
    """Return an IMAGE composited over a solid background, so that the alpha channel's outline is visible."""
    return flatten_alpha(extract_colour(image), extract_alpha(image)).movedim(1, -1)


def append_alpha(image: Tensor, alpha: Tensor) -> Tensor:
    alpha = resize_mask(alpha.to(image), get_size(image))
    return torch.cat([torch.cat(pair, 1) for pair in zip_batches(pictures=image, alphas=alpha)])


def export_image(image: Tensor, like: Tensor | None = None, variations: int = 1) -> Tensor:
    """Return an IMAGE with the alpha of `like`, an IMAGE that has one item for every `variations` outputs."""
    image = image.to(management.intermediate_device())
    if like is not None and (alpha := extract_alpha(like)) is not None:
        image = append_alpha(image, alpha.repeat_interleave(variations, 0) if len(alpha) > 1 else alpha)
    return image.movedim(1, -1)  # a view, as from the stock nodes, so the next mstyle node needs no copy


def import_mask(mask: Tensor) -> Tensor:
    return mask.reshape(-1, 1, *mask.shape[-2:]).float()


def import_optional_mask(mask: Tensor | None) -> Tensor | None:
    """Return None for an empty mask, which Load Image outputs for every opaque or nearly opaque image."""
    return None if mask is None or mask.max() < 0.02 else import_mask(mask)


def import_explicit_mask(mask: Tensor | None) -> Tensor | None:
    """Return None only for no mask or Load Image's 64×64 placeholder. Any other empty mask is preserved."""
    return import_optional_mask(mask) if mask is None or get_size(mask) == (64, 64) else import_mask(mask)


def export_mask(mask: Tensor) -> Tensor:
    return mask[:, 0].to(management.intermediate_device())


def import_styles(style: Style | Tensor) -> list[Style]:
    """Return one style for each image of a batch, cached for as long as ComfyUI holds the IMAGE."""
    if isinstance(style, Style):
        return [style]
    if style not in _style_cache:
        _style_cache[style] = [import_blended_style(style_image) for style_image in style.split(1)]
    return _style_cache[style]


def import_blended_style(style: Style | Tensor) -> Style:
    """Return a single style, which blends all the images of a batch."""
    return style if isinstance(style, Style) else Style.of(extract_colour(style).cpu(), alpha=extract_alpha(style))


def import_single_style(style: Style | Tensor) -> Style:
    if isinstance(style, Tensor) and len(style) > 1:
        raise InputError(f"Got {len(style)} paintings, and this node takes one style. Blend them with a Style node.")
    return import_styles(style)[0]
