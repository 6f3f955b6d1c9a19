"""Image files in ComfyUI's input, output and temp directories, by the names that loader widgets hold."""

from collections.abc import Iterator
from pathlib import Path

import folder_paths
from torch import Tensor

from ...mstyle_core.errors import InputError
from ...mstyle_core.io.directories import is_picture
from ...mstyle_core.io.mask_edits import ImageLayers, is_mask_edit, read_layers
from .convert import append_alpha, export_image


def list_image_names() -> list[str]:
    return sorted(path.name for path in Path(folder_paths.get_input_directory()).glob("*") if _is_input_image(path))


def resolve_image_path(name: str) -> Path:
    """Resolve `name`, which is relative to the input directory unless it ends in ` [output]` or ` [temp]`."""
    relative_name, directory = folder_paths.annotated_filepath(name)
    directory = directory or folder_paths.get_input_directory()
    if not folder_paths.is_within_directory(directory, str(path := Path(directory, relative_name))):
        raise InputError(f"{name!r} is outside ComfyUI's input, output and temp directories. Upload the file instead.")
    return path


def require_image_path(name: str) -> Path:
    if not (path := resolve_image_path(name)).is_file():
        raise InputError(f"The image file {name!r} does not exist. Upload it again, or choose another.")
    return path


def load_layers(name: str, source_name: str = "", *, upright: bool = True) -> ImageLayers:
    path = require_image_path(name)
    source_path = resolve_image_path(source_name) if source_name and is_mask_edit(path) else None
    return read_layers(path, source_path, _iterate_candidates(), upright=upright)


def convert_to_image(layers: ImageLayers) -> Tensor:
    """Return an IMAGE, which has a fourth channel if `layers` has alpha."""
    return export_image(layers.image if layers.alpha is None else append_alpha(layers.image, layers.alpha))


def _iterate_candidates() -> Iterator[Path]:
    """Yield the input directory's images, newest first. As a generator, it scans only if a search is needed."""
    paths = filter(_is_input_image, Path(folder_paths.get_input_directory()).rglob("*"))
    yield from sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True)


def _is_input_image(path: Path) -> bool:
    input_directory = folder_paths.get_input_directory()
    return is_picture(path) and path.is_file() and folder_paths.is_within_directory(input_directory, str(path))
