"""Size arithmetic, and resizing of images and masks."""

import math

import torch.nn.functional as F
from torch import Tensor

from .separable import CUBIC, TRIANGLE, Kernel, resample_axis

Size = tuple[int, int]  # height, width

MASK_ROUNDING_TOLERANCE = 1e-5


def get_size(tensor: Tensor) -> Size:
    return tensor.shape[-2], tensor.shape[-1]


def scale_size(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def limit_size(size: Size, long_side: int) -> Size:
    return scale_size(size, min(1, long_side / max(size)))


def enlarge_size(size: Size, long_side: int) -> Size:
    return scale_size(size, max(1, long_side / max(size)))


def scale_to_area(size: Size, area: float, min_side: int = 1) -> Size:
    height, width = scale_size(size, math.sqrt(area / math.prod(size)))
    return max(height, min_side), max(width, min_side)


def resize_bicubic(tensor: Tensor, size: Size) -> Tensor:
    """Return `tensor` at `size`, antialiased. Values can overshoot the input's range slightly."""
    return _resample_to_size(tensor, size, CUBIC)


def resize_bilinear(tensor: Tensor, size: Size) -> Tensor:
    """Return `tensor` at `size`, antialiased. Values overshoot the input's range by at most a rounding error."""
    is_enlarged = get_size(tensor) != size and size[0] >= tensor.shape[-2] and size[1] >= tensor.shape[-1]
    if is_enlarged and not tensor.requires_grad:  # the backward pass of `interpolate` is not deterministic on CUDA
        return F.interpolate(tensor, size, mode="bilinear")
    return _resample_to_size(tensor, size, TRIANGLE)


def resize_mask(mask: Tensor, size: Size) -> Tensor:
    """Return the B×C×h×w `mask` at `size`, in 0..1. Fully covered pixels are exactly 1, so `1 - mask` is exactly 0."""
    if get_size(mask) == size:
        return mask
    resized = resize_bilinear(mask, size)
    return resized.masked_fill_(resized > 1 - MASK_ROUNDING_TOLERANCE, 1)


def _resample_to_size(tensor: Tensor, size: Size, kernel: Kernel) -> Tensor:
    """Return `tensor` at `size`. The vertical pass is the faster one, so it runs on the larger tensor."""
    for axis in (-2, -1) if size[0] < tensor.shape[-2] else (-1, -2):
        if size[axis] != tensor.shape[axis]:
            tensor = resample_axis(tensor, axis, size[axis], kernel)
    return tensor


def resize_to_coarse(image: Tensor, max_side: int) -> Tensor:
    """Return `image` in 0..1 at half its size, with a long side of at most `max_side` pixels."""
    return resize_bicubic(image, limit_size(scale_size(get_size(image), 0.5), max_side)).clamp(0, 1)


def resize_height(maps: Tensor, image: Tensor) -> Tensor:
    """Return `maps` at the height of `image`. `resize_strip` then widens one strip at a time, which saves memory."""
    return resize_bilinear(maps, (image.shape[-2], maps.shape[-1]))


def resize_strip(maps: Tensor, rows: slice, image: Tensor) -> Tensor:
    """Return the `rows` of `maps`, a result of `resize_height`, at the width of `image`."""
    return resize_bilinear(maps[:, :, rows], (rows.stop - rows.start, image.shape[-1]))


def average_pool(tensor: Tensor, side: int) -> Tensor:
    """Return the means of `side`×`side` blocks. Partial blocks at the border form an extra row or column."""
    return F.avg_pool2d(tensor, side, ceil_mode=True)


def upsample_twice(tensor: Tensor, size: Size) -> Tensor:
    """Return `tensor` upsampled by 2 and cropped to `size`. Resizing to an odd size would misalign the far border."""
    return resize_bilinear(tensor, scale_size(get_size(tensor), 2))[..., : size[0], : size[1]]


def pad_to(tensor: Tensor, size: Size) -> Tensor:
    """Return `tensor` with its last row and column replicated until it is at least `size`."""
    right, bottom = max(0, size[1] - tensor.shape[-1]), max(0, size[0] - tensor.shape[-2])
    return F.pad(tensor, (0, right, 0, bottom), "replicate") if right or bottom else tensor
