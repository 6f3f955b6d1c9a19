"""DINOv2 small, which computes a semantic embedding for each patch of an image."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import DownloadError, emit_notice
from ..ops.devices import enable_cpu_bfloat16
from ..ops.filters import normalise_channels
from ..ops.resizing import Size, get_size, resize_bicubic, scale_to_area
from ..settings import DINO_MODEL
from .download import skip_recent_failures
from .loading import Tensors, get_cached_model, load_module

DINO_WIDTH = 384
DINO_PATCH = 14
DEPTH, HEAD_COUNT, TRAINED_GRID = 12, 6, 37
CONTENT_PATCH_COUNT = 900
MIN_PATCH_SIDE = 8  # side, in pixels of the input image


class PatchFeatures(NamedTuple):
    """The features of h×w patches, on the CPU."""

    features: Tensor  # hw×C, of unit length
    attention: list[Tensor]  # hw each: the class token's, in the last two layers
    size: Size


Encoder = Callable[[Tensor, int], PatchFeatures]  # takes a 1×3×H×W image and an approximate patch count
DinoSource = Callable[[torch.device], Encoder | None]  # returns None if DINOv2 is unavailable


def compute_patch_grid(size: Size, patch_count: int) -> Size:
    rows, columns = scale_to_area(size, min(patch_count, size[0] * size[1] // MIN_PATCH_SIDE**2), min_side=4)
    return min(rows, 128), min(columns, 128)


def prepare_pixels(image: Tensor, patch_count: int) -> Tensor:
    """Return `image` normalised for DINOv2, and resized to about `patch_count` patches."""
    rows, columns = compute_patch_grid(get_size(image), patch_count)
    return normalise_channels(resize_bicubic(image, (rows * DINO_PATCH, columns * DINO_PATCH)))


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(DINO_WIDTH, 1e-6) for _ in range(2))
        self.query, self.key, self.value, self.dense = (nn.Linear(DINO_WIDTH, DINO_WIDTH) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(DINO_WIDTH, 4 * DINO_WIDTH), nn.Linear(4 * DINO_WIDTH, DINO_WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(DINO_WIDTH)) for _ in range(2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the updated 1×N×C tokens, and the class token's N attention weights."""
        normalised, layers = self.norm1(x), (self.query, self.key, self.value)
        query, key, value = (layer(normalised).unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2) for layer in layers)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = x.addcmul(self.layer_scale1, self.dense(attended).float())
        x = x.addcmul(self.layer_scale2, self.fc2(F.gelu(self.fc1(self.norm2(x)))).float())
        attention = ((query[0, :, :1].float() * key[0]).sum(2) / key.shape[3] ** 0.5).softmax(1).mean(0)
        return x, attention


class Dino(nn.Module):
    """Replaces transformers' model, which takes seconds to import and returns attention only from its unfused path."""

    def __init__(self, positions: Tensor) -> None:
        super().__init__()
        self.positions = positions  # kept on the CPU, as older Macs lack bicubic interpolation
        self.cls_token = nn.Parameter(torch.zeros(1, 1, DINO_WIDTH))
        self.projection = nn.Conv2d(3, DINO_WIDTH, DINO_PATCH, DINO_PATCH)
        self.layer = nn.ModuleList(_Block() for _ in range(DEPTH))
        self.layernorm = nn.LayerNorm(DINO_WIDTH, 1e-6)

    def forward(self, image: Tensor, patch_count: int = CONTENT_PATCH_COUNT) -> PatchFeatures:
        return self.read(prepare_pixels(image, patch_count))

    def read(self, pixels: Tensor) -> PatchFeatures:
        patches = self.projection(pixels.to(self.cls_token))
        x = torch.cat([self.cls_token, patches.flatten(2).mT], 1) + self._interpolate_positions(get_size(patches)).to(
            patches
        )
        attentions = []
        with enable_cpu_bfloat16(x.device):
            for block in self.layer:
                x, attention = block(x)
                attentions.append(attention[1:])
        features = F.normalize(self.layernorm(x)[0, 1:], dim=1)
        return PatchFeatures(features.cpu(), [weights.cpu() for weights in attentions[-2:]], get_size(patches))

    def _interpolate_positions(self, grid: Size) -> Tensor:
        trained_positions = self.positions[:, 1:].unflatten(1, (TRAINED_GRID, TRAINED_GRID)).movedim(3, 1)
        return torch.cat(
            [self.positions[:, :1], F.interpolate(trained_positions, grid, mode="bicubic").flatten(2).mT], 1
        )


def load_dino(source: str | Path = DINO_MODEL) -> Dino:
    return load_module(source, _build_dino, "DINOv2 small. Delete it, so that it is downloaded again.")


def get_default_dino(device: torch.device, source: str | Path = DINO_MODEL) -> Encoder | None:
    return load_dino_or_none(lambda: get_cached_model(load_dino, device, source))


def load_dino_or_none(load: Callable[[], Encoder]) -> Encoder | None:
    """Return `load()`, or emit a notice and return None if the download fails."""
    try:
        with skip_recent_failures():
            return load()
    except DownloadError as error:
        emit_notice(f"Without DINOv2, parts are matched by colour alone, and what has a skin tone keeps it. {error}")
        return None


def _build_dino(tensors: Tensors, _: object) -> Dino:
    """Build the model from the hub's state dict, whose keys are nested more deeply."""
    nesting_pattern = r"embeddings\.|patch_|encoder\.|attention\.|output\.|mlp\.|\.lambda1"
    state_dict = {re.sub(nesting_pattern, "", name): tensor.float().clone() for name, tensor in tensors.items()}
    del state_dict["mask_token"]  # only for training
    with torch.device("meta"):
        dino = Dino(state_dict.pop("position_embeddings"))
    dino.load_state_dict(state_dict, assign=True)
    return dino
