"""One layer of a plan: a job with its marks, and its rendering with the settings that leave the marks in place."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ...job import ImageJob
from ...ops.prints import compute_output_size
from ...ops.resizing import get_size, resize_bicubic, resize_mask
from ...settings import BrushSettings
from .levels import warn_if_low_resolution
from .media import Marks, MarksPlanner, plan_marks
from .recolouring import Recolouring
from .tuning import BrushworkTuning


@dataclass(frozen=True, eq=False)
class Layer:
    """If `job.coloured` is None, the layer is the content itself."""

    job: ImageJob
    marks: Marks | None = None
    opacity: float = 0  # of the marks over the coloured image

    @classmethod
    def from_job(
        cls,
        job: ImageJob,
        settings: BrushSettings,
        tuning: BrushworkTuning,
        on_step: Callable[[], None],
        planner: MarksPlanner = plan_marks,
    ) -> "Layer":
        if settings.brushwork == 0:
            return cls(job)
        warn_if_low_resolution(job.style)
        return cls(job, planner(job, settings, tuning, on_step), settings.brushwork)

    def render(self, settings: BrushSettings, on_step: Callable[[], None]) -> Tensor:
        """Return a new 1×3×H×W image in 0..1, with the output size, the tone and the colour of `settings`."""
        job, protect = self.job, self.job.masks.protect
        image = job.get_coloured_image()
        image = resize_bicubic(image, compute_output_size(get_size(image), settings))
        if job.coloured is None:
            return image.clamp(0, 1)
        recolouring = Recolouring.from_settings(job.content.to(image), job.masks.keep, settings)
        if self.marks is None:
            return recolouring.apply_to_unpainted(image) if recolouring else image.clamp(0, 1)
        painted = self.marks.render(image, on_step)
        if recolouring:
            painted = recolouring.apply_to_painted(painted, image)
            if protect is not None or self.opacity < 1:
                image = recolouring.apply_to_unpainted(image)
        if protect is not None:
            painted.lerp_(image, resize_mask(protect.to(image), get_size(image)))
        return painted.lerp_(image, 1 - self.opacity).clamp_(0, 1)
