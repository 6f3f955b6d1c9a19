"""Training code common to the networks distilled from VGG-16."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from .data import Crops, Samples
from .loop import Task, run_training
from .pictures import compute_fingerprint
from .recipes import Schedule


def compute_relative_error(prediction: Tensor, target: Tensor, epsilon: float) -> Tensor:
    """Return the MSE relative to each crop's variance plus `epsilon`, so low-contrast crops count too."""
    return ((prediction - target).square().mean((1, 2, 3)) / (target.var((2, 3)).mean(1) + epsilon)).mean()


def distil_network(
    create_task: Callable[[Samples], Task],
    image_paths: list[Path],
    output_directory: Path,
    schedule: Schedule,
    short_sides: tuple[int, int],
) -> Path:
    """Train on both plain and colour-augmented crops, and return the path of the weights."""
    schedule = replace(schedule, fingerprint=compute_fingerprint(image_paths))
    torch.manual_seed(schedule.seed)
    samples = Samples(
        *(
            Crops(image_paths, schedule.crop, short_sides, f"{schedule.seed} {augment}", augment)
            for augment in (False, True)
        )
    )
    run_training(create_task(samples), samples, schedule, output_directory)
    return output_directory / "model.safetensors"
