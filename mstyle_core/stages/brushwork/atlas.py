"""A style's images at one scale, and the patches that stamps sample from them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size, pad_to
from ...ops.torch_state import create_generator
from ...style import Style
from ...style.margins import compute_sampling_weights, crop_frame
from .levels import quantise_style_scale, resize_style_image
from .patches import Patches, compute_orientation, describe_patches, sample_points

PATCH_COUNT = 1024
MAX_ENERGY_QUANTILE = 0.98  # above it, a patch is more likely an object than a stroke


@dataclass(frozen=True)
class Atlas:
    pixels: Tensor  # 1×3×H×W: the style images' high frequencies, stacked vertically
    patches: Patches
    direction: Tensor  # 1×2×1×1: the mean of the patches' orientation vectors

    @classmethod
    def from_style(cls, style: Style, scale: float, detail_sigma: float, device: torch.device) -> "Atlas":
        """Return an atlas of the detail finer than `detail_sigma` pixels, with patches sampled by the images' weights.

        It is computed on `device` and returned on the CPU, so that a cached atlas takes no GPU memory.
        """
        style_images = [crop_frame(resize_style_image(style_image, scale)) for style_image in style.sampled]
        width = max(style_image.image.shape[3] for style_image in style_images)
        images = torch.cat([pad_to(style_image.image.to(device), (0, width)) for style_image in style_images], 2)
        weights = [
            compute_sampling_weights(style_image, get_size(style_image.image))[0, 0] for style_image in style_images
        ]
        probabilities = torch.cat([F.pad(weight_map, (0, width - weight_map.shape[1])) for weight_map in weights])
        samples = probabilities.sum() * 0.9999 * torch.rand(PATCH_COUNT, generator=create_generator(0))
        index = torch.searchsorted(probabilities.flatten().double().cumsum(0), samples)
        centres = torch.stack([index % width, index // width], 1).to(device) + 0.5
        orientation = compute_orientation(images)
        patches = describe_patches(
            images, centres, orientation, half_turns=torch.arange(PATCH_COUNT, device=device) % 2
        )
        is_stroke = patches.energies <= patches.energies.quantile(MAX_ENERGY_QUANTILE)
        direction = sample_points(orientation, centres).mean(0).view(1, 2, 1, 1)
        return cls(
            images - gaussian_blur(images, detail_sigma), Patches(*(values[is_stroke] for values in patches)), direction
        ).to("cpu")

    @property
    def energy(self) -> Tensor:
        """The median root mean square of the patches' detail; never 0."""
        return self.patches.energies.median() + 1e-4

    def to(self, device: torch.device | str) -> "Atlas":
        return Atlas(self.pixels.to(device), Patches(*(x.to(device) for x in self.patches)), self.direction.to(device))


def get_atlas(style: Style, scale: float, detail_sigma: float, device: torch.device) -> Atlas:
    scale = quantise_style_scale(style, scale)
    return style.get_or_compute(
        ("atlas", scale, detail_sigma), lambda: Atlas.from_style(style, scale, detail_sigma, device)
    ).to(device)
