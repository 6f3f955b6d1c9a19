"""The media that Brushwork paints in. Each turns a job into marks, which render at any size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from ...job import ImageJob
from ...settings import BrushSettings
from .medium_detection import select_medium
from .oil.medium import adapt_tuning, plan_oil_marks
from .renderer import FeatureMatcher
from .tuning import BrushworkTuning

MatcherFactory = Callable[[ImageJob, BrushSettings, BrushworkTuning, Callable[[], None]], FeatureMatcher]


class Marks(Protocol):
    def render(self, image: Tensor, on_step: Callable[[], None]) -> Tensor:
        """Return a new, unclamped painting of the 1×3×H×W `image`: the job's coloured image at the output size."""


MarksPlanner = Callable[[ImageJob, BrushSettings, BrushworkTuning, Callable[[], None]], Marks]


@dataclass(frozen=True, eq=False)
class PatternMarks:
    """Feature matching alone. It has no vector form, so all of its work is done at the output size."""

    job: ImageJob
    settings: BrushSettings
    tuning: BrushworkTuning
    create_matcher: MatcherFactory

    def render(self, image: Tensor, on_step: Callable[[], None]) -> Tensor:
        return self.create_matcher(self.job, self.settings, self.tuning, on_step).render(image)


def plan_marks(
    job: ImageJob,
    settings: BrushSettings,
    tuning: BrushworkTuning,
    on_step: Callable[[], None],
    create_matcher: MatcherFactory = FeatureMatcher,
) -> Marks:
    """Return the marks of the job's coloured image, in the medium of `settings`."""
    if select_medium(job.style, settings.medium) == "oil":
        return plan_oil_marks(create_matcher(job, settings, adapt_tuning(tuning), on_step))
    return PatternMarks(job, settings, tuning, create_matcher)
