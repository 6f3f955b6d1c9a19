"""Mapping input files to output paths, with no omissions, duplicates or collisions."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image

from ..errors import InputError, emit_notice
from ..io.directories import VIDEO_SUFFIXES, WRITABLE_SUFFIXES, format_name_list, list_pictures
from ..io.pictures import read_digest
from ..io.tensors import compute_sha256


@dataclass(frozen=True)
class Job:
    source: Path
    destination: Path
    variant: str = ""
    settings_digest: str | None = None
    variation_paths: tuple[Path, ...] = ()  # if set, `destination` is their contact sheet

    @cached_property
    def digest(self) -> str | None:
        """The hash stored in an output, by which a later run distinguishes it from another file of the same name."""
        return self.settings_digest and compute_digest(self.settings_digest, self.source)

    @property
    def outputs(self) -> tuple[Path, ...]:
        return *self.variation_paths, self.destination

    def expand_variations(self, first_seed: int, count: int) -> "Job":
        def append_to_stem(suffix: str) -> Path:
            return self.destination.with_stem(f"{self.destination.stem}-{suffix}")

        variation_paths = tuple(append_to_stem(f"seed{seed}") for seed in range(first_seed, first_seed + count))
        return replace(self, destination=append_to_stem("sheet"), variation_paths=variation_paths)


def compute_digest(*values: Any) -> str:
    """Return a hash of `values`. The path of a file or an image directory is hashed by its content."""
    return hashlib.sha256(json.dumps(values, default=hash_content).encode()).hexdigest()[:32]


def hash_content(value: Any) -> Any:
    if not isinstance(value, Path):
        return str(value)
    try:
        return list(map(hash_content, list_pictures(value))) if value.is_dir() else compute_sha256(value)
    except OSError:  # it is reported where it is read
        return str(value)


def find_content_files(inputs: list[Path], output: Path) -> dict[Path, Path]:
    """Return a map from each content file to its path relative to its input directory."""
    relative_paths = {}
    for source in inputs:
        if not source.exists():
            raise InputError(f"There is no file or folder at {source}. Check the path.")
        if source.is_file():
            if source.suffix.lower() in VIDEO_SUFFIXES:
                raise InputError(f"{source} is a video. Paint it with `mstyle video`.")
            relative_paths[source] = Path(source.name)
            continue
        if not (paths := _exclude_previous_outputs(list_pictures(source), output)):
            raise InputError(f"There are no pictures in {source}. Check the path.")
        relative_paths |= {path: path.relative_to(source) for path in paths}
    return relative_paths


def _exclude_previous_outputs(paths: list[Path], output: Path) -> list[Path]:
    """Return `paths` without the outputs of earlier runs. If all are outputs, return those outside `output`."""
    previous_outputs = set(filter(read_digest, paths))
    external_outputs = sorted(path for path in previous_outputs if not path.resolve().is_relative_to(output.resolve()))
    if len(previous_outputs) == len(paths):
        return external_outputs
    if external_outputs:
        emit_notice(
            f"Left out {format_name_list(external_outputs)}: results of an earlier run. To paint them, name the files."
        )
    return [path for path in paths if path not in previous_outputs]


def plan_jobs(content_files: Mapping[Path, Path], output: Path, digests: Mapping[str, str]) -> list[Job]:
    """Return a job for each variant and content file. `output` is a file if it has an image extension.

    In a directory, a.jpg maps to a.png, or to a.jpg.png if there is also an a.webp. Multiple variants each get a
    subdirectory.
    """
    if output.suffix.lower() in WRITABLE_SUFFIXES and not output.is_dir():
        if (count := len(content_files) * len(digests)) > 1:
            raise InputError(f"{count} pictures cannot all go to {output}. Name a folder.")
        return [Job(next(iter(content_files)), output, next(iter(digests)))]
    has_file_suffix = output.suffix.lower() in {*Image.registered_extensions(), *VIDEO_SUFFIXES, ".exr", ".jxl", ".svg"}
    if output.is_file() or (has_file_suffix and not output.is_dir()):
        raise InputError(f"{output} is not a kind of picture that mstyle saves. Name a folder, or a .png or .jpg file.")
    stem_counts = Counter(str(name.with_suffix("")).casefold() for name in content_files.values())
    output_names = {
        source: f"{name if stem_counts[str(name.with_suffix('')).casefold()] > 1 else name.with_suffix('')}.png"
        for source, name in content_files.items()
    }
    jobs = [
        Job(source, output / (variant if len(digests) > 1 else "") / name, variant, digest)
        for variant, digest in digests.items()
        for source, name in output_names.items()
    ]
    jobs_by_destination: dict[str, Job] = {}
    for job in jobs:
        if (other_job := jobs_by_destination.setdefault(str(job.destination).casefold(), job)) != job:
            raise InputError(
                f"{other_job.source} and {job.source} would both be saved as {job.destination}. Rename one."
            )
    return jobs
