"""Restoration of people's own colours after the transfer. All images are 1×3×H×W."""

import torch
from torch import Tensor

from ...ops.edge_aware import estimate_mixing_fraction
from ...ops.filters import apply_ramp, compute_luma, compute_magnitude, gaussian_blur, inpaint_push_pull
from ...ops.resizing import get_size, resize_bilinear
from ...scene.people import People
from ...style import Style
from ...style.light import average_over_tone_statistics, get_monochrome_weight
from .relighting import relight_skin
from .tuning import TransferTuning


def restore_people(
    coloured: Tensor, content: Tensor, style: Style, people: People, weight: float, tuning: TransferTuning
) -> Tensor:
    """Return `coloured` with the relit skin, hair and clothes of `content`, as far as `weight` in 0..1."""
    masks = people.skin, people.figure, people.clothes
    skin, figure, clothes = (resize_bilinear(mask, get_size(content)).to(content) for mask in masks)
    if weight == 0 or not skin.any():
        return coloured
    face_radius = max(0.5 * min(box.width for box in people.boxes) * content.shape[3], 1)
    relit_skin = _relight_local_skin(content, skin, face_radius, style, tuning)
    hair_weight = tuning.hair_weight * (1 - apply_ramp(content[:, 1:2] - content[:, :1], *tuning.hair_gap_range))
    foreground = coloured.lerp(relit_skin, weight * (hair_weight + (1 - hair_weight) * skin))
    # A palette may lack the colour of a dress, so clothes keep a part of their chroma. White stays the style's white.
    chroma = (content - compute_luma(content)) * (1 - get_monochrome_weight(style))
    own_clothes = chroma * ((compute_luma(coloured) + 0.1) / (compute_luma(content) + 0.1)) + compute_luma(coloured)
    is_colourful = apply_ramp(compute_magnitude(chroma), *tuning.clothes_chroma_range)
    dressed = coloured.lerp(own_clothes, weight * tuning.clothes_weight * is_colourful)
    foreground = foreground.lerp(dressed, clothes / (figure + clothes + 1e-3))
    composite = _composite_layers(foreground, coloured, content, (figure + clothes).clamp(max=1), face_radius / 3)
    return coloured.lerp(composite, min(4 * weight, 1)).clamp(0, 1)


def restore_estimated_skin(
    coloured: Tensor, content: Tensor, style: Style, skin: Tensor, weight: float, tuning: TransferTuning
) -> Tensor:
    """Return `coloured` with the relit colours of `content` under `skin`, a 1×1×h×w mask without face positions."""
    # A monochrome style cannot discolour a face.
    weight *= 1 - get_monochrome_weight(style)
    if weight == 0 or not skin.any():
        return coloured
    skin = resize_bilinear(skin, get_size(content)).to(content)
    face_radius = max(tuning.typical_face_radius * max(get_size(content)), 1)
    return coloured.lerp(_relight_local_skin(content, skin, face_radius, style, tuning), weight * skin).clamp(0, 1)


def _relight_local_skin(
    content: Tensor, skin: Tensor, face_radius: float, style: Style, tuning: TransferTuning
) -> Tensor:
    """Return `content` lit as skin, relative to the skin within `face_radius` pixels, so each person keeps a tone."""
    coverage = gaussian_blur(skin, face_radius)
    local_mean = gaussian_blur(content * skin, face_radius) / (coverage + 1e-6)
    skin_colour = inpaint_push_pull(local_mean, apply_ramp(coverage, 0.01, 0.1)) + 1e-3
    return average_over_tone_statistics(
        style, lambda tones: relight_skin(content, skin_colour, 2 * face_radius, tones.to(content), tuning)
    )


def _composite_layers(foreground: Tensor, background: Tensor, content: Tensor, mask: Tensor, sigma: float) -> Tensor:
    """Return the composite by `mask`, without a fringe of the content's background colour in hair.

    Where `content` is a mix of the local foreground and background, the result is the same mix of their new colours.
    """
    core = apply_ramp(gaussian_blur(mask, 0.7), 0.75, 0.95)
    exterior = (1 - mask) * (1 - apply_ramp(gaussian_blur(mask, max(sigma, 1)), 0.03, 0.15))
    old_front, new_front = inpaint_push_pull(torch.cat([content, foreground], 1), core + 1e-6).chunk(2, 1)
    old_back, new_back = inpaint_push_pull(torch.cat([content, background], 1), exterior + 1e-6).chunk(2, 1)
    fraction, residual = estimate_mixing_fraction(content, old_front, old_back)
    is_mix = (1 - apply_ramp(residual, 0.12, 0.3)) * (1 - apply_ramp(fraction - mask, 0.4, 0.8))
    unmixed = background + mask * inpaint_push_pull(foreground - background, core + 1e-6)
    return unmixed.lerp(new_back.lerp(new_front, fraction), is_mix * (1 - core) * (1 - exterior))
