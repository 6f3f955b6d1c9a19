"""Soft segmentation of patches by k-means on their embeddings and colours."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.edge_aware import apply_domain_transform, measure_flatness, upsample_joint_bilateral
from ...ops.filters import apply_ramp, compute_luma, compute_magnitude, gaussian_blur
from ...ops.resizing import get_size, limit_size, resize_bilinear
from .patch_set import PatchSet
from .tuning import MatchTuning

SMOOTHING_SIGMA = 0.2  # fraction of the long side
EDGE_THRESHOLD, NOISE_THRESHOLD = 0.1, 0.015
BACKDROP_DISTANCE_RANGE = (0.01, 0.03)  # from the border's colour
BACKDROP_AREA_RANGE = (0.1, 0.2)
EDGE_DISTANCE_RANGE = (0.2, 0.4)
EDGE_BACKDROP_WEIGHT = 0.75


def compute_centroids(patches: PatchSet, tuning: MatchTuning) -> Tensor:
    """Return K×D centroids, whose last three columns are weighted colours. Farthest-point seeding needs no seed."""
    points, weights = _compute_descriptors(patches, tuning), patches.weights
    centroids = (weights @ points)[None]
    for _ in range(tuning.segment_count - 1):
        centroids = torch.cat([centroids, points[(torch.cdist(points, centroids).amin(1) * weights).argmax(), None]])
    for _ in range(tuning.kmeans_iterations):
        masses = compute_memberships(patches, centroids, tuning) * weights
        centroids = masses @ points / masses.sum(1, keepdim=True).clamp(min=1e-20)
    return centroids


def compute_memberships(patches: PatchSet, centroids: Tensor, tuning: MatchTuning) -> Tensor:
    """Return K×N weights that sum to 1 for each patch."""
    distances = torch.cdist(centroids, _compute_descriptors(patches, tuning))
    return (-distances.square() / tuning.segment_temperature).softmax(0)


def compute_segment_maps(
    images: Sequence[Tensor], patches: PatchSet, centroids: Tensor, tuning: MatchTuning
) -> list[Tensor]:
    """Return 1×K×h×w memberships for each of the 1×3×H×W `images` of `patches`, aligned with its edges."""
    maps, sigma = [], SMOOTHING_SIGMA * tuning.segment_map_side
    coarse_maps = patches.reshape_to_maps(compute_memberships(patches, centroids, tuning))
    for image, coarse in zip(images, coarse_maps, strict=True):
        guide = create_guide_image(image, tuning)
        enlarged = upsample_joint_bilateral(coarse.transpose(0, 1), guide, 2)
        maps.append(_fill_gaps(apply_domain_transform(enlarged, guide, sigma, EDGE_THRESHOLD, NOISE_THRESHOLD), guide))
    return maps


def _fill_gaps(memberships: Tensor, image: Tensor) -> Tensor:
    """Return `memberships` with a uniform backdrop's segments in the subject's gaps, which are smaller than a patch.

    A gap is flat, and has the border's median colour. A dark border is ignored, since it looks like a shadow.
    """
    border = torch.cat([image[:, :, 0], image[..., 0], image[..., -1]], 2).quantile(0.5, dim=2)[..., None, None]
    distances = compute_magnitude(image - border)
    has_border_colour = 1 - apply_ramp(distances, *BACKDROP_DISTANCE_RANGE)
    is_backdrop = has_border_colour * measure_flatness(image) * apply_ramp(compute_luma(border), 0.1, 0.2)
    backdrop = F.normalize((memberships * is_backdrop).sum((2, 3), keepdim=True) + 1e-6, p=1, dim=1)
    is_gap = has_border_colour * apply_ramp(gaussian_blur(is_backdrop, 1), 0.08, 0.25)
    # A pixel on a strong edge is partly backdrop. The colour map divides it by colour, at the image's full size.
    is_edge = apply_ramp(F.max_pool2d(distances, 3, 1, 1), *EDGE_DISTANCE_RANGE)
    is_gap = is_gap.maximum(EDGE_BACKDROP_WEIGHT * is_edge * F.max_pool2d(is_gap, 5, 1, 2))
    return memberships.lerp(backdrop, is_gap * apply_ramp(is_backdrop.mean(), *BACKDROP_AREA_RANGE))


def create_guide_image(image: Tensor, tuning: MatchTuning) -> Tensor:
    """Return `image` on the CPU, at the size of the segment maps."""
    return resize_bilinear(image, limit_size(get_size(image), tuning.segment_map_side)).clamp(0, 1).cpu()


def _compute_descriptors(patches: PatchSet, tuning: MatchTuning) -> Tensor:
    return torch.cat([patches.embeddings, tuning.segment_colour_weight * patches.colours], 1)
