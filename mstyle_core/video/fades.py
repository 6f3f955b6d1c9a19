"""Fades to and from black or white. Painting would cancel a fade, so it is removed first and reapplied afterwards."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.resizing import resize_bilinear

# Thresholds on a frame's range: the distance of its highlights from black, or of its shadows from white.
BLANK_RANGE = 0.02
FADE_IN_RANGE = 0.15  # a shot that starts at or below this is fading in
MIN_UNFADED_RANGE = 0.35  # a frame below this is never at full opacity
TYPICAL_RANGE = 0.85  # the assumed range at the end of a fade-in, which is not yet known

# The fraction of a luminance change that a fade may leave unexplained.
MAX_START_RESIDUAL, MAX_CONTINUE_RESIDUAL = 0.3, 0.7
MIN_GAIN_CHANGE = 0.002
FADE_TIMEOUT_FRAMES, RECOVERY_PER_FRAME = 8, 0.02  # opacity rises at this rate after that many steady frames


class Fade(NamedTuple):
    opacity: float = 1.0  # the scene's weight in the frame
    colour: float = 0.0  # what the scene is blended with: 0 for black, 1 for white
    is_rising: bool = True
    steady_frame_count: int = 0  # since the last detected gain change

    @classmethod
    def from_first_frame(cls, frame: Tensor) -> "Fade":
        colour = _select_fade_colour(frame)
        return cls(1.0 if _measure_range(frame, colour) > FADE_IN_RANGE else 0.0, colour)._clamp_opacity(frame)

    def estimate_next(self, previous_frame: Tensor, frame: Tensor) -> "Fade":
        """Return the fade of `frame`, given that `self` is the fade of `previous_frame`."""
        colour = _select_fade_colour(frame) if self.opacity == 1 else self.colour
        fits = (
            _fit_gain(previous_frame, frame, fit_colour)
            for fit_colour in ([0.0, 1.0] if self.opacity == 1 else [colour])
        )
        residual, gain, fit_colour = min(fits)
        is_continuing = self.opacity < 1 and (gain > 1) == self.is_rising
        if (
            residual < (MAX_CONTINUE_RESIDUAL if is_continuing else MAX_START_RESIDUAL)
            and abs(gain - 1) > MIN_GAIN_CHANGE
        ):
            return Fade(self.opacity * gain, fit_colour, is_rising=gain > 1)._clamp_opacity(frame)
        has_timed_out = self.steady_frame_count >= FADE_TIMEOUT_FRAMES and _measure_range(frame, colour) > FADE_IN_RANGE
        return Fade(
            self.opacity + RECOVERY_PER_FRAME * has_timed_out, colour, self.is_rising, self.steady_frame_count + 1
        )._clamp_opacity(frame)

    def remove_from_frame(self, frame: Tensor) -> Tensor:
        if self.opacity in (0, 1):
            return frame
        return ((frame - self.colour) / self.opacity + self.colour).clamp_(0, 1)

    def apply_to_output(self, output: Tensor, frame: Tensor) -> Tensor:
        """Return the painted `output` of `frame` with the fade. Overlays, such as titles, keep their brightness."""
        return output if self.opacity == 1 else frame + self.opacity * (output - self.remove_from_frame(frame))

    def _clamp_opacity(self, frame: Tensor) -> "Fade":
        frame_range = _measure_range(frame, self.colour)
        min_opacity = max(
            min(frame_range, FADE_IN_RANGE) / TYPICAL_RANGE, float(_compute_distance_quantiles(frame, self.colour)[-1])
        )
        opacity = min(max(self.opacity, min_opacity), frame_range / MIN_UNFADED_RANGE, 1.0)
        return self._replace(opacity=0.0 if frame_range < BLANK_RANGE else opacity)


NO_FADE = Fade()


def _select_fade_colour(frame: Tensor) -> float:
    return float(frame.mean() > 0.5)


def _measure_range(frame: Tensor, colour: float) -> float:
    """Return the maximum distance of `frame` from `colour`, ignoring the furthest 0.1% of pixels."""
    distances = (frame - colour).abs().amax(1).flatten()
    return float(distances.topk(len(distances) // 1000 + 1).values[-1])


def _compute_distance_quantiles(frame: Tensor, colour: float) -> Tensor:
    """Return 19 ascending quantiles of the distance from `colour`. Motion barely changes them; a fade scales them."""
    distances = (resize_bilinear(frame, (64, 64)).mean(1) - colour).abs()
    return distances.quantile(torch.linspace(0.05, 0.95, 19))


def _fit_gain(previous_frame: Tensor, frame: Tensor, colour: float) -> tuple[float, float, float]:
    """Return the relative residual and the least-squares gain of a fade to `colour`, and `colour`."""
    previous_quantiles, quantiles = (
        _compute_distance_quantiles(previous_frame, colour),
        _compute_distance_quantiles(frame, colour),
    )
    gain = (previous_quantiles @ quantiles + 1e-9) / (previous_quantiles @ previous_quantiles + 1e-9)
    return (
        float((quantiles - gain * previous_quantiles).norm() / ((quantiles - previous_quantiles).norm() + 1e-9)),
        float(gain),
        colour,
    )
