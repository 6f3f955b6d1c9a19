"""The common training loop: multiple processes, progress, sample sheets and exact resumption."""

import json
import os
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm.auto import tqdm

from ..errors import TrainingError
from ..io.pictures import write_picture
from ..io.tensors import check_format, create_header, read_metadata, read_tensors, write_tensors
from .muon import Muon
from .recipes import Schedule

CHECKPOINT_FILE = "checkpoint.safetensors"
SAMPLE_DIRECTORY = "samples"
MAX_SKIPPED_STEPS = 20
SAVE_EVERY = 200
MAX_GRADIENT_NORM = 5.0


class Task(nn.Module, ABC):
    """A model with its losses. The parameters that require gradients are trained."""

    @abstractmethod
    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        """Return the weighted scalar losses by name."""

    @abstractmethod
    def export_weights(self, output_directory: Path) -> None: ...

    def render_sample_sheet(self) -> Tensor | None:
        return None


def run_training(
    task: Task,
    data: Dataset[tuple[Tensor, ...]],
    schedule: Schedule,
    output_directory: Path,
    save_every: int = SAVE_EVERY,
    accelerator: Accelerator | None = None,
) -> None:
    """Train up to `schedule.steps`, resuming from the checkpoint in `output_directory` if there is one."""
    accelerator = accelerator or Accelerator()
    check_run_directory(output_directory, schedule)
    task.to(accelerator.device)
    weights = {name: weight for name, weight in task.named_parameters() if weight.requires_grad}
    optimiser = (Muon if schedule.optimiser == "muon" else torch.optim.Adam)(weights.values(), schedule.learning_rate)
    checkpoint_path = output_directory / CHECKPOINT_FILE
    start_step = _load_checkpoint(checkpoint_path, weights, optimiser, accelerator) if checkpoint_path.exists() else 0
    wrapped, optimiser = accelerator.prepare(task, optimiser)
    process_count, rank = accelerator.num_processes, accelerator.process_index
    sample_indices = range(
        start_step * schedule.batch * process_count + rank,
        schedule.steps * schedule.batch * process_count,
        process_count,
    )
    worker_count = min((os.cpu_count() or 1) // process_count, schedule.batch + 3) * (accelerator.device.type == "cuda")
    batches = DataLoader(data, schedule.batch, sampler=sample_indices, num_workers=worker_count)
    progress_bar = tqdm(
        batches, initial=start_step, total=schedule.steps, disable=not accelerator.is_main_process, mininterval=1
    )
    skipped_steps, average_losses = 0, dict[str, float]()
    for step, batch in enumerate(progress_bar, start_step + 1):
        torch.manual_seed(hash((schedule.seed, step, rank)))  # dropout must not depend on where the run began
        optimiser.param_groups[0]["lr"] = _compute_learning_rate(schedule, step)
        optimiser.zero_grad()
        losses = wrapped(*(tensor.to(accelerator.device) for tensor in batch))
        total = torch.stack(list(losses.values())).sum()
        accelerator.backward(total)
        # Summed over the processes, so that all of them skip the same steps.
        if accelerator.reduce(
            total.detach() + accelerator.clip_grad_norm_(weights.values(), MAX_GRADIENT_NORM)
        ).isfinite():
            optimiser.step()
            skipped_steps = 0
            average_losses = {k: 0.98 * average_losses.get(k, v.item()) + 0.02 * v.item() for k, v in losses.items()}
            progress_bar.set_postfix(average_losses, refresh=False)
        elif (skipped_steps := skipped_steps + 1) >= MAX_SKIPPED_STEPS:
            raise TrainingError(f"The loss was not finite for {skipped_steps} steps in a row. Lower the learning rate.")
        elif accelerator.scaler:
            accelerator.scaler.update()
        if (step % save_every == 0 or step == schedule.steps) and accelerator.is_main_process:
            check_run_directory(output_directory, schedule)  # another run may have started here meanwhile
            _save_checkpoint(checkpoint_path, weights, optimiser, schedule, step, accelerator)
            task.export_weights(output_directory)
            with torch.no_grad(), accelerator.autocast():
                if (sheet := task.render_sample_sheet()) is not None:
                    write_picture(
                        output_directory / SAMPLE_DIRECTORY / f"{step:07}.jpg", sheet.float().nan_to_num().clamp(0, 1)
                    )
    if start_step >= schedule.steps and accelerator.is_main_process:  # if killed between checkpoint and export
        task.export_weights(output_directory)
    accelerator.wait_for_everyone()


def check_run_directory(output_directory: Path, schedule: Schedule) -> None:
    """Raise TrainingError if this run would overwrite the models in `output_directory` and not resume them."""
    if not (path := output_directory / CHECKPOINT_FILE).exists():
        if model := next(output_directory.glob("*.safetensors"), None):
            raise TrainingError(f"{model} exists, with no checkpoint to resume from. Choose another output folder.")
        return
    metadata = read_metadata(path)
    check_format(path, metadata, "mstyle-training")
    stored, requested = json.loads(metadata["settings"]), _get_fixed_settings(schedule)
    changed = [key for key in stored if stored[key] != requested.get(key)]
    if "fingerprint" in changed:
        raise TrainingError(f"{path} was trained on other pictures. Give the same ones, or choose another folder.")
    if changed:
        raise TrainingError(f"{path} was trained with other settings ({', '.join(changed)}). Choose another folder.")


def _compute_learning_rate(schedule: Schedule, step: int) -> float:
    if schedule.optimiser == "adam":
        return schedule.learning_rate / (1 + 5e-5 * step)
    return schedule.learning_rate * min(step / 20, 1, 2 * (1 - (step - 1) / schedule.steps))


def _get_fixed_settings(schedule: Schedule) -> dict[str, object]:
    """Return the settings that must be unchanged on resumption, as they read back from JSON."""
    adjustable = ("steps", "learning_rate", "checkpointing")
    return json.loads(json.dumps({key: value for key, value in asdict(schedule).items() if key not in adjustable}))


def _save_checkpoint(
    path: Path,
    weights: dict[str, nn.Parameter],
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    step: int,
    accelerator: Accelerator,
) -> None:
    tensors: dict[str, Tensor] = {f"weight/{name}": weight for name, weight in weights.items()}
    for name, weight in weights.items():
        tensors |= {f"{state_key}/{name}": value for state_key, value in optimiser.state[weight].items()}
    metadata = create_header("mstyle-training", step=step, settings=json.dumps(_get_fixed_settings(schedule)))
    if accelerator.scaler:
        metadata["scaler"] = json.dumps(accelerator.scaler.state_dict())
    write_tensors(path, tensors, metadata)


def _load_checkpoint(
    path: Path, weights: dict[str, nn.Parameter], optimiser: torch.optim.Optimizer, accelerator: Accelerator
) -> int:
    """Restore the weights, the optimiser and the gradient scaler. Return the number of completed steps."""
    tensors, metadata = read_tensors(path)
    parameter_indices = {name: index for index, name in enumerate(weights)}
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        state_key, name = key.split("/")
        if state_key == "weight":
            weights[name].data.copy_(value)
        else:
            state.setdefault(parameter_indices[name], {})[state_key] = value.clone()
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    if accelerator.scaler and "scaler" in metadata:
        accelerator.scaler.load_state_dict(json.loads(metadata["scaler"]))
    return int(metadata["step"])
