"""The coarse network's losses. Each returns a scalar."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import compute_mean_colours, gaussian_blur
from ..style.match import Correspondence

MATTING_EPSILON = 1e-7


def compute_mean_std_loss(result: list[Tensor], style: list[Tensor]) -> Tensor:
    """The paper's style loss: squared error of each channel's mean and deviation, summed over the layers."""

    def compute_mean_std(features: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = torch.var_mean(features, (2, 3))
        return mean, (variance + 1e-5).sqrt()

    pairs = (zip(compute_mean_std(a), compute_mean_std(b), strict=True) for a, b in zip(result, style, strict=True))
    return torch.stack([F.mse_loss(x, y) for pair in pairs for x, y in pair]).sum()


def compute_matting_loss(result: Tensor, content: Tensor) -> Tensor:
    """Return Σ xᵀMx / HW over the channels of `result`, with M the content's matting Laplacian (Levin et al. 2008).

    xᵀMx is the residual of a ridge regression of x on the content's colours in each 3×3 window, so M is never built.
    """

    def extract_windows(image: Tensor) -> Tensor:  # B×windows×3×9, centred
        pixels = F.unfold(image.cpu().double(), 3).unflatten(1, (3, 9)).permute(0, 3, 1, 2)
        return pixels - pixels.mean(3, keepdim=True)

    x, guide = extract_windows(result), extract_windows(content)
    scatter = guide @ guide.mT + MATTING_EPSILON * torch.eye(3)
    explained = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), guide, upper=False) @ x.mT
    return ((x.square().sum() - explained.square().sum()) / result[:, 0].numel()).to(result)


def compute_log_gram_loss(result: list[Tensor], style: list[Tensor]) -> Tensor:
    """Return the log MSE of Gram matrices. The logarithm weights low- and high-contrast styles equally."""
    errors = [(a - b).square().mean((1, 2)) for a, b in zip(result, style, strict=True)]
    return (torch.stack(errors).sum(0) + 1e-8).log().mean()


def compute_segment_colour_loss(result: Tensor, style: Tensor, matches: list[Correspondence]) -> Tensor:
    """Return the area-weighted L1 distance between the mean colours of corresponding segments.

    Without it, a network learns to leave a uniform background unchanged.
    """
    distances = []
    for output, style_image, match in zip(result.split(1), style.split(1), matches, strict=True):
        difference = compute_mean_colours(output, match.source_weights[0]) - compute_mean_colours(
            style_image, match.target_weights[0]
        )
        distances.append(match.source_segments[0].mean((2, 3)).to(difference) @ difference.abs())
    return torch.cat(distances).mean()


def compute_unevenness(image: Tensor, mask: Tensor) -> Tensor:
    """Return the mean absolute deviation from each image's mean colour under `mask`."""
    mean = (image * mask).sum((2, 3), keepdim=True) / (mask.sum((2, 3), keepdim=True) + 1)
    return ((image - mean).abs() * mask).sum() / (3 * mask.sum() + 1)


def compute_cosine_distance(result: Tensor, content: Tensor) -> Tensor:
    return 1 - F.cosine_similarity(result.flatten(1), content.flatten(1)).mean()


def compute_range_loss(image: Tensor) -> Tensor:
    return (image - image.clamp(0, 1)).abs().mean()


def compute_grid_loss(image: Tensor) -> Tensor:
    """Return the RMS amplitude of any pattern with a period of 4 pixels, an artefact of `squeeze_space`."""
    phases = F.pixel_unshuffle(image - gaussian_blur(image, 2), 4)
    return (F.adaptive_avg_pool2d(phases, 2).square().mean((1, 2, 3)) + 1e-10).sqrt().mean()
