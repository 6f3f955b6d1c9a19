"""A colour lookup table for each segment, and its application to an image."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.devices import split_rows
from ...ops.filters import compute_luma, convert_from_opponent, convert_to_opponent, gaussian_blur
from ...ops.resizing import get_size, resize_height, resize_strip
from ...style import Style
from ...style.match import Correspondence
from .segment_colours import compute_segment_colours
from .source_colours import SourceColours
from .tuning import TransferTuning

GRID_SIDE = 11  # nodes along each RGB axis


class ColourMap(NamedTuple):
    table: Tensor  # M×5×K, for each node and segment: the RGB output, the gain of texture, and the likelihood
    tuning: TransferTuning

    @classmethod
    def from_colours(
        cls, source: SourceColours, style: Style, correspondence: Correspondence, tuning: TransferTuning
    ) -> "ColourMap":
        levels = torch.linspace(0, 1, GRID_SIDE)
        nodes = convert_to_opponent(torch.cartesian_prod(levels, levels, levels))
        log_kernel = -0.5 * (torch.cdist(source.colours, nodes) / tuning.likelihood_sigma).square()
        node_weights = (source.weights @ (4 * log_kernel).clamp(min=-60).softmax(1))[:, None]
        outputs = compute_segment_colours(nodes, node_weights, source, style, correspondence, tuning)
        exposure = ((outputs[..., 0].clamp(min=0) + 0.1) / (nodes[:, 0] + 0.1)).clamp(max=1)
        gains = source.fit_slopes()[:, :1, 0].clamp(*tuning.texture_gain_limits) * exposure
        likelihoods = source.weights @ log_kernel.clamp(min=-30).exp() + tuning.min_likelihood
        table = torch.cat([convert_from_opponent(outputs).mT, gains[:, None], likelihoods[:, None]], 1)
        return cls(table.permute(2, 1, 0).contiguous(), tuning)

    def map_colours(self, image: Tensor, segments: Tensor) -> Tensor:
        """Return the 1×3×H×W `image` mapped by the tables of its 1×K×h×w `segments`."""
        table, result = self.table.to(image), torch.empty_like(image)
        segments = resize_height(gaussian_blur(segments, 1).to(image), image)
        texture = _extract_texture(image, self.tuning)
        for rows in split_rows(image):
            detail, fractions = (x[0].flatten(1).T for x in (texture[:, :, rows], resize_strip(segments, rows, image)))
            values = _interpolate_table(table, image[0, :, rows].flatten(1).T - detail)
            # The segment maps are coarse, so a pixel near a boundary joins the segment that has its colour.
            weights = (values[:, 4:] * fractions[:, None]).square_() + 1e-20
            colours, gains = ((values[:, :4] * weights).sum(2) / weights.sum(2)).split(3, 1)
            result[0, :, rows] = colours.addcmul(gains, detail).T.unflatten(1, (-1, image.shape[3]))
        return result.clamp_(0, 1)


def _interpolate_table(table: Tensor, colours: Tensor) -> Tensor:
    """Return the N×5×K trilinear interpolation of `table` at the N×3 RGB `colours`."""
    positions = colours.clamp(0, 1) * (GRID_SIDE - 1)
    cells = positions.floor().clamp_(max=GRID_SIDE - 2)
    corners = torch.cartesian_prod(*[torch.arange(2.0, device=table.device)] * 3)
    strides = GRID_SIDE ** torch.arange(2.0, -1, -1, device=table.device)
    indices = ((cells @ strides)[:, None] + corners @ strides).round().long()
    red, green, blue = (torch.stack([1 - x, x], 1) for x in (positions - cells).unbind(1))
    weights = (red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None]).flatten(1)
    # On a CPU, `grid_sample` is several times slower for this many channels.
    return F.embedding_bag(indices, table.flatten(1), mode="sum", per_sample_weights=weights).unflatten(
        1, table.shape[1:]
    )


def _extract_texture(image: Tensor, tuning: TransferTuning) -> Tensor:
    """Return the 1×1×H×W detail of the luma, without its strong edges (He et al. 2010)."""
    luma, sigma = compute_luma(image), max(tuning.texture_sigma * max(get_size(image)), 1)
    mean, mean_square = gaussian_blur(torch.cat([luma, luma.square()], 1), sigma).split(1, 1)
    flatness = tuning.texture_variance / ((mean_square - mean.square()).clamp(min=0) + tuning.texture_variance)
    return flatness * (luma - mean)
