"""What the style losses compare the image with, at one level: its nearest cells in the style (Kolkin et al. 2022)."""

from collections.abc import Callable

from torch import Tensor

from ...ops.resizing import average_pool, get_size, resize_bilinear
from .feature_bank import FeatureBank
from .feature_network import Features, flatten_pixels, unflatten_pixels
from .neighbours import NeighbourSearch
from .tuning import BrushworkTuning
from .weight_maps import LossWeightMaps


class StyleTargets:
    """`descriptors` and `descriptor_norms` are set by `update_neighbours`."""

    descriptors: list[Tensor]  # N×C for each layer
    descriptor_norms: list[Tensor]  # N for each layer

    def __init__(
        self,
        guide_features: Features,
        scale: float,
        bank: FeatureBank,
        search: NeighbourSearch,
        maps: LossWeightMaps,
        tuning: BrushworkTuning,
    ) -> None:
        self.bank, self._search, self._guide_descriptors = bank, search, guide_features.descriptors
        layer_fidelities = tuning.coarse_layer_fidelities if scale < 1 else tuning.fine_layer_fidelities
        self._fidelities = [
            fidelity * resize_bilinear(maps.fidelity, get_size(layer)).to(layer)
            for layer, fidelity in zip(self._guide_descriptors, layer_fidelities, strict=False)
        ]
        # At coarse scales, the Gram loss would invent forms.
        self.gram_gain = min(scale, 1) * maps.gram_gain
        self.gram_pixel_weights = guide_features.create_pixel_weights(maps.gram)

    def update_neighbours(self, features: Features, on_step: Callable[[], None]) -> None:
        """Set each cell's target to its nearest cell in the bank, mixed with the guide's features by the fidelity."""
        indices = self._search.find_nearest(features.compute_hypercolumns(), on_step)
        grid_size = get_size(features.descriptors[0])
        self.descriptors = []
        for cells, guide, fidelity in zip(self.bank.columns, self._guide_descriptors, self._fidelities, strict=True):
            target = unflatten_pixels(cells[indices], grid_size)
            target = target if target.shape == guide.shape else average_pool(target, 2)
            self.descriptors.append(flatten_pixels(target.lerp_(guide, fidelity)))
        self.descriptor_norms = [target.norm(dim=1).float() for target in self.descriptors]
