"""The loss terms of feature matching. To add one, write a function here and give it a field in `LossWeights`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size, resize_bilinear
from .content_targets import ContentTargets, extract_octave
from .feature_network import Features, flatten_pixels
from .style_targets import StyleTargets
from .tuning import BrushworkTuning


class LossInputs(NamedTuple):
    image: Tensor  # 1×3×H×W, being optimised
    features: Features  # of `image`
    content: ContentTargets
    style: StyleTargets
    tuning: BrushworkTuning


LossFunction = Callable[[LossInputs], Tensor]
LOSS_FUNCTIONS: dict[str, LossFunction] = {}


def register_loss(name: str) -> Callable[[LossFunction], LossFunction]:
    """Return a decorator that binds a function to the field `name` of `LossWeights`."""
    return lambda function: LOSS_FUNCTIONS.setdefault(name, function)


def compute_losses(inputs: LossInputs) -> dict[str, Tensor]:
    """Return each weighted scalar loss by name."""
    weights = asdict(inputs.tuning.loss_weights)
    return {name: weight * LOSS_FUNCTIONS[name](inputs) for name, weight in weights.items() if weight}


@register_loss("colour")
def compute_colour_loss(inputs: LossInputs) -> Tensor:
    """Return the squared error of the low frequencies, in which chroma counts more than intensity."""
    error = resize_bilinear(inputs.image, get_size(inputs.content.colours)) - inputs.content.colours
    intensity = error.mean(1, keepdim=True)
    squared_error = intensity.square() + inputs.tuning.chroma_weight * (error - intensity).square()
    return 0.5 * (inputs.content.colour_weights * squared_error).sum(1).mean()


@register_loss("structure")
def compute_structure_loss(inputs: LossInputs) -> Tensor:
    """Return 1 minus SSIM's contrast and structure terms, summed over the octaves."""
    intensity, total = inputs.image.mean(1, keepdim=True), inputs.image.new_zeros(())
    for target in inputs.content.octaves:
        detail = extract_octave(intensity, get_size(target.detail), inputs.tuning)
        moments = gaussian_blur(torch.cat([detail * target.detail, detail.square()], 1), inputs.tuning.structure_sigma)
        covariance, power = moments.split(1, 1)
        total = total + (target.weights * (1 - 2 * covariance / (power + target.power))).mean()
    return total


@register_loss("feature")
def compute_feature_loss(inputs: LossInputs) -> Tensor:
    """Return the cells' mean cosine and squared distance to their targets, summed over the layers."""
    style, tuning, losses = inputs.style, inputs.tuning, []
    layers = inputs.features.descriptors, style.descriptors, style.descriptor_norms, style.bank.variances
    for layer, target, target_norm, variance in zip(*layers, strict=True):
        vectors = flatten_pixels(layer)
        norm, product = vectors.norm(dim=1).float(), (vectors * target).sum(1).float()
        cosine = product / ((norm + tuning.feature_norm_epsilon * variance.sqrt()) * (target_norm + 1e-3))
        squared_distance = norm.square() - 2 * product + target_norm.square()
        losses.append((1 - cosine + tuning.squared_distance_weight * squared_distance / variance).mean())
    return torch.stack(losses).sum()


@register_loss("gram")
def compute_gram_loss(inputs: LossInputs) -> Tensor:
    """Return the distance between the whitened Gram matrices (Gatys et al. 2016), which restores contrast."""
    style = inputs.style
    grams = inputs.features.compute_grams(style.gram_pixel_weights)
    layers = zip(grams, style.bank.grams, style.bank.gram_projections, strict=True)
    errors = [(projection @ (gram - target) @ projection.T).square().sum() for gram, target, projection in layers]
    return style.gram_gain * (torch.stack(errors).sum() + 1e-4).sqrt()
