"""The search for each image cell's nearest cell in the style."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...ops.devices import get_chunk_bytes
from ...ops.resizing import resize_bilinear
from ...style.match import Match
from .feature_bank import FeatureBank
from .feature_network import compute_grid_size, flatten_pixels
from .tuning import BrushworkTuning
from .variation import sample_preference_fields
from .weight_maps import LossWeightMaps

CHUNKS_PER_CALLBACK = 64
MIN_SEGMENT_AFFINITY = 0.3


class NeighbourSearch:
    """Maximises cosine similarity plus bonuses, which are extra dimensions of the queries and keys."""

    def __init__(
        self,
        bank: FeatureBank,
        guide: Tensor,
        maps: LossWeightMaps,
        match: Match | None,
        seed: int,
        generator: torch.Generator,
        tuning: BrushworkTuning,
    ) -> None:
        self.bank = bank
        bias = tuning.cell_noise * torch.randn(len(bank.keys), generator=generator)
        # Each pair has 1×C×h×w attributes of the image's cells, and N×C bonuses of the bank's cells for them.
        pairs: list[tuple[Tensor, Tensor]] = []
        if match:
            eyes, heads, clothes = bank.sample_maps(list(match.correspondence.target_people)).split(1, 1)
            bias -= tuning.eye_penalty * eyes[:, 0]
            pairs.append((match.segments, tuning.segment_bonus * _compute_segment_affinity(bank, match)))
            pairs.append((1 - maps.regions.skin, -tuning.head_penalty * heads))
            pairs.append((1 - maps.regions.body, -tuning.clothes_penalty * clothes))
        if seed:
            image_field, style_field = sample_preference_fields(seed)
            pairs.append((image_field, tuning.seed_bonus * bank.sample_maps([style_field] * len(bank.positions))))
        grid_size = compute_grid_size(guide)
        self.attributes = [flatten_pixels(resize_bilinear(x, grid_size)).to(bank.keys) for x, _ in pairs]
        self.keys = torch.cat([bank.keys, *(bonus.to(bank.keys) for _, bonus in pairs)], 1)
        self.bias = bias.to(bank.keys)

    def find_nearest(self, hypercolumns: list[Tensor], on_step: Callable[[], None]) -> Tensor:
        """Return an index into the bank for each row of `hypercolumns`."""
        queries = torch.cat([self.bank.compute_queries(hypercolumns), *self.attributes], 1)
        indices = []
        chunk_size = max(1, get_chunk_bytes(queries.device) // self.keys[:, 0].nbytes)
        for chunk_index, chunk in enumerate(queries.split(chunk_size)):
            if chunk_index % CHUNKS_PER_CALLBACK == 0:
                on_step()
            indices.append(torch.addmm(self.bias, chunk, self.keys.T).max(1).indices)
        return torch.cat(indices)


def _compute_segment_affinity(bank: FeatureBank, match: Match) -> Tensor:
    """Return N×K logarithms of each cell's weight in each segment's counterpart, relative to the mean weight."""
    relative = [(x / x.mean((2, 3), keepdim=True)).transpose(0, 1) for x in match.correspondence.target_weights]
    return (bank.sample_maps(relative) + MIN_SEGMENT_AFFINITY).log()
