"""The masks of a whole video."""

from typing import NamedTuple

from torch import Tensor

from ..errors import InputError
from ..job import Masks
from ..ops.checks import validate_mask
from ..pipeline import prepare_alpha


class VideoMasks(NamedTuple):
    """Each field is B×1×h×w, where B is 1 or the frame count."""

    subject: Tensor | None = None
    protect: Tensor | None = None
    keep: Tensor | None = None
    detail: Tensor | None = None
    alpha: Tensor | None = None

    def get_frame_masks(self, frame_index: int, image: Tensor) -> Masks:
        """Return the validated masks of one frame, on the device of `image`."""

        def select_mask(name: str, masks: Tensor | None) -> Tensor | None:
            if masks is None:
                return None
            if 1 < len(masks) <= frame_index:
                raise InputError(
                    f"The {name} mask has {len(masks)} frames, and the video more. Give one for each, or one for all."
                )
            return validate_mask(f"{name} mask", masks[frame_index % len(masks), None].to(image.device), image)

        subject, protect, keep, detail, alpha = map(select_mask, self._fields, self)
        return Masks(subject=subject, protect=protect, keep=keep, detail=detail, within=prepare_alpha(alpha, image))
