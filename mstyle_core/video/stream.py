"""Painting a stream of frames."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from torch import Tensor

from ..models.dino import DinoSource, get_default_dino
from ..models.transfer_net import TransferNet
from ..ops.checks import check_frames, validate_image
from ..pipeline import Pipeline
from ..settings import STILL_IMAGE_SETTINGS, PipelineSettings, accept_settings
from ..style import Style, convert_to_style
from .masks import VideoMasks


@accept_settings(PipelineSettings, without=STILL_IMAGE_SETTINGS)
def paint_video(
    frames: Iterable[Tensor],
    style: Style | Tensor,
    *,
    settings: PipelineSettings,
    net: TransferNet | None = None,
    subject: Tensor | None = None,
    protect: Tensor | None = None,
    keep: Tensor | None = None,
    detail: Tensor | None = None,
    alpha: Tensor | None = None,
    dino: DinoSource = get_default_dino,
    on_step: Callable[[], None] = lambda: None,
) -> Iterator[Tensor]:
    """Yield a 1×3×H×W output for each frame, in constant memory. Up to 12 frames are read ahead.

    The first frame of a shot equals the result of `paint`.

    Args:
        frames: A B×3×H×W batch, or an iterable of batches.
        style: A Style, or style images to blend.
        net, subject, protect, keep, detail, alpha, dino: As for `paint`. A mask's batch size is 1 or the frame count.
    """
    from .spans import analyse_frames, paint_spans  # here, so that only painting a video needs OpenCV

    style, masks = convert_to_style(style), VideoMasks(subject, protect, keep, detail, alpha)
    if settings.changes_nothing:
        yield from (image.clamp(0, 1) for image in _split_frames(frames))
        return
    pipeline = Pipeline(settings, net, on_step, cache(dino))  # DINOv2 is used for all key frames or for none
    for span in paint_spans(analyse_frames(enumerate(_split_frames(frames)), masks, pipeline), pipeline, style):
        yield from (output.to(span.device) for output in span.outputs)


def _split_frames(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    check_frames(len(frames) if isinstance(frames, Tensor) else 0)
    for batch in [frames] if isinstance(frames, Tensor) else frames:
        yield from (validate_image("frame", frame) for frame in batch.split(1))
