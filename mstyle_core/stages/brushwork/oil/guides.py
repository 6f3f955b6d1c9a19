"""The target image that strokes are fitted to, and the maps that say which brush each region gets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ....ops.filters import apply_ramp, compute_magnitude, gaussian_blur, interpolate_limits, scale_chroma
from ....ops.resizing import Size, get_size, resize_bicubic, resize_bilinear, scale_size
from ....scene import Scene
from ....scene.box import Box
from ....settings import BrushSettings
from ..edges import MAP_SCALE, detect_accents, measure_contrast, measure_long_edges
from ..levels import compute_nominal_side
from ..strokes.stroke_set import CANVAS_SIDE, CanvasSize
from ..strokes.tracer import compute_double_angle_gradients
from ..weight_maps import LossWeightMaps
from .beard import detect_beard
from .brush import Brush
from .tuning import OilTuning

FACE_MARGIN = 1.5  # the box that a face's finest strokes are planned in, relative to the face


@dataclass(frozen=True, kw_only=True, eq=False)
class Guides:
    """Each map is 1×1×h×w and covers the whole canvas."""

    canvas_size: CanvasSize
    image: Tensor  # the coloured content, at its own size
    matched: Tensor  # the result of feature matching
    colour_step_size: Tensor
    mark_weight: Tensor  # from 0, where the detail is the content's, to 1, where it is the matched image's
    form_weight: Tensor  # the same for the low frequencies
    chroma_weight: Tensor  # of the style's chroma in both, and in the strokes; hair keeps its own hue
    detail_gain: Tensor  # of the content's detail
    importance: Tensor
    edges: Tensor  # the content's long edges, and the outline of the caller's subject
    skin: Tensor  # without eyes and mouths
    features: Tensor  # eyes, mouths, small heads and the detail mask, where a stroke may be a dot
    face_width: Tensor  # of the nearest face, in canvas units
    mark_width: Tensor  # of the strokes that cover each region
    min_width: Tensor
    form_constraint: Tensor  # from 0, where strokes take the style's shape, to 1, where they follow the content's
    face_boxes: tuple[Box, ...]
    tuning: OilTuning

    @classmethod
    def from_scene(
        cls,
        image: Tensor,
        matched: Tensor,
        scene: Scene,
        maps: LossWeightMaps,
        brush: Brush,
        settings: BrushSettings,
        tuning: OilTuning,
    ) -> "Guides":
        unit = CANVAS_SIDE / compute_nominal_side(get_size(image))
        canvas_size = unit * image.shape[2], unit * image.shape[3]
        size = get_size(brush.impasto)
        regions, detail = maps.regions.resize_maps(size, image), resize_bilinear(maps.detail, size)
        constraint, stroke_size = min(2 * (1 - settings.abstraction), 1), settings.stroke_size
        small = resize_bicubic(image, size)
        # The colour mapping may have weakened an edge, so the content's count too.
        content_luma = resize_bicubic(scene.luminance, size).to(image)
        edges = constraint * measure_long_edges(small).maximum(measure_long_edges(content_luma))
        contrast = measure_contrast(small)
        body_detail = constraint * regions.body * apply_ramp(contrast, *tuning.body_detail_range)
        accents = constraint * detect_accents(contrast) * (1 - regions.figure)
        edges = edges.maximum(maps.compute_outline(size, image))
        boxes = scene.people.boxes if scene.people else ()
        face_width = _compute_face_widths(boxes, canvas_size, size).to(image)
        heads = (regions.heads * constraint).maximum(regions.faces)
        features = regions.features if boxes else torch.zeros_like(heads)
        beard = detect_beard(small, regions.skin * regions.faces, tuning) * (1 - features)

        # Each region lowers the logarithm of the minimum width, so the brush changes gradually between regions.
        log_width = (tuning.background_brush_fraction * brush.mark_width).log()
        face_scale = face_width * stroke_size**0.5
        for weight, width in (
            (body_detail, tuning.body_brush * stroke_size),
            (edges.maximum(accents), tuning.edge_brush * stroke_size),
            (heads * (1 - regions.faces), tuning.head_brush * stroke_size),
        ):
            log_width -= weight * (log_width - log_width.new_tensor(width).log()).clamp(min=0)
        skin_width = tuning.skin_brush_fraction * face_scale
        log_width = log_width.lerp(skin_width.log(), regions.faces)
        log_width = log_width.lerp(skin_width.clamp(min=0.7 * tuning.body_brush).log(), regions.skin - regions.faces)
        log_width = log_width.lerp((tuning.beard_brush_fraction * face_scale).log(), beard)
        log_width = log_width.lerp((tuning.feature_brush_fraction * face_scale).log(), features)
        log_width -= detail * (log_width - log_width.new_tensor(tuning.detail_brush).log()).clamp(min=0)
        face_marks = (
            interpolate_limits(tuning.face_mark_limits, brush.impasto)
            * face_scale
            * (brush.typical_width / stroke_size / 10) ** 0.5
        )
        mark_weight = 1 - tuning.edge_mark_discount * edges.maximum(accents)
        mark_weight *= 1 - tuning.skin_mark_discount * regions.skin
        mark_weight *= (1 - tuning.body_mark_discount * constraint * regions.body) * (
            1 - tuning.head_mark_discount * heads.maximum(detail)
        )
        mark_weight *= 1 - tuning.hair_mark_discount * regions.figure
        hair = (regions.figure - regions.skin).clamp(min=0).maximum(beard) if boxes else torch.zeros_like(heads)
        skin = regions.skin * regions.figure * (1 - features) * (1 - beard)
        fine_parts = features.maximum(detail).maximum(beard).maximum(heads * (1 - regions.faces))
        colour_step_size = (1 - (tuning.edge_colour_discount * edges).maximum(tuning.accent_discount * accents)) * (
            1 - tuning.feature_colour_discount * fine_parts
        )
        colour_step_size *= 1 - tuning.body_colour_discount * constraint * regions.body * (1 - skin)
        colour_step_size *= interpolate_limits(tuning.colour_step_limits, brush.impasto)
        colour_step_size *= 1 - tuning.hair_colour_discount * hair
        form_discounts = [
            tuning.feature_form_discount * features,
            tuning.hair_form_discount * hair,
            tuning.body_form_discount * constraint * regions.body * (1 - regions.skin),
            tuning.accent_discount * accents,
            tuning.edge_form_discount * gaussian_blur(edges, 2),
        ]
        return cls(
            canvas_size=canvas_size,
            image=image,
            matched=matched,
            mark_weight=mark_weight * (1 - features),
            colour_step_size=colour_step_size,
            chroma_weight=1 - tuning.hair_chroma_discount * hair,
            form_weight=1 - torch.stack(form_discounts).amax(0),
            detail_gain=1
            + tuning.hair_detail_gain * hair
            + tuning.feature_detail_gain * features * (1 - apply_ramp(face_width, *tuning.small_face_range)),
            importance=torch.stack([0.6 * regions.body, 0.7 * edges, 0.7 * accents, heads, regions.skin, detail]).amax(
                0
            ),
            form_constraint=torch.stack([0.5 * body_detail, edges, accents, heads, regions.figure, detail]).amax(0),
            edges=edges,
            skin=skin,
            features=fine_parts,
            face_width=face_width,
            mark_width=brush.mark_width.lerp(face_marks, regions.faces),
            min_width=log_width.exp().clamp(min=tuning.min_brush),
            face_boxes=tuple(box.scale_about_centre(FACE_MARGIN) for box in boxes),
            tuning=tuning,
        )

    def compute_target(self, box: Box, size: Size, pixel_size: float) -> Tensor:
        """Return the 1×3×h×w target in `box` at `size`, where a pixel is `pixel_size` canvas units."""
        tuning = self.tuning
        image, matched = (resample_box(x, box, size) for x in (self.image, self.matched))
        maps = self.mark_weight, self.form_weight, self.chroma_weight, self.detail_gain, self.skin
        mark_weight, form_weight, chroma_weight, detail_gain, skin = (resample_box(x, box, size) for x in maps)
        matched = image + scale_chroma(matched - image, chroma_weight)
        if self.face_boxes:
            face_width = float((self.face_width * self.skin).sum() / (self.skin.sum() + 1e-6))
            sigma = max(tuning.skin_smoothing * face_width / pixel_size, 0.5)
            image = image.lerp(_remove_blemishes(image, sigma, tuning.blemish_contrast), skin)
        image_low, matched_low = (gaussian_blur(x, tuning.mark_sigma / pixel_size) for x in (image, matched))
        detail = (detail_gain * (image - image_low)).lerp(tuning.mark_gain * (matched - matched_low), mark_weight)
        form_change = matched_low - image_low
        form_change /= (1 + (compute_magnitude(form_change) / tuning.max_form_change).square()).sqrt()
        return image_low.addcmul(form_change, form_weight).add_(detail).clamp_(0, 1)


def compute_map_size(size: Size) -> Size:
    """Return the size of the maps for an image of `size`."""
    return scale_size(size, MAP_SCALE * CANVAS_SIDE / compute_nominal_side(size))


def resample_box(image: Tensor, box: Box, size: Size) -> Tensor:
    """Return the part of `image` in `box` at `size`, registered to a fraction of a pixel."""
    if box.width == box.height == 1:
        return resize_bilinear(image, size) if image.shape[1] == 1 else resize_bicubic(image, size)
    if image.shape[3] * box.width > 1.5 * size[1]:
        image = resize_bilinear(image, scale_size(get_size(image), size[1] / (image.shape[3] * box.width)))
    y, x = (
        2 * (centre + extent * ((torch.arange(side, device=image.device) + 0.5) / side - 0.5)) - 1
        for side, centre, extent in zip(size, (box.y, box.x), (box.height, box.width), strict=True)
    )
    grid = torch.stack(torch.broadcast_tensors(x, y[:, None]), -1)[None]
    return torch.nn.functional.grid_sample(image, grid, padding_mode="reflection", align_corners=False)


def _compute_face_widths(boxes: tuple[Box, ...], canvas_size: CanvasSize, size: Size) -> Tensor:
    """Return the width of the nearest face at each pixel, as 1×1×h×w on the CPU."""
    if not boxes:
        return torch.ones(1, 1, *size)
    x, y, width, height = torch.tensor(boxes).T[..., None, None]
    rows, columns = ((torch.arange(side) + 0.5) / side for side in size)
    distances = ((columns - x) / width).square() + ((rows[:, None] - y) / height).square()
    return (width.flatten() * canvas_size[1])[distances.min(0).indices][None, None]


def _remove_blemishes(image: Tensor, sigma: float, contrast: float) -> Tensor:
    """Return `image` without the detail finer than `sigma` pixels, except for lines of more than `contrast`."""
    smooth = gaussian_blur(image, sigma)
    field = compute_double_angle_gradients(image.mean(1, keepdim=True), 0.5 * sigma)[:, :, 0]
    coherent = compute_magnitude(gaussian_blur(field, sigma)).sqrt()
    return smooth.lerp(image, apply_ramp(coherent * 2 * sigma, 0.5 * contrast, 1.5 * contrast))
