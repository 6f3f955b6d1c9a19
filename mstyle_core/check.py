"""Comparison of a device with the CPU, and a check of the redraw with real weights."""

import platform
import time
from dataclasses import replace
from importlib import metadata
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

from .ops.filters import gaussian_blur
from .ops.resizing import get_size
from .pipeline import paint
from .scores import score
from .sheets import create_sheet
from .stages.redraw.diffusers_painter import DiffusersPainter
from .stages.redraw.stage import redraw
from .stages.subject.band import edge_band
from .stages.subject.stage import find_subject

DENOISE_STRENGTHS = (0.2, 0.35, 0.5)
# Another precision moves individual strokes, as another seed does. These tolerances allow for that.
MAX_COLOUR_DIFFERENCE, MAX_GRAM_RATIO = 8, 1.5


class PaintMeasurement(NamedTuple):
    picture: Tensor  # on the CPU
    seconds: float
    peak_bytes: int


class Difference(NamedTuple):
    levels: float  # mean absolute difference of the low frequencies, in 8-bit levels
    gram_ratio: float  # of the Gram losses; above 1, the device's output is further from the style

    @property
    def is_within_tolerance(self) -> bool:
        return self.levels <= MAX_COLOUR_DIFFERENCE and 1 / MAX_GRAM_RATIO <= self.gram_ratio <= MAX_GRAM_RATIO


def collect_versions(device: torch.device) -> dict[str, str]:
    versions = {"System": platform.platform(), "Python": platform.python_version()}
    versions |= {
        package.name: package.version
        for name in ("mstyle", "transformers")
        for package in metadata.distributions(name=name)
    }
    has_name = device.type in ("cuda", "xpu")
    name = getattr(torch, device.type).get_device_name(device) if has_name else platform.machine()
    return versions | {"torch": torch.__version__, "Device": f"{device} ({name})"}


def measure_paint(content: Tensor, style_image: Tensor, device: torch.device) -> PaintMeasurement:
    memory_samples, start = [0], time.perf_counter()
    output = paint(
        content.to(device), style_image, on_step=lambda: memory_samples.append(_get_used_bytes(device))
    ).cpu()
    return PaintMeasurement(output, time.perf_counter() - start, max(memory_samples))


def _get_used_bytes(device: torch.device) -> int:
    if device.type in ("cuda", "xpu"):
        return getattr(torch, device.type).max_memory_allocated(device)
    return torch.mps.driver_allocated_memory() if device.type == "mps" else psutil.Process().memory_info().rss


def measure_difference(output: Tensor, reference: Tensor, style_image: Tensor) -> Difference:
    if not output.isfinite().all():
        return Difference(torch.nan, torch.nan)
    levels = 255 * gaussian_blur(output - reference, max(get_size(output)) / 50).abs().mean()
    actual_loss, expected_loss = (score(image, reference, style_image)[0].gram_loss for image in (output, reference))
    return Difference(float(levels), actual_loss / expected_loss)


def create_redraw_sheet(content: Tensor, stylised: Tensor, painter: DiffusersPainter, resolution: int) -> Tensor:
    """Return a sheet of `stylised`, followed by its subject's edge redrawn at each of DENOISE_STRENGTHS."""
    band, images = edge_band(find_subject(content)), [stylised]
    for denoise in DENOISE_STRENGTHS:
        configured_painter = replace(painter, sampling=replace(painter.sampling, denoise=denoise))
        images.append(redraw(stylised, band, painter=configured_painter, resolution=resolution))
    return create_sheet(images, ["before", *(f"denoise {denoise}" for denoise in DENOISE_STRENGTHS)], len(images))
