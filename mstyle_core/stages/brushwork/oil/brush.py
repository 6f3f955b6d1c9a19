"""The brush at each position of the canvas, from the style's marks that match it."""

import math
from typing import NamedTuple

from torch import Tensor

from ....ops.filters import apply_ramp, interpolate_limits
from ....ops.resizing import get_size, resize_bilinear
from .brush_style import BrushStyle
from .mark_maps import MarkMaps
from .tuning import OilTuning


class Brush(NamedTuple):
    """Each map is 1×1×h×w and covers the whole canvas, unless stated."""

    typical_width: float  # canvas units
    colour_axes: Tensor  # 3×3
    mark_width: Tensor
    aspect: Tensor  # a stroke's length, in widths
    curviness: Tensor  # from 0, for straight strokes, to 1, for those that follow each turn of the target
    direction: Tensor  # 1×2×h×w, as in MarkMaps
    dryness: Tensor
    impasto: Tensor  # from 0, for blended paint, to 1, for thick and separate marks

    @classmethod
    def from_marks(
        cls, style: BrushStyle, marks: MarkMaps, skin: Tensor, stroke_size: float, tuning: OilTuning
    ) -> "Brush":
        """`skin` is a 1×1×h×w mask, in which the paint is as thick as on the rest of the canvas, and not dry."""
        relative_width = (style.width / tuning.typical_mark_width) ** tuning.mark_width_exponent
        min_width, max_width = tuning.mark_width_limits
        width = stroke_size * min(
            max(tuning.mark_width_gain * tuning.typical_mark_width * relative_width, min_width), max_width
        )
        impasto = apply_ramp(marks.log_contrast, *map(math.log, tuning.impasto_contrast_range))
        skin = resize_bilinear(skin, get_size(impasto))
        impasto = impasto.lerp((impasto * (1 - skin)).mean() / (1.001 - skin.mean()), skin)
        elongation = apply_ramp(marks.coherence, *tuning.elongation_coherence_range)
        aspect = interpolate_limits(tuning.aspect_limits, elongation)
        return cls(
            typical_width=width,
            colour_axes=style.colour_axes,
            mark_width=width
            * interpolate_limits(tuning.relative_width_limits, impasto)
            * (1 + tuning.long_stroke_width_gain * elongation),
            aspect=aspect.maximum(tuning.blending_aspect * (1 - impasto)).maximum(tuning.skin_aspect * impasto * skin),
            curviness=apply_ramp(marks.coherence, *tuning.curve_coherence_range),
            direction=marks.direction,
            dryness=interpolate_limits(tuning.dryness_limits, (impasto * elongation).maximum(skin)),
            impasto=impasto,
        )
