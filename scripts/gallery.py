"""Generates the README's gallery, the example clip and the workflows' thumbnails from the example images."""

from pathlib import Path

import av
import torch
from torch import Tensor

import mstyle_core as ms
from mstyle_core.ops.resizing import get_size, limit_size, resize_bicubic

ROOT = Path(__file__).parents[1]
CONTENT_NAMES = ("astronaut", "cat", "mont-saint-michel")
STYLE_NAMES = ("mona-lisa", "starry-night", "great-wave", "lion")
CELL_SIZE = (320, 480)


def read_example(name: str) -> Tensor:
    return ms.read_picture(ROOT / "example_pictures" / f"{name}.jpg").image


def crop_to_cell(image: Tensor) -> Tensor:
    """Return `image` cropped near its top, where a head usually is, and resized to `CELL_SIZE`."""
    height = min(image.shape[2], round(image.shape[3] * CELL_SIZE[0] / CELL_SIZE[1]))
    return resize_bicubic(image.narrow(2, (image.shape[2] - height) // 12, height), CELL_SIZE)


def concatenate_slices(*images: Tensor) -> Tensor:
    """Return an image made of one vertical slice of each of `images`."""
    return torch.cat([image.tensor_split(len(images), 3)[index] for index, image in enumerate(images)], 3)


def write_clip(content: Tensor) -> Tensor:
    """Write a slow pan across `content` as the example clip, and return its T×3×H×W frames."""
    frames = torch.cat(
        [
            content[..., 30 + index : 30 + index + CELL_SIZE[0], 4 * index : 4 * index + CELL_SIZE[1]]
            for index in range(24)
        ]
    )
    with av.open(str(ROOT / "example_pictures" / "coffee-pan.mp4"), "w") as file:
        stream = file.add_stream("libx264", 12, width=CELL_SIZE[1], height=CELL_SIZE[0])
        for frame in (frames * 255).round().byte().permute(0, 2, 3, 1).contiguous():
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame.numpy(), "rgb24")))
        file.mux(stream.encode(None))
    return frames


def main() -> None:
    styles = list(map(read_example, STYLE_NAMES))
    rows = [[torch.ones(1, 3, *CELL_SIZE), *styles]]
    rows += [[content, *(ms.paint(content, style) for style in styles)] for content in map(read_example, CONTENT_NAMES)]
    ms.write_picture(
        ROOT / "docs" / "gallery.jpg", torch.cat([torch.cat(list(map(crop_to_cell, row)), 3) for row in rows], 2)
    )

    night, church, cafe = map(read_example, ("starry-night", "church-at-auvers", "night-cafe"))
    portrait, coffee, cat = map(read_example, ("astronaut", "coffee", "cat"))
    subject, painted = ms.find_subject(portrait), ms.paint(portrait, night)
    frames = list(ms.paint_video(write_clip(coffee), church))
    thumbnails = {
        "quick": torch.where(torch.arange(portrait.shape[3]) < 225, portrait, painted),
        "two_stage": ms.paint(portrait, styles[0], subject=subject).lerp(torch.ones(()), 0.6 * ms.edge_band(subject)),
        "regions": ms.paint(portrait, church, subject=subject, background=night),
        "blend": concatenate_slices(*(ms.paint(cat, style) for style in (night, ms.blend([night, cafe]), cafe))),
        "video": torch.cat([torch.cat(frames[index : index + 12 : 6], 3) for index in (0, 12)], 2),
        "score": concatenate_slices(painted, ms.similarity_map(painted, portrait)),
        "portrait_painting_style_transfer": concatenate_slices(portrait, ms.paint(portrait, styles[0])),
        "print_painting_style_transfer": ms.paint(read_example("mont-saint-michel"), night, enlarge_to=1536),
    }
    for name, image in thumbnails.items():
        ms.write_picture(ROOT / "workflows" / f"{name}.jpg", resize_bicubic(image, limit_size(get_size(image), 512)))


if __name__ == "__main__":
    main()
