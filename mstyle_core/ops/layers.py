"""Separation of an image into layers along a matte, so that neither layer's edge has the other's colour."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .checks import concatenate_batch, zip_batches
from .devices import split_rows
from .filters import apply_ramp, gaussian_blur, inpaint_push_pull
from .resizing import get_size, limit_size, resize_bilinear, resize_height, resize_strip

WORKING_SIDE = 768
WIDE_SIGMA, NARROW_SIGMA, EDGE_SIGMA = 0.04, 0.004, 0.012  # fractions of the long side


def extract_layer(image: Tensor, alpha: Tensor) -> Tensor:
    """Return the B×3×H×W colours of the layer that is opaque in `alpha`, by blur fusion (Forte and Pitié 2021)."""
    size = limit_size(get_size(image), WORKING_SIDE)
    small_image, small_alpha = resize_bilinear(image, size), resize_bilinear(alpha, size)
    means = _compute_layer_means(small_image, small_image, small_alpha, WIDE_SIGMA)
    means = _compute_layer_means(
        _unmix_layer(small_image, small_alpha, *means),
        _unmix_layer(small_image, 1 - small_alpha, *means[::-1]),
        small_alpha,
        NARROW_SIGMA,
    )
    result, stacked_means = torch.empty_like(image), resize_height(torch.cat(means, 1), image)
    for rows in split_rows(image):
        layer_mean, other_mean = resize_strip(stacked_means, rows, image).chunk(2, 1)
        result[:, :, rows] = _unmix_layer(image[:, :, rows], alpha[:, :, rows], layer_mean, other_mean)
    return result


def inpaint_transparent(image: Tensor, alpha: Tensor) -> Tensor:
    """Return `image` with transparent pixels inpainted. Filters would otherwise spread their colour as a halo."""
    return inpaint_push_pull(image, (50 * alpha).clamp_(max=1))


def flatten_alpha(images: Tensor, alpha: Tensor | None, background: float = 0.5) -> Tensor:
    """Return `images` composited over the grey level `background`, which shows outlines but no hidden pixels."""
    if alpha is None:
        return images
    alpha = resize_bilinear(alpha.to(images), get_size(images))
    return concatenate_batch(
        [images.new_tensor(background).lerp(*pair) for pair in zip_batches(pictures=images, alphas=alpha)]
    )


def find_border_components(mask: Tensor) -> Tensor:
    """Return the components of the 1×1×H×W `mask` that touch the border, or zeros if they cover at most half of it.

    The background of a cut-out covers most of the border.
    """
    labels = ndimage.label(mask[0, 0].cpu().numpy() > 0)[0]
    border_labels = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return mask * torch.from_numpy(np.isin(labels, border_labels) & ((border_labels > 0).mean() > 0.5)).to(mask)


def extract_background(image: Tensor, alpha: Tensor) -> Tensor:
    """Return the background layer, inpainted along its edge, where stylisation would amplify faint hair and halos."""
    small_alpha = resize_bilinear(alpha, limit_size(get_size(alpha), WORKING_SIDE))
    sigma = EDGE_SIGMA * max(get_size(small_alpha))
    is_near_edge = apply_ramp(
        gaussian_blur((small_alpha - gaussian_blur(small_alpha, sigma / 3)).abs(), sigma), 0.002, 0.008
    )
    is_unmixed = (1 - is_near_edge) * apply_ramp(small_alpha, 0.25, 0.45)
    return (
        inpaint_push_pull(image, resize_bilinear(is_unmixed, get_size(image)))
        if is_unmixed.any()
        else extract_layer(image, alpha)
    )


def _compute_layer_means(
    foreground: Tensor, background: Tensor, alpha: Tensor, relative_sigma: float
) -> tuple[Tensor, Tensor]:
    """Return the local mean colours of both layers. `relative_sigma` is a fraction of the long side."""

    def compute_local_mean(colours: Tensor, weights: Tensor) -> Tensor:
        sigma, weights = max(relative_sigma * max(get_size(alpha)), 1), weights.square() + 1e-6
        return gaussian_blur(colours * weights, sigma) / gaussian_blur(weights, sigma)

    return compute_local_mean(foreground, alpha), compute_local_mean(background, 1 - alpha)


def _unmix_layer(image: Tensor, alpha: Tensor, layer_mean: Tensor, other_mean: Tensor) -> Tensor:
    """Return one layer's colours. The residual of the means is divided so that the layers composite to `image`."""
    residual_weight = alpha / (alpha.square() + (1 - alpha).square())
    return torch.where(
        alpha == 1, image, layer_mean.addcmul(residual_weight, image - other_mean.lerp(layer_mean, alpha)).clamp_(0, 1)
    )
