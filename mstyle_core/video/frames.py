"""A video frame and its analysis: letterbox bars, fade and motion."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..job import Masks
from ..ops.layers import inpaint_transparent
from ..ops.resizing import get_size, resize_bilinear
from ..ops.torch_state import disable_grad_and_autocast
from ..scene.box import Box
from .bars import FULL_FRAME_BOX, detect_active_area
from .fades import NO_FADE, Fade
from .motion import Motion, compute_flow_size

ALPHA_EPSILON = 1e-6
HIDDEN_LEVEL = 0.5  # replaces fully transparent pixels; black would be detected as bars


@dataclass(frozen=True)
class Frame:
    """A buffered frame. Its tensors are on the CPU."""

    image: Tensor  # 1×3×H×W, with its bars and fade
    uncropped_masks: Masks
    device: torch.device  # where it is painted, if it is a key frame
    box: Box = FULL_FRAME_BOX  # the active area between the bars
    fade: Fade = NO_FADE
    motion: Motion | None = None  # from the previous frame; None for the first frame of a shot

    @disable_grad_and_autocast()
    def analyse_after(self, previous: "Frame | None") -> "Frame":
        """Return a copy with `box`, `fade` and `motion` estimated relative to `previous`."""
        if previous is None or previous.is_blank or previous.image.shape != self.image.shape:
            return self._analyse_shot_start(previous.box if previous else FULL_FRAME_BOX)
        frame = replace(
            self,
            box=previous.box,
            fade=previous.fade.estimate_next(previous.downsampled, replace(self, box=previous.box).downsampled),
        )
        if frame.is_blank:
            return frame
        if (motion := Motion.estimate_between(previous.guide[:, :3], frame.guide[:, :3])) is None:
            return self._analyse_shot_start(previous.box)
        is_fading_white = frame.fade.colour == 1 and frame.fade.opacity < 1  # the bars may be fading too
        box = previous.box if is_fading_white else detect_active_area(self._redact_image(), previous.box)
        return replace(frame, box=box, motion=motion if box == previous.box else None)

    @property
    def is_blank(self) -> bool:
        return self.fade.opacity == 0 or (self.masks.within is not None and not self.masks.within.any())

    @cached_property
    def masks(self) -> Masks:
        return self.uncropped_masks.map_tensors(self.box.crop_image)

    @cached_property
    def downsampled(self) -> Tensor:
        """The active area as 1×3×h×w at the flow size, with transparent pixels inpainted."""
        content = self.box.crop_image(self.image)
        size, alpha = compute_flow_size(get_size(content)), self.masks.within
        if alpha is None:
            return resize_bilinear(content, size)
        downsampled_alpha = resize_bilinear(alpha, size)  # resizing premultiplied pixels excludes the hidden ones
        return inpaint_transparent(
            resize_bilinear(content * alpha, size) / downsampled_alpha.clamp(min=ALPHA_EPSILON), downsampled_alpha
        )

    @cached_property
    def guide(self) -> Tensor:
        """All inputs that affect the output, as 1×C×h×w at the flow size: RGB, then one channel per mask."""
        masks = [torch.ones(1, 1, 1, 1) if self.masks.within is None else self.masks.within]
        masks += replace(self.masks, within=None).to_dict().values()
        return torch.cat(
            [
                self.fade.remove_from_frame(self.downsampled),
                *(resize_bilinear(mask, get_size(self.downsampled)) for mask in masks),
            ],
            1,
        )

    def extract_content(self) -> Tensor:
        """Return the 1×3×H×W image to paint: the frame without its bars and fade."""
        content, alpha = self.fade.remove_from_frame(self.box.crop_image(self.image)).contiguous(), self.masks.within
        return content if alpha is None else inpaint_transparent(content, alpha)

    def compose_output(self, output: Tensor) -> Tensor:
        """Return the full frame for `output`, the painted result of `extract_content`, with the fade and bars."""
        result = self._redact_image().clone()
        self.box.crop_image(result).copy_(self.fade.apply_to_output(output, self.box.crop_image(result)))
        return result.clamp_(0, 1)

    def _redact_image(self) -> Tensor:
        """Return `image` with its fully transparent pixels set to `HIDDEN_LEVEL`."""
        alpha = self.uncropped_masks.within
        return self.image if alpha is None else self.image.masked_fill(alpha == 0, HIDDEN_LEVEL)

    def _analyse_shot_start(self, box: Box) -> "Frame":
        """Estimate the fade and the bars alternately, as each needs the other removed. `box` is the initial value."""
        fade = Fade.from_first_frame(replace(self, box=box).downsampled)
        frame = replace(self, box=detect_active_area(fade.remove_from_frame(self._redact_image()), box))
        return replace(frame, fade=Fade.from_first_frame(frame.downsampled))
