"""Greedy placement of strokes, in layers from the broadest brush to the finest (after Hertzmann 1998)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.filters import compute_luma, compute_magnitude, gaussian_blur, interpolate_limits
from ....ops.resizing import get_size, resize_bicubic
from ....ops.torch_state import create_generator
from ....scene.box import Box
from ..patches import sample_points
from ..strokes.rasteriser import composite_strokes
from ..strokes.stroke_set import MAX_NOISE_OFFSET, StrokeSet, Viewport
from ..strokes.tracer import compute_orientation_field, trace_curves
from .brush import Brush
from .fitting import Fit, fit_strokes
from .guides import Guides, resample_box
from .tuning import OilTuning

WHOLE_CANVAS = Box(0.5, 0.5, 1, 1)
MIN_BRUSH_PIXELS = 2.6  # a layer is planned at the lowest octave at which its brush is this wide
MAX_PIXEL_SIZE = 4  # canvas units
MIN_CANVAS_BRUSH = 1.8  # canvas units; narrower layers are planned only around faces
BASE_LAYER_PIXEL_SIZE = 16
DEFAULT_FIELD_SIZE = (6, 6)


class CanvasState(NamedTuple):
    """The state of a part of the canvas at one resolution. Each tensor is 1×C×h×w."""

    viewport: Viewport
    target: Tensor
    canvas: Tensor  # the strokes so far, without colour jitter, which finer layers would otherwise paint over
    importance: Tensor
    features: Tensor
    mark_width: Tensor
    min_width: Tensor
    impasto: Tensor
    dryness: Tensor
    aspect: Tensor
    curviness: Tensor
    form_constraint: Tensor
    default_field: Tensor


class StrokeNoise(NamedTuple):
    """N uniform random values in each field. They belong to grid cells, so a local change moves no distant stroke."""

    order: Tensor
    width: Tensor
    length: Tensor
    angle: Tensor
    direction: Tensor
    softness: Tensor
    dryness: Tensor
    thickness: Tensor
    texture_x: Tensor
    texture_y: Tensor


class StrokePlanner:
    def __init__(
        self, guides: Guides, brush: Brush, generator: torch.Generator, tuning: OilTuning, on_step: Callable[[], None]
    ) -> None:
        self.guides, self.brush, self.tuning, self.on_step = guides, brush, tuning, on_step
        self.seed = generator.initial_seed()
        base_size = tuple(max(round(side / BASE_LAYER_PIXEL_SIZE), 1) for side in guides.canvas_size)
        self.base_layer = guides.compute_target(WHOLE_CANVAS, (base_size[0], base_size[1]), BASE_LAYER_PIXEL_SIZE)
        self.batches: list[StrokeSet] = []
        # Where the target has no direction, strokes follow those of the style, or else a smooth random field.
        angles = 0.9 * torch.randn(1, 1, *DEFAULT_FIELD_SIZE, generator=generator) - 1.3
        random_field = resize_bicubic(torch.cat([angles.cos(), angles.sin()], 1), get_size(brush.direction))
        self.default_field = 0.025 * random_field.to(self.base_layer) + gaussian_blur(brush.direction, 8)

    def plan_strokes(self) -> StrokeSet:
        widths, min_width = self._list_widths(), float(self.guides.min_width.min())
        self._paint_layers(WHOLE_CANVAS, 0, [x for x in widths if x >= max(MIN_CANVAS_BRUSH, 0.75 * min_width)])
        for box_index, box in enumerate(self.guides.face_boxes, 1):
            min_width = float(box.crop_image(self.guides.min_width).min())
            self._paint_layers(box, box_index, [x for x in widths if 0.75 * min_width <= x < MIN_CANVAS_BRUSH])
        return StrokeSet.concatenate_sets(self.batches)

    def _list_widths(self) -> list[float]:
        """Return a falling geometric series of brush widths that includes the style's mark width."""
        tuning, mark_width = self.tuning, self.brush.typical_width
        first, last = (math.log(x / mark_width, tuning.layer_ratio) for x in (tuning.max_brush, tuning.min_brush))
        return [mark_width * tuning.layer_ratio**k for k in range(max(math.floor(first), 1), math.floor(last), -1)]

    def _paint_layers(self, box: Box, box_index: int, widths: list[float]) -> None:
        state, state_pixel_size = None, None
        for layer_index, width in enumerate(widths):
            pixel_size = min(2.0 ** math.floor(math.log2(width / MIN_BRUSH_PIXELS)), MAX_PIXEL_SIZE)
            pixel_size = max(pixel_size, 1) if box == WHOLE_CANVAS else widths[-1] / MIN_BRUSH_PIXELS
            if state is None or pixel_size != state_pixel_size:
                state, state_pixel_size = self._create_state(box, pixel_size), pixel_size
            state = self._paint_layer(state, width, create_generator(hash((self.seed, box_index, layer_index))))

    def _create_state(self, box: Box, pixel_size: float) -> CanvasState:
        guides, brush, (canvas_height, canvas_width) = self.guides, self.brush, self.guides.canvas_size
        height, width = box.height * canvas_height, box.width * canvas_width
        size = max(round(height / pixel_size), 2), max(round(width / pixel_size), 2)
        left, top = box.x * canvas_width - width / 2, box.y * canvas_height - height / 2
        viewport = Viewport(size, width / size[1], height / size[0], left, top)
        canvas = resample_box(self.base_layer, box, size)
        if self.batches:
            strokes = StrokeSet.concatenate_sets(self.batches)
            canvas = composite_strokes(strokes, strokes.colours, canvas, viewport)
        maps = [guides.importance, guides.features, guides.mark_width, guides.min_width]
        maps += [
            brush.impasto,
            brush.dryness,
            brush.aspect,
            brush.curviness,
            guides.form_constraint,
            self.default_field,
        ]
        target = guides.compute_target(box, size, pixel_size)
        return CanvasState(viewport, target, canvas, *(resample_box(x, box, size) for x in maps))

    def _paint_layer(self, state: CanvasState, width: float, generator: torch.Generator) -> CanvasState:
        tuning, viewport, is_first = self.tuning, state.viewport, not self.batches
        pixel_width = width / viewport.pixel_width
        target = gaussian_blur(state.target, 0.13 * pixel_width) if pixel_width > 4 else state.target
        scale = max(pixel_width, 4)
        field = compute_orientation_field(state.target, max(0.2 * scale, 0.7), 0.55 * scale, 0.05 / scale)
        # Straight strokes lie side by side in groups, so their field is smoother.
        freedom = (1 - state.curviness) * (1 - state.form_constraint)
        field = field.lerp(gaussian_blur(field, 1.5 * scale), freedom)
        field += (1 - 0.9 * state.form_constraint) / scale * state.default_field

        threshold = interpolate_limits(tuning.threshold_limits, state.impasto)
        threshold = threshold + (tuning.important_threshold - threshold) * state.importance
        threshold = threshold * (tuning.black_threshold_fraction + 1.5 * compute_luma(target)).clamp(max=1)
        threshold = threshold * (1 - tuning.feature_threshold_discount * state.features)
        threshold = threshold * (0.45 + 0.55 * (state.min_width / width) ** 4)
        # The layers from the broadest down to a region's mark width must cover it, whatever the error.
        octaves = (width / state.mark_width).log() / math.log(tuning.layer_ratio)
        bonus = (tuning.coverage_bonus + threshold) * (1 - (octaves - 0.4).abs() / 1.3).clamp(0, 0.75) / 0.75
        bonus = bonus + 0.2 * is_first
        canvas = F.pad(state.canvas, (0, 0, 0, 0, 0, 1))  # the fourth channel is this layer's coverage
        for _ in range(tuning.pass_count):
            self.on_step()
            budget = compute_magnitude(canvas[:, :3] - target) - threshold + bonus * (1 - canvas[:, 3:])
            strokes = self._propose_strokes(state, target, budget, field, width, generator)
            if strokes is None:
                break
            canvas = composite_strokes(strokes, F.pad(strokes.colours, (0, 1), value=1), canvas, viewport)
            self.batches.append(strokes)
        return state._replace(canvas=canvas[:, :3])

    def _propose_strokes(
        self,
        state: CanvasState,
        target: Tensor,
        budget: Tensor,
        field: Tensor,
        width: float,
        generator: torch.Generator,
    ) -> StrokeSet | None:
        """Return the strokes that reduce the error, from one candidate at the largest `budget` in each grid cell."""
        viewport, tuning = state.viewport, self.tuning
        pixel_width = width / viewport.pixel_width
        score = gaussian_blur(budget.clamp(min=-0.05), max(0.2 * pixel_width, 0.6))
        gains = torch.rand(1, 1, *(math.ceil(side / pixel_width * 2) for side in get_size(score)), generator=generator)
        score = score.clamp(max=0.25) * (0.5 + resize_bicubic(gains.to(score), get_size(score)))
        cell_side = max(round(0.85 * pixel_width * float(state.aspect.mean()) ** 0.5), 2)
        peaks, indices = F.max_pool2d(score, cell_side, ceil_mode=True, return_indices=True)
        cell_noise = torch.rand(len(StrokeNoise._fields), peaks.numel(), generator=generator).to(peaks)
        cells = cell_noise[0].argsort()
        cells = cells[peaks.flatten()[cells] > 0]
        if not len(cells):
            return None
        indices, noise = indices.flatten()[cells], StrokeNoise._make(cell_noise[:, cells])
        pixels = torch.stack([indices % score.shape[3], indices // score.shape[3]], 1) + 0.5
        maps = (
            state.importance,
            state.features,
            state.impasto,
            state.dryness,
            state.aspect,
            state.curviness,
            state.form_constraint,
        )
        importance, features, impasto, dryness, aspect, curviness, constraint = sample_points(
            torch.cat(maps, 1), pixels
        ).unbind(1)
        aspect = aspect.maximum(tuning.form_aspect * constraint)
        widths = width * (0.62 + 0.75 * noise.width)
        half_lengths = 0.5 * width * aspect * (0.6 + 0.8 * noise.length)
        jitter = 3.4 * tuning.angle_jitter * (noise.angle - 0.5) * (1 - 0.85 * constraint)
        curves = trace_curves(viewport.convert_to_canvas(pixels), half_lengths, jitter, field, viewport)
        curviness = curviness.maximum(constraint).clamp(min=tuning.min_curviness)
        curves = curves._replace(coefficients=curviness[:, None] * curves.coefficients)
        fit = fit_strokes(curves, widths, half_lengths, target, budget, viewport)
        # Outside important regions, a short stroke would look like a speck.
        is_finest = 0.45 + 0.55 * features
        is_long = fit.extents.diff()[:, 0] > (1 - is_finest * importance) * (0.5 * aspect).clamp(max=2) * width
        is_accepted = is_long & (fit.gains > 0.0015 * (1.1 - importance))
        strokes = self._create_strokes(fit, impasto, dryness, noise)
        return strokes.select_strokes(is_accepted) if is_accepted.any() else None

    def _create_strokes(self, fit: Fit, impasto: Tensor, dryness: Tensor, noise: StrokeNoise) -> StrokeSet:
        tuning = self.tuning
        softness, thickness = (
            interpolate_limits(x, impasto) for x in (tuning.softness_limits, tuning.thickness_limits)
        )
        # Half of the strokes are painted in the opposite direction.
        sign = torch.where(noise.direction[:, None] < 0.5, -1.0, 1.0)
        coefficients = fit.curves.coefficients * torch.cat([sign, torch.ones_like(sign)], 1)
        return StrokeSet(
            origins=fit.curves.origins,
            tangents=sign * fit.curves.tangents,
            coefficients=coefficients,
            extents=torch.where(sign > 0, fit.extents, -fit.extents.flip(1)),
            half_widths=fit.half_widths,
            softness=softness * (0.4 + 1.2 * noise.softness),
            dryness=(dryness * (0.4 + 1.2 * noise.dryness)).clamp(max=1),
            thickness=thickness * (0.5 + noise.thickness) * (fit.half_widths / 4).clamp(max=1).sqrt(),
            noise_offsets=MAX_NOISE_OFFSET * (2 * torch.stack([noise.texture_x, noise.texture_y], 1) - 1),
            colours=fit.colours,
            streaks=torch.zeros_like(fit.colours),
        )
