"""The Painter protocol, and helpers for its implementations."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InputError
from ...ops.resizing import Size, pad_to, resize_bicubic, resize_bilinear
from ...ops.torch_state import create_generator
from .plan import Box


class Window(NamedTuple):
    """A crop's location: the batch index of its image, and its box in that image resized to `frame`."""

    image: int
    box: Box
    frame: Size


class Painter(Protocol):
    def __call__(self, crops: Tensor, masks: Tensor, windows: Sequence[Window], seeds: Sequence[int]) -> Tensor:
        """Return the N×3×H×W `crops` redrawn, with the strength at each pixel given by the N×1×H×W `masks`."""


def cut(pictures: Tensor, windows: Sequence[Window], *, smooth: bool = False) -> Tensor:
    """Return N×C×h×w crops at the N `windows` of the B×C×H×W `pictures`. `smooth` resizes bilinearly, as for masks."""
    resized_images: dict[int, Tensor] = {}
    crops = []
    for index, box, frame in windows:
        if len(pictures) > 1 and index >= len(pictures):
            raise InputError(f"Got {len(pictures)} hints for at least {index + 1} pictures. Give one each, or one.")
        if index not in resized_images:
            source = pictures[index % len(pictures), None].float()
            resized_images[index] = (
                resize_bilinear(source, frame) if smooth else resize_bicubic(source, frame).clamp(0, 1)
            )
        crops.append(pad_to(resized_images[index][..., box.top : box.bottom, box.left : box.right], box.size))
    return torch.cat(crops)


def sample_noise(latents: Tensor, seeds: Sequence[int]) -> Tensor:
    """Return noise in the shape of `latents`, with one seed for each crop, so that batching does not affect it."""
    return torch.stack([torch.randn(latents.shape[1:], generator=create_generator(seed)) for seed in seeds])


def compute_denoise_masks(masks: Tensor, size: Size) -> Tensor:
    """Return `masks` at the latent `size`. Max pooling preserves a thin band at its full strength."""
    return F.adaptive_max_pool2d(masks, size)
