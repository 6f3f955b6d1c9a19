"""Helpers shared by the speed benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor

import mstyle_core as ms
from mstyle_core.ops.resizing import Size, resize_bicubic

EXAMPLES = Path(__file__).parents[1] / "example_pictures"


def load_example(name: str, size: Size, device: str = "cpu") -> Tensor:
    return resize_bicubic(ms.read_picture(EXAMPLES / f"{name}.jpg").image, size).clamp_(0, 1).to(device)


def measure_seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure_interleaved(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Return each job's median time in seconds. The jobs are interleaved, so that system load affects all equally."""
    times = [[measure_seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(statistics.median, zip(*times, strict=True)), strict=True))


def print_row(cells: Iterable[object]) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
