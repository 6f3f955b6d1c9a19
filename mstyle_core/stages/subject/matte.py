"""Estimation of the subject's opacity from a binary mask, by Bayesian matting (Chuang et al. 2001).

Near the outline, each pixel is a mix of the local subject and background colours. Where the two are well separated, the
matte follows hair far from the outline. Elsewhere it follows the mask.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...ops.filters import apply_ramp, gaussian_blur, inpaint_push_pull
from ...ops.guided import compute_adjugate, compute_dot_product
from ...ops.resizing import get_size, limit_size, resize_bilinear
from .band import compute_signed_distance

# Lengths are percentages of the image's long side.
MAX_DISTANCE = 7  # from the outline, of any pixel that changes
UNMIXED_DISTANCE = 3  # from the outline, beyond which a colour counts as unmixed
NARROW_SIGMA, WIDE_SIGMA = 0.2, 1.2  # outline uncertainty where colours are unreliable, and where they are reliable
MODEL_SIDE, MODEL_SIGMA = 128, 2.5  # the grid of the colour statistics, and their blur in its pixels
MODERATE_CONTRAST_RANGE, HIGH_CONTRAST_RANGE = (1, 3), (3, 6)  # see `_compute_contrast`
NOISE_SIGMA = 0.012
OUTLIER_PROBABILITY = 0.02  # of a strand or a gap anywhere within MAX_DISTANCE
STRAND_PRIOR_WEIGHT = 3  # how much semi-transparent pixels raise the prior of partial opacity nearby
STRAND_COVERAGE_RANGE = (0.001, 0.004)  # the fraction of the nearby background that strands cover, in hair
BACKGROUND_CHROMA_RANGE = (0.03, 0.06)  # standard deviation over RGB above which a background is not grey
ITERATION_COUNT = 3  # each fits the colour models to the pixels that the previous one found unmixed
OPACITIES = torch.linspace(0, 1, 9)


class ColourModel(NamedTuple):
    """A Gaussian for each of N pixels."""

    mean: Tensor  # 3×N
    covariance: Tensor  # 3×3×N

    @classmethod
    def fit_local(cls, image: Tensor, weights: Tensor, pixel_indices: Tensor) -> "ColourModel":
        """Return the `weights`-weighted colour distribution around each of the N flat `pixel_indices`."""
        moments = torch.cat([image, (image[:, :, None] * image[:, None]).flatten(1, 2), torch.ones_like(weights)], 1)
        small_moments = resize_bilinear(moments * weights, limit_size(get_size(image), MODEL_SIDE))
        sums, total = gaussian_blur(small_moments, MODEL_SIGMA).split(12, 1)
        inpainted_moments = inpaint_push_pull(sums / (total + 1e-8), apply_ramp(total, 5e-4, 0.01) + 1e-8)
        mean, products = (
            resize_bilinear(inpainted_moments, get_size(image))[0].flatten(1)[:, pixel_indices].split([3, 9])
        )
        return cls(mean, products.view(3, 3, -1) - mean[:, None] * mean)

    @property
    def variance(self) -> Tensor:
        return self.covariance.diagonal().sum(1)


def estimate_matte(image: Tensor, mask: Tensor) -> Tensor:
    """Return 1×1×H×W opacity, from the 1×3×H×W `image` and the 1×1×H×W `mask`, both on the CPU."""
    inside, pixels_per_percent = (mask > 0.5).float(), max(get_size(image)) / 100
    if inside.all() or not inside.any():
        return inside
    signed_distance = compute_signed_distance(inside[0, 0].bool().numpy()) / pixels_per_percent
    pixel_indices = (signed_distance.abs() < MAX_DISTANCE).flatten().nonzero()[:, 0]

    def gather_pixels(maps: Tensor) -> Tensor:
        return maps[0].flatten(1)[:, pixel_indices].squeeze(0)

    alpha, narrow_prior = inside.clone(), gaussian_blur(inside, NARROW_SIGMA * pixels_per_percent)
    is_in_range, is_outside = (
        gather_pixels(1 - apply_ramp(signed_distance.abs(), MAX_DISTANCE / 2, MAX_DISTANCE)),
        gather_pixels(apply_ramp(signed_distance, -0.8, -0.3)),
    )
    # A thin structure, such as a leg, has no unmixed colour.
    interior = gaussian_blur((signed_distance < -UNMIXED_DISTANCE).float(), UNMIXED_DISTANCE * pixels_per_percent)
    is_thick = gather_pixels(apply_ramp(interior, 0.05, 0.2))
    is_hair = torch.zeros_like(is_in_range)
    for _ in range(ITERATION_COUNT):
        subject = ColourModel.fit_local(
            image, apply_ramp(-signed_distance, 0, UNMIXED_DISTANCE) ** 2 * apply_ramp(alpha, 0.8, 1), pixel_indices
        )
        background = ColourModel.fit_local(
            image, apply_ramp(signed_distance, 0, UNMIXED_DISTANCE) ** 2 * apply_ramp(1 - alpha, 0.9, 1), pixel_indices
        )
        contrast = _compute_contrast(subject, background)
        is_high_contrast = apply_ramp(contrast, *HIGH_CONTRAST_RANGE)
        # Elsewhere, the background's colour inside the outline is more likely a highlight than a gap.
        may_have_gaps = is_thick * is_hair.maximum(
            is_high_contrast * apply_ramp(background.mean.std(0), *BACKGROUND_CHROMA_RANGE)
        )
        colour_confidence = (
            is_in_range * is_outside.maximum(may_have_gaps) * apply_ramp(contrast, *MODERATE_CONTRAST_RANGE) ** 2
        )
        strand_weight = is_in_range * is_thick * is_hair * is_high_contrast
        log_likelihood = torch.stack(
            [
                _compute_log_likelihood(gather_pixels(image), subject, background, opacity)
                for opacity in OPACITIES.tolist()
            ]
        )
        for _ in range(2):
            blurred_alpha = gaussian_blur(alpha, WIDE_SIGMA * pixels_per_percent).lerp(narrow_prior, 0.6)
            wide_prior = OUTLIER_PROBABILITY / 2 + (1 - OUTLIER_PROBABILITY) * blurred_alpha
            strand_prior = (
                STRAND_PRIOR_WEIGHT
                * strand_weight
                * gather_pixels(gaussian_blur(4 * alpha * (1 - alpha), 0.5 * pixels_per_percent))
            )
            prior = _compute_prior(
                gather_pixels(narrow_prior).lerp(gather_pixels(wide_prior), colour_confidence), strand_prior
            )
            alpha.view(-1)[pixel_indices] = OPACITIES @ (log_likelihood + prior.log()).softmax(0)
        strand_coverage = gaussian_blur(alpha * apply_ramp(signed_distance, 0.2, 0.5), 2 * pixels_per_percent)
        is_hair = gather_pixels(apply_ramp(strand_coverage, *STRAND_COVERAGE_RANGE))
    return alpha * _find_connected_region(alpha > 0.15, inside > 0)


def _compute_contrast(subject: ColourModel, background: ColourModel) -> Tensor:
    """Return the N distances between the two mean colours, relative to their standard deviation."""
    variance = (background.variance + 0.1 * subject.variance).clamp(min=0) + NOISE_SIGMA**2
    return ((subject.mean - background.mean).square().sum(0) / variance).sqrt()


def _compute_log_likelihood(colours: Tensor, subject: ColourModel, background: ColourModel, opacity: float) -> Tensor:
    """Return N Student's t log-likelihoods. The heavy tail tolerates a colour that fits neither model."""
    noise = NOISE_SIGMA**2 * (1 + 4 * opacity * (1 - opacity)) * torch.eye(3)[..., None]
    covariance = opacity**2 * subject.covariance + (1 - opacity) ** 2 * background.covariance + noise
    cofactors, determinant = compute_adjugate([list(row) for row in covariance])
    error, determinant = (
        list(colours - background.mean.lerp(subject.mean, opacity)),
        determinant.clamp(min=NOISE_SIGMA**6),
    )
    distance = (
        compute_dot_product(error, [compute_dot_product(row, error) for row in cofactors]).clamp(min=0) / determinant
    )
    return -6 * (distance / 9).log1p() - determinant.log() / 2


def _compute_prior(probability: Tensor, strand_prior: Tensor) -> Tensor:
    """Return unnormalised priors, one row for each of OPACITIES, from each pixel's `probability` of being subject."""
    probability = probability.clamp(1e-7, 1 - 1e-7)
    mixed = (probability * (1 - probability) + strand_prior) / 3
    return torch.stack([1 - probability, *[mixed] * (len(OPACITIES) - 2), probability])


def _find_connected_region(visible: Tensor, inside: Tensor) -> Tensor:
    """Return the dilated H×W components of `visible` that touch `inside`. The rest are subject-coloured background."""
    labels = ndimage.label(visible[0, 0].numpy(), np.ones((3, 3)))[0]
    connected = np.isin(labels, labels[(visible & inside)[0, 0].numpy()])
    return torch.from_numpy(ndimage.binary_dilation(connected, iterations=2))
