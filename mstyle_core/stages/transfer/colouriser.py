"""The colour transfer of one image: by the network alone, or with a match, by a colour map for each segment."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from ...job import ImageJob
from ...models.loading import get_cached_model
from ...models.transfer_net import TransferNet, load_transfer
from ...ops.guided import remove_grid
from ...ops.memory import check_free_memory
from ...ops.resizing import get_size, limit_size, resize_bilinear, resize_to_coarse
from ...settings import TransferSettings
from ...style.match import Match
from .chroma_edges import draw_chroma_edges
from .colour_map import ColourMap
from .directed_light import apply_directed_light
from .latents import Halves, pad_for_network, recolour_segments, recolour_whole
from .runner import Runner
from .skin import restore_estimated_skin, restore_people
from .source_colours import SourceColours
from .tuning import TransferTuning

BYTES_PER_CHANNEL_PIXEL = 16  # two float32 halves, and a copy of each


@dataclass(frozen=True)
class Colouriser:
    settings: TransferSettings
    net: TransferNet | None  # None for the bundled `artistic`
    tuning: TransferTuning
    on_step: Callable[[], None]

    def transfer_coarse_colours(self, job: ImageJob) -> Tensor:
        """Return `transfer_colours` of the job's content at its coarse size."""
        small = resize_to_coarse(job.content, self.settings.coarse_side)
        # A smooth network moves only colours, so one encoding of the style serves content of all sizes.
        is_smooth = self.net is None or self.net.smooth
        style_area = self.tuning.smooth_style_area if is_smooth else math.prod(get_size(small))
        return self.transfer_colours(replace(job, content=small), style_area)

    def transfer_colours(self, job: ImageJob, style_area: int | None) -> Tensor:
        """Return the job's content in its style's colours, as 1×3×H×W in 0..1. The style has `style_area` pixels."""
        content, style, match, strength = job.content, job.style, job.match, self.settings.strength
        if strength == 0:
            return content.clamp(0, 1)
        runner = Runner(self.net or get_cached_model(load_transfer, content.device), self.on_step)
        check_free_memory(
            content.device, BYTES_PER_CHANNEL_PIXEL * runner.net.layout.width * math.prod(get_size(content))
        )
        if style.one_look and not runner.net.smooth:  # not even the style's size may depend on this image
            style_area = style_area and style.one_look.area
        if match is None:
            mask = job.masks.within
            return self._run_network(
                runner, content, lambda x: recolour_whole(runner, x, style, mask, strength, style_area)
            )

        scene, tuning = match.scene, self.tuning
        coloured = content.lerp(self._transfer_segments(runner, job, match, style_area), strength)
        coloured = draw_chroma_edges(coloured, content, style, strength * tuning.chroma_edge_opacity)
        skin_weight = self.settings.natural_skin * strength
        if scene.people:
            coloured = restore_people(coloured, content, style, scene.people, skin_weight, tuning)
            return apply_directed_light(coloured, content, scene.people, style, strength, tuning)
        if scene.estimated_skin is not None:
            return restore_estimated_skin(coloured, content, style, scene.estimated_skin, skin_weight, tuning)
        return coloured

    def _transfer_segments(self, runner: Runner, job: ImageJob, match: Match, style_area: int | None) -> Tensor:
        content, style, correspondence = job.content, job.style, match.correspondence

        def transfer_image(image: Tensor, segments: Tensor) -> Tensor:
            def recolour_latent(halves: Halves) -> None:
                recolour_segments(runner, halves, style, correspondence, segments, style_area)

            return self._run_network(runner, image, recolour_latent)

        def create_colour_map(images: list[Tensor]) -> ColourMap:
            small_images = [resize_bilinear(x, limit_size(get_size(x), self.tuning.network_side)) for x in images]
            results = list(map(transfer_image, small_images, correspondence.source_segments))
            source = SourceColours.from_images(small_images, results, correspondence)
            return ColourMap.from_colours(source, style, correspondence, self.tuning)

        if one_look := style.one_look:
            key = runner.net, correspondence, style_area, self.tuning
            colour_map = one_look.get_or_compute(key, lambda: create_colour_map([x.image for x in one_look.photos]))
        else:
            colour_map = create_colour_map([content])
        # A pixel on an edge mixes two colours, and must map to the same mix of their results.
        coloured = remove_grid(colour_map.map_colours(content, match.segments), content)
        if not runner.net.smooth:  # such a network also paints a texture, which no table holds
            transferred = transfer_image(content, match.segments)
            coloured += transferred - remove_grid(transferred, content)
        return coloured.clamp_(0, 1)

    def _run_network(self, runner: Runner, image: Tensor, recolour_latent: Callable[[Halves], None]) -> Tensor:
        """Return `image` encoded, changed in place by `recolour_latent`, and decoded."""
        halves = runner.encode(padded := pad_for_network(image))
        recolour_latent(halves)
        result = runner.net.decode_halves(*halves, runner.add_residual).to(image)
        if runner.net.smooth and self.tuning.remove_grid:
            result = remove_grid(result, padded)
        return result[..., : image.shape[2], : image.shape[3]].clamp(0, 1)
