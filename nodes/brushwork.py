from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.settings import get_settings
from ..mstyle_core.stages.brushwork.stage import brushwork
from ..mstyle_core.style import Style
from .host import STAGES
from .host.convert import export_image, extract_visible_colour, import_optional_mask, import_styles
from .host.devices import Workspace
from .host.inputs import (
    create_inputs,
    create_keep_and_detail_inputs,
    create_match_input,
    create_protect_input,
    create_style_input,
    create_subject_input,
    import_stroke_masks,
)
from .host.reporting import create_progress_callback, report_notices


class Brushwork(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleBrushwork",
            display_name="Brushwork (mstyle)",
            category=STAGES,
            description="Redraws the picture's forms in the painter's hand: strokes, washes, lines or tiles.",
            inputs=create_inputs(
                get_settings(brushwork),
                io.Image.Input("image", tooltip="Wire in the recoloured picture from Upsample and Fuse."),
                create_style_input(),
                *("amount", "stroke_size", "enlarge_to", "seed"),
                create_subject_input(),
                create_protect_input(),
                create_match_input("faces keep their likeness and each part gets strokes that suit it"),
                appended=[
                    *("keep_colours", "abstraction", "quality"),
                    io.Image.Input(
                        "photo", optional=True, tooltip="Wire in the original photo if you use tone, colour or keep."
                    ),
                    *create_keep_and_detail_inputs(),
                ],
            ),
            outputs=[io.Image.Output(display_name="painted")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, image: Tensor, style: Style | Tensor, photo: Tensor | None = None, **inputs: Any) -> io.NodeOutput:
        workspace = Workspace(image, inputs)
        inputs |= import_stroke_masks(inputs) | dict(
            subject=import_optional_mask(inputs.get("subject")), within=workspace.alpha
        )
        inputs |= dict(style=import_styles(style), photo=None if photo is None else extract_visible_colour(photo))
        output = workspace.map_and_concatenate(brushwork, on_step=create_progress_callback(len(image)), **inputs)
        return io.NodeOutput(export_image(output, like=image))
