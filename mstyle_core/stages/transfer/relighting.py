"""Skin in its own colour, adapted to the tones of one style image."""

from torch import Tensor

from ...ops.filters import apply_ramp, compute_luma, gaussian_blur, scale_chroma
from ...style.light import ToneStatistics
from .tuning import TransferTuning


def relight_skin(
    content: Tensor, skin_colour: Tensor, face_width: float, style: ToneStatistics, tuning: TransferTuning
) -> Tensor:
    """Return `content` lit as skin. `skin_colour` is the local mean of the skin, and `face_width` is in pixels."""
    monochrome = _render_monochrome_skin(content, skin_colour, max(face_width / 12, 1), style, tuning)
    return _render_coloured_skin(content, skin_colour, style, tuning).lerp(monochrome, style.monochrome).clamp(0, 1)


def _render_coloured_skin(
    content: Tensor, skin_colour: Tensor, style: ToneStatistics, tuning: TransferTuning
) -> Tensor:
    luma, skin_luma, brightest = compute_luma(content), compute_luma(skin_colour), style.highlight.mean()
    pallor = 1 - apply_ramp((skin_colour[:, :1] - skin_colour[:, 2:]) / skin_luma, 0.35, 0.9)  # 0 for warm skin
    warmth = (0.25 * (style.highlight[0] - style.highlight[2]) / (brightest + 0.05)).clamp(*tuning.warmth_limits)
    tint = 1 + pallor * warmth * content.new_tensor([0.4, 0, -1]).view(3, 1, 1)
    is_pale = apply_ramp(skin_luma, 0.35, 0.6)
    dimming = (1 - brightest / (1.15 * skin_luma)).clamp(0, tuning.max_dimming) * is_pale
    exponent = tuning.dark_style_contrast * style.darkness + tuning.vivid_style_contrast * style.vividness
    shading = ((gaussian_blur(luma, 1) + 0.05) / (skin_luma + 0.05)).clamp(0.65, 1.15) ** exponent
    saturation = 0.95 + (tuning.saturation_gain + tuning.vivid_style_contrast * style.vividness) * pallor
    lit = scale_chroma(content, saturation) * (tint / compute_luma(tint)) * (1 - dimming) * shading
    # On paper, shadows take the colour of the pigment.
    shadow = (1 - luma / skin_luma).clamp(min=0) ** 2
    darkest = style.tones[0].lerp(style.luminances[0], 0.6 * (1 - style.paper))
    return lit.lerp(compute_luma(lit), style.paper * shadow) + 0.5 * darkest.view(3, 1, 1) * shadow


def _render_monochrome_skin(
    content: Tensor, skin_colour: Tensor, line_sigma: float, style: ToneStatistics, tuning: TransferTuning
) -> Tensor:
    """On paper, the lit side of a face is blank, and the rest is shaded."""
    luma = compute_luma(content)
    shading = (luma / (tuning.paper_level * compute_luma(skin_colour))).clamp(0, 1) ** tuning.drawing_shading_exponent
    lines = (luma / (gaussian_blur(luma, line_sigma) + 1e-3)).clamp(0.6, 1.05) ** tuning.drawing_line_exponent
    return _colourise_luminance(luma.lerp(shading * lines * style.luminances[-2], style.paper), style)


def _colourise_luminance(luma: Tensor, style: ToneStatistics) -> Tensor:
    """Return the 1×1×H×W `luma` as RGB, with the chroma that the style has at each level."""
    levels = style.luminances
    weights = (-((luma[..., None] - levels) / 0.08).square()).softmax(-1)
    chroma = (weights @ (style.tones - levels[:, None]))[:, 0].movedim(-1, 1)
    return chroma + luma.lerp(luma.maximum(levels[0]), 0.6)
