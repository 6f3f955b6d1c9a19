"""Fits the bundled face probe to a directory of paintings, which dlib and SAM label.

`python scripts/fit_face_probe.py PAINTINGS HELD_OUT LANDMARKS OUTPUT` needs dlib. HELD_OUT lists the file names to
exclude, and LANDMARKS is dlib's shape_predictor_68_face_landmarks.dat.
"""

import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mstyle_core.io.pictures import read_picture
from mstyle_core.models.dino import DINO_WIDTH, load_dino
from mstyle_core.models.face_probe import FACE_PROTOTYPES, FaceProbe, save_face_probe
from mstyle_core.models.sam import load_sam
from mstyle_core.models.segmenters import Prompt, Segmenter
from mstyle_core.ops.filters import compute_luma, convert_to_opponent, gaussian_blur
from mstyle_core.ops.resizing import get_size, resize_bilinear
from mstyle_core.training.pictures import exclude_listed, find_images

CHIN, BROW, NOSE = 8, 27, 30  # among dlib's 68 landmarks
FEATURES = (slice(36, 42), slice(42, 48), slice(48, 68))
SCALE = DINO_WIDTH**0.5  # gives each feature a variance of about 1


class Labels(NamedTuple):
    """Each field is the fraction of a pixel or patch that has the label."""

    face: Tensor
    features: Tensor
    crown: Tensor  # above the jaw, and near the face
    around: Tensor  # near the face
    person: Tensor
    like_skin: Tensor  # in colour
    unlike_skin: Tensor


def create_landmark_detector(predictor: str) -> Callable[[Tensor], list[Tensor]]:
    import dlib

    detector, shape_predictor = dlib.get_frontal_face_detector(), dlib.shape_predictor(predictor)

    def detect_landmarks(image: Tensor) -> list[Tensor]:
        pixels = (255 * image[0]).round().byte().permute(1, 2, 0).contiguous().numpy()
        boxes = detector.run(pixels, 1, -0.05)[0]
        return [
            torch.tensor([(point.x, point.y) for point in shape_predictor(pixels, box).parts()]).float()
            for box in boxes
        ]

    return detect_landmarks


def normalise_brightness(image: Tensor) -> Tensor:
    return (image / image.flatten().quantile(0.995).clamp(min=0.3)).clamp(0, 1)


def segment_people(sam: Segmenter, image: Tensor, faces: list[Tensor]) -> Tensor:
    """Return the 1×1×H×W mask of all people, from SAM prompts at each face's nose, hair and chest."""
    embedding, mask = sam.compute_embedding(normalise_brightness(image) ** 0.6), torch.zeros_like(image[:, :1])
    for face in faces:
        up = face[BROW] - face[CHIN]
        points = torch.stack([face[NOSE], face[BROW] + 0.62 * up, face[CHIN] + torch.tensor([0, 0.9]) * up.norm()])
        points = (points / torch.tensor(get_size(image)[::-1])).clamp(0, 1)
        logits, quality = sam.decode(embedding, Prompt(points[None], torch.ones(1, 3, dtype=torch.long)))
        mask = mask.maximum(resize_bilinear(logits[quality.argmax(), None], get_size(image)) > 0)
    return mask


