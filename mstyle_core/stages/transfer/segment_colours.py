"""The new colours of each segment.

A segment takes its counterpart's colours as far as the match is confident, and else keeps its own, in the style's
range of tones. Either way, it is then mixed from the nearest colours on the style's palette.
"""

import torch
from torch import Tensor

from ...ops.filters import apply_ramp, compute_mean_colours, convert_to_opponent
from ...style import Style
from ...style.light import get_monochrome_weight
from ...style.match import Correspondence
from ...style.palette import get_palettes
from .own_colours import adapt_own_colours
from .palette_projection import project_colours
from .source_colours import SourceColours
from .tuning import TransferTuning


def compute_segment_colours(
    nodes: Tensor,
    node_weights: Tensor,
    source: SourceColours,
    style: Style,
    correspondence: Correspondence,
    tuning: TransferTuning,
) -> Tensor:
    """Return the K×M×3 new colours of the M×3 opponent-space `nodes`.

    Args:
        node_weights: K×1×M: the distribution of each segment's colours over the nodes.
    """
    subject = correspondence.subject
    variation = _compute_network_variation(nodes, source, tuning)
    outputs, areas = torch.zeros_like(variation), (correspondence.areas[:, None] * node_weights[:, 0]).flatten()
    vividness = _measure_vividness(nodes, source, tuning)
    own_weights = tuning.vivid_subject_weight * (1 - get_monochrome_weight(style)) * vividness[:, None]
    own_weights = own_weights * subject[:, None, None]
    targets = style.sampled, get_palettes(style), correspondence.target_weights, correspondence.confidences
    for style_image, palette, weights, confidence in zip(*targets, strict=True):
        own = adapt_own_colours(nodes, source, palette, correspondence, tuning)
        own_means = node_weights @ own
        means = convert_to_opponent(compute_mean_colours(style_image.image, weights).cpu())[:, None]
        # The subject keeps its own tones. Unmatched background still takes the network's variation of chroma.
        luma_weight = tuning.counterpart_luma_weight * confidence * (1 - subject)
        chroma_weight = confidence.maximum(tuning.background_variation * (1 - subject))
        colours = (own - own_means).lerp(variation, _stack_weights(luma_weight, chroma_weight))
        colours += own_means.lerp(means, _stack_weights(luma_weight, confidence))
        freedom = _compute_freedom(nodes[:, 0], vividness, subject, confidence, tuning).flatten()
        projected = project_colours(colours.flatten(0, 1), areas, freedom, palette, tuning)
        outputs += style_image.weight * projected.view_as(colours).lerp(own, own_weights)
    return outputs


def _compute_network_variation(nodes: Tensor, source: SourceColours, tuning: TransferTuning) -> Tensor:
    """Return K×M×3: how far the network maps each of the M×3 `nodes` from each segment's mean."""
    slopes = source.fit_slopes()
    slopes[:, 0, 0].clamp_(*tuning.luma_slope_limits)  # luma rises with luma alone, which keeps its order
    slopes[:, 1:, 0] = 0
    return (nodes - (source.weights @ source.colours)[:, None]) @ slopes


def _measure_vividness(nodes: Tensor, source: SourceColours, tuning: TransferTuning) -> Tensor:
    """Return M weights in 0..1. A warm hue that covers the whole source is partly its lighting, and counts less."""
    chroma, warmth = nodes[:, 1:], tuning.white_balance * (source.area_weights @ source.colours[:, 1:]).clamp(min=0)
    return apply_ramp(chroma.norm(dim=1).minimum((chroma - warmth).norm(dim=1)), *tuning.vivid_chroma_range)


def _compute_freedom(
    lumas: Tensor, vividness: Tensor, subject: Tensor, confidence: Tensor, tuning: TransferTuning
) -> Tensor:
    """Return the K×M `freedom`. Vivid colours, counterparts and the subject's light colours have little."""
    constraint = (tuning.vivid_freedom_discount * vividness).lerp(
        torch.tensor(tuning.counterpart_freedom_discount), confidence[:, None]
    )
    return (1 - constraint) * (1 - subject[:, None] * apply_ramp(lumas, *tuning.subject_luma_range))


def _stack_weights(luma: Tensor, chroma: Tensor) -> Tensor:
    """Return K×1×3 weights of the channels, from K for luma and K for chroma."""
    return torch.stack([luma, chroma, chroma], 1)[:, None]
