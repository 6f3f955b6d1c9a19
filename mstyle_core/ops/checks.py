"""Validation and pairing of input batches: B×3×H×W images in 0..1, and B×1×H×W masks."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, emit_notice
from ..settings import MAX_FRAMES, MAX_PIXELS
from .resizing import Size, get_size


def validate_image(name: str, tensor: Tensor, channels: int = 3) -> Tensor:
    """Return `tensor` as contiguous float32, or raise an InputError that refers to it as `name`."""
    if not isinstance(tensor, Tensor):
        raise InputError(
            f"The {name} is a {type(tensor).__name__}; it must be a tensor, like read_picture(path).image."
        )
    if tensor.ndim != 4 or tensor.shape[1] != channels or not tensor.numel():
        raise InputError(f"The {name} has shape {tuple(tensor.shape)}; it must be B×{channels}×H×W.")
    if channels == 3 and not tensor.is_floating_point():
        raise InputError(f"The {name} is {tensor.dtype}; it must be floats in 0..1. Divide bytes by 255.")
    check_pixels(f"The {name}", get_size(tensor))
    tensor = tensor.float().contiguous()  # rounding, and so the strokes, must not depend on the caller's layout
    if not tensor.sum().isfinite():
        raise InputError(f"The {name} has NaN or infinite pixels. Check the step that made it.")
    if channels == 3:
        check_levels(name, tensor)
    return tensor


def check_levels(name: str, tensor: Tensor) -> None:
    """Raise InputError if values are far outside 0..1. The overshoot of resizing and sharpening is allowed."""
    low, high = map(float, tensor.aminmax())
    if low < -0.5 or high > 2:
        hint = "Divide it by 255." if high > 2 and low >= 0 else "Scale it to that range."
        raise InputError(f"The {name} has values from {low:.3g} to {high:.3g}; they must be in 0..1. {hint}")


def validate_mask(name: str, mask: Tensor | None, image: Tensor | None = None) -> Tensor | None:
    """Return the B×1×h×w `mask` clamped to 0..1. Emit a notice if its aspect ratio differs from that of `image`."""
    if mask is None:
        return None
    mask = validate_image(name, mask, 1).clamp(0, 1)
    if image is not None and not have_same_aspect_ratio(mask, image) and mask.min() < mask.max():
        emit_notice(
            f"The {name} is {format_size(get_size(mask))} and the picture is {format_size(get_size(image))}, "
            "so it was stretched to fit. Check that it was made for this picture."
        )
    return mask


def have_same_aspect_ratio(a: Tensor, b: Tensor) -> bool:
    """Return whether the aspect ratios agree to within 2%, plus the rounding error of the shortest side."""
    (a_height, a_width), (b_height, b_width) = get_size(a), get_size(b)
    log_ratio = abs(math.log(a_width / a_height * b_height / b_width))
    return log_ratio < 0.02 + 1 / min(a_height, a_width, b_height, b_width)


def format_size(size: Size) -> str:
    """Return `size` as width×height."""
    return f"{size[1]}×{size[0]}"


def check_pixels(label: str, size: Size) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise InputError(
            f"{label} is {format_size(size)}; the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down."
        )


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"The video has {count:,} frames or more; the limit is {MAX_FRAMES:,}. Split it.")


def zip_batches(**batches: Tensor | Sequence[Any] | None) -> list[tuple[Any, ...]]:
    """Return one tuple for each batch index. Tensors keep their batch axis, and a batch of 1 is broadcast."""
    counts = {name: len(batch) for name, batch in batches.items() if batch is not None}
    batch_size = max(counts.values())
    if any(count not in (1, batch_size) for count in counts.values()):
        description = " and ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count > 1)
        raise InputError(f"Got {description}. Give the same number of each, or one to serve all.")
    items = [[None] if b is None else b.split(1) if isinstance(b, Tensor) else b for b in batches.values()]
    return [tuple(batch[i % len(batch)] for batch in items) for i in range(batch_size)]


def concatenate_batch(images: Sequence[Tensor]) -> Tensor:
    """Return `images` as one contiguous batch. A single image, which can be very large, is not copied."""
    return (images[0] if len(images) == 1 else torch.cat(list(images))).contiguous()
