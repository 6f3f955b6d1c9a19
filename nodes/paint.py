from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.pipeline import paint
from ..mstyle_core.settings import get_settings
from ..mstyle_core.sheets import contact_sheet
from ..mstyle_core.style import Style
from .host import CATEGORY
from .host.convert import export_image, extract_alpha, import_styles
from .host.devices import Workspace
from .host.inputs import (
    create_inputs,
    create_keep_and_detail_inputs,
    create_photo_input,
    create_pipeline_inputs,
    create_pipeline_options,
    create_protect_input,
    create_style_input,
    create_subject_input,
)
from .host.models import UsesDino
from .host.reporting import create_progress_callback, report_notices


class Paint(UsesDino, io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStylePaint",
            display_name="Paint: Painting Style Transfer (mstyle)",  # the search ranks by these words, not by aliases
            category=CATEGORY,
            description="Paints a photo with the colours and brushstrokes of any painting.",
            search_aliases=["photo to painting", "oil", "watercolour", "sketch"],
            inputs=create_inputs(
                get_settings(paint),
                create_photo_input(),
                create_style_input(),
                *create_pipeline_inputs(),
                "leave",
                create_subject_input("If you use background or leave and give no mask, the subject is found for you."),
                create_style_input(
                    "background", "Wire in a second painting to paint the background in its style.", optional=True
                ),
                create_protect_input(),
                appended=[
                    "natural_skin",
                    "by_meaning",
                    "abstraction",
                    "quality",
                    *create_keep_and_detail_inputs(),
                    "tone",
                    "colour",
                    "variations",
                ],
                excluded=("coarse_side", "region", "resolution"),  # the stage nodes have these
            ),
            outputs=[
                io.Image.Output(display_name="painted"),
                io.Image.Output(
                    display_name="sheet", tooltip="This shows the variations side by side, each with its seed."
                ),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, photo: Tensor, style: Style | Tensor, background: Any = None, **inputs: Any) -> io.NodeOutput:
        workspace, variations = Workspace(photo, inputs), inputs.get("variations", 1)
        on_step = create_progress_callback(len(photo) * variations * (1 if background is None else 2))
        options = create_pipeline_options(
            workspace, **inputs, background=None if background is None else import_styles(background)
        )
        options |= dict(subject_finder=partial(workspace.models.find_subject, on_step=on_step))
        output = workspace.map_and_concatenate(paint, style=import_styles(style), on_step=on_step, **options)
        sheet = contact_sheet(output[:variations], seed=inputs.get("seed", 0), alpha=extract_alpha(photo[:1]))
        return io.NodeOutput(export_image(output, photo, variations), export_image(sheet))
