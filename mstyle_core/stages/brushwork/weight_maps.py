"""Per-pixel loss weights and step sizes, derived from the scene analysis and the caller's masks."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...job import Masks
from ...ops.filters import gaussian_blur
from ...ops.resizing import Size, get_size, resize_bilinear, resize_mask
from ...scene import Scene
from ...scene.regions import Regions
from .edges import detect_accents, measure_contrast, measure_long_edges
from .levels import compute_level_size, compute_nominal_side
from .tuning import BrushworkTuning

DETAIL_MASK_SIGMA, PROTECT_MASK_SIGMA = 3, 1.5  # pixels at scale 1
MIN_COLOUR_CONSTRAINT = 0.2  # the fraction of the colour weight that remains at an abstraction of 1


@dataclass(frozen=True, kw_only=True, eq=False)
class LossWeightMaps:
    """For one image. Each map is 1×1×h×w at scale 1."""

    fidelity: Tensor  # from 0, where the target features are the style's, to 1, where they are the content's
    structure: dict[float, Tensor]  # the structure loss's weights, by the scale of their octave
    colour: Tensor
    gram: Tensor | None  # None for equal weights
    gram_gain: float
    step_size: Tensor  # 0 where a pixel must not change
    detail: Tensor  # the caller's mask, feathered
    forms: Tensor  # where shapes are kept: `detail`, and the content's long edges and small objects
    regions: Regions
    subject_mask: Tensor | None  # the caller's, at its own size
    tuning: BrushworkTuning

    @classmethod
    def from_scene(
        cls, scene: Scene, masks: Masks, abstraction: float, image: Tensor, tuning: BrushworkTuning
    ) -> "LossWeightMaps":
        """Return the maps for the 1×3×H×W `image`, on its device."""
        size = compute_level_size(get_size(image), 1)

        def prepare_mask(mask: Tensor | None, default: float) -> Tensor:
            return image.new_full((1, 1, *size), default) if mask is None else resize_mask(mask, size).to(image)

        if masks.subject is not None:
            scene = replace(scene, subject=masks.subject)
        regions = scene.regions.resize_maps(size, image)
        outline = _compute_outline(masks.subject, size, image, tuning)
        constraint = 2 * (1 - abstraction)  # 1 at the default abstraction
        forms = detail = gaussian_blur(prepare_mask(masks.detail, 0), DETAIL_MASK_SIGMA)
        if edge_weight := tuning.edge_detail_weight * min(constraint, 1):
            edges = _detect_forms(resize_bilinear(scene.luminance, size).to(image))
            forms = forms.maximum(edge_weight * edges * (1 - regions.figure))
        protected = (2 * gaussian_blur(prepare_mask(masks.protect, 0), PROTECT_MASK_SIGMA)).clamp(max=1)

        fidelity = constraint * regions.importance + tuning.background_fidelity * max(constraint - 1, 0)
        min_fidelity = (tuning.skin_fidelity * regions.skin).maximum(tuning.detail_fidelity * forms)
        colour = tuning.background_colour_weight + tuning.body_colour_weight * regions.body
        colour *= MIN_COLOUR_CONSTRAINT + (1 - MIN_COLOUR_CONSTRAINT) * constraint
        gram = (1 - tuning.skin_gram_discount * regions.skin) * prepare_mask(masks.within, 1)
        damping = (tuning.face_damping * regions.faces).maximum(tuning.head_damping * regions.heads)
        damping = damping.clamp(min=tuning.background_damping * (constraint - 1))
        return cls(
            fidelity=fidelity.maximum(min_fidelity).clamp(max=1),
            structure=_compute_structure_weights(regions, outline, forms, constraint, scene.portrait_score, tuning),
            colour=colour + tuning.figure_colour_weight * regions.figure,
            gram=gram if scene.people or masks.within is not None else None,
            gram_gain=1 - tuning.portrait_gram_discount * scene.portrait_score,
            step_size=(1 - damping) * (1 - tuning.outline_damping * outline) * (1 - protected),
            detail=detail,
            forms=forms,
            regions=regions,
            subject_mask=masks.subject,
            tuning=tuning,
        )

    def get_step_size(self, scale: float) -> Tensor:
        """Return `step_size` for one level. Below scale 1, `forms` suppresses the broadest strokes."""
        return self.step_size if scale >= 1 else self.step_size * (1 - self.tuning.detail_damping * self.forms)

    def compute_outline(self, size: Size, reference: Tensor) -> Tensor:
        """Return a band along the boundary of the caller's subject mask at `size`, or a broadcastable 0."""
        return _compute_outline(self.subject_mask, size, reference, self.tuning)

    def compute_sharpness(self, image: Tensor) -> Tensor:
        """Return the 1×1×H×W weight of the content's own finest detail in a level of the size of `image`."""
        size, weights, tuning = get_size(image), self.regions.skin, self.tuning
        for mask, side in ((self.regions.heads, tuning.head_detail_side), (self.detail, tuning.mask_detail_side)):
            weights = weights.maximum(mask * min(side / compute_nominal_side(size), 1) ** 2)
        return resize_bilinear(weights, size).maximum(self.compute_outline(size, image))


def _detect_forms(luminance: Tensor) -> Tensor:
    """Return a feathered mask of the long edges and the small objects in a 1×1×h×w `luminance`."""
    accents = detect_accents(measure_contrast(luminance.expand(-1, 3, -1, -1)))
    return gaussian_blur(measure_long_edges(luminance).maximum(accents), DETAIL_MASK_SIGMA)


def _compute_structure_weights(
    regions: Regions, outline: Tensor, forms: Tensor, constraint: float, portrait_score: float, tuning: BrushworkTuning
) -> dict[float, Tensor]:
    """Return the weight map of each octave that has a nonzero weight, by its scale."""
    background = constraint**2 * (1 - tuning.portrait_background_discount * portrait_score)
    coarse = tuning.background_structure_weight * (background + regions.faces)
    coarse += tuning.subject_structure_weight * constraint * regions.body
    middle = tuning.subject_structure_weight / 3 * (constraint * (regions.subject + regions.heads) + regions.faces)
    fine = regions.features.maximum(tuning.head_structure_fraction * constraint * regions.heads)
    fine = tuning.feature_structure_weight * fine.maximum(tuning.outline_structure_gain * outline)
    octaves = zip(tuning.structure_scales, (coarse, middle, fine), tuning.detail_structure_weights, strict=True)
    maps = {scale: torch.maximum(weights, detail_weight * forms) for scale, weights, detail_weight in octaves}
    return {scale: weights for scale, weights in maps.items() if weights.any()}


def _compute_outline(mask: Tensor | None, size: Size, reference: Tensor, tuning: BrushworkTuning) -> Tensor:
    """Return a band along the boundary of `mask` at `size`, or a broadcastable 0 for None."""
    if mask is None:
        return reference.new_zeros(1, 1, 1, 1)
    smooth = gaussian_blur(resize_mask(mask, size).to(reference), tuning.outline_sigma)
    return (8 * smooth * (1 - smooth)).clamp(0, 1)
