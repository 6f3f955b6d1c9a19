"""The choice of each candidate stroke's sides, ends and colour, from samples of the target along its curve."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..patches import sample_points
from ..strokes.stroke_set import Curves, Viewport

HALF_ALONG_COUNT, HALF_ACROSS_COUNT = 5, 3  # sample cells on each side of a curve's origin
ACROSS_SPAN = 1.3  # the width of all cells, relative to the nominal width


class Fit(NamedTuple):
    curves: Curves
    extents: Tensor  # N×2
    half_widths: Tensor  # N
    colours: Tensor  # N×3
    gains: Tensor  # N: the mean reduction of the error over the sampled area, less the threshold


def fit_strokes(
    curves: Curves, widths: Tensor, half_lengths: Tensor, target: Tensor, budget: Tensor, viewport: Viewport
) -> Fit:
    """Return, for each curve, the rectangle of sample cells that reduces the error most.

    Args:
        widths, half_lengths: N nominal sizes, in canvas units.
        target: The 1×3×h×w image in `viewport`.
        budget: 1×1×h×w: the error that a new stroke may have at each pixel without a loss.
    """
    device = widths.device
    along_step, across_step = half_lengths / HALF_ALONG_COUNT, ACROSS_SPAN * widths / (2 * HALF_ACROSS_COUNT)
    along, across = (torch.arange(-n, n, device=device) + 0.5 for n in (HALF_ALONG_COUNT, HALF_ACROSS_COUNT))
    points = curves.compute_points((along_step[:, None] * along)[..., None], (across_step[:, None] * across)[:, None])
    samples = sample_points(torch.cat([target, budget], 1), viewport.convert_to_pixels(points)).movedim(-1, 0)
    colours, budgets = samples[:3], samples[3]

    # Row k of `spans` marks the cells across of the k-th pair of sides. A stroke is at least half its nominal width.
    counts = torch.arange(1, HALF_ACROSS_COUNT + 1, device=device)
    sides = torch.cartesian_prod(counts, counts)[1:]
    spans = ((across > -sides[:, :1]) & (across < sides[:, 1:])).float()
    is_inside = ((along.abs() < 1)[:, None] & (across.abs() < 1)).float().expand(len(widths), -1, -1)
    for _ in range(2):  # the second round uses the mean colour of the first round's rectangle
        mean_colours = (colours * is_inside).sum((2, 3)) / is_inside.sum((1, 2))
        cell_gains = budgets - (colours - mean_colours[..., None, None]).square_().sum(0).sqrt_()
        backward, forward = (cell_gains @ spans.T).split(HALF_ALONG_COUNT, 1)
        (backward_gains, starts), (forward_gains, ends) = (x.cumsum(1).max(1) for x in (backward.flip(1), forward))
        gains, best = (backward_gains + forward_gains).max(1)
        start, end = -1 - starts.gather(1, best[:, None]), 1 + ends.gather(1, best[:, None])
        is_inside = ((along > start) & (along < end))[..., None] * spans[best, None]
    left, right = sides[best].unbind(1)
    normals = torch.stack([-curves.tangents[:, 1], curves.tangents[:, 0]], 1)
    return Fit(
        curves=curves._replace(origins=curves.origins + normals * ((right - left) / 2 * across_step)[:, None]),
        extents=torch.cat([start, end], 1) * along_step[:, None],
        half_widths=(left + right) / 2 * across_step,
        colours=((colours * is_inside).sum((2, 3)) / is_inside.sum((1, 2))).T,
        gains=gains / (len(along) * len(across)),
    )
