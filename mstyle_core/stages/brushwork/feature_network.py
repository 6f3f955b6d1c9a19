"""The features that Brushwork optimises, and the network that computes them."""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ...models.brush_net import BrushNet, load_brush_net
from ...models.critic import centre_pixels
from ...models.loading import get_cached_model
from ...ops.devices import has_fast_bfloat16
from ...ops.resizing import Size, average_pool, get_size, resize_bilinear, upsample_twice

CELL_SIDE = 4  # pixels
GRAM_LAYER_COUNT = 3


class Features(NamedTuple):
    """1×C×h×w maps of one image, from the shallowest layer to the deepest."""

    descriptors: list[Tensor]  # one vector for each cell or, in deeper layers, for each 2×2 cells
    textures: list[Tensor]  # at any size; their Gram matrices describe the texture

    def compute_hypercolumns(self) -> list[Tensor]:
        """Return each layer of `descriptors` as N×C, with one row for each cell."""
        grid_size = get_size(self.descriptors[0])
        return [
            flatten_pixels(x if get_size(x) == grid_size else upsample_twice(x, grid_size)) for x in self.descriptors
        ]

    def create_pixel_weights(self, mask: Tensor | None) -> list[Tensor | None]:
        """Return the 1×1×h×w `mask` as an N×1 column with a mean of 1 for each layer of `textures`."""
        if mask is None:
            return [None] * len(self.textures)
        columns = [flatten_pixels(resize_bilinear(mask, get_size(layer))) + 1e-12 for layer in self.textures]
        return [(column / column.mean()).to(self.textures[0]) for column in columns]

    def compute_grams(self, pixel_weights: list[Tensor | None]) -> list[Tensor]:
        """Return the float32 C×C Gram matrix of each layer of `textures`."""
        grams = []
        for vectors, weights in zip(map(flatten_pixels, self.textures), pixel_weights, strict=True):
            # One factor is detached and the product symmetrised: the same gradient, for one matmul in place of two.
            constant = vectors.detach() if weights is None else vectors.detach() * weights
            product = (constant.T @ vectors).float() / len(vectors)
            grams.append(product + product.T - product.detach().T)
        return grams


class FeatureNetwork(Protocol):
    def __call__(self, image: Tensor, depth: int, /) -> Features:
        """Return differentiable features of a 1×3×H×W `image` in 0..1, with at most `depth` descriptor layers."""


def extract_brush_features(image: Tensor, depth: int) -> Features:
    """The FeatureNetwork of the bundled brush network. `depth` is from 3 to 5."""
    network = get_cached_model(_load_in_bfloat16 if has_fast_bfloat16(image.device) else load_brush_net, image.device)
    x = centre_pixels(image.to(next(network.parameters()))).contiguous(memory_format=torch.channels_last)
    outputs, pooled = [], []
    for stage in network.stages[:depth]:
        for layer in stage:
            x = layer(x)
            if isinstance(layer, nn.AvgPool2d):
                pooled.append(x)
        outputs.append(x)
    # The two shallowest layers are averaged over each cell, which makes them tolerant of small shifts.
    return Features([average_pool(pooled[0], 2), pooled[1], *outputs[2:]], outputs[:GRAM_LAYER_COUNT])


def _load_in_bfloat16() -> BrushNet:
    return load_brush_net().bfloat16()


def compute_grid_size(image: Tensor) -> Size:
    """Return the rows and columns of cells that cover `image`."""
    return math.ceil(image.shape[2] / CELL_SIDE), math.ceil(image.shape[3] / CELL_SIDE)


def flatten_pixels(maps: Tensor) -> Tensor:
    """Return 1×C×h×w `maps` as hw×C."""
    return maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1])


def unflatten_pixels(vectors: Tensor, size: Size) -> Tensor:
    """Return hw×C `vectors` as 1×C×h×w."""
    return vectors.view(1, *size, -1).permute(0, 3, 1, 2)
