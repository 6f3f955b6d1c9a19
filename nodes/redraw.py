from typing import Any

import comfy.samplers
from comfy_api.latest import io
from torch import Tensor

from nodes import ControlNetApplyAdvanced  # ComfyUI's own module

from ..mstyle_core.settings import Sampling, accept_settings, get_settings
from ..mstyle_core.stages.redraw.stage import redraw
from .host import STAGES
from .host.convert import export_image, extract_colour, import_mask, import_optional_mask
from .host.inputs import create_inputs, create_mask_input
from .host.reporting import report_notices
from .host.sampler import ComfyPainter


class Redraw(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleRedraw",
            display_name="Redraw (mstyle)",
            category=STAGES,
            description="Redraws the picture under the band with a diffusion model. Every other pixel stays the same.",
            inputs=create_inputs(
                get_settings(redraw) | Sampling.describe_fields(),
                io.Image.Input("image", tooltip="Wire in the painted picture, from Paint or Brushwork."),
                io.Mask.Input("band", tooltip="Wire in a mask of where to redraw, such as Edge Band makes."),
                io.Model.Input("model", tooltip="Wire in the MODEL of Load Checkpoint, through any LoRAs."),
                io.Conditioning.Input("positive", tooltip="Wire in a prompt that says what to paint."),
                io.Conditioning.Input("negative", tooltip="Wire in a prompt that says what to avoid."),
                io.Vae.Input("vae", tooltip="Wire in the VAE of the same Load Checkpoint."),
                *("seed", "steps", "cfg"),
                _create_sampler_input("sampler_name", comfy.samplers.KSampler.SAMPLERS, "euler"),
                _create_sampler_input("scheduler", comfy.samplers.KSampler.SCHEDULERS, "simple"),
                *("denoise", "control_strength", "resolution", "tile"),
                io.ControlNet.Input(
                    "control_net", optional=True, tooltip="Wire in a tile ControlNet to hold the shapes in place."
                ),
                io.Image.Input(
                    "hint",
                    optional=True,
                    tooltip="Wire in the picture that another kind of ControlNet needs, such as Canny edges.",
                ),
                create_mask_input(
                    "protect", "Wire in a mask of what must never be redrawn, such as eyes or lettering."
                ),
            ),
            outputs=[io.Image.Output(display_name="redrawn")],
            has_intermediate_output=True,
        )

    @classmethod
    @report_notices
    @accept_settings(Sampling, into="sampling")
    def execute(
        cls,
        image: Tensor,
        band: Tensor,
        model: Any,
        positive: Any,
        negative: Any,
        vae: Any,
        *,
        sampling: Sampling,
        sampler_name: str,
        scheduler: str,
        control_net: Any = None,
        hint: Tensor | None = None,
        protect: Tensor | None = None,
        **settings: Any,
    ) -> io.NodeOutput:
        if control_net is not None:
            control_hint = export_image(extract_colour(image if hint is None else hint))
            positive, negative = ControlNetApplyAdvanced().apply_controlnet(
                positive, negative, control_net, control_hint, sampling.control_strength, 0.0, 1.0, vae
            )
        redrawn = redraw(
            extract_colour(image).cpu(),  # the GPU's memory is for the model
            import_mask(band),
            painter=ComfyPainter(model, positive, negative, vae, sampling, sampler_name, scheduler),
            protect=import_optional_mask(protect),
            **settings,
        )
        return io.NodeOutput(export_image(redrawn, like=image))


def _create_sampler_input(name: str, options: list[str], default: str) -> io.Input:
    tooltip = f"Keep {default}, unless your model's page advises another. The choices are KSampler's."
    return io.Combo.Input(name, options=options, default=default, advanced=True, tooltip=tooltip)
