"""Content and style similarity of a result. docs/scores.md gives the definitions."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import InputError, emit_notice
from .models.critic import Critic, load_critic
from .models.loading import get_cached_model
from .ops.checks import format_size, validate_image, validate_mask, zip_batches
from .ops.edge_signatures import is_same_scene
from .ops.filters import compute_gram, compute_mean_colours, compute_ssim_map
from .ops.layers import inpaint_transparent
from .ops.resizing import Size, get_size, limit_size, resize_bicubic, resize_bilinear, resize_mask, scale_to_area
from .ops.torch_state import disable_grad_and_autocast
from .style import Style, Styles, convert_to_styles

SCORE_SIDE = 1024
MIN_SCORE_SIDE = 32
SATURATION_DIFFERENCE = 0.25  # the mean absolute difference that `similarity_map` shows as pure red
LOSS_EPSILON = 1e-6


class Scores(NamedTuple):
    ssim: float
    cosine: float
    gram_loss: float
    style_left: float  # `gram_loss` as a fraction of the content image's

    def __str__(self) -> str:
        summary = f"SSIM {self.ssim:.3f}, cosine {self.cosine:.3f}, Gram loss {self.gram_loss:.4g}"
        return f"{summary} ({self.style_left:.0%} of the unpainted photo's)"


@disable_grad_and_autocast()
def score(result: Tensor, content: Tensor, style: Styles, *, alpha: Tensor | None = None) -> list[Scores]:
    """Return, for each B×3×H×W `result`, its SSIM and cosine similarity to `content`, and its Gram loss to `style`.

    Pixels that are transparent in the B×1×h×w `alpha` are not counted.
    """
    result, content = validate_image("result", result), validate_image("photo", content)
    size = limit_size(get_size(result), SCORE_SIDE)
    if min(size) < MIN_SCORE_SIDE:
        raise InputError(
            f"The result is {format_size(size)} when scored; each side needs at least {MIN_SCORE_SIDE} pixels."
        )
    batches = zip_batches(
        results=result, photos=content, paintings=convert_to_styles(style), alphas=validate_mask("alpha", alpha)
    )
    return [_score_image(image, source.to(image), target, mask, size) for image, source, target, mask in batches]


def _score_image(result: Tensor, content: Tensor, style: Style, alpha: Tensor | None, size: Size) -> Scores:
    """Return the scores of one 1×3×H×W `result`, computed at `size`."""
    if alpha is None:
        alpha = result.new_ones(1, 1, 1, 1)
    elif alpha.any():
        result, content = (inpaint_transparent(x, resize_mask(alpha.to(x), get_size(x))) for x in (result, content))
    else:
        raise InputError("The image is fully transparent, so it has no pixels to score. Check its alpha channel.")
    result, content = (resize_bicubic(x, size).clamp(0, 1) for x in (result, content))
    weights = resize_mask(alpha.to(result), size) + 1e-12
    if not is_same_scene(result, content):
        emit_notice("The result does not seem to be made from this photo, so the scores mean little. Check both.")
    critic = get_cached_model(load_critic, result.device)
    activations = critic(result), critic(content)
    deepest = (critic.heads[-1](layers[-1]) for layers in activations)
    cosine = F.cosine_similarity(
        *((x * resize_bilinear(weights, get_size(x)).sqrt()).cpu().double().flatten(1) for x in deepest)
    )
    target = _compute_style_grams(critic, style, result)
    gram_loss, content_gram_loss = (_compute_gram_loss(critic, layers, target, weights) for layers in activations)
    ssim = compute_mean_colours(compute_ssim_map(result, content), weights).item()
    return Scores(ssim, cosine.item(), gram_loss, gram_loss / max(content_gram_loss, LOSS_EPSILON))


def _compute_style_grams(critic: Critic, style: Style, reference: Tensor) -> list[Tensor]:
    """Return each layer's weighted mean Gram matrix, with each style image resized to the area of `reference`."""
    grams_by_image = []
    for style_image in style.paintings:
        image, mask, weight = style_image.resize_image(
            scale_to_area(get_size(style_image.image), reference[0, 0].numel(), MIN_SCORE_SIDE)
        )
        grams_by_image.append(
            [
                weight * compute_gram(layer, None if mask is None else mask.to(layer))
                for layer in critic(image.to(reference))
            ]
        )
    return [torch.stack(grams).sum(0) for grams in zip(*grams_by_image, strict=True)]


def _compute_gram_loss(critic: Critic, layers: list[Tensor], target: list[Tensor], weights: Tensor) -> float:
    differences = [
        compute_gram(layer, weights) - target_gram for layer, target_gram in zip(layers, target, strict=True)
    ]
    return sum(difference.square().mean().item() for difference in critic.project_to_teacher_grams(differences))


def similarity_map(result: Tensor, content: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    """Return a B×3×H×W map: white where `result` equals `content` or `alpha` is 0, and red where they differ."""
    maps = []
    batches = zip_batches(
        results=validate_image("result", result),
        photos=validate_image("photo", content),
        alphas=validate_mask("alpha", alpha),
    )
    for image, source, opacity in batches:
        difference = (image - resize_bicubic(source.to(image), get_size(image))).abs().mean(1, keepdim=True)
        if opacity is not None:
            difference *= resize_mask(opacity.to(image), get_size(image))
        similarity = 1 - (difference / SATURATION_DIFFERENCE).clamp(max=1)
        maps.append(torch.cat([torch.ones_like(similarity), similarity, similarity], 1))
    return torch.cat(maps)
