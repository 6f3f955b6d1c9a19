"""Selection of whole objects from the user's points, box and rough mask."""

import torch
from torch import Tensor

from .choice import NO_POINTS, Candidates, select_whole_object
from .search import SAME_OBJECT_IOU, SubjectSearch

CONFIRMED_UNCERTAINTY = 0.25  # a mask with at most this uncertainty is accepted
MIN_PAIR_UNCERTAINTY = 0.4  # a mask with a lower uncertainty is a single object
MIN_UNCERTAINTY_GAP = 0.15  # by which the second object of a pair must be more certain than any mask at the point
MIN_MEMBER_FRACTION = 0.1  # of a pair's area, for each of its two objects
MAX_GROWTH = 1.15  # a mask that grows more on confirmation includes a neighbouring object


def find_prompted_objects(
    search: SubjectSearch, include: Tensor, box: Tensor | None, rough_map: Tensor | None
) -> Candidates:
    objects = [] if rough_map is None else [search.find_from_rough_map(rough_map)]
    if box is not None:
        objects.append(select_whole_object(search.predict_masks(include, box=box), include, NO_POINTS))
    for point in include[:, None]:
        if not any(candidate.contains_points(point).any() for candidate in objects):
            objects.append(find_object_at(search, point))
    return search.refine_masks(Candidates.concatenate(objects))


def find_object_at(search: SubjectSearch, point: Tensor, exclude: Tensor = NO_POINTS) -> Candidates:
    """Return the whole object at the 1×2 `point`, or as much of it as omits the points in `exclude`."""
    candidates = search.predict_masks(point)
    if candidates.contains_points(exclude).any():
        candidates = Candidates.concatenate([candidates, search.predict_masks(point, exclude=exclude)])
    # SAM is most certain of a hat or a face. Its largest mask is the whole person, unless it spans two objects.
    most_certain, largest = (
        select_whole_object(candidates, point, exclude),
        candidates.select_consistent(point, exclude).select_largest(),
    )
    if _is_pair(search, largest, most_certain, point):
        return most_certain
    confirmed = search.predict_masks(torch.cat([point, largest.sample_inner_points(3)]))
    confirmed = confirmed.select(confirmed.compute_areas() < MAX_GROWTH * largest.compute_areas())
    return select_whole_object(
        Candidates.concatenate([candidates, confirmed]), point, exclude, accepted_uncertainty=CONFIRMED_UNCERTAINTY
    )


def _is_pair(search: SubjectSearch, combined: Candidates, member: Candidates, point: Tensor) -> bool:
    """Return whether `combined` is two objects: `member`, and a remainder that SAM segments far more certainly."""
    if (
        combined.compute_uncertainty() < MIN_PAIR_UNCERTAINTY
        or not MIN_MEMBER_FRACTION < member.compute_areas() / combined.compute_areas() < 1 - MIN_MEMBER_FRACTION
    ):
        return False
    remainder = combined._replace(logits=combined.logits.minimum(-member.logits))
    candidates = search.predict_masks(remainder.sample_inner_points(1))
    contains_point, uncertainty = candidates.contains_points(point)[:, 0], candidates.compute_uncertainty()
    is_other = ~contains_point & (
        candidates.compute_intersections(remainder) > SAME_OBJECT_IOU * remainder.compute_areas()
    )
    return bool(uncertainty.where(is_other, 1).min() < uncertainty.where(contains_point, 1).min() - MIN_UNCERTAINTY_GAP)
