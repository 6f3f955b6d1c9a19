"""Deciding which outputs of a batch are complete, which to write, and which must not be replaced."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError, emit_notice
from ..io.outputs import check_writable, refuse_input_overwrite
from ..io.pictures import write_picture
from .jobs import Job, compute_digest
from .stamps import Stamp, add_fallback_checksum, compute_checksum, read_stamp


class BatchState:
    """The state of a batch's outputs. The constructor raises InputError if the batch as a whole cannot run.

    Args:
        content_paths, output, overwrite: The command's arguments.
        other_inputs: Files and directories besides `content_paths` that the command reads, which are never replaced.
        is_dino_available: Called only if an output was painted without DINOv2, since it may download the model.
    """

    def __init__(
        self,
        jobs: list[Job],
        content_paths: list[Path],
        output: Path,
        overwrite: bool,
        other_inputs: Iterable[Path | None],
        is_dino_available: Callable[[], bool] = lambda: False,
    ) -> None:
        self.jobs, self._overwrite, self._is_dino_available = jobs, overwrite, cache(is_dino_available)
        settings_digests = sorted({str(job.settings_digest) for job in jobs})
        command_digest = compute_digest(settings_digests, [os.path.realpath(path) for path in content_paths])
        # It exists while an --overwrite run is incomplete. Only outputs that are newer than it belong to that run.
        self._marker_path = output / f".mstyle-overwrite-{command_digest}"
        self._needs_marker = overwrite and len(jobs) > 1
        self._overwrite_start_ns: int | None = None
        with suppress(OSError):
            self._overwrite_start_ns = self._marker_path.stat().st_mtime_ns

        self._pending_paths = {job: [path for path in job.outputs if not self._is_complete(job, path)] for job in jobs}
        pending_paths = [path for paths in self._pending_paths.values() for path in paths]
        refuse_input_overwrite(pending_paths, [*{job.source for job in jobs}, *other_inputs])
        self.completed_jobs = {job for job in jobs if not self._pending_paths[job]}
        self.conflicts = {job: message for job in jobs if (message := self._find_conflict(job))}
        if self.conflicts and len(jobs) == 1:
            raise InputError(self.conflicts[jobs[0]])
        check_writable(path for job in jobs if job not in self.conflicts for path in self._pending_paths[job])

    @contextmanager
    def track_run(self) -> Iterator[None]:
        """Let the same --overwrite command resume if the block is interrupted."""
        if self._needs_marker:
            self._marker_path.parent.mkdir(parents=True, exist_ok=True)
            self._marker_path.open("a").close()  # unlike touch(), this keeps the modification time
        yield
        with suppress(OSError):
            self._marker_path.unlink()

    def write_output(self, job: Job, path: Path, image: Tensor, is_fallback: bool = False, **options: Any) -> None:
        """Write one of `job.outputs` unless it is complete. `is_fallback` marks it as painted without DINOv2."""
        if path not in self._pending_paths[job]:
            return
        write_image = partial(write_picture, image=image, **options)
        stamp = Stamp(job.digest or "", job.settings_digest or "")
        if is_fallback and path.suffix.lower() == ".png":
            stamp = add_fallback_checksum(stamp, write_image)
        # The file is checked again, as the user may have edited it since the run started.
        overwrite = self._overwrite or _is_unedited_fallback(job, path)
        write_image(path=path, digest=stamp.serialize(), overwrite=overwrite)

    def _is_complete(self, job: Job, path: Path) -> bool:
        if (stamp := read_stamp(path)) is None or stamp.job_digest != job.digest:
            return False
        start_ns = self._overwrite_start_ns
        if self._overwrite and (start_ns is None or path.stat().st_mtime_ns <= start_ns):
            return False
        if not stamp.fallback_checksum or not self._is_dino_available():
            return True
        if self._overwrite or _is_unedited_fallback(job, path):
            return False
        emit_notice(f"{path} was painted without DINOv2 and edited afterwards, so it is kept. Delete it to repaint it.")
        return True

    def _find_conflict(self, job: Job) -> str | None:
        """Return why an existing file blocks `job`. Results of other settings raise, so that no batch mixes two."""
        if self._overwrite:
            return None
        hint = "Delete it, choose another output, or pass --overwrite."
        for path in filter(os.path.exists, self._pending_paths[job]):
            if (stamp := read_stamp(path)) is None:
                return f"{path} exists and has no record of this job: it was edited, or is another file. {hint}"
            if stamp.job_digest == job.digest:
                continue
            if not stamp.settings_digest:
                return f"{path} exists and was made from another version of {job.source}, or other settings. {hint}"
            if stamp.settings_digest == job.settings_digest:
                return f"{path} exists, but {job.source} has changed since it was made. {hint}"
            raise InputError(
                f"{path} exists and was made with other settings, styles, masks or --one-look photos. "
                "Choose another output, or pass --overwrite."
            )
        return None


def _is_unedited_fallback(job: Job, path: Path) -> bool:
    stamp = read_stamp(path)
    if stamp is None or stamp.job_digest != job.digest or not stamp.fallback_checksum:
        return False
    return stamp.fallback_checksum == compute_checksum(path, stamp)
