"""The final colours of the strokes: mixed unevenly, as the style's marks are, then optimised against its losses."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.filters import apply_ramp, compute_luma, interpolate_limits, scale_chroma
from ....ops.resizing import get_size, resize_bicubic, resize_bilinear
from ..levels import Level
from ..optimiser import limit_colour_drift, minimise_losses
from ..renderer import FeatureMatcher
from ..strokes.rasteriser import create_tile_grid, generate_fragments
from ..strokes.stroke_set import NOISE_ROW_COUNT, StrokeSet, Viewport
from .brush import Brush
from .guides import Guides
from .tuning import OilTuning

SKIN_AXES = ((0.55, 0.6, 0.55), (0.2, -0.25, -0.2), (0.1, 0.12, -0.3))  # lighter, redder and yellower


class StrokeImage:
    """The image of strokes with fixed geometry, as a linear function of changes to their colours."""

    def __init__(self, strokes: StrokeSet, base_layer: Tensor, viewport: Viewport) -> None:
        self.grid, self.stroke_count = create_tile_grid(viewport), len(strokes.colours)
        self.batches = [(batch, weights) for batch, weights, *_ in generate_fragments(strokes, self.grid)]
        self.tiles = torch.cat([batch.tiles for batch, _ in self.batches])
        coverage = self.composite_values(torch.ones_like(strokes.colours[:, :1]))
        self.base_layer = (1 - coverage) * resize_bicubic(base_layer, viewport.size)

    def composite_values(self, values: Tensor) -> Tensor:
        """Return the 1×C×h×w sum of the strokes' N×C `values` times their visible weights."""
        sums = torch.cat([F.embedding(batch.stroke_indices, values).mT @ weights for batch, weights in self.batches])
        tiles = sums.new_zeros(math.prod(self.grid.shape), *sums.shape[1:]).index_copy(0, self.tiles, sums)
        return self.grid.assemble_image(tiles)

    def average_image(self, image: Tensor) -> Tensor:
        """Return the N×C means of `image` under each stroke's visible part."""
        image = F.pad(image, (0, 0, 0, 0, 0, 1), value=1)
        values = image.new_zeros(self.stroke_count, image.shape[1]).requires_grad_()
        with torch.enable_grad():  # the transpose of `composite_values`
            (sums,) = torch.autograd.grad(self.composite_values(values), values, image)
        return sums[:, :-1] / sums[:, -1:].clamp(min=1e-9)


class ColourParameters:
    """A ParametricImage with three parameters for each stroke."""

    def __init__(self, image: StrokeImage, colours: Tensor, axes: Tensor, factors: Tensor, tuning: OilTuning) -> None:
        """The rows of the 3×3 `axes` are the basis of the changes. The N×2 `factors` scale them, and their chroma."""
        self.image, self.start, self.axes = image, colours, axes
        self.step_sizes, self.chroma_weights = factors.split(1, 1)
        self.changes = torch.zeros_like(colours).requires_grad_()
        self.parameter_groups = [
            {"params": [self.changes], "lr": tuning.colour_learning_rate, "eps": tuning.colour_epsilon}
        ]

    def compute_colours(self) -> Tensor:
        return (self.start + self.step_sizes * scale_chroma(self.changes @ self.axes, self.chroma_weights)).clamp(0, 1)

    def compute_image(self) -> Tensor:
        return self.image.composite_values(self.compute_colours()) + self.image.base_layer


