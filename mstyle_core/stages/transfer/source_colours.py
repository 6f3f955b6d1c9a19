"""The colours of the source images' segments, and what the network does to them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import convert_to_opponent
from ...ops.resizing import get_size, resize_bilinear
from ...ops.torch_state import create_generator
from ...style.match import Correspondence

MAX_SAMPLE_COUNT = 3000
SLOPE_DAMPING = 1e-3  # a variance; where a segment has less, its slopes tend to the identity


class SourceColours(NamedTuple):
    """N pixels of all source images, in opponent colour space and by rising luma, on the CPU."""

    colours: Tensor  # N×3
    transferred: Tensor  # N×3: the network's output
    weights: Tensor  # K×N, summing to 1 for each segment
    area_weights: Tensor  # N, summing to 1

    @classmethod
    def from_images(
        cls, images: Sequence[Tensor], results: Sequence[Tensor], correspondence: Correspondence
    ) -> "SourceColours":
        columns = []
        for image, result, weights in zip(images, results, correspondence.source_weights, strict=True):
            pixels = [convert_to_opponent(resize_bilinear(x, get_size(weights))).cpu()[0] for x in (image, result)]
            columns.append(torch.cat([*pixels, weights[:, 0]]).flatten(1))
        table = torch.cat(columns, 1)
        indices = torch.randperm(table.shape[1], generator=create_generator(0))[:MAX_SAMPLE_COUNT]
        table = table[:, indices[table[0, indices].argsort()]]
        weights = F.normalize(table[6:] + 1e-20, p=1, dim=1, eps=1e-30)
        return cls(table[:3].T, table[3:6].T, weights, correspondence.areas @ weights)

    def fit_slopes(self) -> Tensor:
        """Return the K×3×3 regression matrices from each segment's colours to the network's, as row vectors."""
        x, y = (values - (self.weights @ values)[:, None] for values in (self.colours, self.transferred))
        weighted, ridge = (x * self.weights[..., None]).mT, SLOPE_DAMPING * torch.eye(3)
        return torch.linalg.solve(weighted @ x + ridge, weighted @ y + ridge)

    def compute_luma_quantiles(self, fractions: Tensor, weights: Tensor) -> Tensor:
        indices = torch.searchsorted(weights.cumsum(0), fractions * weights.sum())
        return self.colours[indices.clamp(max=len(weights) - 1), 0]
