"""The surface inside each stroke: the finest detail of a part of the style that has about the stroke's colour."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.filters import compute_luma, compute_magnitude
from ....style import Style
from ..atlas import get_atlas
from ..levels import WORKING_SIDE, quantise_style_scale
from ..strokes.rasteriser import Fragments
from ..strokes.stroke_set import CANVAS_SIDE, NOISE_ROW_COUNT, StrokeSet
from .brush import Brush
from .guides import Guides
from .tuning import OilTuning

STYLE_SCALE = 2.8  # of feature matching; about 1.15 pixels per canvas unit
CANDIDATE_COUNT = 12
LUMA_OFFSET = 0.15


class Surface(NamedTuple):
    detail: Tensor  # 1×3×H×W: the style's high frequencies
    transforms: Tensor  # N×2×3: from a stroke's (1, x, y) to `grid_sample` coordinates in `detail`
    gains: Tensor  # N×2: of the detail's colour, and of its intensity alone

    @classmethod
    def from_strokes(
        cls,
        strokes: StrokeSet,
        style: Style,
        guides: Guides,
        brush: Brush,
        generator: torch.Generator,
        tuning: OilTuning,
    ) -> "Surface":
        device = strokes.colours.device
        pixels_per_unit = quantise_style_scale(style, STYLE_SCALE) * WORKING_SIDE / CANVAS_SIDE
        atlas = get_atlas(style, STYLE_SCALE, round(tuning.surface_sigma * pixels_per_unit, 1), device)
        patches = atlas.patches
        maps = guides.skin, guides.features, guides.edges, guides.chroma_weight, brush.curviness
        skin, features, edges, chroma_weight, curviness = strokes.sample_maps(guides.canvas_size, *maps)
        candidates = strokes.select_noise(
            torch.randint(len(patches.centres), (NOISE_ROW_COUNT, CANDIDATE_COUNT), generator=generator)
        )
        # Strong detail is more often an object than paint, and would look like a scar on skin.
        base_cost, skin_cost = tuning.surface_energy_costs
        energy_costs = (base_cost + (skin_cost - base_cost) * skin) * patches.energies[candidates] / atlas.energy
        costs = (patches.colours[candidates] - strokes.colours[:, None]).norm(dim=2) + energy_costs
        indices = candidates.gather(1, costs.min(1, keepdim=True).indices)[:, 0]

        # A patch's angle is that of its gradient, so its marks run at a right angle to it.
        cos, sin = (pixels_per_unit * x for x in (-patches.angles[indices].sin(), patches.angles[indices].cos()))
        x, y = patches.centres[indices].unbind(1)
        height, width = atlas.pixels.shape[2:]
        stretch = (strokes.extents.diff() / tuning.max_surface_length).maximum(
            1 + (tuning.skin_surface_stretch - 1) * skin
        )[:, 0]
        rows = [
            torch.stack([x - width / 2, cos / stretch, -sin], 1) * (2 / width),
            torch.stack([y - height / 2, sin / stretch, cos], 1) * (2 / height),
        ]
        luma_ratio = (compute_luma(strokes.colours) + LUMA_OFFSET) / (
            compute_luma(patches.colours[indices]) + LUMA_OFFSET
        )
        gain = tuning.surface_gain * luma_ratio.sqrt() * (1 - tuning.feature_surface_discount * features)
        gain *= (1 - tuning.edge_surface_discount * edges) * (1 - tuning.long_stroke_surface_discount * curviness)
        skin_gain = (tuning.max_skin_surface / (atlas.energy * gain)).clamp(max=1)
        limit = tuning.surface_limit * atlas.energy
        detail = atlas.pixels / (1 + (compute_magnitude(atlas.pixels) / limit).square()).sqrt()
        return cls(
            detail,
            torch.stack(rows, 1),
            gain * torch.cat([(1 - skin) * chroma_weight, (1 - skin) * (1 - chroma_weight) + skin * skin_gain], 1),
        )

    def composite_fragments(self, fragments: Fragments) -> Tensor:
        """Return the T×3×P sum of the strokes' detail times their visible weights."""
        indices, x, y = fragments.batch.stroke_indices, fragments.along, fragments.across
        rows = (row.split(1, 2) for row in self.transforms[indices].unbind(2))
        grid = torch.stack([torch.addcmul(offset, a, x).addcmul_(b, y) for offset, a, b in rows], -1)
        samples = F.grid_sample(self.detail, grid.flatten(0, 1)[None], padding_mode="reflection", align_corners=False)
        colour, intensity = (self.gains[indices].mT @ samples.view(3, *x.shape).mul_(fragments.weights)).unbind(2)
        # Independent textures lose contrast where they are blended, unless the sum is divided by the weights' norm.
        norms = fragments.weights.square().sum(1, keepdim=True).clamp_(min=0.3).sqrt_()
        return (colour + intensity.mean(0)).transpose(0, 1) / norms
