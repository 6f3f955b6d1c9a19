"""Unbalanced optimal transport (Chizat et al. 2018)."""

import torch
from torch import Tensor


def compute_sinkhorn_scaling(
    affinity: Tensor,
    *,
    exponent: float,
    iteration_count: int,
    row_mass: Tensor | None = None,
    column_mass: Tensor | None = None,
    max_ratio: float = torch.inf,
) -> Tensor:
    """Return M column factors under which the normalised rows of the N×M `affinity` use the columns more evenly.

    Args:
        exponent: From 0, which leaves the columns unscaled, to 1, which gives each its full `column_mass`.
        row_mass, column_mass: N and M weights that each sum to 1. The default is uniform.
        max_ratio: The largest ratio of a column's mass to its usage that is corrected.
    """
    row_count, column_count = affinity.shape
    rows = 1 / row_count if row_mass is None else row_mass
    columns = 1 / column_count if column_mass is None else column_mass
    scaling = affinity.new_ones(column_count)
    for _ in range(iteration_count):
        usage = (rows / (affinity @ scaling)) @ affinity
        scaling = (columns / (usage + 1e-24)).clamp(max=max_ratio) ** exponent
    return scaling
