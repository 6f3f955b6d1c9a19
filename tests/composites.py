"""Synthetic composites of a subject with hair over a background, with ground-truth alpha."""

import numpy as np
import torch
from PIL import Image, ImageDraw

from mstyle_core.ops.resizing import get_size, resize_bicubic

OVERSAMPLING = 4


def draw_hair_alpha(size, seed=0):
    """Return the 1×1×H×W alpha of a disc with 500 curved strands on its boundary."""
    generator, (height, width) = np.random.default_rng(seed), (OVERSAMPLING * side for side in size)
    draw = ImageDraw.Draw(canvas := Image.new("L", (width, height)))
    centre, radius = np.array([width, height]) / 2, 0.28 * min(height, width)
    draw.circle(tuple(centre), radius, fill=255)
    for angle in generator.uniform(0, 2 * np.pi, 500):
        headings = angle + np.cumsum(np.r_[0, generator.normal(0, 0.35, 11)])
        steps = np.r_[0.98, np.full(11, generator.uniform(0.005, 0.03))] * radius
        path = centre + np.cumsum(steps[:, None] * np.c_[np.cos(headings), np.sin(headings)], 0)
        draw.line(path.flatten().tolist(), fill=255, width=int(radius * generator.uniform(0.005, 0.015)) + 1)
    return torch.from_numpy(np.array(canvas.reduce(OVERSAMPLING)))[None, None] / 255


def composite(foreground, background, seed=0):
    """Return the composite image, its alpha and the foreground, all at the size of `background`."""
    alpha, foreground = (
        draw_hair_alpha(get_size(background), seed),
        resize_bicubic(foreground, get_size(background)).clamp(0, 1),
    )
    return background.lerp(foreground, alpha), alpha, foreground
