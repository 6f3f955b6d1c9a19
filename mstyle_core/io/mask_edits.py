"""Reading an image file, or an edit saved by ComfyUI's mask editor, as colour, alpha and a drawn mask."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import emit_notice
from ..ops.layers import find_border_components
from ..ops.orientation import IDENTITY, apply_orientation
from ..ops.resizing import get_size
from .edit_sources import EditSource, match_known_source, search_source
from .pictures import Picture, read_picture

EDITOR_PREFIX = "clipspace"  # of each file that the editor saves
COMPOSITE_PREFIX, BASE_PREFIX, PAINT_PREFIX = "clipspace-painted-masked-", "clipspace-mask-", "clipspace-paint-"


@dataclass(frozen=True)
class ImageLayers:
    image: Tensor  # 1×3×H×W, sRGB
    alpha: Tensor | None  # 1×1×H×W
    drawn_mask: Tensor  # 1×1×H×W


def is_mask_edit(path: Path) -> bool:
    return path.name.startswith(EDITOR_PREFIX)


def read_layers(
    path: Path, source_path: Path | None = None, candidates: Iterable[Path] = (), *, upright: bool = True
) -> ImageLayers:
    """Read `path`. If it is an edit, take the colours, alpha and orientation from its source.

    Args:
        path: An image file, or the composite that the editor saved.
        source_path: The file whose `render_editor_image` the editor last opened.
        candidates: Files to search for the source, if `source_path` is not it.
        upright: If false, an edit keeps the orientation in which it was saved.
    """
    image_file = read_picture(path)
    empty_mask = torch.zeros_like(image_file.image[:, :1])
    if not is_mask_edit(path):
        return ImageLayers(image_file.image, image_file.alpha, empty_mask)

    mask = empty_mask if image_file.alpha is None else 1 - image_file.alpha
    base, paint = _read_editor_layers(path, image_file)
    source = match_known_source(base, source_path) if source_path and source_path.is_file() else None
    source = source or search_source(base, (file for file in candidates if not is_mask_edit(file)))
    if source:
        return _restore_source(source, mask, paint, upright)

    emit_notice(
        f"The image that {path.name} was drawn on is missing or has changed, so its transparency, colour profile "
        "and orientation may be wrong. Upload that image again, or choose it and draw again."
    )
    is_alpha_merged = source_path is None
    transparency = find_border_components(mask) if is_alpha_merged else empty_mask
    return ImageLayers(image_file.image, 1 - transparency if transparency.any() else None, mask - transparency)


def _read_editor_layers(path: Path, composite: Picture) -> tuple[Picture, Picture | None]:
    """Return the layer under the paint pen's strokes and those strokes, or `composite` and None if they are absent."""
    suffix = path.name.removeprefix(COMPOSITE_PREFIX)
    layer_paths = path.with_name(BASE_PREFIX + suffix), path.with_name(PAINT_PREFIX + suffix)
    if all(layer_path.is_file() and not layer_path.is_symlink() for layer_path in layer_paths):
        base, paint = map(read_picture, layer_paths)
        if get_size(base.image) == get_size(paint.image) == get_size(composite.image):
            return base, paint
    return composite, None


def _restore_source(source: EditSource, mask: Tensor, paint: Picture | None, upright: bool) -> ImageLayers:
    image = _copy_to_tensor(source.align_to_edit(source.image_file.image))
    alpha = None if source.image_file.alpha is None else _copy_to_tensor(source.align_to_edit(source.image_file.alpha))
    if paint:
        image = paint.image if paint.alpha is None else image.lerp_(paint.image, paint.alpha)
    if alpha is not None and source.is_alpha_merged:
        # Inverts source-over compositing: mask = 1 - alpha + drawn × alpha. The mask has 8 bits, and alpha may have 16.
        alpha_8_bit = (alpha * 255).round()
        mask = (1 - ((1 - mask) * 255).round() / alpha_8_bit.clamp(min=1)).clamp(0, 1) * (alpha_8_bit > 0)
    # If the user rotated the image in the editor, that orientation is the intended one.
    orientation = source.file_orientation if upright and source.editor_orientation == IDENTITY else IDENTITY

    def orient_layer(layer: Tensor) -> Tensor:
        return layer if orientation == IDENTITY else _copy_to_tensor(apply_orientation(layer.numpy(), orientation))

    return ImageLayers(orient_layer(image), None if alpha is None else orient_layer(alpha), orient_layer(mask))


def _copy_to_tensor(pixels: NDArray[Any]) -> Tensor:
    return torch.from_numpy(pixels.copy())
