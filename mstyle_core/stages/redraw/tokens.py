"""Conversion of a style to extra keys and values for each of SD1.5's cross-attention layers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import ModelError
from ...models.clip import CLIP_DEVIATION, CLIP_GRID, CLIP_MEAN, CLIP_SIDE, ClipFeatures
from ...models.ip_adapter import LAYERS, Adapter, compute_attention
from ...ops.filters import normalise_channels
from ...ops.resizing import Size, get_size, resize_bicubic
from ...ops.torch_state import disable_grad_and_autocast
from ...settings import CLIP_VISION, SD_MODEL, TokenSettings, accept_settings
from ...style import Style, WeightedImage

# The layers at the lowest resolutions determine the layout.
LAYOUT_LAYERS = (("input", 7), ("input", 8), ("middle", 0), ("output", 3), ("output", 4))

Encoder = Callable[[Tensor], ClipFeatures]  # takes B×3×224×224 normalised pixels


class Steering(NamedTuple):
    """One layer's keys and values. A painter has rows for the prompt and the negative; the trainer, one per sample."""

    keys: Tensor
    values: Tensor  # already weighted

    def compute_style_attention(self, query: Tensor, heads: int, rows: Sequence[int]) -> Tensor:
        """Return the attention of `query` to the style tokens. Its batch has one equal chunk for each of `rows`."""
        keys, values = (torch.stack([x[row] for row in rows for _ in range(len(query) // len(rows))]) for x in self)
        return compute_attention(query, keys.to(query), values.to(query), heads)

    def to(self, device: torch.device) -> "Steering":
        return Steering(self.keys.to(device), self.values.to(device))


def compute_clip_crop(size: Size, mask: Tensor | None = None) -> tuple[Any, slice, slice]:
    """Return the index of the largest square, as close as possible to the centre of `mask` or else of the image."""
    (height, width), side = size, min(size)
    y, x = (height / 2, width / 2) if mask is None else (mask[0, 0].nonzero().float().mean(0) + 0.5).tolist()
    top, left = (round(min(max(centre - side / 2, 0), limit - side)) for centre, limit in ((y, height), (x, width)))
    return ..., slice(top, top + side), slice(left, left + side)


def compute_patch_mask(square_mask: Tensor) -> Tensor:
    """Return the 1×P coverage of CLIP's patches, on the CPU, since MPS pools only sizes that divide evenly."""
    return F.adaptive_avg_pool2d(square_mask.cpu(), CLIP_GRID).flatten(1)


def encode_style_images(image: Tensor, encode: Encoder, adapter: Adapter) -> ClipFeatures:
    """Return the CLIP features of the square B×3×H×H `image`, on the CPU."""
    image = resize_bicubic(image, (CLIP_SIDE, CLIP_SIDE)).clamp(0, 1)
    features = ClipFeatures(*(x.float().cpu() for x in encode(normalise_channels(image, (CLIP_MEAN, CLIP_DEVIATION)))))
    if (feature_count := adapter.image_proj.select_input(features).shape[-1]) != adapter.image_proj.inputs:
        raise ModelError(
            f"The CLIP encoder gives {feature_count} features, and the adapter takes {adapter.image_proj.inputs}. "
            f"Load the ViT-H encoder, {CLIP_VISION}."
        )
    return features


def encode_blank_image(encode: Encoder, adapter: Adapter) -> ClipFeatures:
    """Return the unconditional features: a zero embedding, and the patches of an image that normalises to zero."""
    features = encode_style_images(
        torch.tensor(CLIP_MEAN).view(1, 3, 1, 1).expand(1, 3, CLIP_SIDE, CLIP_SIDE), encode, adapter
    )
    return features._replace(embedding=torch.zeros_like(features.embedding))


def check_adapter_compatibility(adapter: Adapter, widths: Sequence[int], context_width: object) -> None:
    if list(widths) != adapter.widths or context_width != adapter.image_proj.width:
        raise ModelError(
            f"Style tokens need an SD1.5 checkpoint, such as {SD_MODEL}; this model has "
            f"{len(widths)} cross-attention layers that read {context_width} features. "
            "Load one, or leave the tokens out."
        )


@accept_settings(TokenSettings, token_weight="weight")
@disable_grad_and_autocast()
def compute_steering(
    style: Style, encode: Encoder, adapter: Adapter, *, settings: TokenSettings
) -> list[Steering | None]:
    """Return one entry for each of LAYERS, which is None for a layer that `style_only` excludes."""

    def compute_weighted_tokens(style_image: WeightedImage) -> Tensor:
        square = compute_clip_crop(get_size(style_image.image), style_image.mask)
        mask = None if style_image.mask is None else compute_patch_mask(style_image.mask[square])
        return style_image.weight * adapter.image_proj(
            encode_style_images(style_image.image[square], encode, adapter), mask
        )

    style_tokens = torch.stack([compute_weighted_tokens(style_image) for style_image in style.sampled]).sum(0)
    layers = adapter(torch.cat([style_tokens, adapter.image_proj(encode_blank_image(encode, adapter))]))
    return [
        None if settings.style_only and layer in LAYOUT_LAYERS else Steering(keys, settings.token_weight * values)
        for layer, (keys, values) in zip(LAYERS, layers, strict=True)
    ]
