"""Image filters that several stages use."""

from collections.abc import Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from .resizing import Size, get_size, resize_bicubic, resize_bilinear, scale_size
from .separable import create_gaussian_kernel, resample_axis

IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # means and standard deviations


def compute_luma(image: Tensor) -> Tensor:
    if image.shape[1] == 1:
        return image
    return (0.299 * image[:, :1]).add_(image[:, 1:2], alpha=0.587).add_(image[:, 2:3], alpha=0.114)


def convert_to_opponent(image: Tensor) -> Tensor:
    """Return B×3×H×W luma, red-green and yellow-blue channels, in which distances are roughly perceptual."""
    red, green, blue = image.split(1, 1)
    return torch.cat([compute_luma(image), red - green, 0.35 * (red + green) - 0.7 * blue], 1)


def convert_from_opponent(colours: Tensor) -> Tensor:
    """Return the RGB of ...×3 `colours` in opponent colour space."""
    return colours @ convert_to_opponent(torch.eye(3)).inverse().to(colours)


def scale_chroma(colours: Tensor, factors: Tensor) -> Tensor:
    """Return `colours`, whose axis 1 is RGB, with their chroma multiplied by `factors`."""
    return compute_luma(colours).lerp(colours, factors)


def compute_log_luma(image: Tensor) -> Tensor:
    """Return B×1×H×W logarithmic luma, in which shadow detail counts as much as highlight detail."""
    return 0.5 * (compute_luma(image).clamp(min=0) + 0.04).log() + 2


def compute_mean_colours(image: Tensor, weights: Tensor) -> Tensor:
    """Return the K×C means of the 1×C×H×W `image` under the K×1×h×w `weights`."""
    pixels = resize_bilinear(image, get_size(weights))[0].flatten(1)
    return F.normalize(weights.flatten(1).to(image), p=1, dim=1, eps=1e-30) @ pixels.T


def compute_gram(features: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return the B×C×C Gram matrices of the B×C×H×W `features`, as means weighted by `mask`."""
    rows = features.flatten(2)
    weights = (
        rows.new_ones(1, 1, rows.shape[2]) if mask is None else resize_bilinear(mask, get_size(features)).flatten(2)
    )
    return (rows * weights) @ rows.mT / weights.sum(2, keepdim=True)


def apply_ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Return 0 up to `low`, rising linearly to 1 at `high`."""
    return ((values - low) / (high - low)).clamp(0, 1)


def interpolate_limits(limits: tuple[float, float], weights: Tensor) -> Tensor:
    return limits[0] + weights * (limits[1] - limits[0])


def normalise_channels(image: Tensor, statistics: Sequence[Sequence[float]] = IMAGENET_STATISTICS) -> Tensor:
    mean, deviation = image.new_tensor(statistics)[..., None, None]
    return (image - mean) / deviation


def gaussian_blur(tensor: Tensor, sigma: float) -> Tensor:
    """Return `tensor` blurred by `sigma` pixels. A wide blur runs at a reduced size, so the cost is about constant."""
    height, width = size = get_size(tensor)
    if sigma >= 4:
        return resize_bilinear(gaussian_blur(resize_bilinear(tensor, scale_size(size, 2 / sigma)), 1.9), size)
    return resample_axis(
        resample_axis(tensor, -2, height, create_gaussian_kernel(sigma)), -1, width, create_gaussian_kernel(sigma)
    )


def compute_magnitude(maps: Tensor) -> Tensor:
    """Return the B×1×H×W Euclidean norm over channels. On a CPU, `norm` is far slower along that axis."""
    return maps.square().sum(1, keepdim=True).sqrt_()


def compute_gradients(maps: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """Return the horizontal and vertical central differences of `maps`, after a blur of `sigma` pixels."""
    padded = F.pad(gaussian_blur(maps, sigma), (1, 1, 1, 1), "replicate").mul_(0.5)
    return padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def upsample_sharp(image: Tensor, size: Size) -> Tensor:
    """Return `image` upsampled to `size` and sharpened. Clamping to each 3×3 neighbourhood's range prevents halos."""
    height, width = get_size(image)
    padded = F.pad(image, (1, 1, 1, 1), "replicate")
    bounds = []
    for operator in (torch.minimum, torch.maximum):
        vertical_bound = reduce(operator, (padded[:, :, i : i + height] for i in range(3)))
        bounds.append(reduce(operator, (vertical_bound[..., i : i + width] for i in range(3))))
    sharp = resize_bicubic(gaussian_blur(image, 0.9).lerp_(image, 1.7), size)
    return sharp.clamp_(min=resize_bicubic(bounds[0], size)).clamp_(max=resize_bicubic(bounds[1], size))


def inpaint_push_pull(image: Tensor, mask: Tensor) -> Tensor:
    """Return `image` with the pixels where `mask` is 0 filled smoothly from their surroundings."""
    size = get_size(image)
    if max(size) == 1:
        return image
    half_size = (size[0] + 1) // 2, (size[1] + 1) // 2
    coverage = resize_bilinear(mask, half_size)
    coarse = inpaint_push_pull(
        resize_bilinear(image * mask, half_size) / coverage.clamp(min=1e-12), (4 * coverage).clamp(max=1)
    )
    return resize_bilinear(coarse, size).lerp_(image, mask)


def compute_ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """Return the B×1×H×W SSIM (Wang et al. 2004) of luma, with replicate padding."""
    a, b = (F.pad(compute_luma(x), (5,) * 4, "replicate") for x in (a, b))
    moments = gaussian_blur(torch.cat([a, b, a * a + b * b, a * b], 1), 1.5)[..., 5:-5, 5:-5]
    mean_a, mean_b, squares, product = moments.split(1, 1)
    joint, separate = mean_a * mean_b, mean_a**2 + mean_b**2
    return (2 * joint + 1e-4) * (2 * (product - joint) + 9e-4) / ((separate + 1e-4) * (squares - separate + 9e-4))
