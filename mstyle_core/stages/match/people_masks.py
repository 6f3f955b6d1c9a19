"""Masks of the skin, hair and clothes that belong to detected faces."""

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ...models.dino import PatchFeatures
from ...models.face_probe import FaceMaps
from ...ops.edge_aware import apply_domain_transform, estimate_mixing_fraction, snap_mask_to_edges
from ...ops.filters import apply_ramp, compute_luma, gaussian_blur, inpaint_push_pull
from ...ops.resizing import get_size, resize_bilinear, scale_size


def compute_people_masks(
    image: Tensor, patches: PatchFeatures, maps: FaceMaps, people: list[Tensor], pets: list[Tensor]
) -> Tensor:
    """Return the masks of `People` as 1×5×H×W. `people` and `pets` hold a 1×1×h×w patch mask for each face."""

    def dilate_faces(faces: list[Tensor], radius: int) -> Tensor:
        return F.max_pool2d(torch.stack([0 * maps.face, *faces]).amax(0), 2 * radius + 1, 1, radius)

    faces, features = (
        resize_bilinear(dilate_faces(people + pets, 1) * x, get_size(image)) for x in (maps.face, maps.features)
    )
    if not people:
        return torch.cat([0 * faces, 0 * faces, faces, features, 0 * faces], 1)
    skin = apply_ramp(maps.skin, 0.2, 0.65) * _match_skin_chroma(image, people) * (1 - dilate_faces(pets, 2))
    skin = skin.maximum(dilate_faces(people, 1) * maps.face)
    hair = _segment_hair(patches, maps.hair * dilate_faces(people, 3)) * (1 - dilate_faces(pets, 1))
    # Uncertain skin detections, such as a tan jacket, still belong to the person, so they count as clothes.
    clothes = _segment_clothes(image, patches, (maps.clothes + maps.skin * (1 - skin)) * (1 - hair))
    silhouette, patch_side = snap_mask_to_edges((skin + hair).clamp(max=1), image), image.shape[2] / hair.shape[2]
    skin = snap_mask_to_edges(skin * (1 - hair), image).minimum(silhouette)
    # Snapping assigns teeth to a white background, so holes in faces are filled.
    skin = skin.maximum(_compute_interior(skin) * apply_ramp(faces, 0.1, 0.3))
    silhouette = silhouette.maximum(skin)
    figure = skin + (silhouette - skin) * _estimate_hair_opacity(image, silhouette, silhouette - skin, patch_side)
    return torch.cat([skin, figure, faces, features, clothes * (1 - silhouette)], 1)


def _compute_interior(mask: Tensor) -> Tensor:
    """Return an H×W map of the 1×1×H×W `mask` with its holes filled, eroded by 2 pixels."""
    return torch.from_numpy(ndimage.binary_erosion(ndimage.binary_fill_holes(mask[0, 0] > 0.8), iterations=2)).to(mask)


def _estimate_hair_opacity(image: Tensor, figure: Tensor, hair: Tensor, patch_side: float) -> Tensor:
    """Return 1×1×H×W opacity: near the outline, the fraction of hair colour. Thin strands are mostly background."""
    depth = gaussian_blur(figure, 1.2 * patch_side)
    hair_colour, background = (
        gaussian_blur(inpaint_push_pull(image, hair * depth**8), patch_side),
        inpaint_push_pull(image, (1 - figure) ** 4),
    )
    hair_fraction, residual = estimate_mixing_fraction(image, hair_colour, background)
    # The less the background's luma exceeds the hair's, the likelier an apparent gap is a highlight or a shadow.
    hair_luma = gaussian_blur(compute_luma(image) * hair, 5 * patch_side) / (gaussian_blur(hair, 5 * patch_side) + 1e-6)
    contrast = apply_ramp(compute_luma(background) - hair_luma, 0.2, 0.42)
    is_interior = apply_ramp(depth - 0.45 * contrast, 0.43, 0.54)
    is_gap = (
        apply_ramp(contrast, 0.8, 1) * (1 - apply_ramp(hair_fraction, 0.25, 0.5)) * (1 - apply_ramp(residual, 0.1, 0.2))
    )
    return apply_ramp(hair_fraction, 0.15, 0.8).maximum(is_interior * (1 - is_gap))


def _segment_clothes(image: Tensor, patches: PatchFeatures, probability: Tensor) -> Tensor:
    """Return a 1×1×H×W mask. The probe is unreliable on plain cloth, so similar patches are averaged."""
    smoothed = (patches.features @ patches.features.T / 0.08).softmax(1) @ probability.flatten()
    mask = snap_mask_to_edges(apply_ramp(smoothed, 0.08, 0.45).view(probability.shape), image)
    # A white shirt on a white wall has only a faint outline, which snapping misses.
    return apply_ramp(apply_domain_transform(mask, image, max(get_size(image)) / 8, 0.012, 0.006), 0.3, 0.7)


def _match_skin_chroma(image: Tensor, people: list[Tensor]) -> Tensor:
    """Return 1×1×h×w: whether any quarter of a patch has a face's chroma. The probe alone classifies jeans as skin."""
    log_colours = (F.adaptive_avg_pool2d(image, scale_size(get_size(people[0]), 2)) + 0.06).log()
    chroma = (log_colours[:, ::2] - log_colours[:, 1:2])[0].permute(1, 2, 0)
    distances = []
    for face in people:
        face_chroma = chroma[face[0, 0].repeat_interleave(2, 0).repeat_interleave(2, 1)].median(0).values
        saturation = (chroma @ face_chroma / (face_chroma @ face_chroma + 1e-6)).clamp(
            0.6, 2
        )  # lit skin is less saturated
        distances.append((chroma - saturation[..., None] * face_chroma).norm(dim=2))
    return F.max_pool2d(1 - apply_ramp(torch.stack(distances).amin(0), 0.12, 0.26)[None, None], 2)


def _segment_hair(patches: PatchFeatures, probability: Tensor) -> Tensor:
    """Return a 1×1×h×w mask of the patches similar to confident hair. The probe is confident only near the crown."""
    is_confident = probability.flatten() > (0.55 * probability.max()).clamp(min=0.1)
    if not is_confident.any():
        return probability
    features = F.normalize(patches.features - patches.features.mean(0), dim=1)
    confident_features = features[is_confident]
    similarity = (
        (features @ confident_features.T).amax(1) + features @ F.normalize(confident_features.mean(0), dim=0)
    ) / 2
    return apply_ramp(similarity, 0.45, 0.68).view(probability.shape)
