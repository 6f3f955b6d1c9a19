"""Edge-aware smoothing and upsampling of maps."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from .filters import apply_ramp, compute_magnitude, convert_to_opponent, gaussian_blur
from .resizing import get_size, resize_bilinear

COLOUR_SIGMA = 0.05  # the opponent-space distance within which colours count as similar


def upsample_joint_bilateral(maps: Tensor, image: Tensor, radius: int) -> Tensor:
    """Return the 1×C×h×w `maps` at the size of `image` (Kopf et al. 2007). `radius` is in pixels of `maps`."""
    colours, (height, width) = convert_to_opponent(image), get_size(maps)
    cells = torch.cat([F.adaptive_avg_pool2d(colours, (height, width)), maps], 1)
    cells = F.pad(cells, (radius,) * 4, "replicate")
    y, x = ((torch.arange(n).to(maps) + 0.5) * m / n for n, m in zip(get_size(image), (height, width), strict=True))
    offsets = range(2 * radius + 1)
    row_weights, column_weights = (
        [(-(((positions.frac() - 0.5 + radius - i) / radius * 1.4) ** 2)).exp() for i in offsets]
        for positions in (y, x)
    )
    weighted_sum, weights = (maps.new_zeros(1, channels, *get_size(image)) for channels in (maps.shape[1], 1))
    columns = [cells.index_select(3, x.long() + j) for j in offsets]
    for i, j in product(offsets, offsets):
        neighbours = columns[j].index_select(2, y.long() + i)
        # The heavy tail lets a pixel that resembles no cell take the value of the most similar one.
        similarity = (neighbours[:, :3] - colours).square_().sum(1, keepdim=True).div_(COLOUR_SIGMA**2).add_(1).pow_(-2)
        weights += similarity.mul_(row_weights[i][:, None] * column_weights[j])
        weighted_sum.addcmul_(neighbours[:, 3:], similarity)
    return weighted_sum / weights


def snap_mask_to_edges(mask: Tensor, image: Tensor) -> Tensor:
    """Return the coarse 1×1×h×w `mask` at the size of `image`, with its boundary moved onto the image's edges."""
    cells = resize_bilinear(image, (2 * mask.shape[2], 2 * mask.shape[3]))
    initial_mask = mask = resize_bilinear(mask, get_size(cells))
    is_near_mask = F.max_pool2d(initial_mask, 17, 1, 8) > 0.5
    colours = convert_to_opponent(cells)[0, :, is_near_mask[0, 0]].T
    affinity = F.normalize((-torch.cdist(colours, colours).square() / 0.06**2).exp(), p=1, dim=1)
    for _ in range(4):  # mean-field steps, in which cells of similar colour converge, locally and globally
        votes = upsample_joint_bilateral(mask, cells, 4) + torch.zeros_like(mask).masked_scatter(
            is_near_mask, affinity @ mask[is_near_mask]
        )
        mask = (0.6 * initial_mask.logit(0.02) + 5 * (votes - 0.95)).sigmoid()
    return (1.5 * upsample_joint_bilateral(mask, image, 2) - 0.25).clamp_(0, 1)


def estimate_mixing_fraction(image: Tensor, foreground: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """Return the fraction of `foreground` in each pixel, and the residual relative to the layers' colour distance.

    Each pixel is modelled as a mix of `foreground` and `background`. Both results are B×1×H×W.
    """
    difference = foreground - background
    squared_distance = difference.square().sum(1, keepdim=True) + 0.004
    fraction = (1 + ((image - foreground) * difference).sum(1, keepdim=True) / squared_distance).clamp(0, 1)
    return fraction, compute_magnitude(image - background.lerp(foreground, fraction)) / squared_distance.sqrt()


def apply_domain_transform(maps: Tensor, image: Tensor, sigma: float, tolerance: float, noise: float = 0.0) -> Tensor:
    """Return `maps` blurred by `sigma` pixels, stopping at colour steps of `tolerance` (Gastal and Oliveira 2011).

    Steps in `image` under `noise` are ignored, so that grain and soft gradients count as uniform.
    """
    colours = convert_to_opponent(image)
    differences = [(colours.diff(dim=axis).abs().sum(1, keepdim=True) - noise).clamp(min=0) for axis in (2, 3)]
    for sigma_fraction in (0.87, 0.43, 0.22):  # each pass removes the streaks of the previous one
        for axis, difference in zip((2, 3), differences, strict=True):
            feedback = (-(2**0.5) / sigma_fraction * (1 / sigma + difference / tolerance)).exp()
            maps = _filter_bidirectionally(
                maps.movedim(axis, 0).contiguous(), feedback.movedim(axis, 0).contiguous()
            ).movedim(0, axis)
    return maps.contiguous()


def measure_flatness(image: Tensor) -> Tensor:
    """Return B×1×H×W: 1 where a pixel resembles its neighbours, and 0 in texture and on edges."""
    return 1 - apply_ramp(compute_magnitude(convert_to_opponent(image - gaussian_blur(image, 0.8))), 0.004, 0.015)


def _filter_bidirectionally(rows: Tensor, feedback: Tensor) -> Tensor:
    """Return `rows` after a first-order recursive filter along axis 0, forwards and then backwards."""
    lines, weights = rows.clone().unbind(), feedback.unbind()
    for i, weight in enumerate(weights):
        lines[i + 1].lerp_(lines[i], weight)
    for i, weight in reversed(list(enumerate(weights))):
        lines[i].lerp_(lines[i + 1], weight)
    return torch.stack(lines)
