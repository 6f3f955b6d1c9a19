"""Conversion of a subject mask to the feathered region that is redrawn."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from ...errors import emit_notice
from ...ops.checks import validate_image
from ...ops.resizing import get_size, limit_size, resize_bilinear
from ...settings import BandSettings, accept_settings

WORKING_SIDE = 1024
MIN_COMPONENT_FRACTION = 2e-4  # of the image area


@accept_settings(BandSettings)
def edge_band(mask: Tensor, *, settings: BandSettings) -> Tensor:
    """Return a B×1×H×W mask that is 1 on a band along the outline, fades on each side, and is exactly 0 beyond.

    Args:
        mask: B×1×H×W, over 0.5 on the subject. The image border is not an outline.
    """
    mask, region = validate_image("mask", mask, 1), settings.region
    if region == "everything":
        return torch.ones_like(mask)
    if region == "edge" and settings.width == settings.feather == 0:
        emit_notice("The band is empty, because its width and its feather are both 0. Raise one of them.")
        return torch.zeros_like(mask)
    size = get_size(mask)
    small_masks = resize_bilinear((mask > 0.5).float(), limit_size(size, WORKING_SIDE))
    pixels_per_percent = max(get_size(small_masks)) / 100
    signed_distance = torch.cat(
        [
            _compute_subject_distance(small_mask[0].cpu().numpy() >= 0.5, settings.clean, region)
            for small_mask in small_masks
        ]
    )
    signed_distance = resize_bilinear(signed_distance.to(mask), size)
    distance = (
        signed_distance.abs() if region == "edge" else signed_distance if region == "subject" else -signed_distance
    )
    ramp = (
        (settings.width * pixels_per_percent / 2 - distance) / max(settings.feather * pixels_per_percent, 1e-3) + 1
    ).clamp_(0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def remove_small_components(mask: NDArray[np.bool_], min_fraction: float = MIN_COMPONENT_FRACTION) -> NDArray[np.bool_]:
    """Return `mask` without components, then holes, under `min_fraction` of its area. The largest component is kept."""
    min_area = max(min_fraction * mask.size, 4)
    mask = _keep_large_components(mask, min_area, keep_largest=True)
    return ~_keep_large_components(~mask, min_area, keep_largest=False)


def _keep_large_components(mask: NDArray[np.bool_], min_area: float, keep_largest: bool) -> NDArray[np.bool_]:
    labels = ndimage.label(mask)[0]
    areas = np.bincount(labels[mask], minlength=1)
    return mask & (areas >= (min(min_area, int(areas.max())) if keep_largest else min_area))[labels]


def _compute_subject_distance(inside: NDArray[np.bool_], clean: bool, region: str) -> Tensor:
    if clean:
        inside = remove_small_components(inside)
    if inside.all() or not inside.any():
        if region == "edge" or (region == "background") == inside.all():
            state = "covers the whole picture" if inside.all() else "is empty"
            emit_notice(f"The subject's mask {state}, so there is nothing to redraw. Choose the subject again.")
        return torch.full((1, 1, *inside.shape), -1e6 if inside.all() else 1e6)
    return compute_signed_distance(inside)


def compute_signed_distance(inside: NDArray[np.bool_]) -> Tensor:
    """Return the 1×1×H×W distance to the outline in pixels, negative inside."""
    inner_distance, outer_distance = ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside)
    return torch.from_numpy(np.where(inside, 0.5 - inner_distance, outer_distance - 0.5))[None, None].float()
