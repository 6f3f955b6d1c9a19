from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.errors import emit_notice
from ..mstyle_core.ops.signatures import ImageSignature
from ..mstyle_core.settings import SAM_MODEL
from ..mstyle_core.stages.subject.points import parse_points
from .host import STAGES
from .host.clicks import map_clicks
from .host.convert import export_mask, extract_alpha, extract_colour, flatten_image, import_optional_mask
from .host.devices import Workspace
from .host.directories import list_model_names
from .host.inputs import create_mask_input
from .host.reporting import create_progress_callback, report_notices
from .host.subject_preview import save_preview

TYPED_POINTS_TOOLTIP = "You can also type pixel positions, such as 120,80; 300,45."


class Subject(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleSubject",
            display_name="Find Subject (mstyle)",
            category=STAGES,
            description="Makes a mask of the photo's subject. Click on the photo to choose another subject.",
            search_aliases=["segment", "select object"],
            inputs=[
                io.Image.Input("photo", tooltip="Wire in the original photo, not the painted one."),
                io.Combo.Input(
                    "sam_name",
                    options=list_model_names("sams"),
                    default=SAM_MODEL,
                    advanced=True,
                    tooltip="This model outlines the subject. Keep the first, which is quick and downloads itself.",
                ),
                io.String.Input(
                    "include", default="", tooltip=f"Click on each thing that you want. {TYPED_POINTS_TOOLTIP}"
                ),
                io.String.Input(
                    "exclude", default="", tooltip=f"Right-click on each thing to leave out. {TYPED_POINTS_TOOLTIP}"
                ),
                io.BoundingBox.Input(
                    "box", optional=True, force_input=True, tooltip="Wire in a Bounding Box around the subject."
                ),
                create_mask_input(
                    "rough", "Wire in a mask that covers most of the subject. It snaps to the subject's outline."
                ),
                io.Custom("SAM_MODEL").Input(
                    "sam_model", optional=True, tooltip="Wire in another pack's SAM loader to use its model instead."
                ),
                io.String.Input(
                    "clicks",
                    default="",
                    optional=True,
                    socketless=True,
                    tooltip="This remembers the photo that you clicked on. It fills itself in.",
                ),
            ],
            outputs=[io.Mask.Output(display_name="subject")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(
        cls, photo: Tensor, sam_name: str, sam_model: Any = None, clicks: str = "", **hints: Any
    ) -> io.NodeOutput:
        signature = ImageSignature.from_image(extract_colour(photo[:1]), extract_alpha(photo[:1]))
        click_map = map_clicks(clicks, signature)
        for name in ("include", "exclude"):
            points = [click_map.get(point, point) for point in parse_points(hints[name])]
            hints[name] = [point for point in points if point is not None]
            if None in points:
                emit_notice("Your clicks were made on another photo, so they were cleared. Click again if you need to.")
        hints |= dict(box=_convert_to_corners(hints.get("box")), rough=import_optional_mask(hints.get("rough")))
        workspace, sam = Workspace(flatten_image(photo)), sam_name if sam_model is None else sam_model
        mask = workspace.map_and_concatenate(
            workspace.models.find_subject, sam=sam, on_step=create_progress_callback(len(photo), 45), **hints
        )
        preview = save_preview(extract_colour(workspace.image[:1]), signature, mask[:1])
        return io.NodeOutput(export_mask(mask), ui={"subject": [preview]})


def _convert_to_corners(box: Any) -> tuple[float, float, float, float] | None:
    """Return left, top, right and bottom. From a detector's nested lists of boxes, the first is used."""
    while isinstance(box, list):
        box = box[0] if box else None
    return None if box is None else (box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"])
