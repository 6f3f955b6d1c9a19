from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.settings import get_settings
from ..mstyle_core.stages.subject.band import edge_band
from .host import STAGES
from .host.convert import export_mask, import_mask
from .host.inputs import create_inputs
from .host.reporting import report_notices


class EdgeBand(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleEdgeBand",
            display_name="Edge Band (mstyle)",
            category=STAGES,
            description="Makes a soft band along a mask's outline, which tells Redraw where to work.",
            inputs=create_inputs(
                get_settings(edge_band),
                io.Mask.Input("mask", tooltip="Wire in a mask of the subject, from Find Subject or any other node."),
                "region",
                "width",
                "feather",
                "clean",
            ),
            outputs=[io.Mask.Output(display_name="band")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, mask: Tensor, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(export_mask(edge_band(import_mask(mask), **settings)))
