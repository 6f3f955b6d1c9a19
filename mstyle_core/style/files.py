"""Saving and loading of styles. A style file stores the images, so it is independent of any network's weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, ModelError, emit_notice
from ..io.directories import list_pictures
from ..io.outputs import refuse_overwrite
from ..io.pictures import open_image_file, read_picture
from ..io.tensors import check_format, create_header, read_tensors, write_tensors
from . import MAX_STYLE_SIDE, OneLook, Style, WeightedImage
from .blend import blend

SUFFIX = ".safetensors"
DIRECTORY_BUDGET_SIDE = 4096  # a directory's images total about the area of a square of this side
MIN_DECODED_SIDE = 512


def save_style(style: Style, path: str | Path, *, overwrite: bool = False) -> None:
    """Write `style` to a .safetensors file. An existing file is replaced only with `overwrite`."""
    path = Path(path)
    if path.suffix.lower() != SUFFIX:
        raise InputError(f"{path} needs the extension {SUFFIX}.")
    refuse_overwrite([path], [], overwrite)
    groups = {"paintings": style.paintings}
    if style.one_look:
        groups |= {"photos": style.one_look.photos}
    tensors = {
        f"{group}.{index}.{tensor_name}": _pack_pixels(pixels)
        for group, images in groups.items()
        for index, weighted in enumerate(images)
        for tensor_name, pixels in (("image", weighted.image), ("mask", weighted.mask))
        if pixels is not None
    }
    weights = {group: [weighted.weight for weighted in images] for group, images in groups.items()}
    write_tensors(path, tensors, create_header("mstyle-style", weights=json.dumps(weights)), overwrite)


def load_style(source: str | Path, *, mask: Tensor | None = None) -> Style:
    """Return the style in `source`: a style file, an image, or a directory of images, which are blended equally.

    A 1×1×h×w `mask` selects the region to use, and requires a single image.
    """
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no painting, folder or saved style at {path}. Check the path.")
    if not path.is_dir() and path.suffix.lower() != SUFFIX:
        return _load_image_style(path, MAX_STYLE_SIDE, mask)
    if mask is not None:
        raise InputError(f"A mask needs a single painting, and {path} is not one. Leave the mask out.")
    return _load_directory_style(path) if path.is_dir() else _load_saved_style(path)


def _load_image_style(path: Path, long_side: int, mask: Tensor | None = None) -> Style:
    decoded = read_picture(path, long_side=long_side)
    return Style.of(decoded.image, mask=mask, alpha=decoded.alpha)


def _load_directory_style(directory: Path) -> Style:
    """Decode only the images that `Style.sampled` selects. The nearest unused image replaces an unreadable one."""
    paths = list_pictures(directory)
    long_side = min(MAX_STYLE_SIDE, max(MIN_DECODED_SIDE, int(DIRECTORY_BUDGET_SIDE / max(len(paths), 1) ** 0.5)))
    valid_paths = []
    for path in paths:
        with _skip_unreadable_image(), open_image_file(path):
            valid_paths.append(path)
    untried_paths, styles = dict(enumerate(valid_paths)), []
    for sampled_index in _sample_indices(len(valid_paths)):
        for index in sorted(untried_paths, key=lambda index: abs(index - sampled_index)):
            with _skip_unreadable_image():
                styles.append(_load_image_style(untried_paths.pop(index), long_side))
                break
    if not styles:
        raise InputError(f"There are no paintings that can be read in {directory}. Check the path.")
    return blend(styles)


def _sample_indices(image_count: int) -> list[int]:
    """Return the indices that `Style.sampled` selects from `image_count` equally weighted images."""
    placeholders = tuple(WeightedImage(torch.tensor(index), None, 1 / image_count) for index in range(image_count))
    return [int(placeholder.image) for placeholder in Style(placeholders).sampled]


@contextmanager
def _skip_unreadable_image() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        emit_notice(f"Left out of the style: {error}")


def _load_saved_style(path: Path) -> Style:
    tensors, metadata = read_tensors(path, hint="Copy or save it again.")
    check_format(path, metadata, "mstyle-style")

    def unpack_weighted_image(name: str, weight: float) -> WeightedImage:
        mask = tensors.get(f"{name}.mask")
        return WeightedImage(
            _unpack_pixels(tensors[f"{name}.image"]), None if mask is None else _unpack_pixels(mask), float(weight)
        )

    try:
        groups = {
            group: tuple(unpack_weighted_image(f"{group}.{index}", weight) for index, weight in enumerate(weights))
            for group, weights in json.loads(metadata["weights"]).items()
        }
        return Style(groups.pop("paintings"), OneLook(groups["photos"]) if groups else None)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} lacks a part of its style. Copy or save it again.") from error


def _pack_pixels(pixels: Tensor) -> Tensor:
    """Return `pixels` as uint8 if that is lossless, else a copy. Any change to a style image changes the strokes."""
    packed = (pixels * 255).round().to(torch.uint8)
    return packed if torch.equal(_unpack_pixels(packed), pixels) else pixels.clone()


def _unpack_pixels(pixels: Tensor) -> Tensor:
    return pixels / 255 if pixels.dtype == torch.uint8 else pixels
