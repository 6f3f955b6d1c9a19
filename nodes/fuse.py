from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.stages.fuse import check_counts, fuse
from .host import STAGES
from .host.convert import export_image, extract_colour
from .host.devices import Workspace
from .host.reporting import create_progress_callback


class Fuse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleFuse",
            display_name="Upsample and Fuse (mstyle)",
            category=STAGES,
            description="Enlarges the recoloured picture to the photo's size, and restores the photo's fine edges.",
            inputs=[
                io.Image.Input("coarse", tooltip="Wire in the small, recoloured picture from Coarse Transfer."),
                io.Image.Input("photo", tooltip="Wire in the same photo as on Coarse Transfer."),
            ],
            outputs=[io.Image.Output(display_name="fused")],
        )

    @classmethod
    def execute(cls, coarse: Tensor, photo: Tensor) -> io.NodeOutput:
        check_counts(len(coarse), len(photo))
        on_step = create_progress_callback(len(photo), 1)
        fused = Workspace(photo).map_and_concatenate(
            lambda content, coarse: fuse(coarse, content, on_step=on_step), coarse=extract_colour(coarse)
        )
        return io.NodeOutput(export_image(fused, like=photo))
