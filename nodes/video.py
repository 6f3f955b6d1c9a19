from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.errors import InputError
from ..mstyle_core.ops.checks import check_frames
from ..mstyle_core.style import Style
from ..mstyle_core.video.stream import paint_video
from .host import CATEGORY
from .host.convert import export_image, import_single_style
from .host.devices import Workspace
from .host.inputs import create_pipeline_options, create_video_inputs
from .host.models import UsesDino
from .host.reporting import report_notices


class PaintVideo(UsesDino, io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleVideo",
            display_name="Paint Frames (mstyle)",
            category=CATEGORY,
            description="Paints a batch of video frames without flicker. For a video with sound, use Paint Video.",
            search_aliases=["paint video frames"],
            inputs=create_video_inputs(
                io.Image.Input("frames", tooltip="Wire in the frames of the video, from any video loader.")
            ),
            outputs=[io.Image.Output(display_name="frames")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, frames: Tensor, style: Style | Tensor, **inputs: Any) -> io.NodeOutput:
        check_frames(len(frames))
        if isinstance(style, Tensor) and len(frames) == 1 < len(style):
            raise InputError(
                f"There is one picture in frames, and {len(style)} are in style, so the two wires seem to be swapped. "
                "Wire the video into frames, and the painting into style."
            )
        if (required_bytes := 4 * frames.numel()) > management.get_total_memory(torch.device("cpu")) - frames.nbytes:
            raise InputError(
                f"{len(frames)} painted frames would take {required_bytes / 1e9:.0f} GB, more than this machine's "
                "memory. Load fewer or smaller ones, or use Paint Video, which streams."
            )
        result = torch.empty(*frames.shape[:3], max(3, frames.shape[3]), device=management.intermediate_device())
        progress_bar, workspace = comfy.utils.ProgressBar(len(frames)), Workspace(frames, inputs)
        options = create_pipeline_options(
            workspace, **inputs, on_step=management.throw_exception_if_processing_interrupted
        )
        outputs = paint_video(workspace.iterate_images(), import_single_style(style), **options)
        for destination, frame, output in zip(result.split(1), frames.split(1), outputs, strict=True):
            destination.copy_(export_image(output, like=frame))
            progress_bar.update(1)
        return io.NodeOutput(result)
