"""The one chain of stages, for stills and video. The bundled workflows connect the same stages in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat

from torch import Tensor

from .errors import InputError
from .job import ImageJob, Masks, create_jobs
from .models.dino import DinoSource, get_default_dino
from .models.transfer_net import TransferNet
from .ops.checks import concatenate_batch, validate_image
from .ops.layers import extract_background, extract_layer, flatten_alpha, inpaint_transparent
from .ops.memory import check_free_memory
from .ops.prints import warn_if_aspect_ratio_differs
from .ops.resizing import get_size, resize_mask
from .ops.torch_state import disable_grad_and_autocast
from .plan import Plan
from .settings import PaintSettings, PipelineSettings, accept_settings
from .stages.brushwork.layers import Layer
from .stages.brushwork.media import MarksPlanner, plan_marks
from .stages.brushwork.memory import estimate_peak_bytes
from .stages.brushwork.tuning import BrushworkTuning
from .stages.fuse import fuse_image
from .stages.match.stage import Matcher
from .stages.match.tuning import MatchTuning
from .stages.redraw.painter import Painter
from .stages.redraw.stage import redraw
from .stages.transfer.colouriser import Colouriser
from .stages.transfer.tuning import TransferTuning
from .style import Style, Styles


@dataclass(frozen=True, kw_only=True)
class Tuning:
    match: MatchTuning = field(default_factory=MatchTuning)
    transfer: TransferTuning = field(default_factory=TransferTuning)
    brushwork: BrushworkTuning = field(default_factory=BrushworkTuning)


@dataclass(frozen=True)
class Pipeline:
    """Match, coarse transfer, fuse and brushwork, for one job at a time."""

    settings: PipelineSettings
    net: TransferNet | None
    on_step: Callable[[], None]
    dino: DinoSource
    variation_count: int = 1
    tuning: Tuning = field(default_factory=Tuning)

    def create_plans(self, job: ImageJob) -> Iterator[Plan]:
        """Yield a plan for each variation."""
        return (Plan(self.settings, layer) for layer in self._create_layers(job))

    def paint(self, job: ImageJob) -> Tensor:
        """Return the variation_count×3×H×W results."""
        return concatenate_batch([plan.render(self.on_step) for plan in self.create_plans(job)])

    def transfer_colours(self, job: ImageJob) -> ImageJob:
        """Return the job with its `match`, `coloured` at the coarse size, and transparent content inpainted."""
        if job.masks.within is not None:
            job = replace(job, content=inpaint_transparent(job.content, job.masks.within))
            self.on_step()
        if self.settings.by_meaning:
            matcher = Matcher(self.dino(job.content.device), self.tuning.match, self.on_step)
            job = replace(job, match=matcher.compute_match(job))
        colouriser = Colouriser(self.settings, self.net, self.tuning.transfer, self.on_step)
        return replace(job, coloured=colouriser.transfer_coarse_colours(job))

    def plan_brushwork(self, job: ImageJob, planner: MarksPlanner = plan_marks) -> Iterator[Layer]:
        """Yield a layer for each variation of a job from `transfer_colours`."""
        fused = fuse_image(job.get_coloured_image(), job.content, self.on_step)
        if job.masks.within is not None:  # as the Brushwork node does, so that both plan the same strokes
            fused = inpaint_transparent(fused, job.masks.within)
        job = replace(job, coloured=fused)
        for index in range(self.variation_count):
            settings = replace(self.settings, brushwork=self.settings.stroke_opacity, seed=self.settings.seed + index)
            yield Layer.from_job(job, settings, self.tuning.brushwork, self.on_step, planner)

    def create_region_plans(self, job: ImageJob, subject: Tensor, leave: str) -> Iterator[Plan]:
        """Yield plans in which the `subject` and the background are painted as whole images, unless in `leave`."""
        content, within = job.content, job.masks.within
        subject = resize_mask(subject.to(content), get_size(content))

        def create_layers(name: str, layer_content: Tensor, style: Style, alpha: Tensor) -> Iterator[Layer]:
            masks = replace(job.masks, subject=None, within=alpha if within is None else alpha * within)
            return self._create_layers(ImageJob(content=layer_content, style=style, masks=masks), name == leave)

        background = (extract_layer if leave == "background" else extract_background)(content, 1 - subject)
        backgrounds = create_layers("background", background, job.background_style or job.style, 1 - subject)
        foregrounds = create_layers("subject", extract_layer(content, subject), job.style, subject)
        for base, foreground in zip(backgrounds, foregrounds, strict=True):
            yield Plan(self.settings, base, (foreground, subject))

    def _create_layers(self, job: ImageJob, is_unpainted: bool = False) -> Iterator[Layer]:
        within = job.masks.within
        if is_unpainted or self.settings.changes_nothing or (within is not None and not within.any()):
            return repeat(Layer(job), self.variation_count)
        return self.plan_brushwork(self.transfer_colours(job))


def prepare_alpha(alpha: Tensor | None, content: Tensor) -> Tensor | None:
    """Return the 1×1×h×w `alpha` at the size and on the device of `content`, or None if it is fully opaque."""
    return None if alpha is None or alpha.min() == 1 else resize_mask(alpha.to(content), get_size(content))


@accept_settings(PaintSettings)
@disable_grad_and_autocast()
def paint(
    content: Tensor,
    style: Styles,
    *,
    settings: PaintSettings,
    net: TransferNet | None = None,
    subject: Tensor | None = None,
    background: Styles | None = None,
    protect: Tensor | None = None,
    keep: Tensor | None = None,
    detail: Tensor | None = None,
    alpha: Tensor | None = None,
    painter: Painter | None = None,
    subject_finder: Callable[[Tensor], Tensor] | None = None,
    dino: DinoSource = get_default_dino,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """The photos as B×3×H×W paintings, at their own size unless enlarged. A photo's `variations` follow each other.

    Args:
        content: B×3×H×W photos.
        style: A Style, a list with one for each photo, or B×3×h×w paintings.
        net: A network from `load_transfer`. The default is the shipped `artistic`.
        subject: A mask whose outline stays crisp. `background`, `leave` and `painter` find one if none is given.
        background: Another style, for all that is not the subject.
        protect: A mask of what gets no strokes and no redraw.
        keep: A mask of what gets strokes in the photo's own colours.
        detail: A mask of what gets finer strokes and less abstraction.
        alpha: The photos' opacity, as a mask. What is transparent has no say in the result.
        painter: Redraws the subject's `region` last; see `load_painter`.
        subject_finder: Takes the photos and gives their masks, in place of `find_subject`.
        dino: As for `match`.
    """
    masks = Masks(subject=subject, protect=protect, keep=keep, detail=detail, within=alpha)
    content, masks = _prepare_inputs(content, masks, settings, background, subject_finder, on_step, painter is not None)
    warn_if_aspect_ratio_differs(get_size(content), settings)
    pipeline = Pipeline(settings, net, on_step, dino, settings.variations)
    plans = _generate_plans(pipeline, content, style, background, masks, settings.leave)
    painted = concatenate_batch([plan.render(on_step) for plan in plans])
    if painter is None or masks.subject is None or settings.strength == 0:
        return painted
    from .stages.subject.band import edge_band

    band = edge_band(resize_mask(masks.subject, get_size(content)), region=settings.region)
    redraw_band = partial(redraw, band=band, painter=painter, protect=protect, resolution=settings.resolution)
    for index in range(settings.variations):
        variation = painted[index :: settings.variations]
        variation.copy_(redraw_band(variation, seed=settings.seed + index))
    return painted


@accept_settings(PaintSettings, without=("region", "resolution"))
@disable_grad_and_autocast()
def create_plan(
    content: Tensor,
    style: Styles,
    *,
    settings: PaintSettings,
    net: TransferNet | None = None,
    subject: Tensor | None = None,
    background: Styles | None = None,
    protect: Tensor | None = None,
    keep: Tensor | None = None,
    detail: Tensor | None = None,
    alpha: Tensor | None = None,
    subject_finder: Callable[[Tensor], Tensor] | None = None,
    dino: DinoSource = get_default_dino,
    on_step: Callable[[], None] = lambda: None,
) -> list[Plan]:
    """Return a plan for each picture that `paint` would give. `render_plan` renders one at any size.

    Args:
        content, style, net, subject, background, protect, keep, detail, alpha, subject_finder, dino: As for `paint`.
    """
    masks = Masks(subject=subject, protect=protect, keep=keep, detail=detail, within=alpha)
    content, masks = _prepare_inputs(content, masks, settings, background, subject_finder, on_step, False)
    pipeline = Pipeline(settings, net, on_step, dino, settings.variations)
    return list(_generate_plans(pipeline, content, style, background, masks, settings.leave))


def _prepare_inputs(
    content: Tensor,
    masks: Masks,
    settings: PaintSettings,
    background: Styles | None,
    subject_finder: Callable[[Tensor], Tensor] | None,
    on_step: Callable[[], None],
    needs_subject: bool,
) -> tuple[Tensor, Masks]:
    """Return the validated content and masks. The subject is found if it is needed and not given."""
    if background is not None and settings.leave == "background":
        raise InputError("The background has a style, and is also to be left as a photo. Choose one of the two.")
    content = validate_image("photo", content)
    masks = masks.validate_for_image(content)
    check_free_memory(
        content.device, estimate_peak_bytes(get_size(content), settings, len(content) * settings.variations)
    )
    if masks.subject is None and (needs_subject or background is not None or settings.leave != "nothing"):
        from .stages.subject.stage import find_subject

        find = subject_finder or partial(find_subject, on_step=on_step)
        masks = replace(masks, subject=find(flatten_alpha(content, masks.within)))
    return content, masks


def _generate_plans(
    pipeline: Pipeline, content: Tensor, style: Styles, background: Styles | None, masks: Masks, leave: str
) -> Iterator[Plan]:
    for job in create_jobs(content, style, masks, background_style=background):
        job = replace(job, masks=replace(job.masks, within=prepare_alpha(job.masks.within, job.content)))
        if job.masks.subject is not None and (background is not None or leave != "nothing"):
            yield from pipeline.create_region_plans(job, job.masks.subject, leave)
        else:
            yield from pipeline.create_plans(job)