def compute_labels(image: Tensor, faces: list[Tensor], person: Tensor) -> Tensor:
    """Return the fields of `Labels` as a 1×7×H×W tensor."""
    colours = convert_to_opponent(gaussian_blur(image, 1))[0].permute(1, 2, 0)
    points = torch.stack(torch.meshgrid(*map(torch.arange, get_size(image)[::-1]), indexing="xy"), -1).float()
    masks = torch.zeros(len(Labels._fields), *get_size(image), dtype=torch.bool)
    for face in faces:
        length = (face[BROW] - face[CHIN]).norm()
        up = (face[BROW] - face[CHIN]) / length
        sideways = torch.stack([-up[1], up[0]])
        left, right = (face[:17] @ sideways).aminmax()
        horizontal = (2 * points @ sideways - left - right) / (right - left)
        vertical = ((points - face[BROW]) @ up / length + 0.22) / 0.78
        radius = horizontal.hypot(vertical)
        features = (
            torch.cdist(points, torch.cat([face[landmark_range] for landmark_range in FEATURES])[None]).amin(2)
            < 0.1 * length
        )
        colour_distances = ((colours - colours[radius < 0.7].median(0).values) / torch.tensor([0.22, 0.05, 0.05])).norm(
            dim=2
        )
        crown = (radius < 2.4) & (vertical > -0.5)
        masks |= torch.stack(
            [
                radius < 1,
                features,
                crown,
                radius < 2.4,
                person[0, 0] > 0,
                colour_distances < 1.3,
                colour_distances < 2.4,
            ]
        )
    masks[-1] = ~masks[-1] & bool(faces)
    return masks[None].float()


def augment_image(image: Tensor, labels: Labels, rng: random.Random) -> Tensor:
    """Return `image` with random skin tone, colour balance and background, so that a painting resembles a photo."""

    def sample_colour(*ranges: tuple[float, float]) -> Tensor:
        return torch.tensor([rng.uniform(*bounds) for bounds in ranges]).view(3, 1, 1)

    image = normalise_brightness(image)
    if rng.random() < 0.5:
        skin = gaussian_blur(labels.face.maximum(labels.person * (1 - labels.unlike_skin)), 1.5)
        image = image * (1 - rng.uniform(0.3, 0.7) * skin * sample_colour((0.8, 0.9), (1, 1), (1, 1.15)))
    image = image ** rng.uniform(0.55, 1.1) * sample_colour((0.8, 1.05), (0.9, 1.05), (0.9, 1.3))
    if rng.random() < 0.4 and labels.person.sum() > 4 * labels.face.sum() > 0:
        background = rng.uniform(0.4, 1) * sample_colour(*[(0.85, 1.1)] * 3)
        image = image.lerp(background, 1 - gaussian_blur(labels.person.maximum(labels.face), 0.8))
    return (compute_luma(image).expand_as(image) if rng.random() < 0.15 else image).clamp(0, 1)


def generate_crops(pixels: Tensor, faces: list[Tensor], rng: random.Random) -> Iterator[Tensor]:
    """Yield the whole image, then crops in which a face fills an increasing fraction."""
    yield pixels
    for face_fraction in (0.14, 0.25, 0.4, 0.6) if faces else ():
        face = rng.choice(faces)
        side = float((face.amax(0) - face.amin(0)).max()) / face_fraction * rng.uniform(0.85, 1.15)
        x, y = (float(coordinate) + side * rng.uniform(-0.12, 0.12) for coordinate in face.mean(0))
        left, top = x - side / 2, y - side * (0.35 + 0.3 * face_fraction)
        yield pixels[..., max(0, int(top)) : int(top + side), max(0, int(left)) : int(left + side)]


def extract_patches(paths: list[Path], find_landmarks: Callable[[Tensor], list[Tensor]]) -> tuple[Tensor, Labels]:
    dino, sam, rng, features, label_fractions = load_dino(), load_sam(), random.Random(0), [], []
    for path in paths:
        image = read_picture(path, long_side=768).image
        faces = find_landmarks(image)
        if not faces and rng.random() > 0.35:
            continue
        labels = compute_labels(image, faces, segment_people(sam, image, faces) if faces else 0 * image[:, :1])
        for crop in generate_crops(torch.cat([image, labels], 1), faces, rng):
            augmented = augment_image(crop[:, :3], Labels(*crop[:, 3:].split(1, 1)), rng)
            with torch.autocast("cpu"):
                patches = dino(augmented, rng.choice([256, 400, 784]))
            features.append(patches.features)
            label_fractions.append(F.adaptive_avg_pool2d(crop[0, 3:], patches.size).flatten(1))
    return torch.cat(features), Labels(*torch.cat(label_fractions, 1))


