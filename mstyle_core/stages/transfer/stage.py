"""The transfer stage, over batches."""

from collections.abc import Callable

from torch import Tensor

from ...job import ImageJob, Masks, create_jobs
from ...models.transfer_net import TransferNet
from ...ops.checks import concatenate_batch, validate_image
from ...ops.torch_state import disable_grad_and_autocast
from ...settings import TransferSettings, accept_settings
from ...style import Styles
from ...style.match import Matches
from .colouriser import Colouriser
from .tuning import TransferTuning


@accept_settings(TransferSettings, without=("coarse_side",))
@disable_grad_and_autocast()
def transfer(
    content: Tensor,
    style: Styles,
    *,
    settings: TransferSettings,
    net: TransferNet | None = None,
    match: Matches = None,
    style_area: int | None = None,
    within: Tensor | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """The network, on the photos at the size given, clamped to 0..1.

    Args:
        content: B×3×H×W photos.
        style: A Style, a list with one for each photo, or B×3×h×w paintings.
        net: A network from `load_transfer`. The default is the shipped `artistic`.
        match: From `match`, to colour each part by itself. Without it, the whole picture gets one mapping.
        style_area: The painting is scaled to this many pixels. By default, it is read at its own size.
        within: A mask of the part of the photo that must come out like the painting. A match has its own.
    """
    jobs = _create_validated_jobs(content, style, within, match)
    colouriser = Colouriser(settings, net, TransferTuning(), on_step)
    return concatenate_batch([colouriser.transfer_colours(job, style_area) for job in jobs])


@accept_settings(TransferSettings, coarse_side="max_side")
@disable_grad_and_autocast()
def coarse_transfer(
    content: Tensor,
    style: Styles,
    *,
    settings: TransferSettings,
    net: TransferNet | None = None,
    match: Matches = None,
    within: Tensor | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """`transfer` at the coarse size, so that a large photo looks like a small one.

    Args:
        content, style, net, match, within: As for `transfer`.
    """
    jobs = _create_validated_jobs(content, style, within, match)
    colouriser = Colouriser(settings, net, TransferTuning(), on_step)
    return concatenate_batch([colouriser.transfer_coarse_colours(job) for job in jobs])


def _create_validated_jobs(content: Tensor, style: Styles, within: Tensor | None, match: Matches) -> list[ImageJob]:
    content = validate_image("photo", content)
    jobs = create_jobs(content, style, Masks(within=within).validate_for_image(content), match=match)
    for job in jobs:
        if job.match:
            job.match.validate_inputs(job.content, job.style)
    return jobs
