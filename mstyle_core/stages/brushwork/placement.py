"""Assignment of a style patch to each stamp position."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size, resize_bilinear, scale_size
from ...ops.transport import compute_sinkhorn_scaling
from .atlas import Atlas
from .patches import STAMP_SPACING, compute_orientation, describe_patches
from .stamps import Stamps

TEMPERATURE = 0.3
SINKHORN_EXPONENT = 0.9
NOISE_EXPONENT = 0.5
MAX_ENERGY_RATIO = 2.0
QUERY_BATCH_SIZE = 2000
SINKHORN_ITERATIONS = 5
TOP_K = 8


def place_stamps(
    guide: Tensor, centres: Tensor, atlas: Atlas, generator: torch.Generator, on_step: Callable[[], None] = lambda: None
) -> Stamps:
    # Uniform regions take the orientation of the nearest edges, or else the style's mean orientation.
    """Return stamps at the N×2 `centres`, each with an atlas patch that resembles the 1×3×H×W `guide` there."""
    orientation = compute_orientation(guide)
    coarse_orientation = resize_bilinear(orientation, scale_size(get_size(orientation), 1 / STAMP_SPACING))
    orientation += resize_bilinear(
        0.3 * gaussian_blur(coarse_orientation, 3)
        + 0.05 * gaussian_blur(coarse_orientation, 9)
        + 0.02 * atlas.direction,
        get_size(orientation),
    )
    on_step()
    queries, keys = describe_patches(guide, centres, orientation), atlas.patches
    key_indices = torch.empty(len(centres), dtype=torch.long, device=guide.device)
    order = torch.randperm(len(centres), generator=generator).to(guide.device)
    noise = torch.empty(len(centres), TOP_K).exponential_(generator=generator).to(guide) ** -NOISE_EXPONENT
    for query_indices in order.tensor_split(math.ceil(len(centres) / QUERY_BATCH_SIZE)):
        on_step()
        key_indices[query_indices] = _assign_keys(
            queries.descriptors[query_indices], keys.descriptors, noise[query_indices]
        )
    # In a smooth region, such as a cheek or a sky, a patch's energy is limited to about the style's median.
    max_energies = MAX_ENERGY_RATIO * queries.energies + keys.energies.median()
    gains = (max_energies / keys.energies[key_indices].clamp(min=1e-6)).clamp(max=1)
    rotations = keys.angles[key_indices] - queries.angles
    return Stamps(centres, keys.centres[key_indices], rotations, gains)


def _assign_keys(queries: Tensor, keys: Tensor, noise: Tensor) -> Tensor:
    """Return the index of a close key for each query, with all keys used about equally (Sinkhorn scaling).

    Plain nearest neighbours would fill a sky with the single smoothest patch.
    """
    costs = torch.addmm(keys.square().sum(1), queries, keys.T, alpha=-2)  # omits each query's squared norm
    min_costs = costs.amin(1, keepdim=True)
    temperature = TEMPERATURE * (min_costs.mean() + queries.square().sum(1).mean()).clamp(min=0) + 1e-9
    affinity = costs.sub_(min_costs).div_(-temperature).clamp_(min=-40).exp_()
    key_scale = compute_sinkhorn_scaling(affinity, exponent=SINKHORN_EXPONENT, iteration_count=SINKHORN_ITERATIONS)
    top = affinity.mul_(key_scale).topk(min(TOP_K, len(keys)))
    return top.indices.gather(1, (top.values * noise[:, : len(keys)]).argmax(1, keepdim=True))[:, 0]
