from contextlib import suppress
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.errors import InputError
from ..mstyle_core.io.mask_edits import EDITOR_PREFIX
from ..mstyle_core.ops.layers import find_border_components
from .host import CATEGORY
from .host.convert import append_alpha, export_mask, extract_colour, import_optional_mask
from .host.image_files import convert_to_image, load_layers
from .host.reporting import report_notices

STOCK_LOADERS = ("LoadImage", "LoadImageOutput")


class CutOut(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleCutOut",
            display_name="Cut-Out or Mask (mstyle)",
            category=CATEGORY,
            description="Keeps a cut-out's transparency apart from what you draw in the mask editor.",
            search_aliases=["alpha", "transparent"],
            inputs=[
                io.Image.Input("image", tooltip="Wire in the IMAGE of the Load Image that holds your photo."),
                io.Mask.Input("mask", tooltip="Wire in the MASK of the same Load Image, with no node in between."),
            ],
            outputs=[
                io.Image.Output(
                    display_name="photo", tooltip="This is the photo, with its transparency if it has any."
                ),
                io.Mask.Output(
                    display_name="drawn", tooltip="This is what you drew. Wire it into protect, keep or detail."
                ),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, image: Tensor, mask: Tensor) -> io.NodeOutput:
        prompt: dict[str, Any] = cls.hidden.prompt
        image_node_id, mask_node_id = (prompt[cls.hidden.unique_id]["inputs"][name][0] for name in ("image", "mask"))
        loader = prompt[mask_node_id]
        name = loader["inputs"].get("image")
        if loader["class_type"] in STOCK_LOADERS and isinstance(name, str) and len(mask) == 1:
            with suppress(InputError):  # Load Image decodes some formats that read_picture does not
                is_image_unprocessed = image_node_id == mask_node_id
                layers = load_layers(name, upright=is_image_unprocessed)
                content = convert_to_image(layers) if is_image_unprocessed else _attach_alpha(image, layers.alpha)
                return io.NodeOutput(content, export_mask(layers.drawn_mask) if mask.any() else mask)

        # Another pack's loader or an animation: only the tensors are available.
        if (imported_mask := import_optional_mask(mask)) is None:
            return io.NodeOutput(image, mask)
        transparency = (
            torch.cat([*map(find_border_components, imported_mask.split(1))])
            if EDITOR_PREFIX in str(name)
            else imported_mask
        )
        content = _attach_alpha(image, 1 - transparency if transparency.any() else None)
        return io.NodeOutput(content, export_mask(imported_mask - transparency))


def _attach_alpha(image: Tensor, alpha: Tensor | None) -> Tensor:
    return image if alpha is None else append_alpha(extract_colour(image), alpha).movedim(1, -1)
