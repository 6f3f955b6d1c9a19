"""The Redraw stage: cropping, painting, tone matching and compositing."""

from collections import defaultdict

import torch
from torch import Tensor

from ...errors import InputError, ModelError, emit_notice
from ...ops.checks import validate_image, validate_mask, zip_batches
from ...ops.filters import gaussian_blur
from ...ops.resizing import Size, get_size, resize_bicubic, resize_mask, scale_size
from ...ops.torch_state import create_generator, disable_grad_and_autocast
from ...settings import RedrawSettings, accept_settings
from .painter import Painter, Window, cut
from .plan import CONTEXT_MARGIN, CROP_SIDE_MULTIPLE, Box, plan_crops

TONE_SIGMA = 16.0


@accept_settings(RedrawSettings)
@disable_grad_and_autocast()
def redraw(
    image: Tensor, band: Tensor, *, settings: RedrawSettings, painter: Painter, protect: Tensor | None = None
) -> Tensor:
    """Return `image` redrawn under `band`. Where `band` is 0 or `protect` is 1, the result is bit-identical.

    Args:
        image: B×3×H×W stylised images.
        band: A mask of the redraw strength, such as `edge_band` returns.
        painter: Redraws crops; see `load_painter`.
        protect: A mask of the pixels that are never redrawn.
    """
    batches = zip_batches(
        pictures=validate_image("picture", image),
        bands=validate_mask("band", band, image),
        protect_masks=validate_mask("protect mask", protect, image),
    )
    results = []
    for index, (source, mask, protect_mask) in enumerate(batches):
        size = get_size(source)
        mask = resize_mask(mask.to(source), size)
        if protect_mask is not None:
            mask = mask * (1 - resize_mask(protect_mask.to(source), size)).clamp(min=0)
        if not mask.any():
            emit_notice("Nothing was redrawn, because the band is empty or all of it is protected. Check those masks.")
        working_size = compute_working_size(size, settings.resolution)
        boxes = plan_crops(
            resize_mask(mask, working_size)[0, 0].cpu().numpy() > 0,
            settings.tile // CROP_SIDE_MULTIPLE * CROP_SIDE_MULTIPLE,
        )
        difference = _compute_redraw_difference(
            source, mask, [Window(index, box, working_size) for box in boxes], working_size, painter, settings.seed
        )
        # Only the difference is upsampled, so the band keeps the same high frequencies as its surroundings.
        results.append(
            torch.where(mask > 0, source.addcmul(resize_bicubic(difference, size), mask).clamp_(0, 1), source)
        )
    return torch.cat(results)


def compute_working_size(size: Size, resolution: int = RedrawSettings.resolution) -> Size:
    return scale_size(size, min(max(max(size), resolution // 2), resolution) / max(size))


def _compute_redraw_difference(
    image: Tensor, mask: Tensor, windows: list[Window], working_size: Size, painter: Painter, seed: int
) -> Tensor:
    """Return the painter's output minus its input, blended over `windows`, as 1×3×h×w at `working_size`."""
    weighted_sum, weights = image.new_zeros(1, 3, *working_size), image.new_zeros(1, 1, *working_size)
    image, mask = resize_bicubic(image, working_size), resize_mask(mask, working_size)
    seeds = dict(
        zip(windows, torch.randint(2**62, (len(windows),), generator=create_generator(seed)).tolist(), strict=True)
    )
    windows_by_size = defaultdict(list)
    for window in windows:
        windows_by_size[window.box.size].append(window)
    for group in windows_by_size.values():
        crops, masks = cut(image, group), cut(mask, group, smooth=True)
        painted = _validate_painter_output(
            painter(crops.clone(), masks.clone(), group, [seeds[w] for w in group]), crops
        )
        for (_, box, _), difference in zip(group, _remove_low_frequencies(painted - crops, masks), strict=True):
            region = ..., slice(box.top, box.bottom), slice(box.left, box.right)
            weight = _compute_blend_weights(box, working_size).to(image)
            weighted_sum[region] += difference[:, : weight.shape[0], : weight.shape[1]] * weight
            weights[region] += weight
    return weighted_sum / weights.clamp(min=1e-12)


def _validate_painter_output(painted: Tensor, crops: Tensor) -> Tensor:
    if painted.shape != crops.shape:
        raise InputError(f"The painter returned shape {tuple(painted.shape)} for crops of shape {tuple(crops.shape)}.")
    if not painted.isfinite().all():
        raise ModelError(
            "The redraw gave NaN pixels, as half precision can. Start ComfyUI with --fp32-vae and --fp32-unet. "
            "Outside it, set the precision to float32."
        )
    return painted.to(crops)


def _remove_low_frequencies(difference: Tensor, masks: Tensor) -> Tensor:
    """Return `difference` without its low frequencies under `masks`, such as a VAE's colour drift."""
    weights = masks + 1e-4
    return difference - gaussian_blur(difference * weights, TONE_SIGMA) / gaussian_blur(weights, TONE_SIGMA)


def _compute_blend_weights(box: Box, working_size: Size) -> Tensor:
    """Return h×w weights for `box` clipped to the image, which fall to 0 at sides that are not on the image border."""

    def compute_ramp(start: int, end: int, limit: int) -> Tensor:
        positions = torch.arange(start, min(end, limit)) + 0.5
        rise, fall = positions - start + (start == 0) * limit, end - positions + (end >= limit) * limit
        return (torch.minimum(rise, fall) / min(2 * CONTEXT_MARGIN, limit)).clamp(max=1)

    return compute_ramp(box.top, box.bottom, working_size[0])[:, None] * compute_ramp(
        box.left, box.right, working_size[1]
    )
