"""Loading SAM and SAM 2.1 from single files. The architecture is read from the tensors."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import ModelError, emit_notice, format_pip_command
from ..settings import OLDER_SAM_MODEL, SAM_MODEL
from .loading import Tensors, build_from_tensors, load_module, load_weights
from .segmenters import Sam, Sam2, Segmenter

_SAM_SIZES = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}

_POSITIONAL_ENCODING_KEY = "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"

# From the hub's (transformers') names to segment_anything's, applied in order.
_HUB_KEY_REPLACEMENTS = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"^(shared_image_embedding|prompt_encoder\.shared_embedding)\..*", _POSITIONAL_ENCODING_KEY),
    *((rf"neck\.{n}", f"neck.{i}") for i, n in enumerate(("conv1", "layer_norm1", "conv2", "layer_norm2"))),
    *(
        (rf"\.mask_embed\.{name}", f".mask_downscaling.{i}")
        for name, i in (("conv1", 0), ("layer_norm1", 1), ("conv2", 3), ("layer_norm2", 4), ("conv3", 6))
    ),
    *((f"upscale_{name}", f"output_upscaling.{i}") for name, i in (("conv1", 0), ("layer_norm", 1), ("conv2", 3))),
    (r"(iou_prediction_head|mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"\.proj_in", ".layers.0"),
    (r"\.proj_out", ".layers.2"),
    (r"\.layer_norm", ".norm"),
)


_VERSION_MESSAGE, _UPGRADE_COMMAND = (
    "SAM 2.1 needs transformers 4.56 or newer.",
    format_pip_command('"transformers>=4.56"'),
)


def select_supported_sam(source: Any) -> Any:
    """Return `source`, or SAM ViT-B if `source` is the default and transformers is too old for it."""
    if source != SAM_MODEL or find_spec("transformers.models.sam2"):
        return source
    emit_notice(
        f"{_VERSION_MESSAGE} SAM ViT-B is used in its place, which is slower. To update, run: {_UPGRADE_COMMAND}"
    )
    return OLDER_SAM_MODEL


def load_sam(source: str | Path = SAM_MODEL) -> Segmenter:
    """Load by a name that `mstyle models` lists, a hub name such as facebook/sam-vit-base, or a file's path.

    Takes SAM ViT-B, -L and -H in the original or the hub's layout, and the hub's SAM 2.1 tiny.
    """
    return load_module(
        select_supported_sam(source), _build_sam, "SAM ViT-B, -L or -H, or the hub's SAM 2.1 tiny. Choose one."
    )


def convert_to_segmenter(model: Any) -> Segmenter:
    """Accept a Segmenter, or another pack's segment_anything model, bare or one level inside a wrapper."""
    if isinstance(model, Segmenter):
        return model
    members = model.values() if isinstance(model, dict) else (getattr(model, n, None) for n in ("model", "sam"))
    for candidate in (model, *members):
        # Compared by class name, as packs often vendor segment_anything. SAM-HQ's decoder is called differently.
        decoder = type(getattr(candidate, "mask_decoder", None)).__name__
        if decoder == "MaskDecoder" and hasattr(getattr(candidate, "image_encoder", None), "img_size"):
            return Sam(candidate)
    raise ModelError(f"The SAM model is a {type(model).__name__}. Give a SAM ViT-B, -L or -H, or disconnect it.")


def _build_sam(tensors: Tensors, _: object) -> Segmenter:
    if "no_memory_embedding" in tensors:
        return _build_sam2(tensors)
    try:
        from segment_anything import sam_model_registry
    except ImportError as error:
        raise ModelError(f"This SAM needs a package. Run: {format_pip_command('segment-anything')}") from error
    if "vision_encoder.pos_embed" in tensors:
        tensors = {_convert_hub_key(key): value for key, value in tensors.items()}
    model = sam_model_registry[_SAM_SIZES[tensors["image_encoder.pos_embed"].shape[-1]]]()
    return Sam(load_weights(model, tensors))


def _convert_hub_key(key: str) -> str:
    for pattern, replacement in _HUB_KEY_REPLACEMENTS:
        key = re.sub(pattern, replacement, key)
    return key


def _build_sam2(tensors: dict[str, Tensor]) -> Sam2:
    try:
        from transformers import Sam2Config, Sam2Model
    except ImportError as error:
        raise ModelError(f"{_VERSION_MESSAGE} Choose {OLDER_SAM_MODEL}, or run: {_UPGRADE_COMMAND}") from error
    video_prefixes = (
        "memory_",
        "object_pointer",
        "mask_downsample",
        "no_object",
        "temporal_",
        "occlusion_",
        "no_memory_p",
    )
    image_tensors = {key: value for key, value in tensors.items() if not key.startswith(video_prefixes)}
    return Sam2(build_from_tensors(Sam2Model, Sam2Config(), image_tensors))
