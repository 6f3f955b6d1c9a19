"""Running a batch of jobs, in a single process or as one process of `accelerate launch`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import typer
from tqdm.auto import tqdm

from ..errors import InputError, ModelError
from ..io.outputs import DISK_FULL_ERRNOS
from ..ops.devices import detect_accelerator
from ..ops.memory import OUT_OF_MEMORY_HINT
from ..settings import PROCESS_TIMEOUT
from .jobs import Job
from .resume import BatchState


def _get_distributed_state() -> Any:
    """Return accelerate's state, or None for a single process. No tensors are exchanged, so the backend is the CPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return None
    from accelerate import PartialState

    return PartialState(cpu=True, timeout=PROCESS_TIMEOUT)


def select_device(name: str | None) -> torch.device:
    default_device = torch.device("cpu")
    if device_type := detect_accelerator():
        state = _get_distributed_state()
        default_device = torch.device(
            device_type, state.local_process_index % getattr(torch, device_type).device_count() if state else 0
        )
    try:
        return torch.empty(0, device=name or default_device).device
    except (RuntimeError, AssertionError) as error:
        raise typer.BadParameter(f"{name} cannot be used ({error}). Try cpu.", param_hint="--device") from error


def _run_job(process_job: Callable[[Job], None], job: Job) -> None:
    """Call `process_job`, and re-raise as InputError any error that affects only this job."""
    try:
        process_job(job)
    except (InputError, ModelError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
            raise
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error):
            raise InputError(f"There is not enough memory for the picture. {OUT_OF_MEMORY_HINT}") from error
        raise InputError(f"{type(error).__name__}: {error}") from error


def run_jobs(batch: BatchState, process_job: Callable[[Job], None]) -> None:
    """Run all pending jobs, continuing after an InputError. Raise InputError at the end if any job failed."""
    with batch.track_run():
        failure_count = _run_pending_jobs(batch, process_job)
    if failure_count:
        raise InputError(f"{failure_count} of {len(batch.jobs)} pictures were skipped, for the reasons above.")


def _run_pending_jobs(batch: BatchState, process_job: Callable[[Job], None]) -> int:
    """Run this process's jobs, conflicts first so that they are reported at once. Return the total failure count."""
    jobs, state, failure_count = batch.jobs, _get_distributed_state(), 0
    assigned_jobs = jobs[state.process_index :: state.num_processes] if state else jobs
    pending_jobs = sorted(
        (job for job in assigned_jobs if job not in batch.completed_jobs), key=lambda job: job not in batch.conflicts
    )
    if completed_count := len(assigned_jobs) - len(pending_jobs):
        print(f"{completed_count} of {len(assigned_jobs)} pictures were done already.", file=sys.stderr)
    for job in tqdm(
        pending_jobs, initial=completed_count, total=len(assigned_jobs), disable=len(jobs) == 1, unit="picture"
    ):
        try:
            if job in batch.conflicts:
                raise InputError(batch.conflicts[job])
            _run_job(process_job, job)
            tqdm.write("\n".join(map(str, job.outputs)))
        except InputError as error:
            if len(jobs) == 1:
                raise
            failure_count += 1
            tqdm.write(f"Skipped {job.source}: {error}", sys.stderr)
    if state:  # wait for all processes before raising, or the launcher would terminate the others
        from accelerate.utils import gather_object

        failure_count = sum(gather_object([failure_count]))
        state.destroy_process_group()
    return failure_count
