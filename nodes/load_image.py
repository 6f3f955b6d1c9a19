import hashlib

import torch
from comfy_api.latest import io

from ..mstyle_core.errors import InputError
from .host import CATEGORY
from .host.convert import export_mask
from .host.image_files import convert_to_image, list_image_names, load_layers, require_image_path, resolve_image_path
from .host.reporting import report_notices


class LoadImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleLoadImage",
            display_name="Load Picture (mstyle)",
            category=CATEGORY,
            description="Loads a picture in its true colours, and keeps its transparency apart from what you draw.",
            search_aliases=["load image", "load photo", "colour profile", "alpha", "transparent"],
            inputs=[
                io.Combo.Input(
                    "image",  # the mask editor reads and writes the widget of this name
                    options=list_image_names(),
                    upload=io.UploadType.image,
                    tooltip="Choose or upload a picture. Right-click it to open the mask editor.",
                ),
                io.String.Input(
                    "source",
                    default="",
                    optional=True,
                    socketless=True,
                    tooltip="This remembers the picture that you drew on. It fills itself in.",
                ),
            ],
            outputs=[
                io.Image.Output(
                    display_name="image", tooltip="This is the picture, with its transparency if it has any."
                ),
                io.Mask.Output(
                    display_name="alpha", tooltip="This is white where the picture shows, and black where it is clear."
                ),
                io.Mask.Output(
                    display_name="drawn", tooltip="This is what you drew. Wire it into protect, keep, detail or ignore."
                ),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(cls, image: str | None) -> bool | str:
        """Replaces the check against the combo's options, which lack subdirectories and annotated names."""
        try:
            if image is not None:  # a linked input has no value yet
                require_image_path(image)
        except InputError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, image: str, source: str = "") -> list[str]:
        paths = [resolve_image_path(name) for name in (image, source) if name]
        return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()]

    @classmethod
    @report_notices
    def execute(cls, image: str, source: str = "") -> io.NodeOutput:
        layers = load_layers(image, source)
        alpha = torch.ones_like(layers.drawn_mask) if layers.alpha is None else layers.alpha
        return io.NodeOutput(convert_to_image(layers), export_mask(alpha), export_mask(layers.drawn_mask))
