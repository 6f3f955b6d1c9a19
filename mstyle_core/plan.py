"""A painting that has been planned, and its rendering at any size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from .errors import InputError
from .ops.memory import check_free_memory
from .ops.prints import warn_if_aspect_ratio_differs
from .ops.resizing import get_size, resize_mask
from .ops.torch_state import disable_grad_and_autocast
from .settings import BrushSettings
from .stages.brushwork.layers import Layer
from .stages.brushwork.memory import estimate_peak_bytes


@dataclass(frozen=True, eq=False)
class Plan:
    """The strokes and colours of one painting, from `create_plan`. `render_plan` turns it into an image."""

    settings: BrushSettings
    base: Layer
    foreground: tuple[Layer, Tensor] | None = None  # a second layer, and its 1×1×H×W mask

    def render(self, on_step: Callable[[], None]) -> Tensor:
        """Return the 1×3×H×W image in 0..1."""
        image = self.base.render(self.settings, on_step)
        if self.foreground is None:
            return image
        layer, mask = self.foreground
        return image.lerp_(layer.render(self.settings, on_step), resize_mask(mask, get_size(image)))


@disable_grad_and_autocast()
def render_plan(
    plan: Plan,
    *,
    enlarge_to: int | None = None,
    print_size: str | None = None,
    dpi: int | None = None,
    tone: float | None = None,
    colour: float | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Return one plan from `create_plan` as a 1×3×H×W painting. In oil, every size has the same strokes.

    Args:
        enlarge_to, print_size, dpi, tone, colour: As for `paint`. Those that are not given stay as in the plan.
    """
    if not isinstance(plan, Plan):
        raise InputError(f"`plan` is a {type(plan).__name__}. Give one item of the list that `create_plan` returns.")
    changes: dict[str, Any] = dict(enlarge_to=enlarge_to, print_size=print_size, dpi=dpi, tone=tone, colour=colour)
    settings = plan.settings
    if enlarge_to is not None:
        settings = replace(settings, print_size="")  # it would override the new size
    if settings.keep_colours:
        settings = replace(settings, keep_colours=False, tone=0, colour=0)
    settings = replace(settings, **{name: value for name, value in changes.items() if value is not None})
    content = plan.base.job.content
    check_free_memory(content.device, estimate_peak_bytes(get_size(content), settings))
    warn_if_aspect_ratio_differs(get_size(content), settings)
    return replace(plan, settings=settings).render(on_step)
