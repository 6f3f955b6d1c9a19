"""Seed-dependent changes of lighting, colour and feature choice, so that variations differ in more than strokes.

Seed 0 applies none. Random fields are sampled on small grids, so a variation looks the same at every output size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.edge_aware import apply_domain_transform
from ...ops.filters import compute_luma, compute_mean_colours, gaussian_blur
from ...ops.resizing import get_size, resize_bicubic, resize_bilinear
from ...ops.torch_state import create_generator
from ...scene.regions import Regions
from ...style import Style
from ...style.margins import compute_sampling_weights, crop_frame

GOLDEN_ANGLE = 2.4  # radians; consecutive seeds are lit from well-separated directions
FIELD_GRID_SIZE, PALETTE_GRID_SIZE = (5, 7), (16, 16)  # over the content image and over a style image
LIGHTING_STRENGTH = 0.48  # how much one side is brightened, and the other darkened
ACCENT_COUNT, ACCENT_STRENGTH = 3, 0.65  # style colours that are blended in, and their opacity
ACCENT_LUMA_SIGMA = 0.25  # an accent applies at a similar luma; elsewhere yellow would turn olive
SUBJECT_WEIGHT = 0.35  # of the change on the subject; skin and hair get none
PREFERENCE_CHANNELS = 6


def is_mirrored(seed: int) -> bool:
    """Return whether `seed` uses mirrored style images, which reverses the slant and curl of the strokes."""
    return seed % 2 == 1


def compute_colour_change(style: Style, image: Tensor, regions: Regions, seed: int) -> Tensor:
    """Return a 1×3×H×W offset for `image`: directional lighting, and style colours in separate regions."""
    cpu_image, generator = image.cpu(), create_generator(seed)
    angles = GOLDEN_ANGLE * (seed % 1000) + 2 * math.pi * torch.arange(ACCENT_COUNT + 1) / ACCENT_COUNT
    fields = resize_bicubic(_sample_ramps(angles, generator), get_size(cpu_image))
    lighting, *accent_masks = apply_domain_transform(fields, gaussian_blur(cpu_image, 1), 60, 0.3, 0.004).split(1, 1)
    varied = cpu_image + LIGHTING_STRENGTH * lighting.clamp(-1, 1.5) * (cpu_image + 0.05) * (
        1 - compute_luma(cpu_image)
    )
    low_frequency = gaussian_blur(varied, 6)
    for accent, accent_mask in zip(_sample_accent_colours(style, generator).split(1), accent_masks, strict=True):
        similarity = (-(compute_luma(accent - low_frequency) / ACCENT_LUMA_SIGMA).square()).exp()
        varied += ACCENT_STRENGTH * accent_mask.clamp(0, 1) * similarity * (accent - low_frequency)
    weight = (1 - (1 - SUBJECT_WEIGHT) * regions.body) * (1 - regions.figure.maximum(regions.skin))
    return (varied - cpu_image).to(weight) * weight


def sample_preference_fields(seed: int) -> tuple[Tensor, Tensor]:
    """Return 1×K×h×w fields for the content and the style. Their dot product biases the feature search."""
    content_field, style_field = resize_bicubic(
        torch.randn(2, PREFERENCE_CHANNELS, *FIELD_GRID_SIZE, generator=create_generator(seed)), (24, 24)
    ).split(1)
    return F.normalize(content_field, dim=1), style_field


def _sample_ramps(angles: Tensor, generator: torch.Generator) -> Tensor:
    """Return 1×N×h×w noisy ramps, from about -1 to 1, that rise in the directions of the N `angles`."""
    y, x = (torch.linspace(-1.4, 1.4, side) for side in FIELD_GRID_SIZE)
    linear_ramps = angles.sin().view(1, -1, 1, 1) * y[:, None] + angles.cos().view(1, -1, 1, 1) * x
    return linear_ramps + 0.7 * torch.randn(linear_ramps.shape, generator=generator)


def _sample_accent_colours(style: Style, generator: torch.Generator) -> Tensor:
    """Return N×3×1×1 style colours, sampled in proportion to their squared distance from the mean chroma."""
    style_images = list(map(crop_frame, style.sampled))
    colours = torch.cat(
        [resize_bilinear(style_image.image, PALETTE_GRID_SIZE).cpu() for style_image in style_images], 2
    )
    weights = torch.cat([compute_sampling_weights(style_image, PALETTE_GRID_SIZE) for style_image in style_images], 2)
    chroma = colours - compute_luma(colours)
    chroma_deviation = (chroma - compute_mean_colours(chroma, weights).view(1, 3, 1, 1)).square().sum(
        1, keepdim=True
    ) + 1e-6
    indices = torch.multinomial(
        (weights * chroma_deviation).flatten(), ACCENT_COUNT, replacement=True, generator=generator
    )
    return colours[0].flatten(1).T[indices, :, None, None]
