"""CAP-VSTNet's reversible network, at any size. Module names follow the official checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import ModelError, emit_notice
from ..io.tensors import create_header, write_tensors
from ..settings import MODES, Mode, Precision
from .loading import Tensors, check_precision, load_module, load_weights
from .lookup import get_bundled_path

STRIDE = 4
MIN_NET_SIDE = 8


def squeeze_space(x: Tensor) -> Tensor:
    """B×C×H×W to B×4C×H/2×W/2. The position in the 2×2 cell is the slow axis, unlike in pixel_unshuffle."""
    b, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h // 2, 2, w // 2, 2 * c).transpose(2, 3)
    return cells.reshape(b, h // 2, w // 2, 4 * c).permute(0, 3, 1, 2)


def unsqueeze_space(x: Tensor) -> Tensor:
    b, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h, w, 2, c // 2).transpose(2, 3)
    return cells.reshape(b, 2 * h, 2 * w, c // 4).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Layout:
    """A network's size; the defaults are the official one's.

    `blocks` and `hidden` are for the full, half and quarter resolution stages, then channel refinement.
    """

    width: int = 16
    blocks: tuple[int, ...] = (10, 10, 10, 2)
    hidden: tuple[int, ...] = (4, 16, 64, 64)


class Block(nn.Module):
    """(a, b) to (b, a + F(b)), with both halves squeezed if it downsamples."""

    def __init__(self, width: int, hidden: int, downsamples: bool) -> None:
        super().__init__()
        self.downsamples = downsamples
        self.conv = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(width // 4 if downsamples else width, hidden, 3, stride=2 if downsamples else 1),
            nn.ReLU(inplace=True),
            nn.ReflectionPad2d(1),
            nn.Conv2d(hidden, hidden, 3),
            nn.ReLU(inplace=True),
            nn.ReflectionPad2d(1),
            nn.Conv2d(hidden, width, 3),
        )

    def add_residual(self, x: Tensor, total: Tensor, sign: int) -> Tensor:
        return total.add(self.conv(x), alpha=sign)


AddResidual = Callable[[Block, Tensor, Tensor, int], Tensor]


class TransferNet(nn.Module):
    """Maps images to latents and back, losslessly.

    `ridge` is added to latent variances. It stops whitening from amplifying the noise in a uniform
    image. A `smooth` network's result goes through `remove_grid`. The official weights use neither.
    """

    def __init__(
        self, layout: Layout, mode: Mode, ridge: float = 0.0, smooth: bool = False, precision: Precision = "auto"
    ) -> None:
        super().__init__()
        self.layout, self.mode, self.ridge, self.smooth, self.precision = layout, mode, ridge, smooth, precision
        *stages, refinement = (
            [Block(layout.width * 4 ** min(stage, 2), hidden, i == 0 and stage in (1, 2)) for i in range(count)]
            for stage, (count, hidden) in enumerate(zip(layout.blocks, layout.hidden, strict=True))
        )
        self.stack = nn.ModuleList(block for stage in stages for block in stage)
        self.channel_reduction = nn.ModuleDict({"block_list": nn.ModuleList(refinement)})
        self.latent_channels = layout.width * (8 if mode == "artistic" else 2)
        self.to(memory_format=torch.channels_last)

    def list_blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def encode_halves(self, image: Tensor, add_residual: AddResidual = Block.add_residual) -> tuple[Tensor, Tensor]:
        """Return the last block's two B×C×H/4×W/4 outputs for a B×3×H×W `image` with sides divisible by 4."""
        first, *remaining_blocks = self.list_blocks()
        b = F.pad(image, (0, 0, 0, 0, 0, self.layout.width - 3)).contiguous(memory_format=torch.channels_last)
        b += first.conv(b.new_zeros(1, b.shape[1], 2, 2))[..., :1, :1]  # the first block reads only zeros
        a = torch.zeros_like(b)
        for block in remaining_blocks:
            a = add_residual(block, b, squeeze_space(a) if block.downsamples else a, 1)
            a, b = squeeze_space(b) if block.downsamples else b, a
        return a, b

    def decode_halves(self, a: Tensor, b: Tensor, add_residual: AddResidual = Block.add_residual) -> Tensor:
        for block in reversed(self.list_blocks()):
            a = unsqueeze_space(a) if block.downsamples else a
            b = add_residual(block, a, b, -1)
            a, b = unsqueeze_space(b) if block.downsamples else b, a
        return a[:, :3].contiguous()

    def encode(self, image: Tensor) -> Tensor:
        """Return a latent at half (artistic) or full (photorealistic) size."""
        latent = unsqueeze_space(torch.cat(self.encode_halves(image), 1))
        return latent if self.mode == "artistic" else unsqueeze_space(latent)

    def decode(self, latent: Tensor) -> Tensor:
        a, b = squeeze_space(latent if self.mode == "artistic" else squeeze_space(latent)).chunk(2, 1)
        return self.decode_halves(a, b)


def load_transfer(
    source: str | Path = "artistic", *, mode: Mode | None = None, precision: Precision = "auto"
) -> TransferNet:
    """Load a bundled network by name, or a checkpoint by path.

    Official CAP-VSTNet checkpoints need `mode`, as both modes have the same tensors. mstyle's store it, and ignore it.
    At the `auto` precision, a network as wide as the official one convolves in bfloat16 where that is faster.
    """
    check_precision(precision)
    if mode not in (None, *MODES):
        raise ModelError(f"The mode is {mode!r}; it must be 'artistic' or 'photorealistic'.")

    def build_network(tensors: Tensors, metadata: dict[str, str]) -> TransferNet:
        if (effective_mode := metadata["mode"] if "version" in metadata else mode) is None:
            raise ModelError(
                f"{source} does not record its mode. Choose 'artistic' for art_image.pt and art_video.pt, "
                "or 'photorealistic' for photo_image.pt and photo_video.pt."
            )
        if mode not in (None, effective_mode):
            emit_notice(f"The mode has no effect on this model. For the {mode} look, set the model to {mode}.")
        ridge, smooth = float(metadata.get("ridge", 0)), metadata.get("smooth") == "True"
        return load_weights(
            TransferNet(_infer_layout(tensors), cast(Mode, effective_mode), ridge, smooth, precision), tensors
        )

    path = get_bundled_path(str(source)) if source in MODES else Path(source)
    return load_module(
        path, build_network, "a CAP-VSTNet checkpoint. Choose one, or a bundled model.", "mstyle-transfer"
    )


def save_transfer(net: TransferNet, path: Path) -> None:
    write_tensors(
        path, net.state_dict(), create_header("mstyle-transfer", mode=net.mode, ridge=net.ridge, smooth=net.smooth)
    )


def _infer_layout(tensors: dict[str, Tensor]) -> Layout:
    def list_last_convolution_shapes(prefix: str) -> list[tuple[int, ...]]:
        keys = takewhile(tensors.__contains__, (f"{prefix}.{i}.conv.7.weight" for i in count()))
        return [tuple(tensors[key].shape) for key in keys]

    stack = list_last_convolution_shapes("stack")
    width = stack[0][0]
    stages = [[shape for shape in stack if shape[0] == width * 4**stage] for stage in range(3)]
    stages.append(list_last_convolution_shapes("channel_reduction.block_list"))
    return Layout(width, tuple(map(len, stages)), tuple(stage[0][1] for stage in stages))
