"""Face detection: one pass over the whole image, and one over a crop of each small or uncertain face."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy import ndimage
from torch import Tensor

from ...models.dino import Encoder, PatchFeatures
from ...models.face_probe import FaceMaps, load_face_probe
from ...models.loading import get_cached_model
from ...ops.resizing import get_size, limit_size, resize_bicubic
from ...scene.box import Box
from ...scene.people import People
from .people_masks import compute_people_masks
from .tuning import MatchTuning

FRAGMENT_AREA_RATIO, HEAD_SCALE = 8, 1.8  # a detection this much smaller than a face, within its head, is a part of it


class Face(NamedTuple):
    box: Box
    patches: Tensor  # 1×1×h×w, true on the face
    similarity: float


def detect_people(
    content: Tensor, features: PatchFeatures, encoder: Encoder, tuning: MatchTuning, on_step: Callable[[], None]
) -> People | None:
    """Return the people and pets in the 1×3×H×W `content`, or None if it shows no face."""
    probe = get_cached_model(load_face_probe, torch.device("cpu"))
    small = resize_bicubic(content, limit_size(get_size(content), tuning.people_mask_side)).clamp(0, 1).cpu()
    maps, faces, crops = probe(features), list[Face](), []
    for face in _find_faces(maps, tuning)[: tuning.max_face_count]:
        if any(_is_fragment(face, other) for other in faces):
            continue
        is_small = face.patches.sum() < tuning.small_face_patch_count
        if is_small or face.similarity < tuning.confident_similarity:
            on_step()
            frame = face.box.scale_about_centre(tuning.crop_scale)
            crop_features = encoder(frame.crop_image(content), tuning.crop_patch_count)
            crop_faces = _find_faces(crop_maps := probe(crop_features), tuning)
            candidates = [other._replace(box=other.box.convert_to_parent(frame)) for other in crop_faces]
            confirmed = next((other for other in candidates if other.box.is_overlapping(face.box)), None)
            if confirmed is None:
                continue
            face = Face(confirmed.box if is_small else face.box, face.patches, confirmed.similarity)
            if is_small and confirmed.similarity >= tuning.human_similarity:
                crop_faces = _remove_tiny_animal_faces(crop_faces, tuning)
                crops.append(
                    (frame, _compute_masks(frame.crop_image(small), crop_features, crop_maps, crop_faces, tuning))
                )
        faces.append(face)
    if not (faces := _remove_tiny_animal_faces(faces, tuning)):
        return None
    masks = _compute_masks(small, features, maps, faces, tuning)
    for frame, crop_masks in crops:
        # A crop shows too little of the clothes, which are the last channel.
        frame.crop_image(masks)[:, :-1].lerp_(crop_masks[:, :-1], frame.compute_fade_window(small))
    return People.from_channels(tuple(face.box for face in faces), masks)


def _find_faces(maps: FaceMaps, tuning: MatchTuning) -> list[Face]:
    """Return the faces by falling similarity. The probe also responds to buses and flowers, whose similarity is low."""
    labels, label_count = ndimage.label(maps.face[0, 0].numpy() > tuning.min_face_probability)
    (row_count, column_count), faces = labels.shape, []
    for label in range(1, label_count + 1):
        patches = torch.from_numpy(labels == label)[None, None]
        y, x = (patches[0, 0].nonzero().float().mean(0) + 0.5).tolist()
        side = 1.13 * float(patches.sum()) ** 0.5 + 0.3  # about the diameter of a disc of that area
        box = Box(x / column_count, y / row_count, side / column_count, side / row_count)
        faces.append(Face(box, patches, float(maps.similarity[patches].max())))
    return sorted((x for x in faces if x.similarity >= tuning.animal_similarity), key=lambda face: -face.similarity)


def _is_fragment(face: Face, other: Face) -> bool:
    is_smaller = bool(FRAGMENT_AREA_RATIO * face.patches.sum() < other.patches.sum())
    return is_smaller and other.box.scale_about_centre(HEAD_SCALE).is_overlapping(face.box)


def _remove_tiny_animal_faces(faces: list[Face], tuning: MatchTuning) -> list[Face]:
    """A tuft of hair or fur can be classified as a tiny animal face, but never as a human one."""
    min_area = max([3, *(0.25 * int(face.patches.sum()) for face in faces)])
    return [face for face in faces if face.similarity >= tuning.human_similarity or face.patches.sum() > min_area]


def _compute_masks(
    image: Tensor, features: PatchFeatures, maps: FaceMaps, faces: list[Face], tuning: MatchTuning
) -> Tensor:
    humans = [face.patches for face in faces if face.similarity >= tuning.human_similarity]
    pets = [face.patches for face in faces if face.similarity < tuning.human_similarity]
    return compute_people_masks(image, features, maps, humans, pets)
