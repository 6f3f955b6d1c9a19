"""Visualisation of a Match."""

import torch
from torch import Tensor

from ...ops.checks import validate_image
from ...ops.filters import compute_luma
from ...ops.resizing import get_size, resize_bilinear, scale_size
from ...style import Style, convert_to_style
from ...style.match import Match

PANEL_HEIGHT = 384
MAX_PANEL_WIDTH = 1024


def match_picture(photo: Tensor, style: Style | Tensor, match: Match) -> Tensor:
    """Return the 1×3×H×W `photo` beside the highest-weighted style image, with matched segments in the same tint.

    Skin and hair are not tinted, and each face is outlined. Unused regions of the style image are grey.
    """
    style = convert_to_style(style)
    match.validate_inputs(validate_image("photo", photo)[:1], style)
    main_index = max(range(len(style.sampled)), key=lambda index: style.sampled[index].weight)
    content_panel, style_panel = _resize_to_panel(photo[:1]), _resize_to_panel(style.sampled[main_index].image)
    targets, usage = (
        match.correspondence.target_weights[main_index],
        match.correspondence.compute_target_usage(match.segments)[main_index],
    )
    chroma = _create_colour_wheel(targets)
    segment_chroma = (targets * chroma).sum((2, 3))
    segment_chroma = segment_chroma / segment_chroma.norm(dim=1, keepdim=True).clamp(min=0.2)
    tinted = _tint_image(content_panel, torch.einsum("bkhw,kc->bchw", match.segments, segment_chroma))
    if people := match.scene.people:
        tinted.lerp_(content_panel, resize_bilinear(people.figure, get_size(content_panel)))
        for box in people.boxes:
            face_crop = box.scale_about_centre(1.1).crop_image(tinted)
            face_crop[..., [0, -1], :] = face_crop[..., [0, -1]] = 1
    return torch.cat([tinted, _tint_image(style_panel, chroma * (usage / usage.mean()).clamp(max=1))], 3)


def _resize_to_panel(image: Tensor) -> Tensor:
    width = scale_size(get_size(image), PANEL_HEIGHT / image.shape[2])[1]
    return resize_bilinear(image, (PANEL_HEIGHT, min(width, MAX_PANEL_WIDTH))).cpu()


def _create_colour_wheel(reference: Tensor) -> Tensor:
    """Return a 1×3×h×w colour wheel about the centre of `reference`, as differences from grey."""
    y, x = (torch.linspace(-1, 1, side) for side in get_size(reference))
    return (torch.atan2(y[:, None], x) + torch.arange(3).view(1, 3, 1, 1) * 2 * torch.pi / 3).cos() * (2 / 3) ** 0.5


def _tint_image(image: Tensor, chroma: Tensor) -> Tensor:
    return (0.2 + 0.65 * compute_luma(image) + 0.3 * resize_bilinear(chroma, get_size(image))).clamp(0, 1)
