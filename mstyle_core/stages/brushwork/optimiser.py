"""Adam on an image pyramid, in which low frequencies change as readily as high ones."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size, upsample_twice
from .tuning import BrushworkTuning

Objective = Callable[[Tensor, int], dict[str, Tensor]]  # from an image and a step index to named scalar losses


class ParametricImage(Protocol):
    parameter_groups: list[dict[str, Any]]  # for torch.optim.Adam

    def compute_image(self) -> Tensor:
        """Return the 1×3×H×W image, as a differentiable function of the parameters."""


class PyramidImage:
    """A 1×3×H×W image in 0..1, parameterised as a start image plus a pyramid of changes."""

    def __init__(
        self, start: Tensor, colour_axes: Tensor, step_size: Tensor, learning_rate: float, tuning: BrushworkTuning
    ) -> None:
        """The rows of the 3×3 `colour_axes` are the basis of the changes. `step_size` is a 1×1×H×W factor."""
        self.base, self.colour_axes = start, colour_axes
        self.step_size = step_size
        height, width = get_size(start)
        # The finest level has only the first axis, intensity, since per-pixel chroma looks like noise.
        self.levels = [
            start.new_zeros(1, 3 if index else 1, -(-height >> index), -(-width >> index)).requires_grad_()
            for index in range(len(tuning.pyramid_gains))
        ]
        epsilon = tuning.adam_epsilon / (height * width)
        self.parameter_groups = [
            {"params": [level], "lr": learning_rate * gain, "eps": epsilon / gain}
            for level, gain in zip(self.levels, tuning.pyramid_gains, strict=True)
        ]

    def compute_image(self) -> Tensor:
        """Return the current image. Any excess over 0..1 is removed from `base`, as in projected gradient descent."""
        finest, *coarser, change = self.levels
        for level in reversed(coarser):
            change = upsample_twice(change, get_size(level)) + level
        change = (
            upsample_twice(self._convert_to_rgb(change), get_size(finest)) + self.colour_axes[0].view(3, 1, 1) * finest
        )
        change = change * self.step_size
        self.base = (self.base + change.detach()).clamp_(0, 1).sub_(change.detach())
        return self.base + change

    def _convert_to_rgb(self, coefficients: Tensor) -> Tensor:
        return (self.colour_axes.T @ coefficients[0].flatten(1)).view(coefficients.shape)


def minimise_losses(image: ParametricImage, objective: Objective, step_count: int, tuning: BrushworkTuning) -> Tensor:
    """Return `image` after `step_count` steps on the sum of the losses of `objective`."""
    optimiser = torch.optim.Adam(image.parameter_groups, betas=tuning.adam_betas, foreach=False)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 1 - tuning.learning_rate_decay, step_count)
    for step_index in range(step_count):
        with torch.enable_grad():
            torch.stack(list(objective(image.compute_image(), step_index).values())).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return image.compute_image().detach().clamp_(0, 1)


def limit_colour_drift(
    image: Tensor, reference: Tensor, step_size: Tensor, sigma: float, tuning: BrushworkTuning
) -> Tensor:
    """Return `image` with its frequencies below `sigma` projected to within `max_colour_drift` of `reference`.

    The style losses are largest on a colour that the style lacks, which is typically one that the user chose.
    """
    for _ in range(2):
        drift = F.softshrink(gaussian_blur(reference - image, sigma), tuning.max_colour_drift)
        image = image.addcmul(drift, (4 * step_size).clamp(max=1)).clamp_(0, 1)
    return image
