"""Tonal statistics of a style image: its tone curve, its highlight, and whether it is monochrome ink on paper."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import apply_ramp, compute_luma, convert_to_opponent, gaussian_blur, inpaint_push_pull
from ..ops.resizing import get_size, scale_to_area
from . import Style, WeightedImage
from .margins import crop_frame

TONE_COUNT = 16
FALLOFF_RANGE = (0.3, 1.0)


class ToneStatistics(NamedTuple):
    tones: Tensor  # TONE_COUNT×3: mean colours of equal-area luminance bands, darkest first
    highlight: Tensor  # 3
    monochrome: Tensor  # from 0 to 1: the image has no chroma to render skin with
    paper: Tensor  # from 0 to 1: most of the image is a uniform, bright background
    vividness: Tensor  # from 0 to 1: its chroma is strong and varied
    falloff: Tensor  # from 0 to 1: how much the light fades away from the brightest part

    @property
    def luminances(self) -> Tensor:
        return compute_luma(self.tones).flatten()

    @property
    def darkness(self) -> Tensor:
        return 1 - apply_ramp(self.luminances[TONE_COUNT // 2], 0.15, 0.45)

    def to(self, reference: Tensor) -> "ToneStatistics":
        return ToneStatistics(*(x.to(reference) for x in self))

    @classmethod
    def from_image(cls, style_image: WeightedImage) -> "ToneStatistics":
        style_image = crop_frame(style_image)
        image, mask, _ = style_image.resize_image(
            scale_to_area(get_size(style_image.image), 128**2, min_side=TONE_COUNT)
        )
        pixels = image.cpu().flatten(2) if mask is None else image.cpu()[..., mask.cpu()[0, 0] >= mask.max().cpu() / 2]
        ranks = torch.linspace(0, pixels.shape[2] - 1, TONE_COUNT * 256).long()
        bands = pixels[..., compute_luma(pixels).flatten().argsort()[ranks]].view(1, 3, TONE_COUNT, -1)
        tones, chroma = bands.mean(3, keepdim=True), convert_to_opponent(bands)[:, 1:]
        luminances, highlight = compute_luma(tones).flatten(), bands[0, :, -1, -64:].mean(1)
        paper = apply_ramp(luminances[TONE_COUNT // 2] / luminances[-1].clamp(min=0.5), 0.62, 0.75)
        achromatic = 1 - apply_ramp(chroma.norm(dim=1).quantile(0.98), 0.04, 0.055)
        # A dark brown image also has a single hue, but that hue suits skin, so `paper` excludes it.
        monochrome = achromatic.maximum(_measure_single_ink(chroma) * paper)
        vividness = apply_ramp(chroma.std((2, 3)).norm(), 0.08, 0.25)
        return cls(tones[0, :, :, 0].T, highlight, monochrome, paper, vividness, _measure_falloff(image, mask))


def _measure_falloff(image: Tensor, mask: Tensor | None) -> Tensor:
    """Return the `falloff` of the part of a small 1×3×H×W `image` that is in `mask`."""
    luma, (height, width) = compute_luma(image.cpu()), get_size(image)
    if mask is not None:
        luma = inpaint_push_pull(luma, (mask >= mask.max() / 2).to(luma))
    centre = int(gaussian_blur(luma.square(), 0.04 * max(height, width)).argmax())
    rows, columns = torch.arange(height)[:, None] - centre // width, torch.arange(width) - centre % width
    distances = (rows.square() + columns.square()).sqrt() / max(height, width)
    near, far = luma[0, 0, distances < 0.12].quantile(0.97), luma[0, 0, distances > 0.25].quantile(0.75)
    return apply_ramp(((near + 0.05) / (far + 0.05)).log(), *FALLOFF_RANGE)


def _measure_single_ink(chroma: Tensor) -> Tensor:
    """Return a score in 0..1 for the 1×2×TONE_COUNT×N `chroma`: 1 if each band has one colour, or all have one hue.

    The thresholds just exclude a grey seascape.
    """
    hue_cos, hue_sin = F.normalize(chroma.mean((2, 3))[0], dim=0)
    band_deviation = (chroma - chroma.mean(3, keepdim=True)).norm(dim=1).quantile(0.98)
    hue_deviation = (chroma[:, 0] * hue_sin - chroma[:, 1] * hue_cos).abs().quantile(0.98)
    return 1 - apply_ramp(band_deviation, 0.04, 0.052).minimum(apply_ramp(hue_deviation, 0.014, 0.02))


def average_over_tone_statistics(style: Style, evaluate: Callable[[ToneStatistics], Tensor]) -> Tensor:
    """Return the weighted mean of `evaluate` over the statistics of the sampled style images."""
    lights = style.get_or_compute(
        "lights", lambda: [ToneStatistics.from_image(style_image) for style_image in style.sampled]
    )
    return torch.stack(
        [weighted.weight * evaluate(light) for weighted, light in zip(style.sampled, lights, strict=True)]
    ).sum(0)


def get_monochrome_weight(style: Style) -> float:
    return float(average_over_tone_statistics(style, lambda statistics: statistics.monochrome))
