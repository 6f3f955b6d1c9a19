"""Style tokens in ComfyUI's UNet.

A layer holds only one attention patch, and other packs assume that an existing patch is of their type.
These patches therefore wrap the others only during the UNet's forward pass, so node order does not matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from comfy.ldm.modules.attention import optimized_attention
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...mstyle_core.models.ip_adapter import LAYERS
from ...mstyle_core.stages.redraw.tokens import Steering


def patch_model(model: Any, steerings: Sequence[Steering | None]) -> Any:
    """Return a patched clone of the MODEL. `steerings` has one entry for each of `LAYERS`."""
    patched = model.clone()
    patched.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "mstyle", _Wrapper(steerings))
    return patched


class _Wrapper:
    def __init__(self, steerings: Sequence[Steering | None]) -> None:
        self.steerings = {
            layer: steering for layer, steering in zip(LAYERS, steerings, strict=True) if steering is not None
        }

    def __call__(self, forward: Callable[..., Tensor], x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        *inputs, options = arguments
        self.steerings = {layer: steering.to(x.device) for layer, steering in self.steerings.items()}
        replacements = options.get("patches_replace", {})
        patches = dict(replacements.get("attn2", {}))
        for layer, steering in self.steerings.items():
            key = (*layer, 0) if (*layer, 0) in patches else layer  # the longer key takes precedence
            patches[key] = _Patch(steering, patches.get(key))
        return forward(x, *inputs, options | {"patches_replace": replacements | {"attn2": patches}}, **keywords)


@dataclass
class _Patch:
    steering: Steering
    wrapped_patch: Any  # another pack's patch on this layer

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, options: dict[str, Any]) -> Tensor:
        if self.wrapped_patch is None:
            attended = optimized_attention(query, keys, values, options["n_heads"])
        else:
            attended = self.wrapped_patch(query, keys, values, options)
        return attended + self.steering.compute_style_attention(query, options["n_heads"], options["cond_or_uncond"])
