"""Removal of excluded objects from candidate masks, including their residual outlines and fragments."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from .choice import NO_POINTS, Candidates, compute_logit_indices

MAX_EXCLUDED_FRACTION = 0.7  # a mask with a larger excluded fraction is the excluded object itself
OUTLINE_TOLERANCE = 2  # logit pixels by which two masks of one outline can differ
MIN_FRAGMENT_FRACTION = 0.15  # of the largest component; a smaller one next to the excluded object belongs to it
BACKGROUND_LOGIT = -8.0


def remove_excluded_objects(
    candidates: Candidates, excluded: Candidates, exclude: Tensor, include: Tensor = NO_POINTS
) -> Candidates:
    """Return `candidates` minus the `excluded` objects, which are those at the points in `exclude`."""
    if not len(exclude):
        return candidates
    excluded_logits, kept = excluded.logits.amax(0, keepdim=True), []
    excluded_mask = excluded_logits[0, 0].numpy() > 0
    for candidate in candidates.split():
        include_points = include[candidate.contains_points(include)[0]]
        if (
            not len(include_points)
            and candidate.compute_intersections(excluded) > MAX_EXCLUDED_FRACTION * candidate.compute_areas()
        ):
            continue
        if candidate.contains_points(exclude).any():
            logits = candidate.logits.minimum(-excluded_logits)
        else:  # a different object, which loses only the pixels where its logits are lower
            logits, include_points = candidate.logits.minimum(candidate.logits - excluded_logits), NO_POINTS
        residue = _find_residue(logits[0, 0].numpy() > 0, excluded_mask, include_points)
        kept.append(candidate._replace(logits=logits.masked_fill(torch.from_numpy(residue), BACKGROUND_LOGIT)))
    return Candidates.concatenate(kept)


def _find_residue(
    mask: NDArray[np.bool_], excluded_mask: NDArray[np.bool_], include_points: Tensor
) -> NDArray[np.bool_]:
    """Return the pixels of `mask` left over from the excluded object: slivers on its outline, and adjacent fragments.

    With `include_points`, every adjacent component without a point is a fragment, such as the hair of an excluded face.
    """
    is_near = ndimage.binary_dilation(excluded_mask, iterations=2 * OUTLINE_TOLERANCE)
    slivers = mask & is_near & ~ndimage.binary_opening(mask, iterations=OUTLINE_TOLERANCE)
    labels = ndimage.label(mask & ~slivers)[0]
    areas = np.bincount(labels[labels > 0], minlength=1)
    x, y = compute_logit_indices(include_points)
    is_kept = (
        np.isin(labels, labels[y.numpy(), x.numpy()])
        if len(include_points)
        else (areas >= MIN_FRAGMENT_FRACTION * areas.max())[labels]
    )
    is_adjacent = np.isin(labels, labels[ndimage.binary_dilation(is_near)])
    return slivers | (mask & is_adjacent & ~is_kept)
