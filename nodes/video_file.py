from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
from comfy_api.latest import Input, io
from torch import Tensor

from ..mstyle_core.io.video.source import Source
from ..mstyle_core.style import Style
from .host import CATEGORY
from .host.convert import import_single_style
from .host.devices import Workspace
from .host.inputs import create_pipeline_options, create_video_inputs
from .host.models import UsesDino
from .host.reporting import report_notices
from .host.videos import export_video, get_work_path, import_video


class PaintVideoFile(UsesDino, io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleVideoFile",
            display_name="Paint Video (mstyle)",
            category=CATEGORY,
            description="Paints a video of any length without flicker, and keeps its timing and sound.",
            inputs=create_video_inputs(
                io.Video.Input("video", tooltip="Wire in the video, from Load Video or Trim Video.")
            ),
            outputs=[io.Video.Output(display_name="video")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    def execute(cls, video: Input.Video, style: Style | Tensor, **inputs: Any) -> io.NodeOutput:
        from ..mstyle_core.video.files import paint_video_file  # here, so that only painting a video needs OpenCV

        (start, duration), progress_bar = video.get_active_trim_window(), comfy.utils.ProgressBar(1)
        with import_video(video) as source:
            workspace = Workspace(torch.zeros(3).expand(1, *Source(source, start, duration).size, 3), inputs)
            paint_video_file(
                source,
                output_path := get_work_path(source, start, duration),
                import_single_style(style),
                start=start,
                duration=duration,
                overwrite=True,
                device=workspace.device,
                on_step=management.throw_exception_if_processing_interrupted,
                on_frame=lambda total: progress_bar.update_absolute(
                    progress_bar.current + 1, max(total, progress_bar.current + 2)
                ),
                **create_pipeline_options(workspace, **inputs),
            )
        return io.NodeOutput(export_video(output_path))
