from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..mstyle_core.errors import ModelError
from ..mstyle_core.models.clip import CLIP_SIDE
from ..mstyle_core.models.ip_adapter import load_adapter
from ..mstyle_core.settings import ADAPTER, CLIP_VISION, get_settings
from ..mstyle_core.stages.redraw.tokens import check_adapter_compatibility, compute_steering
from ..mstyle_core.style import Style
from .host import STAGES
from .host.convert import import_single_style
from .host.directories import list_model_names, resolve_model_path
from .host.inputs import create_inputs, create_style_input
from .host.models import encode_with_clip, load_on_cpu
from .host.steering import patch_model


class StyleTokens(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleTokens",
            display_name="Style Tokens (mstyle)",
            category=STAGES,
            description="Shows the painting to an SD1.5 model, so that what it draws looks more like the painting.",
            inputs=create_inputs(
                get_settings(compute_steering),
                io.Model.Input("model", tooltip="Wire in the MODEL of an SD1.5 checkpoint, through any LoRAs."),
                create_style_input(),
                io.Combo.Input(
                    "adapter_name",
                    options=list_model_names("ipadapter"),
                    default=ADAPTER,
                    tooltip="Keep the first, which downloads itself, unless you have trained your own.",
                ),
                *("weight", "style_only"),
                io.ClipVision.Input(
                    "clip_vision",
                    optional=True,
                    tooltip="Wire in Load CLIP Vision with the ViT-H file. Without it, this node does nothing.",
                ),
            ),
            outputs=[io.Model.Output(display_name="model")],
        )

    @classmethod
    def execute(
        cls, model: Any, style: Style | Tensor, adapter_name: str, clip_vision: Any = None, **settings: Any
    ) -> io.NodeOutput:
        if clip_vision is None or settings["weight"] == 0:
            return io.NodeOutput(model)
        if clip_vision.model_type != "clip_vision_model" or clip_vision.image_size != CLIP_SIDE:
            raise ModelError(f"The image encoder is not a 224 px CLIP. Load the ViT-H encoder, {CLIP_VISION}.")

        style, adapter = (
            import_single_style(style),
            load_on_cpu(load_adapter, resolve_model_path("ipadapter", adapter_name)),
        )
        context_width = model.model.model_config.unet_config.get("context_dim")
        check_adapter_compatibility(adapter, _list_attention_widths(model.model.diffusion_model), context_width)
        return io.NodeOutput(
            patch_model(model, compute_steering(style, partial(encode_with_clip, clip_vision), adapter, **settings))
        )


def _list_attention_widths(unet: Any) -> list[int]:
    layers = {name: layer.out_features for name, layer in unet.named_modules() if name.endswith("attn2.to_q")}
    return [
        width for prefix in ("input", "output", "middle") for name, width in layers.items() if name.startswith(prefix)
    ]
