"""Projection of colours onto a style's palette, by unbalanced optimal transport.

A colour takes the nearest on the palette. As far as it is free to change, it prefers those that are vivid, and those
that the style has more of than the result.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.transport import compute_sinkhorn_scaling
from ...style.palette import Palette
from .tuning import TransferTuning

GREY_CHROMA = 0.1
OFFSET = 0.03  # added to a chroma or a luma before a division or a logarithm
QUERY_CHUNK_SIZE = 512
TRANSPORT_SAMPLE_COUNT = 768
SINKHORN_ITERATION_COUNT = 15


def project_colours(
    colours: Tensor, areas: Tensor, freedom: Tensor, palette: Palette, tuning: TransferTuning
) -> Tensor:
    """Return the N×3 opponent-space `colours`, each mixed from the nearest colours of `palette`.

    Args:
        areas: N fractions of the image that have each colour.
        freedom: N weights, from 0, where a colour keeps its luma and about its hue, to 1.
    """
    # Unbalanced transport moves the mean only a little, so the mean chroma is aligned first.
    freedom, cast = freedom[:, None], F.pad((palette.mean - areas @ colours)[1:], (1, 0))
    colours = colours + freedom.square() * cast
    queries, keys = (_append_hue(x) / torch.tensor(tuning.palette_scales) for x in (colours, palette.colours))
    biases = tuning.palette_area_exponent * palette.fractions.log() - 0.5 * keys.square().sum(1)
    saturations = palette.colours[:, 1:].norm(dim=1) + OFFSET
    preferences = tuning.vividness_exponent * saturations.log()
    masses, indices = areas.topk(min(TRANSPORT_SAMPLE_COUNT, len(areas)))
    scaling = compute_sinkhorn_scaling(
        _compute_weights(torch.addmm(biases + preferences, queries[indices], keys.T)),
        exponent=tuning.palette_balance_exponent,
        iteration_count=SINKHORN_ITERATION_COUNT,
        row_mass=F.normalize(masses, p=1, dim=0),
        column_mass=F.normalize(palette.fractions * saturations, p=1, dim=0),
        max_ratio=tuning.max_palette_ratio,
    )
    queries, keys = torch.cat([queries, freedom], 1), torch.cat([keys, (preferences + scaling.log())[:, None]], 1)
    values = torch.cat([palette.colours, saturations[:, None]], 1)
    means = [_compute_weights(torch.addmm(biases, x, keys.T)) @ values for x in queries.split(QUERY_CHUNK_SIZE)]
    palette_luma, chroma, saturation = torch.cat(means).split([1, 2, 1], 1)
    luma = colours[:, :1].lerp(palette_luma, tuning.palette_luma_weight * freedom)
    # A mean of different hues is duller than any of them, and so is a dark colour's chroma at a higher luma.
    exposure = ((luma + OFFSET) / (palette_luma + OFFSET)).clamp(1, tuning.max_palette_exposure)
    exposure **= (2 * freedom).clamp(max=1)
    return torch.cat([luma, chroma * exposure * saturation / (chroma.norm(dim=1, keepdim=True) + OFFSET)], 1)


def _compute_weights(logits: Tensor) -> Tensor:
    """Return the softmax of the N×M `logits`, which are overwritten. The clamp prevents slow denormal weights."""
    return logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=-30).softmax(1)


def _append_hue(colours: Tensor) -> Tensor:
    """Return N×3 `colours` as N×5, with the direction of their chroma, which is shorter for a near-grey."""
    return torch.cat([colours, colours[:, 1:] / (colours[:, 1:].norm(dim=1, keepdim=True) + GREY_CHROMA)], 1)
