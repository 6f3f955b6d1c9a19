"""Copying a style run's results into ComfyUI's model directories."""

import filecmp
import shutil
from pathlib import Path
from typing import NamedTuple

from ..errors import TrainingError
from ..io.outputs import write_atomically
from .recipes import StyleRecipe


class Copy(NamedTuple):
    source: Path
    target: Path
    overwrite: bool


def plan_install(name: str, comfyui: Path | None, run_directory: Path, recipe: StyleRecipe) -> list[Copy]:
    """Return the copies to make. Call it before training, so that a name conflict fails early.

    Only an earlier output of the same run may be overwritten.
    """
    if comfyui is None:
        raise TrainingError("There is no ComfyUI to install into. Name its folder with --comfyui.")
    if Path(name).name != name:
        raise TrainingError(f"{name!r} is a path. Give --install a plain name, such as baroque.")
    file_name = name.removesuffix(".safetensors") + ".safetensors"
    outputs = [("lora", "loras")] * recipe.lora + [("adapter", "ipadapter")] * recipe.tokens
    copies = {
        run_directory / f"{stem}.safetensors": comfyui / "models" / model_type / file_name
        for stem, model_type in outputs
    }
    for source, target in copies.items():
        if target.exists() and not (source.exists() and filecmp.cmp(source, target, shallow=False)):
            raise TrainingError(f"{target} exists. Give --install another name.")
    return [Copy(source, target, target.exists()) for source, target in copies.items()]


def install_results(copies: list[Copy]) -> None:
    for source, target, overwrite in copies:
        with write_atomically(target, overwrite) as temporary_path:
            shutil.copyfile(source, temporary_path)
