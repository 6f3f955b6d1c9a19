"""Isolation from the caller's autograd, autocast and random state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def disable_autocast() -> Iterator[None]:
    """Disable autocast on every device, since the filters and statistics need float32."""
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def disable_grad_and_autocast() -> Iterator[None]:
    with torch.no_grad(), disable_autocast():
        yield


@contextmanager
def enable_autograd_tensors() -> Iterator[None]:
    """Leave inference mode, as autograd cannot save the tensors that it creates. Gradients stay off until enabled."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def create_generator(seed: int) -> torch.Generator:
    """Return a seeded CPU generator, so that a seed gives the same output on every device."""
    return torch.Generator().manual_seed(seed % 2**64)
