"""Brushwork for a key frame, initialised from the strokes of the previous key frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..job import ImageJob
from ..ops.filters import gaussian_blur
from ..ops.resizing import get_size, resize_bicubic, resize_bilinear
from ..ops.torch_state import create_generator
from ..settings import BrushSettings
from ..stages.brushwork.levels import Level
from ..stages.brushwork.media import Marks, plan_marks
from ..stages.brushwork.oil.medium import OilMarks
from ..stages.brushwork.renderer import FeatureMatcher
from ..stages.brushwork.strokes.rasteriser import composite_strokes
from ..stages.brushwork.strokes.stroke_set import Viewport
from ..stages.brushwork.tuning import BrushworkTuning
from ..stages.brushwork.weight_maps import LossWeightMaps

DETAIL_SIGMA = 0.005  # as a fraction of the long side
MAX_CONTRAST_GAIN = 1.5


class WarpedStrokes(NamedTuple):
    """The previous key frame's strokes, warped to the current frame."""

    strokes: Tensor  # 1×3×H×W
    reuse_weight: Tensor  # 1×1×h×w: 0 where the frame is repainted from scratch
    degradation: Tensor  # 1×1×h×w: the blur and stretch from warping, which sets how much reused strokes may change


@dataclass
class KeyFrameRenderer:
    """Marks that start from `warped`, if set, and that store their rendered `strokes` for the next key frame."""

    warped: WarpedStrokes | None
    strokes: Tensor | None = None

    def plan_marks(
        self, job: ImageJob, settings: BrushSettings, tuning: BrushworkTuning, on_step: Callable[[], None]
    ) -> Marks:
        create_matcher = FeatureMatcher if self.warped is None else partial(_IncrementalMatcher, warped=self.warped)
        self.marks = plan_marks(job, settings, tuning, on_step, create_matcher)
        return self

    def render(self, image: Tensor, on_step: Callable[[], None]) -> Tensor:
        output = self.marks.render(image, on_step)
        if self.warped is not None and isinstance(self.marks, OilMarks):
            output = _blend_with_contrast(self.warped.strokes, output, _select_new_strokes(self.marks, self.warped))
        self.strokes = output.to("cpu", copy=True)
        return output


def _blend_with_contrast(warped: Tensor, new: Tensor, weights: Tensor) -> Tensor:
    """Return the blend of two 1×3×H×W paintings with the local contrast of `new`, which warping and mixing lower."""
    blend, sigma = warped.lerp(new, weights), DETAIL_SIGMA * max(get_size(new))
    detail, new_detail = (x - gaussian_blur(x, sigma) for x in (blend, new))
    power, new_power = (gaussian_blur(x.square().mean(1, keepdim=True), 3 * sigma) + 1e-5 for x in (detail, new_detail))
    return blend.addcmul_(detail, (new_power / power).sqrt_().clamp_(1, MAX_CONTRAST_GAIN) - 1).clamp_(0, 1)


def _select_new_strokes(marks: OilMarks, warped: WarpedStrokes) -> Tensor:
    """Return the 1×1×H×W weight of the new painting. It covers whole strokes, since a cross-fade would blur both."""
    size = get_size(warped.strokes)
    reuse_weight, degradation = marks.strokes.sample_maps(marks.canvas_size, warped.reuse_weight, warped.degradation)
    draws = torch.rand(reuse_weight.shape, generator=create_generator(0)).to(reuse_weight)
    is_new = (draws > reuse_weight * (1 - degradation)).float()
    weights = composite_strokes(
        marks.strokes, is_new, is_new.new_zeros(()), Viewport.from_canvas(marks.canvas_size, size)
    )
    return weights.maximum(1 - 2 * resize_bilinear(warped.reuse_weight, size))


class _IncrementalMatcher(FeatureMatcher):
    def __init__(
        self,
        job: ImageJob,
        settings: BrushSettings,
        tuning: BrushworkTuning,
        on_step: Callable[[], None],
        warped: WarpedStrokes,
    ) -> None:
        super().__init__(job, settings, tuning, on_step)
        self.warped = warped

    def prepare_level(
        self, start: Tensor, previous: Tensor, level: Level, maps: LossWeightMaps
    ) -> tuple[Tensor, LossWeightMaps]:
        strokes, reuse_weight, degradation = self.warped
        if level.steps:
            step_scale = (1 - reuse_weight).maximum(degradation * min(level.scale, 1))
        else:  # new stamps restore the contrast that the warped ones lose
            reuse_weight = reuse_weight * (1 - degradation / 2)
            step_scale = (1 - reuse_weight**2).sqrt()
        warped = resize_bicubic(strokes, level.size)
        if get_size(previous) != level.size:  # add the changes made by the coarser levels
            warped = warped + resize_bicubic(previous - resize_bicubic(strokes, get_size(previous)), level.size)
        start = start.lerp(warped, resize_bilinear(reuse_weight, level.size)).clamp_(0, 1)
        self.finest_size = level.size
        return start, replace(maps, step_size=maps.step_size * resize_bilinear(step_scale, get_size(maps.step_size)))

    def render(self, image: Tensor) -> Tensor:
        """Return the strokes, plus the reused detail that resizing to the finest level and back removes."""
        output, strokes, size = super().render(image), self.warped.strokes, get_size(image)
        lost_detail = strokes - resize_bicubic(resize_bicubic(strokes, self.finest_size), size)
        return output.addcmul_(lost_detail, resize_bilinear(self.warped.reuse_weight, size))
