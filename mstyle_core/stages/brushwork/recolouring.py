"""Restoration of the content's luminance and chroma. It runs after the strokes are rendered, so they do not move."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.devices import split_rows
from ...ops.edge_aware import apply_domain_transform
from ...ops.filters import compute_luma, gaussian_blur
from ...ops.resizing import get_size, resize_bilinear, resize_height, resize_strip
from ...settings import BrushSettings
from .levels import compute_level_size

# The tone curve extends this far beyond 0 and 1, so that strokes near black and white keep some contrast.
BLACK_MARGIN, WHITE_MARGIN = 0.2, 0.3
WORKING_SCALE = 1.5  # at which the correction is computed
SMOOTHING_SIGMA, EDGE_TOLERANCE, NOISE_THRESHOLD = 9, 0.12, 0.01  # of the correction's domain transform
DRIFT_SIGMA = 24  # pixels; wider than any stroke
CONTENT_GUIDE_WEIGHT = 0.3  # of the content in the domain transform's guide; the rest is the painted image
STROKE_CHROMA_FRACTION = 0.35  # the fraction of the chroma variation between strokes that is kept
STROKE_SIGMA = 4.5  # pixels; finer chroma variation counts as stroke


class Recolouring(NamedTuple):
    content: Tensor
    tone: Tensor  # 1×1×h×w: 0 for the content's luminance, 1 for the style's
    colour: Tensor  # the same for chroma

    @classmethod
    def from_settings(cls, content: Tensor, keep: Tensor | None, settings: BrushSettings) -> "Recolouring | None":
        """Return the recolouring for `settings` and the mask `keep`, or None if it would change nothing."""
        tone, colour = (0, 0) if settings.keep_colours else (settings.tone, settings.colour)
        if tone == colour == 1 and (keep is None or not keep.any()):
            return None
        style_weight = content.new_ones(1, 1, 1, 1) if keep is None else 1 - keep.to(content)
        return cls(content, tone * style_weight, colour * style_weight)

    def apply_to_unpainted(self, unpainted: Tensor) -> Tensor:
        """Return a recoloured copy of `unpainted`, a colour-mapped content image without strokes."""
        result, maps = torch.empty_like(unpainted), [resize_height(x, unpainted) for x in self]
        for rows in split_rows(unpainted):
            content, tone, colour = (resize_strip(x, rows, unpainted) for x in maps)
            (content_luminance, content_chroma), (luminance, chroma) = (
                _split_luminance_chroma(content),
                _split_luminance_chroma(unpainted[:, :, rows]),
            )
            result[:, :, rows] = _merge_luminance_chroma(
                content_luminance.lerp(luminance, tone), content_chroma.lerp(chroma, colour)
            )
        return result

    def apply_to_painted(self, painted: Tensor, unpainted: Tensor) -> Tensor:
        """Recolour `painted`, which was rendered from `unpainted`, in place and return it."""
        correction = resize_height(self._compute_correction(painted, unpainted).to(painted), painted)
        for rows in split_rows(painted):
            luminance_offset, chroma_gain, chroma_offset = resize_strip(correction, rows, painted).split([1, 1, 3], 1)
            luminance, chroma = _split_luminance_chroma(painted[:, :, rows])
            painted[:, :, rows] = _merge_luminance_chroma(
                luminance + luminance_offset, chroma_offset.addcmul(chroma_gain, chroma)
            )
        return painted

    def _compute_correction(self, painted: Tensor, unpainted: Tensor) -> Tensor:
        """Return 1×5×h×w: a luminance offset, a chroma gain, and three channels of chroma offset."""
        size = compute_level_size(get_size(painted), WORKING_SCALE)
        content, tone, colour, painted, unpainted = (
            resize_bilinear(x, size).cpu() for x in (*self, painted, unpainted)
        )
        content_luminance, content_chroma = _split_luminance_chroma(content)
        # The low-frequency luminance change that the seed's variation adds.
        drift = (
            _split_luminance_chroma(gaussian_blur(painted, DRIFT_SIGMA))[0]
            - _split_luminance_chroma(gaussian_blur(unpainted, DRIFT_SIGMA))[0]
        )
        luminance_offset = (1 - tone) * (content_luminance - _split_luminance_chroma(unpainted)[0] - drift)
        target = torch.cat([luminance_offset, 1 - colour, (1 - colour) * content_chroma], 1)
        # Smoothed within the painted edges, the content's colours fill whole strokes and add no texture.
        guide = gaussian_blur(painted.lerp(content, CONTENT_GUIDE_WEIGHT), 0.9)
        luminance_offset, content_weight, content_chroma = apply_domain_transform(
            gaussian_blur(target, 1), guide, SMOOTHING_SIGMA, EDGE_TOLERANCE, NOISE_THRESHOLD
        ).split([1, 1, 3], 1)
        low_frequency_chroma = gaussian_blur(_split_luminance_chroma(painted)[1], STROKE_SIGMA)
        return torch.cat(
            [
                luminance_offset,
                1 - (1 - STROKE_CHROMA_FRACTION) * content_weight,
                content_chroma - STROKE_CHROMA_FRACTION * content_weight * low_frequency_chroma,
            ],
            1,
        )


def _split_luminance_chroma(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return B×1×H×W luminance as a logit, and B×3×H×W chroma relative to the range available at that luminance."""
    luma = compute_luma(image := image.clamp(0, 1))
    return ((luma + BLACK_MARGIN) / (1 + WHITE_MARGIN - luma)).log(), (image - luma) / _compute_chroma_range(luma)


def _merge_luminance_chroma(luminance: Tensor, chroma: Tensor) -> Tensor:
    luma = luminance.sigmoid() * (1 + BLACK_MARGIN + WHITE_MARGIN) - BLACK_MARGIN
    return luma.addcmul(chroma, _compute_chroma_range(luma)).clamp_(0, 1)


def _compute_chroma_range(luma: Tensor) -> Tensor:
    return (luma + BLACK_MARGIN) * (1 + WHITE_MARGIN - luma)
