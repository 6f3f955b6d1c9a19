"""The embeddings, colours and labels of the patches of one or more images."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...models.dino import PatchFeatures
from ...models.face_probe import load_face_probe
from ...models.loading import get_cached_model
from ...models.saliency import compute_saliency
from ...ops.filters import apply_ramp, convert_to_opponent
from ...ops.resizing import Size, resize_bilinear
from ...style import WeightedImage
from .tuning import MatchTuning

BORDER_QUANTILE = 0.05  # of a patch's colour distances to the border patches


class PatchSet(NamedTuple):
    """N patches, on the CPU."""

    embeddings: Tensor  # N×C, of unit length, or 0 without DINOv2
    colours: Tensor  # N×3, in opponent colour space
    weights: Tensor  # N, summing to the images' total weight
    subject: Tensor  # N, from 0 on the background to 1 on the subject
    uniformity: Tensor  # N, 1 where there is no texture
    faces: Tensor  # N, human or animal
    people: Tensor  # N×3: eyes and mouths, heads and limbs, clothes
    grid_sizes: list[Size]  # one for each image

    @classmethod
    def from_image(
        cls, source: WeightedImage, features: PatchFeatures, uniform_mask: Tensor, tuning: MatchTuning
    ) -> "PatchSet":
        """Return the patches of one image. `uniform_mask` is the result of `detect_uniform_regions` for it."""
        image, mask, weight = source
        colours = F.adaptive_avg_pool2d(convert_to_opponent(image).cpu(), features.size)[0].flatten(1).T
        coverage = torch.ones(features.size) if mask is None else resize_bilinear(mask.cpu(), features.size) + 1e-9
        # The mask stops short of edges, so it is dilated to reach the patches next to the subject.
        uniformity = F.max_pool2d(resize_bilinear(uniform_mask, features.size), 3, 1, 1).flatten()
        areas = coverage.flatten() / coverage.sum()
        faces, people = _label_people(features, tuning)
        return cls(
            embeddings=features.features,
            colours=colours,
            weights=weight * areas,
            subject=_label_subject(colours, areas, features, uniformity, tuning),
            uniformity=uniformity,
            faces=faces,
            people=people,
            grid_sizes=[features.size],
        )

    @classmethod
    def concatenate_sets(cls, sets: Sequence["PatchSet"]) -> "PatchSet":
        *tensors, grid_sizes = zip(*sets, strict=True)
        return cls._make([*map(torch.cat, tensors), [size for sizes in grid_sizes for size in sizes]])

    def reshape_to_maps(self, values: Tensor) -> list[Tensor]:
        """Return K×N `values` as one K×1×h×w tensor for each image."""
        pieces = values.split([rows * columns for rows, columns in self.grid_sizes], 1)
        return [piece.reshape(-1, 1, *size) for piece, size in zip(pieces, self.grid_sizes, strict=True)]


def _label_subject(
    colours: Tensor, areas: Tensor, features: PatchFeatures, uniformity: Tensor, tuning: MatchTuning
) -> Tensor:
    """Return N weights of the salient patches, less a uniform background. Without DINOv2, all patches are salient."""
    is_border = F.pad(torch.zeros(features.size)[1:-1, 1:-1], (1, 1, 1, 1), value=1).flatten() > 0
    contrast = (colours.std(0).norm() / tuning.typical_contrast).clamp(0.2, 1)  # low under water or in mist
    border_distance = torch.cdist(colours, colours[is_border]).quantile(BORDER_QUANTILE, dim=1) / contrast
    background = uniformity * (1 - apply_ramp(border_distance, *tuning.border_distance_range))
    if features.attention:
        return apply_ramp(compute_saliency(features).map, *tuning.saliency_range).flatten() * (1 - background)
    return apply_ramp(areas @ background, *tuning.background_area_range) * (1 - background)


def _label_people(features: PatchFeatures, tuning: MatchTuning) -> tuple[Tensor, Tensor]:
    """Return the `faces` and `people` of a PatchSet."""
    if not features.attention:
        return torch.zeros(len(features.features)), torch.zeros(len(features.features), 3)
    maps = get_cached_model(load_face_probe, torch.device("cpu"))(features)
    faces = maps.face.maximum(maps.features)
    heads = F.max_pool2d(faces, 3, 1, 1).maximum(maps.hair).maximum(maps.skin)
    people = torch.cat([maps.features, heads, maps.clothes], 1)[0].flatten(1).T
    return apply_ramp(faces.flatten(), *tuning.probe_probability_range), apply_ramp(
        people, *tuning.probe_probability_range
    )
