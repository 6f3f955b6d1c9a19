"""The sequences of SAM prompts that find a subject in one embedded image."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ...models.saliency import Saliency
from ...models.segmenters import Embedding, Prompt, Segmenter
from ...ops.resizing import get_size, resize_bilinear
from .band import remove_small_components
from .choice import NO_POINTS, Candidates, compute_soft_iou, find_blob_boxes, sample_spread_points, select_best_union
from .exclusion import remove_excluded_objects

MIN_EVIDENCE = 0.5  # saliency contrast plus soft IoU; textures score lower
DISTINCT_CONTRAST = 0.65  # the saliency contrast of a clearly separate object
MAX_CLEAN_UNCERTAINTY = 0.2  # a mask with a higher uncertainty is unreliable
MIN_REFINEMENT_UNCERTAINTY = 0.08
SAME_OBJECT_IOU = 0.7  # the IoU of two masks of one object
MIN_CLOSE_UP_AREA = 0.12  # as a fraction of the image


@dataclass
class SubjectSearch:
    sam: Segmenter
    embedding: Embedding
    on_step: Callable[[], None]

    def find_automatically(self, saliency: Saliency, excluded: Candidates, exclude: Tensor) -> Candidates:
        """Return the salient subjects minus `excluded`, or the next most salient ones if that leaves none."""
        subjects = remove_excluded_objects(self.refine_masks(self.find_salient(saliency)), excluded, exclude)
        if len(subjects.logits) or not len(exclude):
            return subjects
        remaining_map = saliency.map * (1 - resize_bilinear(excluded.union(), get_size(saliency.map)))
        saliency = saliency._replace(map=remaining_map / remaining_map.max().clamp(min=1e-6))
        return remove_excluded_objects(self.refine_masks(self.find_salient(saliency)), excluded, exclude)

    def find_from_rough_map(self, rough_map: Tensor) -> Candidates:
        """Return the objects that best match the 1×1×h×w `rough_map`."""
        candidates = [self.predict_masks(point) for point in sample_spread_points(rough_map).split(1)]
        candidates += [self.predict_masks(NO_POINTS, box=box) for box in find_blob_boxes(rough_map).split(1)]
        return select_best_union(Candidates.concatenate(candidates), rough_map)

    def find_salient(self, saliency: Saliency) -> Candidates:
        """Return the salient subjects, which may be none."""
        subjects = self.find_from_rough_map(saliency.map)
        mask = resize_bilinear(subjects.union(), get_size(saliency.map))
        if _spans_image_width(subjects) and not (
            _touches_bottom(subjects) and saliency.compute_contrast(mask) >= DISTINCT_CONTRAST
        ):
            # A landscape band, such as hills or a shore. Only a distinct object in front of it is a subject.
            subjects = self.find_from_rough_map(saliency.map * (1 - mask))
            mask = resize_bilinear(subjects.union(), get_size(saliency.map))
            if (
                _spans_image_width(subjects)
                or saliency.compute_contrast(mask) < DISTINCT_CONTRAST
                or (subjects.compute_uncertainty() > MAX_CLEAN_UNCERTAINTY).any()
            ):
                return Candidates.concatenate([])
        if not mask.any() or saliency.compute_contrast(mask) + compute_soft_iou(mask, saliency.map) < MIN_EVIDENCE:
            return Candidates.concatenate([])
        return self._extend_to_body(subjects)

    def refine_masks(self, subjects: Candidates) -> Candidates:
        """Return `subjects`, each uncertain mask replaced by SAM's most certain mask of the same object."""
        return Candidates.concatenate(
            [
                self._refine_mask(subject) if subject.compute_uncertainty() > MIN_REFINEMENT_UNCERTAINTY else subject
                for subject in subjects.split()
            ]
        )

    def _refine_mask(self, subject: Candidates) -> Candidates:
        mask, mask_logits = subject.union(), subject.logits
        if subject.compute_uncertainty() > MAX_CLEAN_UNCERTAINTY:  # its small components are unreliable
            mask_logits = mask_logits.where(
                torch.from_numpy(remove_small_components(mask[0, 0].numpy() > 0, 0.05)), -10
            )
        candidates = self.predict_masks(
            subject._replace(logits=mask_logits).sample_inner_points(3), mask_logits=mask_logits
        )
        options = Candidates.concatenate(
            [subject, candidates.select(candidates.compute_iou(subject) > SAME_OBJECT_IOU)]
        )
        return options.select(options.compute_uncertainty().argmin()[None])

    def _extend_to_body(self, subjects: Candidates) -> Candidates:
        """Return `subjects` extended to a body cropped by the bottom border. In a close-up only a face is salient."""
        mask = subjects.union()
        if mask.mean() < MIN_CLOSE_UP_AREA or _touches_bottom(subjects):
            return subjects
        bottom_point = torch.tensor([[float(mask[0, 0].nonzero()[:, 1].float().mean()) / 256, 0.95]])
        bodies = self.predict_masks(torch.cat([subjects.sample_inner_points(2), bottom_point]))
        contains_subjects = bodies.compute_intersections(subjects) > 0.95 * mask.sum()
        bodies = bodies.select(contains_subjects & (bodies.compute_uncertainty() < MAX_CLEAN_UNCERTAINTY))
        return bodies if _touches_bottom(bodies) and bodies.union().mean() < 0.92 else subjects

    def predict_masks(
        self,
        include: Tensor,
        *,
        exclude: Tensor = NO_POINTS,
        box: Tensor | None = None,
        mask_logits: Tensor | None = None,
    ) -> Candidates:
        self.on_step()
        points = torch.cat([include, exclude])[None]
        labels = (torch.arange(points.shape[1]) < len(include)).long()[None]
        prompt = Prompt(points, labels, box, mask_logits) if points.numel() else Prompt(boxes=box)
        return Candidates(*self.sam.decode(self.embedding, prompt))


def _spans_image_width(subjects: Candidates) -> bool:
    """Return whether the mask is a band about as thick at both sides as on average. A large object tapers."""
    mask = subjects.union()[0, 0]
    return bool(mask[:, [6, -7]].mean(0).min() > 0.65 * mask.mean())


def _touches_bottom(subjects: Candidates) -> bool:
    return bool(subjects.union()[0, 0, -4].mean() > 0.25)
