"""A substitute for DINOv2 that needs no download."""

import torch
import torch.nn.functional as F

from mstyle_core.models.dino import DINO_WIDTH, PatchFeatures, compute_patch_grid
from mstyle_core.ops.resizing import get_size, resize_bilinear


def encode_colours(image, patch_count):
    """Return a fixed random projection of each patch's colour."""
    grid = compute_patch_grid(get_size(image), patch_count)
    colours = resize_bilinear(image, grid)[0].flatten(1).T
    projection = torch.randn(3, DINO_WIDTH, generator=torch.Generator().manual_seed(0))
    return PatchFeatures(F.normalize((colours - 0.5) @ projection, dim=1), [colours.mean(1).softmax(0)] * 2, grid)
