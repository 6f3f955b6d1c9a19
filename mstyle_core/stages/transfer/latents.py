"""In-place transfer of latent vectors to the style's mean and covariance: globally, or segment by segment."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...models.transfer_net import MIN_NET_SIDE, STRIDE
from ...ops.resizing import get_size, pad_to, resize_bilinear, scale_to_area
from ...style import Style, WeightedImage
from ...style.match import Correspondence
from .runner import Runner
from .statistics import (
    Moments,
    average_moments,
    compute_masked_moments,
    compute_segment_moments,
    create_recolouring,
    create_segment_recolouring,
    pool_moments,
    split_chunks,
)

Halves = tuple[Tensor, Tensor]

SAMPLED_VECTORS = 8192  # the minimum count per image for the segments' statistics


def pad_for_network(image: Tensor) -> Tensor:
    height, width = (max(MIN_NET_SIDE, math.ceil(side / STRIDE) * STRIDE) for side in get_size(image))
    return pad_to(image, (height, width))


def recolour_whole(
    runner: Runner, halves: Halves, style: Style, mask: Tensor | None, strength: float, area: int | None
) -> None:
    """Apply CAP-VSTNet's global Cholesky whitening and colouring to `halves`."""

    def compute_group_moments(
        images: Sequence[WeightedImage], area: int | None, combine: Callable[..., Moments]
    ) -> Moments:
        moments = [_compute_moments(runner, _encode_image(runner, source, area), source.mask) for source in images]
        return combine(moments, [source.weight for source in images])

    if one_look := style.one_look:
        source = one_look.get_or_compute(runner.net, lambda: compute_group_moments(one_look.photos, None, pool_moments))
    else:
        source = _compute_moments(runner, halves, mask)
    target = style.get_or_compute(
        (runner.net, area), lambda: compute_group_moments(style.sampled, area, average_moments)
    )
    recolour = create_recolouring(source, target, runner.net.ridge, halves[0])
    for chunk in (chunk for half in halves for chunk in split_chunks(runner.view_vectors(half))):
        chunk.lerp_(recolour(chunk), strength)


def recolour_segments(
    runner: Runner,
    halves: Halves,
    style: Style,
    match: Correspondence,
    segments: Tensor,
    area: int | None,
) -> None:
    def compute_source_moments(photos: Sequence[WeightedImage]) -> Moments:
        samples = (_subsample_cells(runner, _encode_image(runner, photo, None)) for photo in photos)
        moments = [_compute_segment_moments(runner, *pair) for pair in zip(samples, match.source_weights, strict=True)]
        return pool_moments(moments, match.source_fractions)

    if one_look := style.one_look:
        source = one_look.get_or_compute(
            (runner.net, match.source_weights[0]), lambda: compute_source_moments(one_look.photos)
        )
    else:
        source = _compute_segment_moments(runner, _subsample_cells(runner, halves), match.source_weights[0])
    samples = style.get_or_compute(
        ("latents", runner.net, area),
        lambda: [_subsample_cells(runner, _encode_image(runner, p, area)) for p in style.sampled],
    )
    moments = [_compute_segment_moments(runner, *pair) for pair in zip(samples, match.target_weights, strict=True)]
    target = average_moments(moments, [target_image.weight for target_image in style.sampled])
    recolour = create_segment_recolouring(source, target, runner.net.ridge, halves[0])
    for vectors in map(runner.view_vectors, halves):
        memberships = resize_bilinear(segments.to(vectors), get_size(vectors[..., 0])).movedim(1, -1)
        for chunk, membership in zip(split_chunks(vectors), split_chunks(memberships), strict=True):
            chunk.copy_(recolour(chunk, membership))


def _encode_image(runner: Runner, source: WeightedImage, area: int | None) -> Halves:
    if area is not None:
        source = source.resize_image(scale_to_area(get_size(source.image), max(area, 64**2)))
    return runner.encode(pad_for_network(source.image))


def _compute_moments(runner: Runner, halves: Halves, mask: Tensor | None) -> Moments:
    return compute_masked_moments(*map(runner.view_vectors, halves), masks=mask)


def _compute_segment_moments(runner: Runner, halves: Halves, weights: Tensor) -> Moments:
    return compute_segment_moments(*map(runner.view_vectors, halves), weights=weights)


def _subsample_cells(runner: Runner, halves: Halves) -> Halves:
    """Return evenly spaced cells of `halves`, on the CPU."""
    step = max(1, math.isqrt(2 * halves[0].numel() // runner.net.latent_channels // SAMPLED_VECTORS))
    a, b = (half[..., ::step, ::step].cpu() for half in halves)
    return a.clone(memory_format=torch.channels_last), b.clone(memory_format=torch.channels_last)
