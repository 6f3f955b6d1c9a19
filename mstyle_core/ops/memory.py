"""Free-memory checks.

They run before a job, since Linux kills a process that runs out of memory without a message, and Windows thrashes.
"""

import sys

import psutil
import torch

from ..errors import InputError
from .cgroups import apply_cgroup_limits

OUT_OF_MEMORY_HINT = "Scale it down, or close other programs."


def get_free_bytes(device: torch.device) -> float:
    """Return the bytes that can be allocated on `device`, including unused memory in torch's caching allocator."""
    if device.type == "cuda":
        unused_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused_bytes
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).total_memory - torch.xpu.memory_allocated(device)
    if sys.platform == "linux":
        return apply_cgroup_limits(psutil.virtual_memory().available, psutil.swap_memory().free)
    return 2 * psutil.virtual_memory().total  # macOS and Windows add swap as they need it


def add_input_overhead(required_bytes: float) -> float:
    """Return `required_bytes` plus a margin for the inputs and networks that are not on the device yet."""
    return 1.2 * required_bytes + (300 << 20)


def select_device_by_memory(device: torch.device, required_bytes: float) -> torch.device:
    """Return `device` if its free memory exceeds `required_bytes` plus the input overhead, else the CPU."""
    return device if add_input_overhead(required_bytes) < get_free_bytes(device) else torch.device("cpu")


def check_free_memory(device: torch.device, required_bytes: float) -> None:
    if required_bytes > (free_bytes := get_free_bytes(device)):
        hint = OUT_OF_MEMORY_HINT if device.type == "cpu" else "Scale it down, or move it to the CPU."
        raise InputError(
            f"The picture needs {required_bytes / 1e9:.1f} GB, and {free_bytes / 1e9:.1f} GB are free. {hint}"
        )
