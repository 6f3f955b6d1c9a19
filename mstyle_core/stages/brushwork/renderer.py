"""Feature matching of one image from coarse to fine, then stamps for the octaves that are too large for it."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ...job import ImageJob
from ...ops.filters import upsample_sharp
from ...ops.resizing import get_size, resize_bicubic, resize_bilinear
from ...ops.torch_state import create_generator, enable_autograd_tensors
from ...scene import Scene
from ...settings import BrushSettings
from .atlas import get_atlas
from .content_targets import ContentTargets
from .feature_bank import BankSpec, FeatureBank, get_feature_bank
from .feature_network import FeatureNetwork, extract_brush_features
from .levels import Level, compute_face_zoom, plan_levels
from .losses import LossInputs, compute_losses
from .neighbours import NeighbourSearch
from .optimiser import Objective, PyramidImage, limit_colour_drift, minimise_losses
from .placement import place_stamps
from .stamps import create_lattice, draw_stamps
from .style_targets import StyleTargets
from .tuning import BrushworkTuning
from .variation import compute_colour_change, is_mirrored
from .weight_maps import LossWeightMaps


class FeatureMatcher:
    """Matches one job's features to its style. Video overrides `prepare_level`, to continue from a key frame."""

    @enable_autograd_tensors()
    def __init__(
        self,
        job: ImageJob,
        settings: BrushSettings,
        tuning: BrushworkTuning,
        on_step: Callable[[], None],
        network: FeatureNetwork = extract_brush_features,
    ) -> None:
        self.job, self.settings, self.tuning, self.on_step, self.network = job, settings, tuning, on_step, network
        self.generator, image = create_generator(settings.seed), job.get_coloured_image()
        self.scene = scene = job.match.scene if job.match else Scene.from_image(image)
        self.maps = LossWeightMaps.from_scene(scene, job.masks, settings.abstraction, image, tuning)
        if job.style.one_look:
            self.maps = replace(self.maps, colour=tuning.one_look_colour_gain * self.maps.colour)
        face_zoom = compute_face_zoom(scene.people, get_size(image)) if scene.people else 1
        self.stroke_size = settings.stroke_size * face_zoom**scene.portrait_score

    def apply_seed_colours(self, image: Tensor) -> Tensor:
        """Return the 1×3×H×W `image` with the lighting and the accents of the seed."""
        if self.job.style.one_look or not self.settings.seed:
            return image
        small = resize_bilinear(image, get_size(self.maps.step_size))
        change = compute_colour_change(self.job.style, small, self.maps.regions, self.settings.seed)
        return resize_bilinear(change, get_size(image)).add(image).clamp_(0, 1)

    @enable_autograd_tensors()
    def render(self, image: Tensor) -> Tensor:
        """Return a new, unclamped tensor: the 1×3×H×W `image`, which has the style's colours, with its texture."""
        image = self.apply_seed_colours(image)
        painted = self.render_levels(image, plan_levels(get_size(image), self.stroke_size, self.settings))
        if painted.numel() >= image.numel():
            return resize_bicubic(painted, get_size(image))
        sharpness = self.maps.compute_sharpness(image)
        return _restore_detail(resize_bicubic(painted, get_size(image)), painted, image, sharpness)

    def render_levels(self, image: Tensor, levels: list[Level]) -> Tensor:
        """Return `image` after all `levels`, at the size of the last."""
        painted = resize_bicubic(image, levels[0].size).clamp(0, 1)
        for level in levels:
            self.on_step()
            painted = self._render_level(painted, resize_bicubic(image, level.size).clamp(0, 1), level, self.maps)
        return painted

    def get_bank(self, scale: float, device: torch.device) -> FeatureBank:
        depth = self.tuning.fine_network_depth if scale > 1 else self.tuning.network_depth
        spec = BankSpec(self.network, scale, depth, is_mirrored(self.settings.seed), device, self.tuning.bank)
        return get_feature_bank(self.job.style, spec, self.on_step)

    def create_search(self, guide: Tensor, bank: FeatureBank, maps: LossWeightMaps) -> NeighbourSearch:
        return NeighbourSearch(bank, guide, maps, self.job.match, self.settings.seed, self.generator, self.tuning)

    def create_objective(
        self, guide: Tensor, scale: float, bank: FeatureBank, maps: LossWeightMaps, tuning: BrushworkTuning
    ) -> Objective:
        """Return the losses of an image against `bank` and against `guide`, which is at `scale`."""
        depth = len(bank.columns)
        search = self.create_search(guide, bank, maps)
        style_targets = StyleTargets(self.network(guide, depth), scale, bank, search, maps, tuning)
        content_targets = ContentTargets.from_guide(guide, scale, maps, tuning)

        def compute_step_losses(pixels: Tensor, step_index: int) -> dict[str, Tensor]:
            self.on_step()
            features = self.network(pixels, depth)
            if step_index % tuning.search_interval == 0:
                with torch.no_grad():
                    style_targets.update_neighbours(features, self.on_step)
            return compute_losses(LossInputs(pixels, features, content_targets, style_targets, tuning))

        return compute_step_losses

    def prepare_level(
        self, start: Tensor, previous: Tensor, level: Level, maps: LossWeightMaps
    ) -> tuple[Tensor, LossWeightMaps]:
        """Return the start image and the weight maps of `level`. `previous` is the result of the coarser levels."""
        return start, maps

    def _render_level(self, previous: Tensor, guide: Tensor, level: Level, maps: LossWeightMaps) -> Tensor:
        """Return the result at `level.size`. `guide` is the unpainted image at that size."""
        sharpness = maps.compute_sharpness(guide)
        if level.scale <= 1:
            sharpness = sharpness.maximum(resize_bilinear(maps.fidelity, level.size))
        enlarged = resize_bicubic(previous, level.size) if level.steps else upsample_sharp(previous, level.size)
        start, maps = self.prepare_level(_restore_detail(enlarged, previous, guide, sharpness), previous, level, maps)
        if not level.steps:
            return self._apply_stamps(start, level, maps, math.log2(start.numel() / previous.numel()) / 2)
        # Above scale 1, a level only refines the one before.
        return self._match_features(start, start if level.scale > 1 else guide, guide, level, maps)

    def _match_features(
        self, start: Tensor, guide: Tensor, reference: Tensor, level: Level, maps: LossWeightMaps
    ) -> Tensor:
        """Return `start` optimised towards the style's features, under the content losses for `guide`.

        Its low frequencies stay near those of `reference`.
        """
        tuning, bank = self.tuning, self.get_bank(level.scale, start.device)
        step_size = resize_bilinear(maps.get_step_size(level.scale), level.size)
        learning_rate = tuning.fine_learning_rate if level.scale > 1 else tuning.learning_rate
        pyramid = PyramidImage(start, bank.colour_axes, step_size, learning_rate, tuning)
        painted = minimise_losses(
            pyramid, self.create_objective(guide, level.scale, bank, maps, tuning), level.steps, tuning
        )
        return limit_colour_drift(painted, reference, step_size, tuning.drift_sigma * level.scale, tuning)

    def _apply_stamps(self, image: Tensor, level: Level, maps: LossWeightMaps, octave_count: float) -> Tensor:
        """Add the finest detail of matching style patches to `image`, which was enlarged by `octave_count` octaves."""
        tuning = self.tuning
        atlas = get_atlas(self.job.style, level.scale, tuning.stamp_sigma, image.device)
        stamps = place_stamps(image, create_lattice(get_size(image)).to(image), atlas, self.generator, self.on_step)
        self.on_step()
        opacity = maps.step_size * (1 - tuning.skin_stamp_discount * maps.regions.skin)
        opacity = resize_bilinear(tuning.stamp_opacity * min(octave_count, 1) * opacity, level.size)
        return image.addcmul_(draw_stamps(stamps, atlas.pixels, level.size), opacity).clamp_(0, 1)


def _restore_detail(enlarged: Tensor, painted: Tensor, image: Tensor, weights: Tensor) -> Tensor:
    """Add to `enlarged`, in place and by `weights`, the frequencies of `image` that `painted` is too small to hold."""
    if weights.any():
        for target, source in zip(enlarged.split(1, 1), image.split(1, 1), strict=True):  # per channel, to save memory
            target.addcmul_(
                source - resize_bicubic(resize_bicubic(source, get_size(painted)), get_size(image)), weights
            )
    return enlarged.clamp_(0, 1)
