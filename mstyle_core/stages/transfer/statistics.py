"""Whitening and colouring with Cholesky factors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...errors import InputError
from ...ops.resizing import get_size, resize_bilinear

JITTERS = (0.0, *(2e-5 * 4**i for i in range(10)))
CHUNK_VECTORS = 8192  # float32 products are exact enough within a chunk, but not their sum over a large picture
SHRINKAGE = 0.15  # weight of the global covariance in each segment's; it keeps whitening from amplifying noise


class Moments(NamedTuple):
    """Float64, and on the CPU, since not every GPU has float64."""

    mean: Tensor  # B×1×C
    covariance: Tensor  # B×C×C


def split_chunks(vectors: Tensor) -> tuple[Tensor, ...]:
    """Return views of B×H×W×C vectors, a few rows each."""
    return vectors.split(max(1, CHUNK_VECTORS // vectors.shape[2]), 1)


def compute_moments(*parts: Tensor, mask: Tensor | None = None) -> Moments:
    """Return the moments of all B×H×W×C `parts`, weighted by a B×H×W×1 `mask` that leaves enough vectors."""
    vectors = [chunk for part in parts for chunk in split_chunks(part)]
    if mask is None or len(parts) * mask.sum((1, 2, 3)).min() <= parts[0].shape[3]:
        mask = torch.ones_like(parts[0][..., :1])
    weights = [chunk.flatten(1, 2) for chunk in split_chunks(mask)] * len(parts)
    count = len(parts) * mask.sum((1, 2), keepdim=True)[:, 0]
    mean = torch.stack([w.mT @ x.flatten(1, 2) for x, w in zip(vectors, weights, strict=True)]).sum(0) / count
    centred = ((x - mean[:, None]).flatten(1, 2).mul_(w.sqrt()) for x, w in zip(vectors, weights, strict=True))
    scatter = torch.stack([x.mT @ x for x in centred]).cpu().double().sum(0)
    return Moments(mean.cpu().double(), scatter / (count.cpu() - 1).clamp(min=1))


def compute_masked_moments(*vectors: Tensor, masks: Tensor | None) -> Moments:
    """Return the moments of one image's 1×H×W×C vectors: a set for each of the K×1×h×w masks."""
    if masks is None:
        return compute_moments(*vectors)
    weights = resize_bilinear(masks, get_size(vectors[0][..., 0])).to(vectors[0])[:, 0, ..., None]
    return compute_moments(*(x.expand(len(masks), -1, -1, -1) for x in vectors), mask=weights)


def compute_segment_moments(*vectors: Tensor, weights: Tensor) -> Moments:
    """As `compute_masked_moments`, for a match's weights, whose scale means nothing."""
    return compute_masked_moments(*vectors, masks=(weights + 1e-20) / (weights.mean((2, 3), keepdim=True) + 1e-20))


def average_moments(parts: Sequence[Moments], weights: Sequence[float] | Tensor) -> Moments:
    """Return the weighted average. There are N or N×B weights, which sum to 1 over the N parts."""
    fractions = torch.as_tensor(weights, dtype=torch.float64).view(len(parts), -1, 1, 1)
    return Moments(*((torch.stack(field) * fractions).sum(0) for field in zip(*parts, strict=True)))


def pool_moments(parts: Sequence[Moments], weights: Sequence[float] | Tensor) -> Moments:
    """Return the moments of all `parts` as one image, so the variance of their means counts too."""
    mean = average_moments(parts, weights).mean
    return average_moments(
        [Moments(p.mean, p.covariance + (p.mean - mean).mT @ (p.mean - mean)) for p in parts], weights
    )


def compute_cholesky(covariance: Tensor, ridge: float) -> Tensor:
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype)
    for jitter in JITTERS:
        factor, failed = torch.linalg.cholesky_ex(covariance + (ridge + jitter) * identity)
        if not failed.any() and factor.isfinite().all():
            return factor
    raise InputError("The network's features are not finite. Check that its checkpoint is a finished, working one.")


def compute_linear_maps(source: Moments, target: Moments, ridge: float) -> tuple[Tensor, Tensor]:
    """Return the B×C×C matrices and B×1×C offsets that map row vectors from `source` to `target` moments."""
    whitening, colouring = compute_cholesky(source.covariance, ridge), compute_cholesky(target.covariance, ridge)
    matrix = torch.linalg.solve_triangular(whitening, colouring, upper=False, left=False).mT
    return matrix, target.mean - source.mean @ matrix


def create_recolouring(source: Moments, target: Moments, ridge: float, reference: Tensor) -> Callable[[Tensor], Tensor]:
    """`compute_linear_maps` as a function of B×H×W×C vectors. Centring them first keeps float32 exact with no ridge."""
    matrix = compute_linear_maps(source, target, ridge)[0].to(reference)
    before, after = source.mean.to(reference), target.mean.to(reference)
    return lambda vectors: after.baddbmm((vectors - before[:, None]).flatten(1, 2), matrix).view(vectors.shape)


def create_segment_recolouring(
    source: Moments, target: Moments, ridge: float, reference: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the maps of K segments, as a function of 1×H×W×C vectors and of their 1×H×W×K fractions in them."""
    matrices, offsets = (
        x.to(reference) for x in compute_linear_maps(_shrink_covariances(source), _shrink_covariances(target), ridge)
    )

    def recolour_vectors(vectors: Tensor, fractions: Tensor) -> Tensor:
        rows, fractions = vectors.flatten(0, 2), fractions.flatten(0, 2)
        moved = fractions @ offsets[:, 0]
        for index, matrix in enumerate(matrices):
            moved.addcmul_(rows @ matrix, fractions[:, index, None])
        return moved.view(vectors.shape)

    return recolour_vectors


def _shrink_covariances(parts: Moments) -> Moments:
    whole = parts.covariance.mean(0) + parts.mean[:, 0].T.cov(correction=0)
    return Moments(parts.mean, parts.covariance.lerp(whole, SHRINKAGE))
