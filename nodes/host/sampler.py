"""Redraw's diffusion backend in ComfyUI: its sampler, VAE and ControlNets."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import comfy.model_management as management
import comfy.sample
import comfy.samplers
import latent_preview
import torch
from comfy_extras.nodes_differential_diffusion import DifferentialDiffusion
from torch import Tensor

from ...mstyle_core.errors import ModelError
from ...mstyle_core.ops.resizing import get_size
from ...mstyle_core.settings import Sampling
from ...mstyle_core.stages.redraw.painter import Window, compute_denoise_masks, cut, sample_noise
from .convert import extract_colour

MAX_BATCH = 8


@dataclass
class ComfyPainter:
    """Each ControlNet's hint covers the whole image, and is cropped to each window."""

    model: Any
    positive: Any
    negative: Any
    vae: Any
    sampling: Sampling
    sampler_name: str
    scheduler: str
    batch: int | None = None  # None selects the largest size that fits in free memory

    def __post_init__(self) -> None:
        for _, options in self.positive:
            _check_controls(self.model, options.get("control"))
        if "denoise_mask_function" not in self.model.model_options:
            self.model = DifferentialDiffusion.execute(self.model)[0]

    def __call__(self, crops: Tensor, masks: Tensor, windows: Sequence[Window], seeds: Sequence[int]) -> Tensor:
        # Qwen-Image and Wan, whose latents have a time axis, would read a batch of crops, masks or hints as one clip.
        latents = torch.cat([self.vae.encode(crop).float() for crop in crops.movedim(1, -1).split(1)])
        latents = comfy.sample.fix_empty_latent_channels(self.model, latents)
        can_batch = latents.ndim == 4 and _supports_batching(self.sampler_name)
        batch_size = (self.batch or self._estimate_batch_size(latents)) if can_batch else 1
        batch_slices = (slice(start, start + batch_size) for start in range(0, len(crops), batch_size))
        sampled = torch.cat([self._sample_latents(latents[i], masks[i], windows[i], seeds[i]) for i in batch_slices])
        return torch.cat([extract_colour(self.vae.decode(latent).flatten(0, -4)) for latent in sampled.split(1)])

    def _estimate_batch_size(self, latents: Tensor) -> int:
        device = self.model.load_device
        if device.type == "cpu":
            return 1
        free_bytes = management.get_free_memory(device) - (self.model.model_size() - self.model.loaded_size())
        bytes_per_crop = (
            self.model.memory_required((2, *latents.shape[1:])) * 2
        )  # a ControlNet takes about as much again
        return max(1, min(MAX_BATCH, int(free_bytes / bytes_per_crop)))

    def _sample_latents(
        self, latents: Tensor, masks: Tensor, windows: Sequence[Window], seeds: Sequence[int]
    ) -> Tensor:
        management.throw_exception_if_processing_interrupted()
        controls: dict[Any, Any] = {}
        positive, negative = (
            [[text, _crop_options(options, windows, controls)] for text, options in conditioning]
            for conditioning in (self.positive, self.negative)
        )
        torch.manual_seed(seeds[0])  # as the stock sampler does, for code that uses the global generator
        return comfy.sample.sample(
            self.model,
            sample_noise(latents, seeds),
            self.sampling.steps,
            self.sampling.cfg,
            self.sampler_name,
            self.scheduler,
            positive,
            negative,
            latents,
            denoise=self.sampling.denoise,
            noise_mask=compute_denoise_masks(masks, get_size(latents)),
            callback=latent_preview.prepare_callback(self.model, self.sampling.steps),
            seed=seeds[0],
        )


def _supports_batching(sampler_name: str) -> bool:
    """Return False for samplers that draw noise or select step sizes jointly for the whole batch."""
    sampler = comfy.samplers.sampler_object(sampler_name)
    draws_noise = "noise_sampler" in inspect.signature(sampler.sampler_function).parameters or sampler.inpaint_options
    return not draws_noise and sampler_name not in ("dpm_fast", "dpm_adaptive")


def _crop_options(options: dict[str, Any], windows: Sequence[Window], controls: dict[Any, Any]) -> dict[str, Any]:
    options = dict(options)
    if (control := options.get("control")) is not None:
        if control not in controls:  # shared by positive and negative, so that they are still sampled together
            controls[control] = _crop_control(control, windows)
        options["control"] = controls[control]
    if (mask := options.get("mask")) is not None:
        options["mask"] = cut(mask.reshape(-1, 1, *get_size(mask)), windows, smooth=True)[:, 0]
    return options


def _crop_control(control: Any, windows: Sequence[Window]) -> Any:
    if control is None:
        return None
    copy = control.copy()
    copy.cond_hint_original = cut(control.cond_hint_original, windows, smooth=True)
    copy.extra_concat_orig = [cut(extra, windows, smooth=True) for extra in control.extra_concat_orig]
    return copy.set_previous_controlnet(_crop_control(control.previous_controlnet, windows))


def _check_controls(model: Any, control: Any) -> None:
    expected_width = model.model.model_config.unet_config.get("context_dim")
    while control is not None:
        layers = control.control_model.named_modules() if getattr(control, "control_model", None) else ()
        actual_width = next(
            (layer.in_features for name, layer in layers if name.endswith("attn2.to_k")), expected_width
        )
        if actual_width != expected_width:
            family_names = {768: "SD1.5", 1024: "SD2", 2048: "SDXL"}
            raise ModelError(
                f"The ControlNet is for {family_names.get(actual_width, 'another model')}, but the checkpoint is "
                f"{type(model.model.model_config).__name__}. Load a ControlNet made for that checkpoint."
            )
        control = control.previous_controlnet
