"""What is known about a content image, independently of any style. Match computes it, and later stages read it."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..ops.filters import apply_ramp, compute_luma, gaussian_blur
from ..ops.resizing import get_size, resize_bilinear, resize_mask, scale_size
from .people import People
from .regions import Regions
from .tuning import SceneTuning
from .uniformity import detect_uniform_regions

MAP_SIDE = 416  # long side of the region maps


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """Each mask is 1×1×h×w at its own size, on the CPU."""

    luminance: Tensor  # of the content image, at the size of `regions`
    uniform_mask: Tensor
    subject: Tensor | None = None  # DINOv2's saliency, or the caller's mask
    heads: Tensor | None = None  # anything like a head, also if too small for `people`; None without DINOv2
    people: People | None = None
    estimated_skin: Tensor | None = None  # from colour alone, if DINOv2 is unavailable
    tuning: SceneTuning = field(default_factory=SceneTuning)

    @classmethod
    def from_image(cls, image: Tensor) -> "Scene":
        """Return the part of the analysis of a 1×3×H×W `image` that needs no network."""
        small = resize_bilinear(image, scale_size(get_size(image), MAP_SIDE / max(get_size(image))))
        return cls(luminance=compute_luma(small).cpu(), uniform_mask=detect_uniform_regions(image))

    @cached_property
    def portrait_score(self) -> float:
        """From 0, for no people or small figures, to 1, for a close portrait."""
        return float(apply_ramp(self.people.figure.mean(), *self.tuning.portrait_area_range)) if self.people else 0.0

    @cached_property
    def regions(self) -> Regions:
        tuning, people = self.tuning, self.people
        figure = self._resize_mask(people.figure if people else None)
        person = figure.maximum(self._resize_mask(people.clothes if people else None))
        faces = apply_ramp(self._resize_mask(people.faces if people else None), *tuning.face_probability_range)
        features = apply_ramp(self._resize_mask(people.features if people else None), *tuning.feature_probability_range)
        heads = self._resize_mask(self.heads).maximum(faces)
        heads = heads * (tuning.small_head_area / (heads.mean() + 1e-6)).clamp(max=1)
        pets = faces * (1 - figure)
        faces = faces - pets * apply_ramp(pets.mean(), *tuning.large_pet_area_range).clamp(
            max=tuning.max_large_pet_discount
        )

        subject = self._resize_mask(self.subject)
        gain = (tuning.small_subject_area / (subject.mean() + 1e-6)) ** tuning.small_subject_exponent
        subject = subject * gain.clamp(max=tuning.max_subject_weight)
        if self.heads is None:
            texture = apply_ramp(
                gaussian_blur((self.luminance - gaussian_blur(self.luminance, 3)).abs(), 5),
                *tuning.texture_contrast_range,
            )
            subject = subject.maximum(tuning.texture_subject_weight * texture)
            features = tuning.texture_feature_weight * texture
        subject = subject.lerp(torch.full_like(subject, tuning.person_subject_weight), person)
        return Regions(
            importance=(tuning.subject_importance * subject).maximum(tuning.head_importance * heads),
            subject=subject,
            body=subject.maximum(person).maximum(faces).clamp(max=1),
            figure=figure.maximum(self._resize_mask(self.estimated_skin)),
            skin=self._resize_mask(people.skin if people else None).maximum(faces),
            faces=faces,
            features=features,
            heads=heads,
        )

    def _resize_mask(self, mask: Tensor | None) -> Tensor:
        """Return `mask` on the CPU at the size of `regions`, or zeros for None."""
        return torch.zeros_like(self.luminance) if mask is None else resize_mask(mask, get_size(self.luminance)).cpu()
