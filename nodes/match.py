from comfy_api.latest import io, ui
from torch import Tensor

from ..mstyle_core.stages.match.stage import match
from ..mstyle_core.stages.match.visualisation import match_picture
from ..mstyle_core.style import Style
from .host import STAGES
from .host.convert import export_image, extract_visible_colour, import_styles
from .host.devices import Workspace
from .host.inputs import MatchSocket, create_photo_input, create_style_input
from .host.models import UsesDino
from .host.reporting import create_progress_callback, report_notices


class MatchNode(UsesDino, io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleMatch",
            display_name="Match (mstyle)",
            category=STAGES,
            description="Finds which part of the painting stands for which part of the photo, and finds the faces.",
            inputs=[create_photo_input(), create_style_input()],
            outputs=[
                MatchSocket.Output(display_name="match", tooltip="Wire it into Coarse Transfer and Brushwork."),
                io.Image.Output(display_name="picture", tooltip="Parts with the same tint were matched."),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, photo: Tensor, style: Style | Tensor) -> io.NodeOutput:
        workspace, styles = Workspace(photo), import_styles(style)
        options = dict(
            style=styles,
            within=workspace.alpha,
            dino=workspace.models.get_dino_encoder,
            on_step=create_progress_callback(len(photo), 4),
        )
        matches = [image_match for (image_match,) in workspace.map_images(match, **options)]
        visualisation = export_image(match_picture(extract_visible_colour(photo[:1]), styles[0], matches[0]))
        return io.NodeOutput(matches, visualisation, ui=ui.PreviewImage(visualisation, cls=cls).as_dict())
