"""The noise texture that gives every stroke its bristle marks and its uneven outline."""

from functools import lru_cache

import torch
from torch import Tensor

from ....ops.resizing import resize_bicubic
from ....ops.torch_state import create_generator

TEXTURE_LENGTH, TEXTURE_WIDTH = 1024, 256  # canvas units along and across a stroke
MAX_TEXELS_PER_UNIT = 8
ALONG_TEXEL_COUNT = 512
# Each octave has the spacing of its noise samples along and across a stroke, and an amplitude.
BRISTLE_OCTAVES = ((64, 6.4, 0.5), (32, 2.9, 0.55), (18, 1.4, 0.5), (10, 0.62, 0.45), (6, 0.3, 0.3))
BLOTCH_OCTAVES = ((24, 12, 0.55), (8, 4.5, 0.5), (3, 2, 0.5), (2, 0.9, 0.35), (2, 0.45, 0.2))


def get_bristle_texture(pixel_size: float, device: torch.device) -> Tensor:
    """Return 1×2×h×w noise: streaks along the stroke, then blotches. It has no octave finer than `pixel_size`."""
    return _create_texture(round(4 * min(1 / pixel_size, MAX_TEXELS_PER_UNIT / 2)) / 4 or 0.25, device)


@lru_cache(8)
@torch.inference_mode(False)
def _create_texture(pixels_per_unit: float, device: torch.device) -> Tensor:
    generator, channels = create_generator(0), []
    size = round(2 * pixels_per_unit * TEXTURE_WIDTH), ALONG_TEXEL_COUNT
    for octaves in (BRISTLE_OCTAVES, BLOTCH_OCTAVES):
        channel = torch.zeros(1, 1, *size)
        for length, width, amplitude in octaves:
            noise = torch.randn(1, 1, round(TEXTURE_WIDTH / width), round(TEXTURE_LENGTH / length), generator=generator)
            if (visibility := min(2 * width * pixels_per_unit - 1.2, 1)) > 0:  # 0 where it would alias
                channel += amplitude * visibility * resize_bicubic(noise, size)
        channels.append(channel)
    return torch.cat(channels, 1).to(device)
