"""The Match stage, over batches."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...job import ImageJob, Masks, create_jobs
from ...models.dino import CONTENT_PATCH_COUNT, DinoSource, Encoder, PatchFeatures, compute_patch_grid, get_default_dino
from ...ops.checks import validate_image
from ...ops.edge_aware import upsample_joint_bilateral
from ...ops.edge_signatures import EdgeSignature
from ...ops.layers import flatten_alpha
from ...ops.resizing import get_size
from ...ops.torch_state import disable_grad_and_autocast
from ...scene import Scene
from ...scene.uniformity import detect_uniform_regions
from ...style import Styles, WeightedImage
from ...style.match import Correspondence, Match
from .correspondence import compute_correspondence
from .patch_set import PatchSet
from .people import detect_people
from .segmentation import compute_segment_maps, create_guide_image
from .skin_colour import estimate_skin_mask
from .tuning import MatchTuning


@disable_grad_and_autocast()
def match(
    content: Tensor,
    style: Styles,
    *,
    within: Tensor | None = None,
    dino: DinoSource = get_default_dino,
    on_step: Callable[[], None] = lambda: None,
) -> list[Match]:
    """For each photo, which part of the painting stands for which part of it, and where its faces and skin are.

    Args:
        content: B×3×H×W photos.
        style: A Style, a list with one for each photo, or B×3×h×w paintings.
        within: A mask of the part of the photo that counts.
        dino: Takes a device and gives DINOv2 there, or None where it cannot. The default downloads it on first use.
    """
    content = validate_image("photo", content)
    jobs = create_jobs(content, style, Masks(within=within).validate_for_image(content))
    matcher = Matcher(dino(content.device), MatchTuning(), on_step)
    return [matcher.compute_match(job) for job in jobs]


class Matcher:
    """Without an `encoder`, it matches by colour alone."""

    def __init__(self, encoder: Encoder | None, tuning: MatchTuning, on_step: Callable[[], None]) -> None:
        self.encoder, self.tuning, self.on_step = encoder, tuning, on_step

    def compute_match(self, job: ImageJob) -> Match:
        style, tuning, cache_key = job.style, self.tuning, (bool(self.encoder), self.tuning)
        scene, patches = self._analyse_scene(job.content, job.masks.within)
        targets = style.get_or_compute(
            ("patches", *cache_key), lambda: [self._encode_reference(x._replace(weight=1)) for x in style.sampled]
        )
        if one_look := style.one_look:  # all of its images share one set of segments
            centroids, correspondence = style.get_or_compute(
                ("match", one_look, *cache_key), lambda: self._match_image_group(one_look.photos, targets)
            )
            (segments,) = compute_segment_maps([job.content], patches, centroids, tuning)
        else:
            _, correspondence = compute_correspondence([job.content], patches, targets, tuning)
            (segments,) = correspondence.source_segments
        return Match(
            scene=scene,
            segments=segments,
            correspondence=correspondence,
            content_signature=EdgeSignature.from_image(job.content),
            style_signatures=style.signatures,
        )

    def _analyse_scene(self, content: Tensor, within: Tensor | None) -> tuple[Scene, PatchSet]:
        scene, tuning = replace(Scene.from_image(content), tuning=self.tuning.scene), self.tuning
        features, guide = self._encode_image(content, CONTENT_PATCH_COUNT), create_guide_image(content, tuning)
        patches = PatchSet.from_image(WeightedImage(guide, within, 1), features, scene.uniform_mask, tuning)
        if self.encoder is None:
            return replace(scene, estimated_skin=estimate_skin_mask(content)), patches
        people = detect_people(flatten_alpha(content, within), features, self.encoder, tuning, self.on_step)
        if people and within is not None:
            people = people.restrict_to_mask(within)
        (coarse,) = patches.reshape_to_maps(torch.stack([patches.subject, patches.subject * patches.faces]))
        subject, heads = upsample_joint_bilateral(coarse.transpose(0, 1), guide, 2).split(1, 1)
        return replace(scene, subject=subject, heads=heads, people=people), patches

    def _match_image_group(
        self, images: Sequence[WeightedImage], targets: Sequence[PatchSet]
    ) -> tuple[Tensor, Correspondence]:
        source = PatchSet.concatenate_sets([self._encode_reference(x) for x in images])
        return compute_correspondence([x.image for x in images], source, targets, self.tuning)

    def _encode_reference(self, source: WeightedImage) -> PatchSet:
        """Return the patches of a style or One Look image."""
        features = self._encode_image(source.image, self.tuning.style_patch_count)
        return PatchSet.from_image(source, features, detect_uniform_regions(source.image), self.tuning)

    def _encode_image(self, image: Tensor, patch_count: int) -> PatchFeatures:
        self.on_step()
        if self.encoder:
            return self.encoder(image, patch_count)
        row_count, column_count = compute_patch_grid(get_size(image), patch_count)
        return PatchFeatures(torch.zeros(row_count * column_count, 1), [], (row_count, column_count))
