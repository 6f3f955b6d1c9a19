"""Subject segmentation, automatic or from the user's hints."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...errors import InputError, emit_notice
from ...models.dino import PatchFeatures, load_dino
from ...models.loading import get_cached_model
from ...models.saliency import compute_saliency
from ...models.sam import convert_to_segmenter, load_sam
from ...ops.checks import format_size, validate_image, validate_mask, zip_batches
from ...ops.resizing import Size, get_size, limit_size, resize_bilinear
from ...ops.torch_state import disable_grad_and_autocast
from ...settings import DINO_MODEL
from .choice import Candidates
from .exclusion import remove_excluded_objects
from .outline import convert_logits_to_alpha
from .pointing import find_object_at, find_prompted_objects
from .points import Point
from .search import SubjectSearch

NO_SUBJECT_NOTICE = "No subject was found, so the mask is empty. Put an include point on what you want."
ALL_EXCLUDED_NOTICE = (
    "No subject is left once the excluded things are taken out. Put an include point on what you want."
)


@disable_grad_and_autocast()
def find_subject(
    image: Tensor,
    *,
    include: Sequence[Point] = (),
    exclude: Sequence[Point] = (),
    box: tuple[float, float, float, float] | None = None,
    rough: Tensor | None = None,
    sam: Any = None,
    saliency: Callable[[Tensor], PatchFeatures] | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Return a B×1×H×W mask of each image's subjects. It is empty, with a warning, where there is none.

    Args:
        image: B×3×H×W content images.
        include: Points, as (x, y) in pixels. Each selects the whole object at that position.
        exclude: Points that each remove a whole object, or a region of an object that also has an `include` point.
        box: Left, top, right and bottom around the subject, in pixels.
        rough: A mask that approximately covers the subject.
        sam: From `load_sam`, or a segment_anything model. The default downloads on first use.
        saliency: The DINOv2 that selects the subject if there are no hints. The default downloads on first use.
    """
    image = validate_image("photo", image)
    size = get_size(image)
    include_points, exclude_points = _normalise_points(include, size), _normalise_points(exclude, size)
    boxes = None if box is None else _normalise_box(box, size)
    segmenter = get_cached_model(load_sam, image.device) if sam is None else convert_to_segmenter(sam)
    masks = []
    for content, rough_mask in zip_batches(photos=image, rough_masks=validate_mask("rough mask", rough, image)):
        on_step()
        rough_map = _prepare_rough_map(rough_mask, size)
        has_hints = len(include_points) or boxes is not None or rough_map is not None
        # This precedes SAM, since loading DINOv2 could make the host offload SAM.
        features = None if has_hints else (saliency or _extract_default_features)(content)
        search = SubjectSearch(segmenter, segmenter.compute_embedding(content, on_step), on_step)
        excluded = Candidates.concatenate(
            [find_object_at(search, point, exclude=include_points) for point in exclude_points[:, None]]
        )
        if features is None:
            logits = remove_excluded_objects(
                find_prompted_objects(search, include_points, boxes, rough_map),
                excluded,
                exclude_points,
                include_points,
            ).logits
        else:
            logits = search.find_automatically(compute_saliency(features), excluded, exclude_points).logits
        masks.append(
            convert_logits_to_alpha(logits.amax(0, keepdim=True), content)
            if len(logits)
            else torch.zeros_like(content[:, :1])
        )
        if not masks[-1].any():
            emit_notice(ALL_EXCLUDED_NOTICE if len(exclude_points) else NO_SUBJECT_NOTICE)
    return torch.cat(masks)


def _prepare_rough_map(rough_mask: Tensor | None, size: Size) -> Tensor | None:
    if rough_mask is None or not rough_mask.any():
        return None
    return resize_bilinear(rough_mask.cpu() / rough_mask.max().cpu(), limit_size(size, 64))


def _extract_default_features(content: Tensor) -> PatchFeatures:
    return get_cached_model(load_dino, content.device, DINO_MODEL)(content)


def _normalise_points(points: Sequence[Point], size: Size) -> Tensor:
    for x, y in points:
        if not (0 <= x <= size[1] and 0 <= y <= size[0]):
            raise InputError(f"The point {x:g},{y:g} is outside the {format_size(size)} photo. Give x,y in pixels.")
    return torch.tensor(points).view(-1, 2) / torch.tensor(size[::-1])


def _normalise_box(box: tuple[float, float, float, float], size: Size) -> Tensor:
    corners = (torch.tensor(box).view(2, 2) / torch.tensor(size[::-1])).clamp(0, 1)
    if not (corners[0] < corners[1]).all():
        raise InputError(
            f"The box {box} is empty or outside the {format_size(size)} photo. Give left, top, right, bottom."
        )
    return corners.view(1, 4)
