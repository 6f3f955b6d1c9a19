"""CLIP's image encoder. Its size is read from its tensors."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from ..settings import CLIP_VISION
from .loading import Tensors, build_from_tensors, load_module

CLIP_SIDE, CLIP_PATCH = 224, 14
CLIP_GRID = (CLIP_SIDE // CLIP_PATCH,) * 2
CLIP_MEAN, CLIP_DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class ClipFeatures(NamedTuple):
    embedding: Tensor  # B×E, projected
    hidden: Tensor  # B×(1 + patches)×C, of the second-last layer


class ClipEncoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> ClipFeatures:
        output = self.model(pixels.to(next(self.parameters())), output_hidden_states=True)
        return ClipFeatures(output.image_embeds, output.hidden_states[-2])


def load_clip(source: str | Path = CLIP_VISION) -> ClipEncoder:
    """Load an OpenCLIP image encoder in transformers' layout, which ComfyUI also uses."""
    return load_module(source, _build_clip, f"a CLIP image encoder. Use {CLIP_VISION}.")


def _build_clip(tensors: Tensors, _: object) -> ClipEncoder:
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    projection_width, width = tensors["visual_projection.weight"].shape
    config = CLIPVisionConfig(
        hidden_size=width,
        projection_dim=projection_width,
        intermediate_size=len(tensors["vision_model.encoder.layers.0.mlp.fc1.weight"]),
        num_hidden_layers=sum(key.endswith("mlp.fc1.weight") for key in tensors if key.startswith("vision")),
        num_attention_heads=16,
        patch_size=CLIP_PATCH,
        hidden_act="gelu",
    )
    return ClipEncoder(build_from_tensors(CLIPVisionModelWithProjection, config, tensors)).float()
