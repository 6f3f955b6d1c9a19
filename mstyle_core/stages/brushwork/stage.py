"""The stage itself, over batches."""

from collections.abc import Callable

from torch import Tensor

from ...job import Masks, create_jobs
from ...ops.checks import concatenate_batch, validate_image
from ...ops.edge_signatures import MIN_SIMILARITY_OF_STYLISED, validate_same_scene
from ...ops.memory import check_free_memory
from ...ops.prints import warn_if_aspect_ratio_differs
from ...ops.resizing import get_size
from ...ops.torch_state import disable_grad_and_autocast
from ...settings import BrushSettings, accept_settings
from ...style import Styles
from ...style.match import Matches
from .layers import Layer
from .memory import estimate_peak_bytes
from .tuning import BrushworkTuning


@accept_settings(BrushSettings, brushwork="amount")
@disable_grad_and_autocast()
def brushwork(
    image: Tensor,
    style: Styles,
    *,
    settings: BrushSettings,
    match: Matches = None,
    subject: Tensor | None = None,
    protect: Tensor | None = None,
    within: Tensor | None = None,
    keep: Tensor | None = None,
    detail: Tensor | None = None,
    photo: Tensor | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Redraws pictures in the painter's hand. Strokes keep their size relative to the picture.

    Args:
        image: B×3×H×W pictures that already have the painting's colours, or any pictures with `keep_colours`.
        style: A Style, a list with one for each picture, or B×3×h×w paintings.
        match: From `match`, to keep the subject and faces themselves, and give each part its kind of stroke.
        subject: A mask whose outline stays crisp.
        protect: A mask of what gets no strokes.
        within: A mask of the part that must come out like the painting.
        keep: A mask of what gets strokes in the photo's own colours.
        detail: A mask of what gets finer strokes and less abstraction.
        photo: The B×3×h×w photos that `keep`, `tone` and `colour` go back to. By default, the pictures themselves.
    """
    image = validate_image("picture", image)
    masks = Masks(subject=subject, protect=protect, keep=keep, detail=detail, within=within).validate_for_image(image)
    jobs = create_jobs(
        image if photo is None else validate_image("photo", photo), style, masks, match=match, coloured=image
    )
    check_free_memory(image.device, estimate_peak_bytes(get_size(image), settings, len(jobs)))
    warn_if_aspect_ratio_differs(get_size(image), settings)
    for job in jobs:
        if job.match:
            job.match.validate_inputs(job.get_coloured_image(), job.style, MIN_SIMILARITY_OF_STYLISED)
        if photo is not None:
            validate_same_scene("image", job.get_coloured_image(), job.content)
    layers = (Layer.from_job(job, settings, BrushworkTuning(), on_step) for job in jobs)
    return concatenate_batch([layer.render(settings, on_step) for layer in layers])
