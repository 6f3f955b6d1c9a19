"""What the content losses compare the image with, at one level."""

from typing import NamedTuple

from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import Size, get_size, resize_bilinear, scale_size
from .tuning import BrushworkTuning
from .weight_maps import LossWeightMaps

MAX_OCTAVE_ENLARGEMENT = 1.25  # an octave counts from the first level that has about its resolution


class StructureTarget(NamedTuple):
    """One octave of the content's intensity. Each map is 1×1×h×w."""

    detail: Tensor
    power: Tensor  # the local mean square of `detail`, plus an epsilon
    weights: Tensor


class ContentTargets(NamedTuple):
    colours: Tensor  # 1×3×h×w low frequencies
    colour_weights: Tensor  # 1×1×h×w
    octaves: list[StructureTarget]

    @classmethod
    def from_guide(cls, guide: Tensor, scale: float, maps: LossWeightMaps, tuning: BrushworkTuning) -> "ContentTargets":
        """Return the targets for the 1×3×H×W `guide`, which is at `scale`."""

        def compute_size(target_scale: float) -> Size:
            return scale_size(get_size(guide), min(target_scale / scale, 1))

        colours = resize_bilinear(guide, compute_size(tuning.colour_scale))
        variance = colours.var((2, 3), correction=0).mean() + 1e-6
        gain = (tuning.typical_variance / variance).clamp(1, tuning.max_low_contrast_gain)
        intensity, epsilon, octaves = guide.mean(1, keepdim=True), tuning.variance_epsilon / gain, []
        for octave_scale, weights in maps.structure.items():
            if octave_scale <= max(MAX_OCTAVE_ENLARGEMENT * scale, tuning.structure_scales[0]):
                detail = extract_octave(intensity, compute_size(octave_scale), tuning)
                power = gaussian_blur(detail.square(), tuning.structure_sigma)
                has_edges = power / (power + epsilon / 5)
                flatness_gain = tuning.flat_structure_weight + (1 - tuning.flat_structure_weight) * has_edges
                weights = resize_bilinear(weights, get_size(detail)) * flatness_gain
                octaves.append(StructureTarget(detail, power + epsilon, weights))
        return cls(colours, gain * resize_bilinear(maps.colour, get_size(colours)), octaves)


def extract_octave(intensity: Tensor, size: Size, tuning: BrushworkTuning) -> Tensor:
    """Return the highest frequencies of the 1×1×H×W `intensity` after it is reduced to `size`."""
    small = resize_bilinear(intensity, size)
    return small - gaussian_blur(small, tuning.structure_sigma)
