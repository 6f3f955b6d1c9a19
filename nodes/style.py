from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.errors import InputError
from ..mstyle_core.style import Style
from .host import STYLES
from .host.convert import extract_alpha, extract_colour, import_optional_mask
from .host.inputs import StyleSocket, create_mask_input, create_style_input
from .host.reporting import report_notices


class MakeStyle(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleStyle",
            display_name="Style (mstyle)",
            category=STYLES,
            description="Makes a style from a painting, or from a part of one.",
            inputs=[
                # ComfyUI bypasses a node only through an input that takes the type of its output.
                create_style_input("painting", "Wire in the painting. A batch of paintings is mixed equally."),
                create_mask_input("mask", "Wire in a mask to learn only from that part of the painting."),
                create_mask_input("ignore", "Wire in a mask of what to leave out, such as the frame or a signature."),
            ],
            outputs=[StyleSocket.Output(display_name="style")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(
        cls, painting: Style | Tensor, mask: Tensor | None = None, ignore: Tensor | None = None
    ) -> io.NodeOutput:
        masks = dict(mask=import_optional_mask(mask), ignore=import_optional_mask(ignore))
        if isinstance(painting, Tensor):
            return io.NodeOutput(Style.of(extract_colour(painting).cpu(), alpha=extract_alpha(painting), **masks))
        if any(mask is not None for mask in masks.values()):
            raise InputError("A mask needs the painting itself, and this is a finished style. Wire in Load Picture.")
        return io.NodeOutput(painting)
