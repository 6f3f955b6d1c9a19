"""SAM prompts from a rough map of the subject, and selection among SAM's candidate masks."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size, resize_bilinear

PROMPT_POINT_COUNT = 12
MAX_UNION_MASKS = 6
SELECTION_SIZE = (64, 64)
MIN_SCORE_GAIN = 0.02
MIN_RELATIVE_SALIENCY = 0.9  # of a further subject, relative to the first
UNCERTAINTY_TOLERANCE = 0.08  # masks this close to the lowest uncertainty count as equally certain
NO_POINTS = torch.empty(0, 2)  # points are x and y, from 0 to 1


def compute_logit_indices(points: Tensor) -> tuple[Tensor, ...]:
    """Return the column and row indices of the P×2 `points` in SAM's 256×256 logits."""
    return (points * 256).long().clamp(0, 255).unbind(1)


class Candidates(NamedTuple):
    logits: Tensor  # N×1×256×256
    quality: Tensor  # N

    @staticmethod
    def concatenate(groups: "list[Candidates]") -> "Candidates":
        empty = torch.empty(0, 1, 256, 256), torch.empty(0)
        return Candidates(*map(torch.cat, zip(empty, *groups, strict=True)))

    def select(self, keep: Tensor) -> "Candidates":
        return Candidates(self.logits[keep], self.quality[keep])

    def split(self) -> "list[Candidates]":
        return [self.select(index) for index in torch.arange(len(self.logits))[:, None]]

    def union(self) -> Tensor:
        """Return the union of the masks as 1×1×256×256, of 0 and 1."""
        return (self.logits > 0).any(0, keepdim=True).float()

    def contains_points(self, points: Tensor) -> Tensor:
        """Return N×P booleans: whether each mask contains each of the P×2 `points`."""
        x, y = compute_logit_indices(points)
        return self.logits[:, 0, y, x] > 0

    def compute_areas(self) -> Tensor:
        return (self.logits > 0).sum((1, 2, 3))

    def compute_intersections(self, other: "Candidates") -> Tensor:
        """Return the N areas of intersection with the union of `other`, in logit pixels."""
        return ((self.logits > 0) * other.union()).sum((1, 2, 3))

    def compute_iou(self, other: "Candidates") -> Tensor:
        intersections = self.compute_intersections(other)
        return intersections / (self.compute_areas() + other.union().sum() - intersections).clamp(min=1)

    def select_consistent(self, include: Tensor, exclude: Tensor) -> "Candidates":
        """Return the masks that agree with the most `include` and `exclude` points."""
        scores = self.contains_points(include).sum(1) - self.contains_points(exclude).sum(1)
        return self.select(scores == scores.max())

    def select_largest(self) -> "Candidates":
        return self.select(self.compute_areas().argmax()[None])

    def sample_inner_points(self, count: int) -> Tensor:
        return sample_spread_points(resize_bilinear(self.union(), (32, 32)), count)

    def compute_uncertainty(self) -> Tensor:
        """Return N scores, high for a low predicted quality, a soft boundary, or contact with the top or the sides."""
        stability = (self.logits > 1).sum((1, 2, 3)) / (self.logits > -1).sum((1, 2, 3)).clamp(min=1)
        masks = (self.logits[:, 0] > 0).float()
        border_contact = masks[:, 2].mean(1) + masks[:, :, 2].mean(1) + masks[:, :, -3].mean(1)
        return 0.4 * (1 - self.quality) + 0.6 * (1 - stability) + 0.1 * border_contact


def sample_spread_points(rough_map: Tensor, count: int = PROMPT_POINT_COUNT) -> Tensor:
    """Return `count`×2 points in 0..1 that have high values in the 1×1×h×w `rough_map` and are far apart."""
    rows, columns = get_size(rough_map)
    scores = gaussian_blur(rough_map, 0.8).flatten()
    scores = (scores - 0.4 * scores.max()).clamp(min=0)
    cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 0.5
    distances = torch.full_like(scores, max(rows, columns) / 4)
    points = []
    for _ in range(count):
        points.append(cells[(scores * distances).argmax()])
        distances = torch.minimum(distances, (cells - points[-1]).norm(dim=1))
    return (torch.stack(points) / torch.tensor([rows, columns])).flip(1)


def find_blob_boxes(rough_map: Tensor) -> Tensor:
    """Return N×4 bounding boxes in 0..1 of the largest components of `rough_map` at two thresholds."""
    rows, columns = get_size(rough_map)
    boxes = []
    for threshold in (0.5, 0.7):
        labels = ndimage.label((rough_map[0, 0] >= threshold * rough_map.max()).numpy())[0]
        areas, extents = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
        for y, x in (extents[i] for i in np.argsort(-areas)[:2] if areas[i] >= 0.15 * areas.max()):
            boxes.append((x.start / columns, y.start / rows, x.stop / columns, y.stop / rows))
    return torch.tensor(list(dict.fromkeys(boxes)))


def _compute_target_mask(rough_map: Tensor) -> Tensor:
    return ((rough_map - 0.4) / 0.4).clamp(0, 1)


def compute_soft_iou(mask: Tensor, rough_map: Tensor) -> float:
    """Return the soft IoU of `mask` with the high values of `rough_map`, which has the same size."""
    overlap = (mask * _compute_target_mask(rough_map)).sum()
    return float(overlap / (mask.sum() + _compute_target_mask(rough_map).sum() - overlap + 1e-6))


def select_best_union(candidates: Candidates, rough_map: Tensor) -> Candidates:
    """Return masks selected greedily to maximise their union's IoU with `rough_map`, minus an uncertainty penalty."""
    masks = F.adaptive_avg_pool2d((candidates.logits > 0).float(), SELECTION_SIZE).flatten(1)
    rough_map = resize_bilinear(rough_map, SELECTION_SIZE).flatten()
    target, uncertainty = _compute_target_mask(rough_map), candidates.compute_uncertainty()
    union, cost, best_score, min_saliency = torch.zeros_like(rough_map), torch.tensor(0.0), -torch.inf, 0.0
    selected_indices: list[int] = []
    while len(selected_indices) < min(MAX_UNION_MASKS, len(masks)):
        unions = torch.maximum(union, masks)
        added, areas, overlap = unions - union, unions.sum(1), unions @ target
        costs, saliency = cost + uncertainty * added.sum(1), added @ rough_map / added.sum(1).clamp(min=1e-6)
        scores = overlap / (areas + target.sum() - overlap + 1e-6) - costs / areas.clamp(min=1e-6)
        score, index = scores.masked_fill((saliency < min_saliency) | (added.sum(1) == 0), -torch.inf).max(0)
        if not score > best_score + MIN_SCORE_GAIN:
            break
        selected_indices.append(int(index))
        union, cost, best_score, min_saliency = (
            unions[index],
            costs[index],
            float(score),
            min_saliency or MIN_RELATIVE_SALIENCY * float(saliency[index]),
        )
    return candidates.select(torch.tensor(selected_indices, dtype=torch.long))


def select_whole_object(
    candidates: Candidates, include: Tensor, exclude: Tensor, accepted_uncertainty: float = 0
) -> Candidates:
    """Return the largest of the masks that agree with the most points and have a low uncertainty.

    An uncertainty is low if it is near the minimum, or at most `accepted_uncertainty`.
    """
    candidates = candidates.select_consistent(include, exclude)
    uncertainty = candidates.compute_uncertainty()
    return candidates.select(
        uncertainty <= max(float(uncertainty.min()) + UNCERTAINTY_TOLERANCE, accepted_uncertainty)
    ).select_largest()
