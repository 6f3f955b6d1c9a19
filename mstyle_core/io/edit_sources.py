"""Matching a file that ComfyUI's mask editor saved to the source image that it was drawn on.

The editor keeps no reference to the source, and discards its profile, its orientation and its separate alpha.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from torch import Tensor

from ..errors import InputError
from ..ops.layers import flatten_alpha
from ..ops.orientation import IDENTITY, ORIENTATIONS, apply_orientation, invert_orientation
from ..ops.resizing import get_size
from .pictures import Picture, convert_to_tensor, read_picture

# Limits on the mean absolute error. With a preview format set, ComfyUI passes the editor a lossy copy.
SEARCH_TOLERANCE, KNOWN_SOURCE_TOLERANCE, MEAN_COLOUR_TOLERANCE = 1 / 255, 4 / 255, 6 / 255
SAMPLE_SIDE = 192
_READ_ERRORS = (InputError, OSError, ValueError, SyntaxError, Image.DecompressionBombError)


@dataclass(frozen=True)
class EditSource:
    image_file: Picture
    file_orientation: int  # maps the image that the editor opened to `image_file`
    editor_orientation: int  # maps the image that the editor opened to the image that it saved
    is_alpha_merged: bool  # the editor opened with the source's transparency as its mask

    def align_to_edit(self, layer: Tensor) -> NDArray[Any]:
        """Return a `layer` of `image_file` in the orientation of the saved edit."""
        opened = apply_orientation(layer.numpy(), invert_orientation(self.file_orientation))
        return apply_orientation(opened, self.editor_orientation)


def render_editor_image(image_file: Picture) -> Tensor:
    """Return the image that mstyle opens in the editor: upright, sRGB and opaque, so the mask starts empty."""
    return flatten_alpha(image_file.image, image_file.alpha)


def match_known_source(edit: Picture, path: Path) -> EditSource | None:
    """Return None unless `edit` was drawn on `render_editor_image` of the file at `path`."""
    image_file = read_picture(path)
    error, orientation = _find_best_orientation(render_editor_image(image_file), edit.image)
    return EditSource(image_file, IDENTITY, orientation, False) if error < KNOWN_SOURCE_TOLERANCE else None


def search_source(edit: Picture, candidates: Iterable[Path]) -> EditSource | None:
    """Return the source among `candidates` whose pixels equal those of `edit`, preferring earlier candidates."""
    fallback, mean_colour = None, edit.image.mean((2, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they concern unrelated files
        for path in _filter_by_size(candidates, get_size(edit.image)):
            with suppress(*_READ_ERRORS):
                errors = ((view.mean((2, 3)) - mean_colour).abs().max() for view, _ in _read_views(path, SAMPLE_SIDE))
                if min(errors) < MEAN_COLOUR_TOLERANCE and (source := _match_views(edit, path)):
                    if _is_alpha_consistent(edit, source):
                        return source
                    fallback = fallback or source
    return fallback


def _filter_by_size(candidates: Iterable[Path], size: tuple[int, int]) -> list[Path]:
    """Files with alpha sort first, as a cut-out can have the same RGB values as its uncut original."""
    is_opaque = {}
    for path in candidates:
        with suppress(*_READ_ERRORS), Image.open(path) as file:
            if sorted(file.size) == sorted(size):
                is_opaque[path] = not file.has_transparency_data
    return sorted(is_opaque, key=is_opaque.__getitem__)


def _read_views(path: Path, long_side: int | None = None) -> Iterator[tuple[Tensor, EditSource]]:
    """Yield each image that the editor can open for `path`, and the source as it is if the user does not rotate it."""
    image_file = read_picture(path, long_side=long_side)
    with Image.open(path) as file:
        if long_side:
            file.draft(None, (long_side, long_side))
        unconverted = convert_to_tensor(file.convert("RGB"))
        orientation = file.getexif().get(ExifTags.Base.Orientation)
    orientation = orientation if orientation in ORIENTATIONS else IDENTITY
    stored = apply_orientation(image_file.image.numpy(), invert_orientation(orientation))
    # For Load Image, the server drops the orientation. It keeps the profile only in a file without alpha.
    yield unconverted, EditSource(image_file, orientation, IDENTITY, is_alpha_merged=True)
    yield (
        image_file.image.new_tensor(stored.copy()),
        EditSource(image_file, orientation, IDENTITY, is_alpha_merged=True),
    )
    yield render_editor_image(image_file), EditSource(image_file, IDENTITY, IDENTITY, is_alpha_merged=False)


def _match_views(edit: Picture, path: Path) -> EditSource | None:
    for view, source in _read_views(path):
        error, editor_orientation = _find_best_orientation(view, edit.image)
        if error < SEARCH_TOLERANCE:
            return replace(source, editor_orientation=editor_orientation)
    return None


def _find_best_orientation(view: Tensor, saved: Tensor) -> tuple[float, int]:
    """Return the least mean absolute error on a grid of samples, and the orientation of `view` that gives it."""
    step = max(1, min(get_size(saved)) // SAMPLE_SIDE)
    samples, errors = saved.numpy()[..., ::step, ::step], [(float("inf"), IDENTITY)]
    for orientation in ORIENTATIONS:
        if (oriented := apply_orientation(view.numpy(), orientation)).shape == saved.shape:
            error = float(np.abs(oriented[..., ::step, ::step] - samples).mean())
            errors.append((round(error, 4), orientation))  # in a symmetric image, the identity wins the tie
    return min(errors)


def _is_alpha_consistent(edit: Picture, source: EditSource) -> bool:
    """Return whether the saved mask still holds most of the transparency that the editor opened with."""
    if source.image_file.alpha is None or not source.is_alpha_merged:
        return True
    transparency = 1 - source.align_to_edit(source.image_file.alpha)
    return edit.alpha is not None and np.minimum(transparency, 1 - edit.alpha.numpy()).sum() > transparency.sum() / 2
