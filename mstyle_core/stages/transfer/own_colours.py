"""The content's own colours in a style's mood: its range of tones, its saturation and its white."""

import torch
from torch import Tensor

from ...ops.filters import apply_ramp
from ...style.match import Correspondence
from ...style.palette import Palette
from .source_colours import SourceColours
from .tuning import TransferTuning

CURVE_COUNTS = (25, 6)  # the brightness biases and the contrasts that are tried


def adapt_own_colours(
    colours: Tensor, source: SourceColours, palette: Palette, correspondence: Correspondence, tuning: TransferTuning
) -> Tensor:
    """Return the M×3 opponent-space `colours` as K×M×3, for each segment. The subject takes less of the mood."""
    subject = correspondence.subject[:, None]
    mood = tuning.background_mood + subject * (tuning.subject_mood - tuning.background_mood)
    luma = _map_tones(colours[:, 0], source, palette, correspondence.areas, subject, mood, tuning)[..., None]

    saturation = (source.area_weights @ source.colours[:, 1:].square().sum(1)).sqrt()
    gain = (tuning.saturation_ratio * palette.saturation / (saturation + 0.01)).clamp(*tuning.saturation_gain_limits)
    exposure = ((luma + 0.1) / (colours[:, :1] + 0.1)).clamp(max=1.5).sqrt()
    whiteness = tuning.white_cast_gain * subject[..., None] * apply_ramp(colours[:, :1], 0.2, 0.7)
    return torch.cat([luma, gain * exposure * colours[:, 1:] + whiteness * palette.white_chroma], 2)


def _map_tones(
    lumas: Tensor,
    source: SourceColours,
    palette: Palette,
    areas: Tensor,
    subject: Tensor,
    mood: Tensor,
    tuning: TransferTuning,
) -> Tensor:
    """Return the M `lumas` as K×M, through rising curves, which keep the order of light and dark."""
    black, white, highlight = palette.luma_levels
    black = black - tuning.black_deepening * black.minimum(white - black)
    low, high = source.compute_luma_quantiles(torch.tensor([0.005, 0.995]), source.area_weights)
    low, high = low.clamp(max=tuning.max_black_level), high.clamp(min=tuning.min_white_level)

    # The curve that comes nearest to the style's mean and contrast.
    biases, contrasts = torch.cartesian_prod(
        torch.linspace(-2, 2, CURVE_COUNTS[0]), torch.linspace(*tuning.contrast_limits, CURVE_COUNTS[1])
    ).split(1, 1)
    trials = black.lerp(white, _apply_curve((source.colours[:, 0] - low) / (high - low), biases, contrasts))
    means = trials @ source.area_weights
    deviations = ((trials - means[:, None]).square() @ source.area_weights).sqrt()
    best = ((means - palette.mean[0]).square() + (deviations - palette.contrast).square()).argmin()
    bias = biases[best] * (mood if biases[best] < 0 else tuning.lightening_gain)

    # Under a dark style, the subject gets the light whatever its background was, and its brightest part becomes white.
    spotlight = subject * (1 - apply_ramp(palette.mean[0], *tuning.dark_style_luma_range))
    subject_weights = (areas * subject[:, 0] ** 2) @ source.weights
    (subject_high,) = source.compute_luma_quantiles(torch.tensor([0.75]), subject_weights)
    subject_high = (tuning.subject_white_ratio * subject_high).clamp(tuning.min_white_level, 1)
    low, high = low * (1 - spotlight), high.lerp(subject_high, spotlight)
    white = white.lerp(highlight, subject).lerp(highlight.clamp(min=tuning.subject_white), spotlight)
    bias = bias.lerp(tuning.subject_mood * palette.mean[0].logit(0.1), spotlight)
    contrast = contrasts[best].lerp(torch.tensor(tuning.subject_contrast), spotlight)
    return black.lerp(white, _apply_curve((lumas - low) / (high - low), bias, contrast))


def _apply_curve(values: Tensor, bias: Tensor, contrast: Tensor) -> Tensor:
    """Return `values` in 0..1 through an S-curve whose midpoint is sigmoid(`bias`), and that is linear beyond."""
    inside = values.clamp(0, 1)
    brightened = (inside.logit(1e-6) + bias).sigmoid()
    return (contrast * brightened.logit(1e-6) + (1 - contrast) * bias).sigmoid() + 0.3 * (values - inside)
