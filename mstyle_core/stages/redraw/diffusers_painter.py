"""A painter for use outside ComfyUI: Euler steps over diffusers' Stable Diffusion 1.5 and ControlNet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...errors import ModelError
from ...models.clip import load_clip
from ...models.ip_adapter import load_adapter
from ...models.loading import check_precision
from ...models.stable_diffusion import load_diffusers, load_sd15
from ...ops.caching import Cached
from ...ops.memory import get_free_bytes
from ...ops.resizing import get_size
from ...settings import (
    ADAPTER,
    CLIP_VISION,
    CONTROLNET,
    NEGATIVE_PROMPT,
    PROMPT,
    SD_MODEL,
    Precision,
    Sampling,
    TokenSettings,
    accept_settings,
)
from ...style import Style, convert_to_style
from .painter import Window, compute_denoise_masks, cut, sample_noise
from .tokens import Steering, compute_steering
from .unet import Context, prepare_unet

BYTES_PER_PIXEL = 6000  # in half precision; VAE decoding is the peak


@dataclass
class DiffusersPainter:
    """A painter that samples as ComfyUI does with `euler`, the `simple` schedule and differential diffusion.

    The ControlNet's `hint` defaults to the image being redrawn.
    """

    pipeline: Any  # a StableDiffusionControlNetPipeline; only its components are used
    prompt: str = PROMPT
    negative_prompt: str = NEGATIVE_PROMPT
    sampling: Sampling = field(default_factory=Sampling)
    hint: Tensor | None = None
    batch: int | None = None  # by default, what fits in free GPU memory
    steering: list[Steering | None] | None = None
    models: Cached = field(default_factory=Cached, repr=False)  # shared with the results of `steered`

    @accept_settings(TokenSettings, token_weight="weight")
    def steered(
        self,
        style: Style | Tensor,
        *,
        settings: TokenSettings,
        adapter: str | Path = ADAPTER,
        clip_vision: str | Path = CLIP_VISION,
    ) -> "DiffusersPainter":
        """Return a copy of this painter that is conditioned on `style` through style tokens.

        Args:
            style: A Style, or B×3×H×W images to blend.
            adapter, clip_vision: Files, or names that `mstyle models` lists. The default encoder is a 2.5 GB download.
        """
        network = self.models.get_or_compute(("adapter", adapter), lambda: load_adapter(adapter))
        prepare_unet(self.pipeline.unet, network)
        encoder = self.models.get_or_compute(("encoder", clip_vision), lambda: load_clip(clip_vision))
        steering = compute_steering(convert_to_style(style), encoder, network, settings=settings)
        return replace(self, steering=[layer and layer.to(self.pipeline.device) for layer in steering])

    @torch.no_grad()
    def __call__(self, crops: Tensor, masks: Tensor, windows: Sequence[Window], seeds: Sequence[int]) -> Tensor:
        hints = crops if self.hint is None else cut(self.hint, windows)
        text_embeddings = self.pipeline.encode_prompt(self.prompt, self.pipeline.device, 1, True, self.negative_prompt)
        batch_size = self.batch or self._estimate_batch_size(crops[0, 0].numel())
        batches = (slice(start, start + batch_size) for start in range(0, len(crops), batch_size))
        return torch.cat(
            [self._sample_batch(crops[i], masks[i], hints[i], seeds[i], text_embeddings).to(crops) for i in batches]
        )

    def _estimate_batch_size(self, pixel_count: int) -> int:
        if self.pipeline.device.type != "cuda":
            return 1
        free_bytes = get_free_bytes(self.pipeline.device)
        return max(1, int(0.8 * free_bytes / (pixel_count * BYTES_PER_PIXEL * self.pipeline.dtype.itemsize / 2)))

    def _compute_schedule(self) -> tuple[list[int], list[float]]:
        """Return the last `steps` timesteps of a schedule of `steps / denoise`, and their sigmas followed by 0."""
        alphas_cumprod = self.pipeline.scheduler.alphas_cumprod
        length = int(self.sampling.steps / self.sampling.denoise)
        timesteps = [len(alphas_cumprod) - 1 - int(i * (len(alphas_cumprod) / length)) for i in range(length)][
            -self.sampling.steps :
        ]
        return timesteps, [*((1 - alphas_cumprod[timesteps]) / alphas_cumprod[timesteps]).sqrt().tolist(), 0.0]

    def _sample_batch(
        self, crops: Tensor, masks: Tensor, hints: Tensor, seeds: Sequence[int], text_embeddings: Any
    ) -> Tensor:
        vae, reference = self.pipeline.vae, text_embeddings[0]
        original = vae.encode(crops.to(reference) * 2 - 1).latent_dist.mode().float() * vae.config.scaling_factor
        noise, masks = (
            sample_noise(original, seeds).to(original),
            compute_denoise_masks(masks, get_size(original)).to(original),
        )
        context = torch.cat(text_embeddings).repeat_interleave(len(crops), 0)
        hints = hints.to(reference).repeat(2, 1, 1, 1)
        timesteps, sigmas = self._compute_schedule()
        # From pure noise, ComfyUI starts with the variance that the model was trained on.
        latents = original + noise * (sigmas[0] if self.sampling.denoise < 1 else (1 + sigmas[0] ** 2) ** 0.5)
        for timestep, sigma, next_sigma in zip(timesteps, sigmas, sigmas[1:], strict=False):
            # A pixel with a lower mask value becomes active later, and so changes less.
            is_active = masks >= timestep / max(timesteps[0], 1)
            noisy = torch.where(is_active, latents, original + sigma * noise)
            denoised = noisy - sigma * self._predict_noise(noisy / (1 + sigma**2) ** 0.5, timestep, context, hints)
            latents = torch.where(is_active, denoised, original).lerp(latents, next_sigma / sigma)
        return (vae.decode((latents / vae.config.scaling_factor).to(reference)).sample / 2 + 0.5).clamp(0, 1)

    def _predict_noise(self, latents: Tensor, timestep: int, context: Tensor, hints: Tensor) -> Tensor:
        latents, timestep_tensor = (
            latents.to(context).repeat(2, 1, 1, 1),
            torch.full((1,), timestep, device=latents.device),
        )
        down_residuals, middle_residual = self.pipeline.controlnet(
            latents,
            timestep_tensor,
            context,
            hints,
            conditioning_scale=self.sampling.control_strength,
            return_dict=False,
        )
        unet_context = context if self.steering is None else Context(context, self.steering, (0, 1))
        output = self.pipeline.unet(
            latents,
            timestep_tensor,
            unet_context,
            down_block_additional_residuals=down_residuals,
            mid_block_additional_residual=middle_residual,
        )
        positive, negative = output.sample.float().chunk(2)
        return negative.lerp(positive, self.sampling.cfg)


def load_painter(
    checkpoint: str | Path = SD_MODEL,
    controlnet: str | Path = CONTROLNET,
    *,
    loras: Mapping[str | Path, float] | None = None,
    config: str | Path | None = None,
    device: str | torch.device = "cpu",
    precision: Precision = "auto",
    **options: Any,
) -> DiffusersPainter:
    """Return a painter. Each model is a file, a diffusers directory, a hub name, or a name from `mstyle models`.

    `loras` maps files or hub names to weights. For single files diffusers fetches the configs from the hub,
    unless `config` is a diffusers directory that has them, the ControlNet's under `controlnet/`.
    At the `auto` precision, CUDA uses float16; `float32` is for GPUs on which that gives NaN.
    `options` are `prompt`, `negative_prompt`, a `Sampling` as `sampling`, and a B×3×h×w `hint` for the ControlNet.
    """
    check_precision(precision)
    dtype = torch.float16 if precision == "auto" and torch.device(device).type == "cuda" else torch.float32
    control = load_diffusers("ControlNetModel", controlnet, config and Path(config, "controlnet"), torch_dtype=dtype)
    pipeline = load_sd15("StableDiffusionControlNetPipeline", checkpoint, config, controlnet=control, torch_dtype=dtype)
    for index, (lora, weight) in enumerate((loras or {}).items()):
        try:
            with torch.random.fork_rng(devices=[]):
                pipeline.load_lora_weights(str(lora), adapter_name=f"lora{index}")
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"{lora} cannot be loaded as an SD1.5 LoRA ({error}). Check the path.") from error
        pipeline.fuse_lora(lora_scale=weight)
        pipeline.unload_lora_weights()
    return DiffusersPainter(pipeline.to(device), **options)
