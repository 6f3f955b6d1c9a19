"""Preview images: contact sheets and mask overlays."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from .io.pictures import convert_to_tensor
from .ops.checks import validate_image, validate_mask
from .ops.layers import flatten_alpha
from .ops.resizing import get_size, limit_size, resize_bicubic, resize_mask

CELL_SIDE = 768
MARGIN, CAPTION_HEIGHT = 8, 40
OVERLAY_COLOUR = (0.1, 0.1, 0.45)
OVERLAY_OPACITY = 0.7


def contact_sheet(pictures: Tensor, *, seed: int = 0, alpha: Tensor | None = None) -> Tensor:
    """Return a 1×3×H×W grid of the B×3×h×w `pictures`, captioned with their numbers and seeds, counted from `seed`."""
    thumbnails = resize_bicubic(validate_image("picture", pictures), limit_size(get_size(pictures), CELL_SIDE)).cpu()
    cells = flatten_alpha(thumbnails, validate_mask("alpha", alpha), background=1).split(1)
    captions = [f"No. {index + 1}    seed {seed + index}" for index in range(len(cells))]
    return create_sheet(cells, captions, math.ceil(math.sqrt(len(cells))))


def create_sheet(images: Sequence[Tensor], captions: Sequence[str], column_count: int) -> Tensor:
    """Return a 1×3×H×W grid of equally sized 1×3×h×w `images`, each above its caption."""
    cells = [_add_caption(image, caption) for image, caption in zip(images, captions, strict=True)]
    cells += [torch.ones_like(cells[0])] * (-len(cells) % column_count)
    return torch.cat(
        [torch.cat(cells[start : start + column_count], 3) for start in range(0, len(cells), column_count)], 2
    )


def highlight_mask(image: Tensor, mask: Tensor) -> Tensor:
    """Return `image` tinted with OVERLAY_COLOUR outside `mask`."""
    tinted = image.lerp(image.new_tensor(OVERLAY_COLOUR).view(1, 3, 1, 1), OVERLAY_OPACITY)
    return tinted.lerp_(image, resize_mask(mask.to(image), get_size(image)))


def _add_caption(image: Tensor, text: str) -> Tensor:
    padded = F.pad(image.cpu().nan_to_num().clamp(0, 1), (MARGIN, MARGIN, MARGIN, 0), value=1)
    strip = Image.new("RGB", (padded.shape[3], CAPTION_HEIGHT), "white")
    ImageDraw.Draw(strip).text((MARGIN, 6), text, "black", font_size=22)
    return torch.cat([padded, convert_to_tensor(strip)], 2)
