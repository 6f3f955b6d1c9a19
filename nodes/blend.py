from typing import Any

from comfy_api.latest import io

from ..mstyle_core.style.blend import blend
from .host import STYLES
from .host.convert import import_blended_style
from .host.inputs import StyleSocket, create_style_input

INPUT_INDICES = range(1, 5)
WEIGHT_TOOLTIP = "Raise it for more of style_{}. At 2, it counts twice as much as a style at 1. At 0, it is left out."


class BlendStyles(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        styles = [
            create_style_input(f"style_{n}", "Wire in a painting or a style to mix.", optional=n > 2)
            for n in INPUT_INDICES
        ]
        weights = [
            io.Float.Input(f"weight_{n}", default=1, min=0, max=100, step=0.05, tooltip=WEIGHT_TOOLTIP.format(n))
            for n in INPUT_INDICES
        ]
        return io.Schema(
            node_id="MStyleBlend",
            display_name="Blend Styles (mstyle)",
            category=STYLES,
            description="Mixes up to four paintings or styles into one style.",
            search_aliases=["mix paintings"],
            inputs=[*styles, *weights],
            outputs=[StyleSocket.Output(display_name="style")],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        connected_indices = [n for n in INPUT_INDICES if inputs.get(f"style_{n}") is not None]
        styles = [import_blended_style(inputs[f"style_{n}"]) for n in connected_indices]
        return io.NodeOutput(blend(styles, weights=[inputs[f"weight_{n}"] for n in connected_indices]))
