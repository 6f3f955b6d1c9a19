"""Device capabilities and chunk sizes."""

import math
from contextlib import AbstractContextManager

import torch
from torch import Tensor

CPU_CHUNK_BYTES = 6 << 20  # bytes; a chunk of this size stays in the cache, and its memory is reused
GPU_CHUNK_BYTES = 48 << 20


def detect_accelerator() -> str | None:
    """Return the available GPU's device type, or None. ComfyUI allows torch versions without `torch.accelerator`."""
    return next(
        (device_type for device_type in ("cuda", "mps", "xpu") if getattr(torch, device_type).is_available()), None
    )


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8 and torch.version.hip is None
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def enable_cpu_bfloat16(device: torch.device) -> AbstractContextManager:
    """Return a context that enables autocast on a CPU with fast bfloat16. A GPU is fast enough in float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and has_fast_bfloat16(device))


def get_chunk_bytes(device: torch.device) -> int:
    """Return the size in bytes of the largest tensor in one chunk of a chunked computation."""
    return CPU_CHUNK_BYTES if device.type == "cpu" else GPU_CHUNK_BYTES


def split_rows(images: Tensor) -> list[slice]:
    """Return row slices that split the B×C×H×W `images` into about equal chunks. A small image is one chunk."""
    height = images.shape[2]
    chunk_count = (
        1 if images.nbytes <= 2 * CPU_CHUNK_BYTES else math.ceil(images.nbytes / get_chunk_bytes(images.device))
    )
    rows_per_chunk = max(32, math.ceil(height / chunk_count))
    return [slice(top, min(top + rows_per_chunk, height)) for top in range(0, height, rows_per_chunk)]
