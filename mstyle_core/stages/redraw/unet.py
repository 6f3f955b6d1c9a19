"""Style tokens in diffusers' UNet, for the painter and the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from ...models.ip_adapter import Adapter, compute_attention
from .tokens import Steering, check_adapter_compatibility


class Context(NamedTuple):
    """Passed as the UNet's `encoder_hidden_states`."""

    text: Tensor
    steering: Sequence[Steering | None]
    rows: Sequence[int]


@dataclass
class _AttentionProcessor:
    index: int

    def __call__(
        self, layer: Any, x: Tensor, encoder_hidden_states: Tensor | Context, attention_mask: None = None
    ) -> Tensor:
        context, query = encoder_hidden_states, layer.to_q(x)
        text = context.text if isinstance(context, Context) else context
        attended = compute_attention(query, layer.to_k(text), layer.to_v(text), layer.heads)
        if isinstance(context, Context) and (steering := context.steering[self.index]):
            attended = attended + steering.compute_style_attention(query, layer.heads, context.rows)
        return layer.to_out[0](attended)


def prepare_unet(unet: Any, adapter: Adapter) -> None:
    """Install attention processors with which `unet` accepts a Context as well as text embeddings."""
    blocks = (unet.down_blocks, unet.up_blocks, unet.mid_block)
    layers = [layer for block in blocks for name, layer in block.named_modules() if name.endswith("attn2")]
    check_adapter_compatibility(adapter, [layer.inner_dim for layer in layers], unet.config.cross_attention_dim)
    for index, layer in enumerate(layers):
        layer.set_processor(_AttentionProcessor(index))
