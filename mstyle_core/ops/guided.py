"""Guided filtering, which transfers the content image's high frequencies to a smaller or smoother image."""

from collections.abc import Callable

import torch
from torch import Tensor

from .devices import split_rows
from .filters import gaussian_blur
from .resizing import get_size, limit_size, resize_bicubic, resize_bilinear, resize_height

COLOUR_DAMPING = 1e-3
MAX_SLOPE_SIDE = 512
GRID_SIGMA = 2.0


def fit_local_slopes(
    guide: Tensor, target: Tensor, sigma: float, damping: float, prior: Tensor | None = None
) -> Tensor:
    """Return B×3×C×H×W local regression slopes of the C channels of `target` on the 3 channels of `guide`.

    This is the linear model of the guided filter (He et al. 2010). Where the guide's variance is under
    `damping`, the slopes fall back to the B×3×C `prior`, or to 0.
    """
    channels = torch.cat([guide, target], 1)
    means = gaussian_blur(channels, sigma)
    prior = guide.new_zeros(1, 3, target.shape[1]) if prior is None else prior
    ridge = damping * torch.cat([torch.eye(3).to(guide).expand(len(prior), 3, 3), prior], 2)
    rows = [
        gaussian_blur(guide[:, i, None] * channels, sigma)
        .addcmul_(means[:, i, None], means, value=-1)
        .add_(ridge[:, i, :, None, None])
        for i in range(3)
    ]
    matrix, covariance = [list(row[:, :3].split(1, 1)) for row in rows], [row[:, 3:] for row in rows]
    cofactors, determinant = compute_adjugate(matrix)
    return torch.stack([compute_dot_product(row, covariance) / determinant for row in cofactors], 1)


def compute_adjugate(matrix: list[list[Tensor]]) -> tuple[list[list[Tensor]], Tensor]:
    """Return the adjugate and determinant of symmetric 3×3 matrices, given as one tensor for each element.

    A batched solver is many times slower on a million matrices.
    """
    cofactors = [
        [
            torch.addcmul(
                matrix[i - 2][j - 2] * matrix[i - 1][j - 1], matrix[i - 2][j - 1], matrix[i - 1][j - 2], value=-1
            )
            for j in range(3)
        ]
        for i in range(3)
    ]
    return cofactors, compute_dot_product(matrix[0], cofactors[0])


def compute_dot_product(a: list[Tensor], b: list[Tensor]) -> Tensor:
    return (a[0] * b[0]).addcmul_(a[1], b[1]).addcmul_(a[2], b[2])


def fit_colour_slopes(content: Tensor, stylised: Tensor) -> Tensor:
    """Return `fit_local_slopes` from `content` to `stylised`, with the global fit and then the identity as priors."""
    x, y = (t.flatten(2) - t.mean((2, 3))[..., None] for t in (content, stylised))
    damping = COLOUR_DAMPING * x.shape[2] * torch.eye(3)
    global_slopes = torch.linalg.solve((x @ x.mT).cpu() + damping, (x @ y.mT).cpu() + damping)
    return fit_local_slopes(content, stylised, 1.5, COLOUR_DAMPING, global_slopes.to(content))


def remove_grid(stylised: Tensor, content: Tensor) -> Tensor:
    """Return `stylised` with only the high frequencies that `content` predicts, which removes grid artefacts."""
    return add_detail(
        gaussian_blur(stylised, GRID_SIGMA),
        fit_colour_slopes(content, stylised),
        content - gaussian_blur(content, GRID_SIGMA),
    )


def add_detail(base: Tensor, slopes: Tensor, detail: Tensor) -> Tensor:
    """Add `slopes` × `detail` to `base` in place and return it. One channel is processed at a time to save memory."""
    for channel in range(3):
        base.addcmul_(resize_bilinear(slopes[:, channel], get_size(base)), detail[:, channel, None])
    return base


def apply_guided_filter(target: Tensor, small_guide: Tensor, guide: Tensor, sigma: float, damping: float) -> Tensor:
    """Return the one-channel `target`, filtered and upsampled to `guide`. `small_guide` has the size of `target`."""
    slopes = fit_local_slopes(small_guide, target, sigma, damping)
    offset = add_detail(gaussian_blur(target, sigma), -slopes, gaussian_blur(small_guide, sigma))
    slopes = gaussian_blur(slopes.flatten(1, 2), sigma)[:, :, None]
    return add_detail(resize_bilinear(gaussian_blur(offset, sigma), get_size(guide)), slopes, guide)


def upsample_guided(
    coarse: Tensor, content: Tensor, on_step: Callable[[], None] = lambda: None, small_content: Tensor | None = None
) -> Tensor:
    """Return `coarse` at the size of `content`. `small_content` is `content` at the coarse size, if already computed.

    It is differentiable, so that a network can be trained through it.
    """
    small_content = (resize_bicubic(content, get_size(coarse)) if small_content is None else small_content).clamp(0, 1)
    guide, target = (resize_bicubic(x, limit_size(get_size(coarse), MAX_SLOPE_SIDE)) for x in (small_content, coarse))
    slopes = fit_colour_slopes(guide, target)
    height, width = get_size(content)
    slopes = resize_height(slopes.flatten(1, 2), content)
    coarse, small_content = (resize_bicubic(x, (height, x.shape[3])) for x in (coarse, small_content))
    result = content.new_empty(content.shape)
    for chunk_index, rows in enumerate(split_rows(content)):
        if chunk_index % 16 == 0:
            on_step()
        size = rows.stop - rows.start, width
        result[:, :, rows] = resize_bicubic(coarse[:, :, rows], size)
        detail = content[:, :, rows] - resize_bicubic(small_content[:, :, rows], size)
        add_detail(result[:, :, rows], slopes[:, :, rows].unflatten(1, (3, 3)), detail)
    return result
