"""The adapter: CLIP features to tokens, and tokens to each layer's keys and values. Names follow IP-Adapter's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..io.tensors import create_header, write_tensors
from ..settings import ADAPTER
from .clip import ClipFeatures
from .loading import load_module, load_weights

# In the adapter files' order, by ComfyUI's names.
LAYERS = (*(("input", i) for i in (1, 2, 4, 5, 7, 8)), *(("output", i) for i in range(3, 12)), ("middle", 0))
HEAD_WIDTH = 64
DROPOUT = 0.05


def compute_attention(
    query: Tensor, keys: Tensor, values: Tensor, heads: int, bias: Tensor | None = None, dropout: float = 0
) -> Tensor:
    """Multi-head attention on B×N×C tensors."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, keys, values))
    return F.scaled_dot_product_attention(q, k, v, bias, dropout).transpose(1, 2).flatten(2)


class Projection(nn.Module):
    """Plain IP-Adapter: a few tokens computed from the embedding alone, so `mask` is ignored."""

    def __init__(self, inputs: int, width: int, token_count: int) -> None:
        super().__init__()
        self.inputs, self.width = inputs, width
        self.proj, self.norm = nn.Linear(inputs, token_count * width), nn.LayerNorm(width)

    def select_input(self, features: ClipFeatures) -> Tensor:
        return features.embedding

    def forward(self, features: ClipFeatures, mask: Tensor | None = None) -> Tensor:
        return self.norm(self.proj(features.embedding).unflatten(1, (-1, self.width)))


class CrossAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_q, self.to_kv, self.to_out = (nn.Linear(width, n * width, bias=False) for n in (1, 2, 1))

    def forward(self, patches: Tensor, tokens: Tensor, bias: Tensor | None) -> Tensor:
        tokens = self.norm2(tokens)
        keys, values = self.to_kv(torch.cat([self.norm1(patches), tokens], 1)).chunk(2, 2)
        heads, dropout = tokens.shape[2] // HEAD_WIDTH, DROPOUT * self.training
        return self.to_out(compute_attention(self.to_q(tokens), keys, values, heads, bias, dropout))


class Resampler(nn.Module):
    """IP-Adapter Plus, and the paper's multi-layer cross-attention: learnt tokens attend to CLIP's patches."""

    def __init__(self, inputs: int, width: int, token_count: int, depth: int) -> None:
        super().__init__()
        self.inputs, self.width = inputs, width
        self.latents = nn.Parameter(torch.randn(1, token_count, width) / width**0.5)
        self.proj_in, self.proj_out = nn.Linear(inputs, width), nn.Linear(width, width)
        self.norm_out = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.ModuleList([CrossAttention(width), _create_feed_forward(width)]) for _ in range(depth)
        )

    def select_input(self, features: ClipFeatures) -> Tensor:
        return features.hidden

    def forward(self, features: ClipFeatures, mask: Tensor | None = None) -> Tensor:
        """Return B×tokens×width tokens.

        The B×patches `mask` weights the patches. The class token summarises all of them, so it gets the minimum weight.
        """
        patches, tokens = self.proj_in(features.hidden), self.latents.expand(len(features.hidden), -1, -1)
        bias = None
        if mask is not None:
            weights = torch.cat([mask.amin(1, keepdim=True), mask, torch.ones_like(tokens[..., 0])], 1)
            bias = weights.log()[:, None, None].to(patches)
        for attention, feed_forward in (layer.children() for layer in self.layers):
            tokens = tokens + attention(patches, tokens, bias)
            tokens = tokens + feed_forward(tokens)
        return self.norm_out(self.proj_out(tokens))


def _create_feed_forward(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width, bias=False), nn.GELU(), nn.Linear(4 * width, width, bias=False)
    )


class KeysAndValues(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.to_k_ip, self.to_v_ip = (nn.Linear(inputs, width, bias=False) for _ in range(2))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self.to_k_ip(tokens), self.to_v_ip(tokens)


class Adapter(nn.Module):
    """`widths` are the UNet's cross-attention layers': the input blocks, the output blocks, then the middle."""

    def __init__(self, image_proj: Projection | Resampler, widths: Sequence[int]) -> None:
        super().__init__()
        self.image_proj, self.widths = image_proj, list(widths)
        layers = {str(2 * i + 1): KeysAndValues(image_proj.width, width) for i, width in enumerate(widths)}
        self.ip_adapter = nn.ModuleDict(layers)

    def forward(self, tokens: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [layer(tokens) for layer in self.ip_adapter.values()]


def load_adapter(source: str | Path = ADAPTER) -> Adapter:
    """Load IP-Adapter or IP-Adapter Plus for SD1.5, or a file from `mstyle train style`."""
    return load_module(
        source, _build_adapter, f"IP-Adapter or IP-Adapter Plus for SD1.5. Use {ADAPTER}.", "mstyle-adapter"
    )


def _build_adapter(tensors: dict[str, Any], _: object) -> Adapter:
    if "image_proj" in tensors:  # the .bin files nest one state dict for each submodule
        tensors = {
            f"{prefix}.{key}": value for prefix, state_dict in tensors.items() for key, value in state_dict.items()
        }
    widths = [len(tensors[f"ip_adapter.{2 * i + 1}.to_k_ip.weight"]) for i in range(len(LAYERS))]
    return load_weights(Adapter(_create_image_projection(tensors), widths), tensors)


def _create_image_projection(tensors: dict[str, Tensor]) -> Projection | Resampler:
    if "image_proj.latents" in tensors:
        _, token_count, width = tensors["image_proj.latents"].shape
        depth = sum(key.endswith(".to_q.weight") for key in tensors)
        return Resampler(tensors["image_proj.proj_in.weight"].shape[1], width, token_count, depth)
    (output_width, input_width), width = tensors["image_proj.proj.weight"].shape, len(tensors["image_proj.norm.weight"])
    return Projection(input_width, width, output_width // width)


def save_adapter(adapter: Adapter, path: Path) -> None:
    """Write IP-Adapter's layout, so that other node packs can load the file."""
    write_tensors(path, adapter.state_dict(), create_header("mstyle-adapter"))
