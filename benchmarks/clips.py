"""Synthetic clips with known motion, and the warping error of a stylised clip."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# Per frame: the shift as a fraction of the width, the zoom, the rotation in degrees, and whether a disc occludes.
MOTIONS = {
    "pan": (0.0067, 1.0, 0.0, False),
    "zoom": (0.0, 1.012, 0.0, False),
    "rotation": (0.0, 1.0, 0.8, False),
    "occlusion": (0.003, 1.0, 0.0, True),
}


class Clip(NamedTuple):
    frames: Tensor  # T×3×H×W
    sources: Tensor  # (T-1)×H×W×2: each pixel's position in the previous frame, for grid_sample
    visible: Tensor  # (T-1)×1×H×W: whether the pixel was visible in the previous frame

    def compute_warping_error(self, frames: Tensor) -> float:
        """Return the mean absolute difference between each frame and the previous one, warped by the known motion.

        `frames` is T×3×H×W, and may be a prefix of the clip.
        """
        sources, visible = self.sources[: len(frames) - 1], self.visible[: len(frames) - 1]
        warped = F.grid_sample(frames[:-1], sources, "bicubic", "border", align_corners=False)
        return float((frames[1:] - warped).abs().mean(1, keepdim=True)[visible].mean())


def create_clip(image: Tensor, motion: str, frame_count: int, size: tuple[int, int]) -> Clip:
    shift, zoom, angle, has_occluder = MOTIONS[motion]
    half_extent = torch.tensor([1, size[0] / size[1]])  # half of the frame's width and height, in isotropic units
    positions = F.affine_grid(torch.eye(2, 3)[None], [1, 1, *size], align_corners=False)[0] * half_extent
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    transform, translation = torch.tensor([[cos, sin], [-sin, cos]]) / zoom, torch.tensor([2 * shift, shift * 0.6])
    image_half_extent = torch.tensor([1, image.shape[2] / image.shape[3]])
    crop_scale, disc_velocity = 0.7 * (image_half_extent / half_extent).min(), torch.tensor([0.035, 0.004])

    def sample_image(points: Tensor) -> Tensor:
        grid = (points * crop_scale / image_half_extent)[None]
        return F.grid_sample(image, grid, "bicubic", "reflection", align_corners=False).clamp(0, 1)

    def compute_disc_offsets(points: Tensor, frame_index: int) -> Tensor:
        return points - torch.tensor([-0.7, 0]) - frame_index * disc_velocity

    def is_inside_disc(points: Tensor, frame_index: int) -> Tensor:
        return (compute_disc_offsets(points, frame_index).norm(dim=2) < 0.22) & has_occluder

    frames, sources, visible, scene_positions = [], [], [], positions
    for frame_index in range(frame_count):
        disc_mask = is_inside_disc(positions, frame_index)
        frames.append(
            torch.where(
                disc_mask,
                sample_image(compute_disc_offsets(positions, frame_index)).flip(1),
                sample_image(scene_positions),
            )
        )
        source = torch.where(disc_mask[..., None], positions - disc_velocity, positions @ transform + translation)
        sources.append(source / half_extent)
        visible.append(
            ((source.abs() < half_extent).all(2) & (disc_mask == is_inside_disc(source, frame_index - 1)))[None]
        )
        scene_positions = scene_positions @ transform + translation
    return Clip(torch.cat(frames), torch.stack(sources[1:]), torch.stack(visible[1:]))
