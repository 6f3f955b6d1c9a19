from statistics import fmean

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.scores import score, similarity_map
from ..mstyle_core.style import Style
from .host import CATEGORY
from .host.convert import export_image, extract_alpha, extract_colour, import_styles
from .host.devices import Workspace
from .host.inputs import create_style_input
from .host.reporting import report_notices


class Score(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleScore",
            display_name="Score (mstyle)",
            category=CATEGORY,
            description="Measures how much of the photo is left in a result, and how near it has come to the painting.",
            inputs=[
                io.Image.Input("result", tooltip="Wire in a painted picture, from this pack or any other."),
                io.Image.Input("photo", tooltip="Wire in the photo that it was made from."),
                create_style_input(tooltip="Wire in the painting or the style that it imitates."),
            ],
            outputs=[
                io.Float.Output(
                    display_name="ssim", tooltip="It is 1 if all the photo's detail is left. 0.4 is usual."
                ),
                io.Float.Output(
                    display_name="cosine", tooltip="It is 1 if all the photo's shapes are left. 0.5 is usual."
                ),
                io.Float.Output(
                    display_name="gram_loss",
                    tooltip="It falls as the texture nears the painting's. See style_left for a scale.",
                ),
                io.Image.Output(
                    display_name="similarity_map", tooltip="It is white where nothing changed, and red where much did."
                ),
                io.String.Output(display_name="report", tooltip="These are the scores as text, for Preview Any."),
                io.Float.Output(
                    display_name="style_left",
                    tooltip="It is 1 for the unpainted photo, and 0 for the painting's own texture.",
                ),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, result: Tensor, photo: Tensor, style: Style | Tensor) -> io.NodeOutput:
        workspace = Workspace(result)
        reference = dict(
            content=extract_colour(photo), alpha=extract_alpha(photo) if workspace.alpha is None else workspace.alpha
        )
        scores = [
            image_scores for (image_scores,) in workspace.map_images(score, style=import_styles(style), **reference)
        ]
        *paper_scores, style_left = map(fmean, zip(*scores, strict=True))
        similarity_maps = workspace.map_and_concatenate(similarity_map, **reference)
        return io.NodeOutput(*paper_scores, export_image(similarity_maps), "\n".join(map(str, scores)), style_left)
