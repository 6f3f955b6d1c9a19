"""Blurring and resizing as products with banded matrices, which give the same result on every device.

cuDNN rounds convolutions to TF32, CUDA rejects large downscaling factors, and older Macs cannot antialias.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .torch_state import disable_autocast

# Approximate pixels along one product. A CPU's time grows with the zeros in a block, and a GPU's with the call count.
CPU_BLOCK_LENGTH, GPU_BLOCK_LENGTH = 48, 768

Blocks = list[tuple[int, Tensor]]  # for each run of outputs, the index of its first input, and its weights


class Kernel(NamedTuple):
    compute_weights: Callable[[Tensor], Tensor]  # from distances, in pixels of the lower-resolution image
    radius: float


def _evaluate_cubic(x: Tensor) -> Tensor:
    return torch.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


TRIANGLE, CUBIC = Kernel(lambda x: 1 - x, 1), Kernel(_evaluate_cubic, 2)


@lru_cache(256)  # one object for each sigma, since the kernel is in the cache key of `_build_blocks`
def create_gaussian_kernel(sigma: float) -> Kernel:
    return Kernel(lambda x: (-0.5 * (x / sigma) ** 2).exp(), math.ceil(3 * sigma) + 0.5)


@disable_autocast()
def resample_axis(tensor: Tensor, axis: int, length: int, kernel: Kernel) -> Tensor:
    """Return a new tensor with `length` along `axis`, -2 or -1. Weights are renormalised at the border."""
    blocks = _build_blocks(tensor.shape[axis], length, kernel, tensor.device, tensor.dtype)
    if len(blocks) == 1:
        return _multiply_along_axis(tensor, axis, blocks[0][1])
    if tensor.requires_grad:
        return _BandedProduct.apply(tensor, axis, length, blocks)
    return _multiply_blocks(tensor, axis, length, blocks)


def _multiply_along_axis(tensor: Tensor, axis: int, matrix: Tensor) -> Tensor:
    return tensor @ matrix.T if axis == -1 else matrix.expand(*tensor.shape[:-2], -1, -1) @ tensor


def _multiply_blocks(tensor: Tensor, axis: int, length: int, blocks: Blocks) -> Tensor:
    result, start = tensor.new_empty(*tensor.shape[:axis], length, *tensor.shape[axis:][1:]), 0
    for input_start, weights in blocks:
        product = _multiply_along_axis(tensor.narrow(axis, input_start, weights.shape[1]), axis, weights)
        result.narrow(axis, start, len(weights)).copy_(product)
        start += len(weights)
    return result


class _BandedProduct(torch.autograd.Function):
    """`_multiply_blocks` and its transpose. Autograd's default backward pass allocates a whole image for each block."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, axis: int, length: int, blocks: Blocks) -> Tensor:
        context.input_shape, context.axis, context.blocks = tensor.shape, axis, blocks
        return _multiply_blocks(tensor, axis, length, blocks)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        result, axis, start = gradient.new_zeros(context.input_shape), context.axis, 0
        for input_start, weights in context.blocks:
            product = _multiply_along_axis(gradient.narrow(axis, start, len(weights)), axis, weights.T)
            result.narrow(axis, input_start, weights.shape[1]).add_(product)
            start += len(weights)
        return result, None, None, None


@lru_cache(256)
@torch.inference_mode(False)  # so that training can use a matrix that was cached in inference mode
def _build_blocks(
    input_length: int, output_length: int, kernel: Kernel, device: torch.device, dtype: torch.dtype
) -> Blocks:
    step, block_length = input_length / output_length, CPU_BLOCK_LENGTH if device.type == "cpu" else GPU_BLOCK_LENGTH
    kernel_scale = max(step, 1)
    reach = kernel.radius * kernel_scale
    row_count = math.ceil(output_length / max(round(max(input_length, output_length) / block_length), 1))
    column_count = min(math.ceil(row_count * step + 2 * reach) + 1, input_length)
    starts = range(0, output_length, row_count)
    input_starts = [min(max(math.floor(start * step - reach), 0), input_length - column_count) for start in starts]
    offsets = [(start + 0.5) * step - 0.5 - first for start, first in zip(starts, input_starts, strict=True)]
    centres = torch.tensor(offsets, device=device)[:, None] + torch.arange(row_count, device=device) * step
    distances = (torch.arange(column_count, device=device) - centres[..., None]).abs_() / kernel_scale
    # The clamp prevents denormal weights, which are slow.
    weights = kernel.compute_weights(distances.clamp(max=kernel.radius)) * (distances < kernel.radius)
    matrices = (weights / weights.sum(2, keepdim=True)).to(dtype)
    return [(x, matrix[: output_length - y]) for x, y, matrix in zip(input_starts, starts, matrices, strict=True)]