def mix_colours(
    strokes: StrokeSet, guides: Guides, brush: Brush, generator: torch.Generator, tuning: OilTuning
) -> StrokeSet:
    """Return `strokes` with random offsets and streaks along the axes of the style's colour offsets."""
    maps = guides.mark_weight, guides.skin, guides.features, guides.min_width, guides.chroma_weight, brush.impasto
    mark_weight, skin, features, min_width, chroma_weight, impasto = strokes.sample_maps(guides.canvas_size, *maps)
    deviations = brush.colour_axes.norm(dim=1, keepdim=True)
    axes = brush.colour_axes * (tuning.min_colour_deviation / deviations.max().clamp(min=1e-6)).clamp(min=1)
    amplitude = (0.4 + 0.6 * mark_weight) * interpolate_limits(tuning.colour_step_limits, impasto)
    noise = strokes.select_noise(torch.randn(NOISE_ROW_COUNT, 2, 3, generator=generator)).clamp(-1.6, 1.6).movedim(1, 0)
    offsets, streaks = (scale_chroma(amplitude * x, chroma_weight) for x in noise @ axes.to(skin))
    # Skin varies only in lightness and warmth, and only between broad strokes, which cannot look like blemishes.
    is_broad = apply_ramp(2 * strokes.half_widths[:, None] / min_width, 1, 2.2)
    skin_offsets, skin_streaks = interpolate_limits(tuning.skin_jitter_limits, impasto) * (
        noise @ skin.new_tensor(SKIN_AXES)
    )
    gain = 0.45 + compute_luma(strokes.colours)
    offsets = (tuning.colour_jitter * offsets).lerp(is_broad * skin_offsets, skin)
    return strokes._replace(
        colours=(strokes.colours + gain * offsets).clamp(0, 1),
        streaks=gain * (tuning.streak_gain * streaks).lerp(0.5 * skin_streaks, skin),
        thickness=strokes.thickness * (1 - (1 - tuning.skin_thickness) * (skin + features).clamp(max=1)[:, 0]),
    )


def optimise_colours(
    strokes: StrokeSet, base_layer: Tensor, guides: Guides, brush: Brush, matcher: FeatureMatcher, level: Level
) -> StrokeSet:
    """Return `strokes` with colours that lower the losses of feature matching at `level`."""
    tuning, weights = matcher.tuning.oil, matcher.tuning.loss_weights
    image = StrokeImage(strokes, base_layer, Viewport.from_canvas(guides.canvas_size, level.size))
    # The narrowest strokes draw the content's detail, and would look like confetti in the style's contrast.
    relative_widths = (tuning.colour_width_gain * strokes.half_widths[:, None] / brush.typical_width).clamp(max=1)
    factors = image.average_image(
        resize_bilinear(torch.cat([guides.colour_step_size, guides.chroma_weight], 1), level.size)
    )
    factors[:, :1] *= relative_widths
    bank = matcher.get_bank(level.scale, base_layer.device)
    parameters = ColourParameters(image, strokes.colours, bank.colour_axes, factors, tuning)
    gram, structure = tuning.colour_gram_gain * weights.gram, tuning.colour_structure_gain * weights.structure
    loss_tuning = replace(matcher.tuning, loss_weights=replace(weights, gram=gram, structure=structure))
    objective = matcher.create_objective(parameters.compute_image(), level.scale, bank, matcher.maps, loss_tuning)
    result = minimise_losses(parameters, objective, tuning.colour_step_ratio * level.steps, loss_tuning)
    # The level shrinks with the stroke size. The blur grows more slowly, so that objects keep their colours.
    sigma = loss_tuning.drift_sigma * level.scale / max(matcher.stroke_size, 1) ** 0.5
    reference = resize_bilinear(guides.image, level.size)
    drift = limit_colour_drift(result, reference, torch.ones_like(reference[:, :1]), sigma, loss_tuning) - result
    return strokes._replace(colours=(parameters.compute_colours() + image.average_image(drift)).clamp(0, 1))


def add_mottling(
    strokes: StrokeSet, guides: Guides, brush: Brush, generator: torch.Generator, tuning: OilTuning
) -> StrokeSet:
    """Return `strokes` with an uneven luminance where they are free. Under a smooth style, nothing else shows them."""
    size = get_size(guides.mark_weight)
    noise_size = [math.ceil(side / tuning.mottle_size) for side in guides.canvas_size]
    clouds = resize_bicubic(torch.randn(1, 1, *noise_size, generator=generator).to(guides.mark_weight), size)
    cloud, weight, impasto = strokes.sample_maps(guides.canvas_size, clouds, guides.mark_weight, brush.impasto)
    noise = cloud + 0.35 * strokes.select_noise(torch.randn(NOISE_ROW_COUNT, 1, generator=generator))
    amplitude = interpolate_limits(tuning.mottle_limits, impasto) * weight * (1 - compute_luma(strokes.colours))
    return strokes._replace(colours=(strokes.colours * (1 + amplitude * noise.clamp(-2, 2))).clamp(0, 1))
