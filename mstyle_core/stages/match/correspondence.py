"""The counterparts of the content's segments among the style's patches."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import apply_ramp, interpolate_limits
from ...ops.resizing import get_size, resize_bilinear
from ...ops.transport import compute_sinkhorn_scaling
from ...style.match import Correspondence
from .patch_set import PatchSet
from .segmentation import compute_centroids, compute_memberships, compute_segment_maps
from .tuning import MatchTuning

MIN_RELATIVE_WEIGHT = 1e-3  # a patch with less of the largest weight is masked out


def compute_correspondence(
    images: Sequence[Tensor], source: PatchSet, targets: Sequence[PatchSet], tuning: MatchTuning
) -> tuple[Tensor, Correspondence]:
    """Return the K×D segment centroids and the correspondence.

    Args:
        images: The 1×3×H×W source images, whose patches are all in `source`.
        targets: The patches of each style image.
    """
    centroids = compute_centroids(source, tuning)
    masses = compute_memberships(source, centroids, tuning) * source.weights
    similarity = (-torch.cdist(centroids, centroids).square() / tuning.mixing_temperature).exp()
    mixing = similarity / (similarity @ masses.sum(1) + 1e-12)[:, None]
    segment_maps, source_weights, target_weights = compute_segment_maps(images, source, centroids, tuning), [], []
    for segments, weights in zip(segment_maps, source.reshape_to_maps(source.weights[None]), strict=True):
        density = resize_bilinear(weights, get_size(segments)) * weights.numel() / segments[0, 0].numel()
        source_weights.append(torch.einsum("kj,bjhw->kbhw", mixing, segments * density))
    pooling, confidences = mixing @ masses, []  # each row averages over the patches of one segment
    subject = source.subject.maximum(source.people.amax(1))
    for target in targets:
        cosines = _centre_embeddings(source, tuning) @ _centre_embeddings(target, tuning).T
        plan = _compute_transport_plan(source, target, cosines, tuning)
        confidences.append(pooling @ _estimate_confidence(source, subject, (plan * cosines).sum(1), tuning))
        weights = pooling @ plan
        target_weights += target.reshape_to_maps(_select_dominant_chroma(weights, centroids, target, tuning))
    areas, segment_subject = masses.sum(1) / masses.sum(), apply_ramp(pooling @ subject, *tuning.segment_subject_range)
    # A subject that fills the frame leaves no background to carry the style's mood, so it counts as background.
    fills_frame = apply_ramp(areas @ segment_subject, *tuning.large_subject_area_range)
    return centroids, Correspondence(
        source_segments=segment_maps,
        source_weights=source_weights,
        target_weights=target_weights,
        target_people=[x.transpose(0, 1) for target in targets for x in target.reshape_to_maps(target.people.T)],
        confidences=confidences,
        areas=areas,
        subject=(1 - fills_frame) * segment_subject,
    )


def _compute_transport_plan(source: PatchSet, target: PatchSet, cosines: Tensor, tuning: MatchTuning) -> Tensor:
    """Return N×M weights whose rows sum to 1. The embeddings' `cosines` decide first, and colours where none fits."""
    # The background may darken with the style. The subject keeps its position between black and the brightest patch.
    relative = torch.cdist(_normalise_colours(source, tuning), _normalise_colours(target, tuning))
    absolute = torch.cdist(_compute_subject_colours(source, tuning), _compute_subject_colours(target, tuning))
    scores = cosines - tuning.colour_cost_weight * relative.lerp(absolute, source.subject[:, None])
    logits = scores / tuning.transport_temperature + target.weights.log()
    logits[:, target.weights < MIN_RELATIVE_WEIGHT * target.weights.max()] = -torch.inf
    affinity = logits.softmax(1)
    scaling = compute_sinkhorn_scaling(
        affinity,
        exponent=tuning.balance_exponent,
        iteration_count=tuning.sinkhorn_iterations,
        row_mass=source.weights,
        column_mass=target.weights,
        max_ratio=1e9,
    )
    return F.normalize(affinity * scaling, p=1, dim=1)


def _estimate_confidence(source: PatchSet, subject: Tensor, cosines: Tensor, tuning: MatchTuning) -> Tensor:
    """Return N weights of the counterparts' colours, from each patch's mean cosine to its counterparts."""
    confidence = interpolate_limits(tuning.confidence_limits, apply_ramp(cosines, *tuning.confident_cosine_range))
    if not source.embeddings.any():
        confidence = torch.full_like(confidence, tuning.colour_match_confidence)
    is_neutral = 1 - apply_ramp(source.colours[:, 1:].norm(dim=1), *tuning.backdrop_chroma_range)
    is_portrait = apply_ramp(source.weights @ source.faces, *tuning.portrait_face_area_range)
    backdrop = (source.uniformity * is_neutral.maximum(is_portrait)).maximum(tuning.portrait_confidence * is_portrait)
    return confidence.maximum(backdrop).lerp((1 - tuning.subject_confidence_discount) * confidence, subject)


def _centre_embeddings(patches: PatchSet, tuning: MatchTuning) -> Tensor:
    return F.normalize(patches.embeddings - tuning.embedding_centring * patches.weights @ patches.embeddings, dim=1)


def _normalise_colours(patches: PatchSet, tuning: MatchTuning) -> Tensor:
    """Return N×3 colours relative to the image's own mean luminance, contrast and saturation."""
    luminance, chroma = patches.colours[:, :1] - patches.weights @ patches.colours[:, :1], patches.colours[:, 1:]
    contrast, saturation = (
        (patches.weights @ x.square().sum(1)).sqrt() + tuning.contrast_epsilon for x in (luminance, chroma)
    )
    return torch.cat([luminance / contrast, tuning.chroma_cost_weight * chroma / saturation], 1)


def _compute_subject_colours(patches: PatchSet, tuning: MatchTuning) -> Tensor:
    """Return N×3 colours whose luminance is not centred, and is divided by the square root of the maximum."""
    brightest = patches.colours[patches.weights > MIN_RELATIVE_WEIGHT * patches.weights.max(), 0].max().clamp(min=0.2)
    luminance = tuning.subject_luminance_weight * patches.colours[:, :1] / brightest.sqrt()
    return torch.cat([luminance, _normalise_colours(patches, tuning)[:, 1:]], 1)


def _select_dominant_chroma(weights: Tensor, centroids: Tensor, target: PatchSet, tuning: MatchTuning) -> Tensor:
    """Return the K×M `weights` concentrated on one chroma mode each, as the mean of blue and yellow would be grey.

    Segments of one colour vote together, since a uniform background can be several. Saturated modes are preferred.
    """
    chroma, colours = target.colours[:, 1:], centroids[:, -3:] / tuning.segment_colour_weight
    voters, affinity = ((-torch.cdist(x, x).square() / tuning.chroma_bandwidth**2).exp() for x in (colours, chroma))
    votes = voters @ weights @ affinity * (chroma.norm(dim=1) + tuning.chroma_bandwidth)
    return F.normalize(weights * (affinity[votes.argmax(1)] + tuning.min_chroma_affinity), p=1, dim=1)
