"""Trains a transfer network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..models.classifiers import Features
from ..models.critic import load_critic
from ..models.loading import get_cached_model
from ..models.transfer_net import Layout, TransferNet, load_transfer, save_transfer
from ..ops.filters import compute_gram, compute_log_luma, compute_ssim_map
from ..ops.guided import remove_grid, upsample_guided
from ..ops.resizing import get_size, resize_bicubic, resize_bilinear, scale_size
from ..stages.transfer.statistics import (
    compute_moments,
    compute_segment_moments,
    create_recolouring,
    create_segment_recolouring,
)
from ..style.match import Correspondence
from . import losses
from .data import Crops, Samples
from .loop import SAVE_EVERY, Task, run_training
from .pairs import add_uniform_backgrounds, compute_counterpart_weights, match_crops
from .pictures import compute_fingerprint
from .recipes import Recipe

MATTING_GRADIENT_LIMIT = 0.05


class CoarseTask(Task):
    def __init__(self, recipe: Recipe, features: Features | None, examples: tuple[Tensor, Tensor]) -> None:
        """If `features` is None, the losses use the bundled critic's features."""
        super().__init__()
        self.recipe, self.features, self.examples = recipe, features, examples
        layout = Layout(recipe.width, recipe.blocks, recipe.hidden)
        self.net = TransferNet(layout, recipe.mode, recipe.ridge, recipe.fused)

    def _downsample_image(self, image: Tensor) -> Tensor:
        return resize_bicubic(image, scale_size(get_size(image), 0.5)).clamp(0, 1) if self.recipe.fused else image

    def _transfer_style(self, content: Tensor, style: Tensor, matches: Sequence[Correspondence] = ()) -> Tensor:
        latent, style_latent = self.net.encode(torch.cat([content, style])).movedim(1, -1).chunk(2)
        try:
            if not matches:
                latent = create_recolouring(
                    compute_moments(latent), compute_moments(style_latent), self.net.ridge, latent
                )(latent)
            else:
                latent = torch.cat(list(map(self._recolour_segments, latent.split(1), style_latent.split(1), matches)))
        except InputError:  # let the loop skip this step, as for any other loss that is not finite
            latent = latent * torch.nan
        return self.net.decode(latent.movedim(-1, 1))

    def _recolour_segments(self, latent: Tensor, style_latent: Tensor, match: Correspondence) -> Tensor:
        source = compute_segment_moments(latent, weights=match.source_weights[0])
        target = compute_segment_moments(style_latent, weights=match.target_weights[0])
        segment_weights = resize_bilinear(match.source_segments[0].to(latent), get_size(latent[..., 0])).movedim(1, -1)
        return create_segment_recolouring(source, target, self.net.ridge, latent)(latent, segment_weights)

    def _compute_grams(self, features: list[Tensor], mask: Tensor | None = None) -> list[Tensor]:
        grams = [compute_gram(layer, mask) for layer in features]
        return (
            grams if self.features else get_cached_model(load_critic, grams[0].device).project_to_teacher_grams(grams)
        )

    def _compute_outputs(self, content: Tensor, style: Tensor) -> tuple[list[Correspondence], Tensor, Tensor]:
        """Return the correspondences (empty unless `recipe.parts`), the coarse output and the final output."""
        matches = match_crops(content, style) if self.recipe.parts else []
        coarse_content = self._downsample_image(content)
        coarse = self._transfer_style(coarse_content, self._downsample_image(style), matches)
        return (
            matches,
            coarse,
            upsample_guided(remove_grid(coarse, coarse_content), content) if self.recipe.fused else coarse,
        )

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        content, style = batch
        if self.recipe.parts:
            content, background_mask = add_uniform_backgrounds(content)
        matches, coarse, result = self._compute_outputs(content, style)
        coarse_content, extract_features = (
            self._downsample_image(content),
            self.features or get_cached_model(load_critic, content.device),
        )
        features, style_features = extract_features(result), extract_features(style)

        def compute_gram_loss(mask: Tensor | None = None) -> Tensor:
            return losses.compute_log_gram_loss(
                self._compute_grams(features), self._compute_grams(style_features, mask)
            )

        terms: dict[str, Callable[[], Tensor]] = {
            "mean_std": lambda: losses.compute_mean_std_loss(features, style_features),
            "cycle": lambda: F.l1_loss(self._transfer_style(coarse, coarse_content), coarse_content),
            "matting": lambda: losses.compute_matting_loss(_limit_gradient(coarse), coarse_content),
            "gram": compute_gram_loss,
            "matched_gram": lambda: compute_gram_loss(compute_counterpart_weights(matches).to(style)),
            "colours": lambda: losses.compute_segment_colour_loss(result, style, matches),
            "content": lambda: losses.compute_cosine_distance(features[-1], extract_features(content)[-1]),
            "ssim": lambda: 1 - compute_ssim_map(result, content).mean(),
            "shadows": lambda: 1 - compute_ssim_map(compute_log_luma(result), compute_log_luma(content)).mean(),
            "range": lambda: losses.compute_range_loss(result),
            "grid": lambda: losses.compute_grid_loss(coarse),
            "glow": lambda: losses.compute_unevenness(result, background_mask),
        }
        return {name: weight * terms[name]() for name, weight in self.recipe.losses.items()}

    def render_sample_sheet(self) -> Tensor:
        """Return a 1×3×H×W image whose rows are the example contents, styles and outputs."""
        content, style = (x.to(next(self.net.parameters())) for x in self.examples)
        *_, result = self._compute_outputs(content, style)
        return torch.cat([torch.cat(row.split(1), 3) for row in (content, style, result)], 2)

    def export_weights(self, output_directory: Path) -> None:
        save_transfer(self.net, output_directory / "model.safetensors")


def _limit_gradient(image: Tensor) -> Tensor:
    view = image.clone()
    view.register_hook(lambda gradient: gradient.clamp(-MATTING_GRADIENT_LIMIT, MATTING_GRADIENT_LIMIT))
    return view


def train_coarse(
    content_paths: list[Path],
    style_paths: list[Path],
    output_directory: Path,
    recipe: Recipe,
    *,
    start: Path | None = None,
    save_every: int = SAVE_EVERY,
) -> Path:
    """Train and return the weights' path. A new run is initialised from the network at `start`, if given."""
    recipe = replace(recipe, fingerprint=compute_fingerprint(content_paths, style_paths))
    torch.manual_seed(recipe.seed)
    content = Crops(content_paths, recipe.crop, recipe.short_sides, f"{recipe.seed} photos", recipe.augment)
    style = Crops(style_paths, recipe.crop, recipe.short_sides, f"{recipe.seed} paintings")
    features = None
    if recipe.features != "critic":
        features = Features(recipe.features, recipe.depth)
        features.calibrate_scales(crops.sample_batch(-4 * i, 4) for i in range(1, 7) for crops in (content, style))
    task = CoarseTask(recipe, features, (content.sample_batch(-6, 6), style.sample_batch(-6, 6)))
    if start is not None:
        if (initial_net := load_transfer(start, mode=recipe.mode)).layout != task.net.layout:
            raise InputError(f"{start} is not of the preset's size. Choose another preset, or another network.")
        task.net.load_state_dict(initial_net.state_dict())
    run_training(task, Samples(content, style), recipe, output_directory, save_every)
    return output_directory / "model.safetensors"