def fit_logistic_regression(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[nn.Linear, Tensor]:
    """Return the fitted layer and its probability for every patch, including those of weight 0."""
    layer, is_weighted = nn.Linear(DINO_WIDTH, 1), weights > 0
    x, y, sample_weights = (
        SCALE * features[is_weighted],
        targets[is_weighted].float(),
        weights[is_weighted] / weights.sum(),
    )
    optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=50, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimiser.zero_grad()
        total = F.binary_cross_entropy_with_logits(layer(x)[:, 0], y, sample_weights, reduction="sum")
        (total := total + 5e-4 * layer.weight.square().sum()).backward()
        return total

    optimiser.step(compute_loss)
    layer.weight.mul_(SCALE)
    return layer, layer(features)[:, 0].sigmoid()


def fit_probe(features: Tensor, labels: Labels) -> FaceProbe:
    """Return the fitted probe. dlib misses many faces, so each round excludes unlabelled predicted positives."""
    near, inside, outside = labels.around > 0, labels.person > 0.7, labels.person < 0.3
    is_face, not_face = labels.face > 0.7, labels.face == 0
    faces = skin = hair = clothes = torch.zeros(len(features))
    for _ in range(3):
        face_layer, faces = fit_logistic_regression(
            features, labels.face, (near | (faces < 0.2)) * (1 + 2 * labels.face)
        )
        is_skin = is_face | (inside & (labels.like_skin > 0.7) & ((skin > 0.35) | ~skin.any()))
        not_skin = not_face & (faces < 0.2) & ((labels.unlike_skin > 0.7) | (skin < 0.15))
        skin_layer, skin = fit_logistic_regression(
            features, is_skin, is_skin * (4 - 3 * labels.face) + (not_skin & ~is_skin)
        )
        is_hair = inside & not_face & (skin < 0.5) & ((labels.crown > 0.7) | (hair > 0.4))
        not_hair = (
            (outside & near)
            | (skin > 0.6)
            | (~near & (hair < 0.3))
            | (inside & (labels.crown == 0) & (hair < 0.1) & hair.any())
        )
        hair_layer, hair = fit_logistic_regression(features, is_hair, 3.0 * is_hair + (not_hair & ~is_hair))
    uncovered = (skin > 0.5) | (hair > 0.4) | ~not_face
    is_clothes = inside & ~uncovered & (labels.crown < 0.3)
    for _ in range(3):
        not_clothes = uncovered | (outside & ((clothes < 0.3) | (labels.crown > 0.7)))
        clothes_layer, clothes = fit_logistic_regression(features, is_clothes, 2.0 * is_clothes + not_clothes)
    feature_layer, _ = fit_logistic_regression(
        features, labels.features, (near | (faces < 0.2)) * (1 + 2 * labels.features)
    )
    layers, probe = (face_layer, feature_layer, skin_layer, hair_layer, clothes_layer), FaceProbe()
    probe.linear.weight.copy_(torch.cat([layer.weight for layer in layers]))
    probe.linear.bias.copy_(torch.cat([layer.bias for layer in layers]))
    probe.prototypes.copy_(compute_prototypes(features[labels.face > 0.6]))
    return probe


def compute_prototypes(features: Tensor) -> Tensor:
    """Return `FACE_PROTOTYPES` centres of `features`, by spherical k-means."""
    centres = features[torch.randperm(len(features))[:FACE_PROTOTYPES]]
    for _ in range(12):
        centres = F.normalize(F.one_hot((features @ centres.T).argmax(1), FACE_PROTOTYPES).T.float() @ features, dim=1)
    return centres


@torch.no_grad()
def main(paintings: str, held_out: str, landmarks: str, output: str) -> None:
    torch.manual_seed(0)
    (paths,) = exclude_listed(Path(held_out), find_images([Path(paintings)]))
    save_face_probe(fit_probe(*extract_patches(paths, create_landmark_detector(landmarks))), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
