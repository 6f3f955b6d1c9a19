from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.style import Style
from ..mstyle_core.style.one_look import one_look, select_representatives
from .host import STYLES
from .host.convert import extract_visible_colour, import_single_style
from .host.inputs import StyleSocket, create_style_input


class OneLookNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleOneLook",
            display_name="One Look (mstyle)",
            category=STYLES,
            description="Makes a set of photos match, so that the same jacket has the same colour in all of them.",
            search_aliases=["album", "consistent"],
            is_input_list=True,
            inputs=[
                create_style_input(),
                io.Image.Input("photos", tooltip="Wire in all the photos that should match, as a batch or a list."),
            ],
            outputs=[StyleSocket.Output(display_name="style", is_output_list=True)],
        )

    @classmethod
    def execute(cls, style: list[Style | Tensor], photos: list[Tensor]) -> io.NodeOutput:
        representatives = select_representatives([image for batch in photos for image in batch.split(1)])
        return io.NodeOutput(
            [one_look(import_single_style(item), map(extract_visible_colour, representatives)) for item in style]
        )
