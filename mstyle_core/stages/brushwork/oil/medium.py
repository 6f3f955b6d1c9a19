"""Planning of an oil painting. The plan depends on neither the output size nor the quality."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from ....ops.resizing import Size, enlarge_size, get_size, resize_bilinear, scale_size
from ....ops.torch_state import enable_autograd_tensors
from ..levels import WORKING_SIDE, Level, compute_nominal_side, plan_levels
from ..renderer import FeatureMatcher
from ..strokes.stroke_set import CANVAS_SIDE, CanvasSize, StrokeSet
from ..tuning import BrushworkTuning
from .brush import Brush
from .brush_style import get_brush_style
from .colours import add_mottling, mix_colours, optimise_colours
from .guides import Guides, compute_map_size
from .mark_maps import transfer_marks
from .planner import StrokePlanner
from .rendering import render_strokes
from .surface import Surface

# A smaller output is rendered at this fraction of the canvas side and reduced, which antialiases the bristles.
MIN_RENDER_SCALES = {"draft": 0.75, "standard": 1.0, "best": 2.0}


@dataclass(frozen=True, eq=False)
class OilMarks:
    strokes: StrokeSet
    surface: Surface
    base_layer: Tensor  # 1×3×h×w: the low frequencies under all strokes
    canvas_size: CanvasSize
    relief: float
    min_render_side: int  # pixels

    def render(self, image: Tensor, on_step: Callable[[], None]) -> Tensor:
        """Return the painting at the size of the 1×3×H×W `image`."""
        size = get_size(image)
        render_size = enlarge_size(size, self.min_render_side)
        painted = render_strokes(
            self.strokes, self.surface, self.base_layer, self.canvas_size, render_size, self.relief, on_step
        )
        return resize_bilinear(painted, size)


def adapt_tuning(tuning: BrushworkTuning) -> BrushworkTuning:
    """Return the tuning of feature matching under oil strokes, which need its marks and not its forms."""
    weight = tuning.oil.background_structure_gain * tuning.background_structure_weight
    return replace(
        tuning,
        background_structure_weight=weight,
        edge_detail_weight=0,  # the planner keeps the edges
        pyramid_gains=tuning.oil.pyramid_gains,
        portrait_gram_discount=tuning.oil.portrait_gram_discount,
        drift_sigma=tuning.oil.drift_sigma,
        max_colour_drift=tuning.oil.max_colour_drift,
    )


@enable_autograd_tensors()
def plan_oil_marks(matcher: FeatureMatcher) -> OilMarks:
    """Return the strokes for the job of `matcher`, on the device of its images."""
    settings, tuning = matcher.settings, matcher.tuning.oil
    image = matcher.apply_seed_colours(matcher.job.get_coloured_image())
    levels = _plan_matching_levels(matcher, get_size(image))
    matched = matcher.render_levels(image, levels)
    marks = transfer_marks(matcher, matched, levels[-1], compute_map_size(get_size(image)))
    brush = Brush.from_marks(
        get_brush_style(matcher.job.style), marks, matcher.maps.regions.skin, matcher.stroke_size, tuning
    )
    guides = Guides.from_scene(image, matched, matcher.scene, matcher.maps, brush, settings, tuning)
    planner = StrokePlanner(guides, brush, matcher.generator, tuning, matcher.on_step)
    strokes = mix_colours(planner.plan_strokes(), guides, brush, matcher.generator, tuning)
    strokes = optimise_colours(strokes, planner.base_layer, guides, brush, matcher, levels[-1])
    strokes = add_mottling(strokes, guides, brush, matcher.generator, tuning)
    surface = Surface.from_strokes(strokes, matcher.job.style, guides, brush, matcher.generator, tuning)
    min_side = MIN_RENDER_SCALES[settings.quality] * max(guides.canvas_size) / max(settings.stroke_size, 1)
    return OilMarks(strokes, surface, planner.base_layer, guides.canvas_size, tuning.relief, round(min_side))


def _plan_matching_levels(matcher: FeatureMatcher, size: Size) -> list[Level]:
    tuning = matcher.tuning.oil
    canvas_size = scale_size(size, CANVAS_SIDE / compute_nominal_side(size))
    stroke_size = max(matcher.stroke_size, WORKING_SIDE / tuning.max_matching_side)
    levels = plan_levels(canvas_size, stroke_size, replace(matcher.settings, quality="standard"))
    # Below scale 0.5, features describe the style's objects, so those levels get few steps.
    min_steps, max_coarse_steps = tuning.coarse_step_limits
    coarse_steps = round(min_steps + matcher.settings.abstraction * (max_coarse_steps - min_steps))
    max_steps = {0.5: tuning.middle_step_count, 1: tuning.fine_step_count}
    levels = [x._replace(steps=min(x.steps, max_steps.get(x.scale, coarse_steps))) for x in levels if x.scale <= 1]
    return [level for level in levels if level.steps > 0] or [levels[-1]._replace(steps=1)]
