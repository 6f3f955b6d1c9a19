from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.settings import get_settings
from ..mstyle_core.stages.transfer.stage import coarse_transfer
from ..mstyle_core.style import Style
from .host import STAGES
from .host.convert import export_image, import_styles
from .host.devices import Workspace
from .host.inputs import (
    create_inputs,
    create_match_input,
    create_mode_input,
    create_model_input,
    create_photo_input,
    create_style_input,
)
from .host.reporting import create_progress_callback, report_notices


class CoarseTransfer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleCoarseTransfer",
            display_name="Coarse Transfer (mstyle)",
            category=STAGES,
            description="Gives the photo the painting's colours and tone, at half size. Upsample and Fuse comes next.",
            inputs=create_inputs(
                get_settings(coarse_transfer),
                create_photo_input(),
                create_style_input(),
                create_model_input(),
                create_mode_input(),
                *("strength", "max_side"),
                create_match_input("skin stays natural and each part gets colours that suit it"),
            ),
            outputs=[io.Image.Output(display_name="coarse")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, photo: Tensor, style: Style | Tensor, model: str, mode: str, **settings: Any) -> io.NodeOutput:
        workspace = Workspace(photo)
        options = dict(
            style=import_styles(style),
            net=workspace.models.get_transfer_net(model, mode),
            on_step=create_progress_callback(len(photo), 20),
        )
        return io.NodeOutput(
            export_image(workspace.map_and_concatenate(coarse_transfer, within=workspace.alpha, **options, **settings))
        )
