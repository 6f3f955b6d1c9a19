"""Prepares pairs of crops as the pipeline would: matched by embedding, and sometimes with a uniform background."""

import torch
from torch import Tensor

from ..models.dino import load_dino
from ..models.loading import get_cached_model
from ..ops.resizing import get_size, resize_bicubic, resize_bilinear, scale_size
from ..scene.uniformity import detect_uniform_regions
from ..stages.match.correspondence import compute_correspondence
from ..stages.match.patch_set import PatchSet
from ..stages.match.tuning import MatchTuning
from ..style import WeightedImage
from ..style.match import Correspondence

PATCH_COUNT = 100
SEGMENT_SCALE = 0.3  # relative to a crop: slightly above its latent's resolution
UNIFORM_BACKGROUND_FRACTION = 0.15


@torch.no_grad()
def match_crops(content: Tensor, style: Tensor) -> list[Correspondence]:
    dino, tuning = get_cached_model(load_dino, content.device), MatchTuning()

    def compute_patches(crop: Tensor) -> tuple[WeightedImage, PatchSet]:
        downsampled = WeightedImage(resize_bilinear(crop, scale_size(get_size(crop), SEGMENT_SCALE)), None, 1)
        return downsampled, PatchSet.from_image(
            downsampled, dino(crop, PATCH_COUNT), detect_uniform_regions(crop), tuning
        )

    pairs = zip(map(compute_patches, content.split(1)), map(compute_patches, style.split(1)), strict=True)
    return [
        compute_correspondence([content_image.image], patches, [style_patches], tuning)[1]
        for (content_image, patches), (_, style_patches) in pairs
    ]


def compute_counterpart_weights(matches: list[Correspondence]) -> Tensor:
    """Return B×1×h×w weights of the style regions that each content image is matched to."""
    return torch.cat([match.compute_target_usage(match.source_segments[0])[0] for match in matches])


def add_uniform_backgrounds(content: Tensor) -> tuple[Tensor, Tensor]:
    """Return `content` with a random region of some images set to one colour, and its B×1×H×W mask."""
    batch_size = len(content)
    noise = resize_bicubic(torch.randn(batch_size, 1, 3, 3).to(content), get_size(content))
    outside = (40 * (noise - noise.mean((2, 3), keepdim=True))).clamp(0, 1)
    background_mask = outside * (torch.rand(batch_size, 1, 1, 1) < UNIFORM_BACKGROUND_FRACTION).to(content)
    colour = (
        (1.4 * torch.rand(batch_size, 1, 1, 1) - 0.2 + 0.1 * torch.randn(batch_size, 3, 1, 1)).clamp(0, 1).to(content)
    )
    return content.lerp(colour, background_mask), background_mask.floor()
