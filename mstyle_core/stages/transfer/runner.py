"""Inference of the transfer network, in place and in strips, for cache efficiency and low peak memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...models.transfer_net import Block, TransferNet
from ...ops.devices import get_chunk_bytes, has_fast_bfloat16
from ...ops.resizing import get_size

MIN_BFLOAT16_CHANNELS = 64  # narrower convolutions are limited by memory bandwidth


@dataclass(frozen=True)
class Runner:
    net: TransferNet
    on_step: Callable[[], None] = lambda: None

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.net.encode_halves(image.to(next(self.net.parameters())), self.add_residual)

    def view_vectors(self, half: Tensor) -> Tensor:
        """Return a 1×h×w×C view of a half's latent vectors. Those of one cell lie side by side, and not in a square."""
        return half.movedim(1, -1).view(1, half.shape[2], -1, self.net.latent_channels)

    def add_residual(self, block: Block, x: Tensor, total: Tensor, sign: int) -> Tensor:
        """As `Block.add_residual`, but into `total`."""
        self.on_step()
        *inner, last = (layer for layer in block.conv if isinstance(layer, nn.Conv2d))
        for conv in inner:
            hidden = total.new_empty(1, *get_size(total), conv.out_channels).movedim(-1, 1)
            for top, values in self._convolve_strips(conv, x):
                torch.clamp_min(values.float(), 0, out=hidden.narrow(2, top, values.shape[2]))
            x = hidden
        for top, values in self._convolve_strips(last, x):
            total.narrow(2, top, values.shape[2]).add_(values, alpha=sign)
        return total

    def _convolve_strips(self, conv: nn.Conv2d, x: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Yield each strip's first row index and output, with reflection padding."""
        stride, (height, width) = conv.stride[0], get_size(x)
        is_wide = min(conv.in_channels, conv.out_channels) >= MIN_BFLOAT16_CHANNELS
        bfloat16 = is_wide and self.net.precision == "auto" and has_fast_bfloat16(x.device)
        weight, bias = (parameter.to(torch.bfloat16 if bfloat16 else torch.float32) for parameter in conv.parameters())
        row_bytes = 4 * width * max(stride * conv.in_channels, conv.out_channels, 16)
        rows = stride * max(2, get_chunk_bytes(x.device) // row_bytes)
        for top in range(0, height, rows):
            strip = x[:, :, max(top - 1, 0) : top + rows + 1].to(weight)
            padded = F.pad(strip, (1, 1, int(top == 0), int(top + rows >= height)), "reflect")
            yield top // stride, F.conv2d(padded, weight, bias, stride)
