"""Registers the networks with ComfyUI's model management, which loads them onto the device and offloads them."""

import hashlib
from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor, nn

from ...mstyle_core.models.clip import ClipFeatures
from ...mstyle_core.models.dino import (
    CONTENT_PATCH_COUNT,
    Encoder,
    PatchFeatures,
    load_dino,
    load_dino_or_none,
    prepare_pixels,
)
from ...mstyle_core.models.loading import Module
from ...mstyle_core.models.lookup import get_bundled_path
from ...mstyle_core.models.sam import load_sam, select_supported_sam
from ...mstyle_core.models.transfer_net import TransferNet, load_transfer
from ...mstyle_core.ops.caching import Cached
from ...mstyle_core.settings import DINO_MODEL, MODES, SAM_MODEL
from ...mstyle_core.stages.subject.stage import find_subject
from .directories import resolve_model_path

_dino_cache = Cached()  # DINOv2's features of recent images, shared between nodes and executions
_clip_caches = WeakKeyDictionary[Any, Cached]()  # one per CLIP, as a new LoRA or weight reruns Style Tokens


def encode_with_clip(clip_vision: Any, pixels: Tensor) -> ClipFeatures:
    """Bypass `encode_image`, which quantises to 8 bits: the blank image must be exactly zero."""

    def compute_features() -> ClipFeatures:
        management.load_models_gpu([clip_vision.patcher])
        _, hidden, embedding, *_ = clip_vision.model(pixels.to(clip_vision.load_device), intermediate_output=-2)
        return ClipFeatures(embedding.cpu(), hidden.cpu())

    return _clip_caches.setdefault(clip_vision, Cached()).get_or_compute(_compute_cache_key(pixels), compute_features)


def _compute_cache_key(pixels: Tensor) -> Hashable:
    return pixels.shape, hashlib.sha256(pixels.cpu().contiguous().numpy()).digest()


def load_on_cpu(load: Callable[..., Module], path: Path) -> Module:
    """Return the cached model of the file at `path`, for use on the CPU."""
    return _get_patcher(load, path, path.stat().st_mtime).model["module"]


@lru_cache(maxsize=6)
def _get_patcher(load: Callable[..., nn.Module], path: Path, modification_time: float, **options: Any) -> ModelPatcher:
    # The container receives the attributes that ComfyUI assigns, some of which are read-only on SAM.
    container = nn.ModuleDict({"module": load(path, **options)})
    return ModelPatcher(container, management.get_torch_device(), management.unet_offload_device())


class UsesDino:
    """Mixin for nodes that can run without DINOv2. Such a fallback result is never served from ComfyUI's cache."""

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return Models.dino_failure_count


class Models:
    """The models of one node execution, loaded so that `reserved_bytes` of device memory stay free."""

    dino_failure_count = 0  # over all runs

    def __init__(self, reserved_bytes: float) -> None:
        self.reserved_bytes, self._patchers = reserved_bytes, list[ModelPatcher]()

    def get_transfer_net(self, model: str, mode: str) -> TransferNet:
        path: Path = get_bundled_path(model) if model in MODES else resolve_model_path("mstyle", model)
        return self._load_on_device(load_transfer, path, mode=None if mode == "auto" else mode)

    def get_dino_encoder(self, _: torch.device) -> Encoder | None:
        """The device argument is ignored, since ComfyUI selects the device."""
        encoder = load_dino_or_none(self._load_dino_encoder)
        if encoder is None:
            Models.dino_failure_count += 1
        return encoder

    def find_subject(self, content: Tensor, sam: Any = SAM_MODEL, **options: Any) -> Tensor:
        """Return the subject's mask. `sam` is a file name, or another pack's model."""
        if isinstance(sam, str):
            sam = self._load_on_device(load_sam, resolve_model_path("sams", select_supported_sam(sam)))
        return find_subject(
            content, sam=sam, saliency=lambda image: self._load_dino_encoder()(image, CONTENT_PATCH_COUNT), **options
        )

    def _load_dino_encoder(self) -> Encoder:
        dino = self._load_on_device(load_dino, resolve_model_path("dinov2", DINO_MODEL))

        def encode(image: Tensor, patch_count: int) -> PatchFeatures:
            pixels = prepare_pixels(image, patch_count)
            return _dino_cache.get_or_compute(_compute_cache_key(pixels), lambda: dino.read(pixels))

        return encode

    def _load_on_device(self, load: Callable[..., Module], path: Path, **options: Any) -> Module:
        patcher = _get_patcher(load, path, path.stat().st_mtime, **options)
        module = patcher.model["module"]
        if patcher not in self._patchers:
            self._patchers.append(patcher)
            self.reserved_bytes = max(self.reserved_bytes, getattr(module, "activation_bytes", 0))
            # All are passed each time, since ComfyUI may offload any model that is not listed.
            management.load_models_gpu(self._patchers, memory_required=self.reserved_bytes, force_full_load=True)
        return module
