"""The locations of the pack's models, styles and example images in ComfyUI."""

import logging
import shutil
from pathlib import Path

import comfy.utils
import folder_paths

from ...mstyle_core.errors import InputError, ModelError
from ...mstyle_core.io.directories import is_picture, list_files
from ...mstyle_core.io.outputs import write_atomically
from ...mstyle_core.models.download import install_model
from ...mstyle_core.models.manifest import MODELS
from ...mstyle_core.style.files import SUFFIX

# Not named "examples": ComfyUI would serve that directory as the templates, in place of workflows/.
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_pictures"
EXAMPLE_STYLES = ("starry-night", "church-at-auvers", "night-cafe", "mona-lisa", "great-wave", "lion")
STYLE_DIRECTORY = "mstyle_styles"
WEIGHT_SUFFIXES = (".safetensors", ".sft", ".pt", ".pth", ".bin")


def register_directories() -> None:
    for name in ("mstyle", "sams", "dinov2", "ipadapter", STYLE_DIRECTORY):
        folder_paths.add_model_folder_path(name, str(Path(folder_paths.models_dir, name)))
    folder_paths.add_model_folder_path(STYLE_DIRECTORY, str(Path(folder_paths.get_output_directory(), STYLE_DIRECTORY)))


def copy_examples() -> None:
    """Copy the examples to the input directory, the only one that Load Image reads. Existing files are kept."""
    input_directory = Path(folder_paths.get_input_directory())
    try:
        for example in (*EXAMPLE_DIRECTORY.glob("*.jpg"), *EXAMPLE_DIRECTORY.glob("*.mp4")):
            if not (target_path := input_directory / f"mstyle-{example.name}").exists():
                with write_atomically(target_path, overwrite=False) as temporary_path:
                    shutil.copyfile(example, temporary_path)
    except (OSError, InputError) as error:
        logging.warning(
            "mstyle could not copy its examples. Load them from %s yourself. (%s)", EXAMPLE_DIRECTORY, error
        )


def list_model_names(model_type: str) -> list[str]:
    """Return the names of the models that download on first use, then those of the installed files."""
    downloadable = [model.name for model in MODELS.values() if model.folder == model_type and model.automatic]
    installed = [name for name in folder_paths.get_filename_list(model_type) if name.lower().endswith(WEIGHT_SUFFIXES)]
    return list(dict.fromkeys(downloadable + installed))


def resolve_model_path(model_type: str, name: str) -> Path:
    if installed_path := folder_paths.get_full_path(model_type, name):
        return Path(installed_path)
    if name not in MODELS:
        raise ModelError(f"{name} is not in models/{model_type}. Put it there, or choose another.")
    progress_bar = comfy.utils.ProgressBar(1)
    return install_model(MODELS[name], Path(folder_paths.get_folder_paths(model_type)[0]), progress_bar.update_absolute)


def list_style_paths() -> dict[str, Path]:
    """Return every path that Load Style may open, by name: saved styles and image directories, then examples."""
    choices: dict[str, Path] = {}
    for index, directory in enumerate(map(Path, folder_paths.get_folder_paths(STYLE_DIRECTORY)), 1):
        files = [file.relative_to(directory) for file in list_files(directory)]
        names = {file.as_posix() for file in files if file.suffix.lower() == SUFFIX}
        names |= {file.parts[0] for file in files if is_picture(file) and len(file.parts) > 1}
        choices |= {f"{name} ({index})" if name in choices else name: directory / name for name in names}
    examples = {f"example: {name}": EXAMPLE_DIRECTORY / f"{name}.jpg" for name in EXAMPLE_STYLES}
    return dict(sorted(choices.items())) | examples
