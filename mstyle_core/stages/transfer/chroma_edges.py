"""Lines in place of the edges that a monochrome style would erase, as it has no chroma."""

import torch
from torch import Tensor

from ...ops.filters import apply_ramp, compute_gradients, compute_luma, compute_magnitude, convert_to_opponent
from ...style import Style
from ...style.light import get_monochrome_weight


def draw_chroma_edges(coloured: Tensor, content: Tensor, style: Style, opacity: float) -> Tensor:
    """Return `coloured` with a line on each chroma edge of `content` that a monochrome `style` would erase."""
    monochrome = get_monochrome_weight(style)
    if monochrome == 0:
        return coloured
    lost_contrast = _measure_slope(convert_to_opponent(content)[:, 1:]) - 2 * _measure_slope(compute_luma(coloured))
    return coloured * (1 - opacity * monochrome * apply_ramp(lost_contrast, 0.01, 0.1))


def _measure_slope(maps: Tensor) -> Tensor:
    return compute_magnitude(torch.cat(compute_gradients(maps, 0.7), 1))
