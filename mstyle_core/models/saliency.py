"""A coarse, training-free saliency map from DINOv2's patch features."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .dino import PatchFeatures

AFFINITY_TEMPERATURE = 0.25


class Saliency(NamedTuple):
    map: Tensor  # 1×1×h×w, from 0 to 1
    features: Tensor  # hw×C, of unit length

    def compute_contrast(self, mask: Tensor) -> float:
        """Return the cosine distance between the features inside and outside the h×w `mask`.

        It is 0 in a texture, and near 1 for an object.
        """
        inside, outside = (weights.flatten() @ self.features for weights in (mask, 1 - mask))
        return 1 - F.cosine_similarity(inside, outside, 0).item()


def compute_saliency(patches: PatchFeatures) -> Saliency:
    """Combine three cues: class-token attention, dissimilarity to the border, and proximity to the centre."""
    features, attention, (rows, columns) = patches
    similarity = features @ features.T
    grid = similarity.view(-1, rows, columns)
    sides = grid[:, 0], grid[:, :, 0], grid[:, :, -1], grid[:, -1]
    side_similarity = torch.stack([side.topk(4).values.mean(1) for side in sides], 1)
    y, x = ((torch.arange(count) + 0.5) / count - 0.5 for count in (rows, columns))
    penultimate_attention, last_attention = (
        a.clamp(max=a.quantile(0.9)).sqrt() for a in attention
    )  # clips outlier patches
    cues = (
        (1.0, penultimate_attention),
        (0.5, last_attention),
        (-1.0, torch.cat(sides, 1).mean(1)),
        (-0.5, side_similarity[:, 0]),  # a portrait often touches the bottom edge, seldom the top
        (-0.5, side_similarity.topk(2).values[:, 1]),  # and one side, seldom two
        (0.5, (-(y[:, None] ** 2 + x**2) / 0.18).exp().flatten()),
    )
    smoothed_cues = (similarity / AFFINITY_TEMPERATURE).softmax(1) @ torch.stack([cue for _, cue in cues], 1)
    total = (
        (smoothed_cues - smoothed_cues.mean(0))
        / (smoothed_cues.std(0) + 1e-9)
        @ torch.tensor([weight for weight, _ in cues])
    )
    return Saliency(((total - total.min()) / (total.max() - total.min() + 1e-9)).view(1, 1, rows, columns), features)
