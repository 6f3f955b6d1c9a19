"""Benchmarks find_subject on images with ground-truth masks: NAME.jpg beside NAME.png."""

import sys
import time
from itertools import cycle
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from scipy import ndimage
from torch import Tensor

import mstyle_core as ms
from mstyle_core.io.directories import list_pictures
from mstyle_core.io.pictures import read_mask
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.resizing import get_size, resize_bicubic, resize_bilinear, scale_size
from mstyle_core.settings import SAM_MODEL, RedrawSettings
from mstyle_core.stages.redraw.plan import plan_crops
from mstyle_core.stages.redraw.stage import compute_working_size

app = typer.Typer(help=__doc__)
Dataset = Annotated[Path, typer.Argument(metavar="FOLDER")]
Sam = Annotated[str, typer.Option(help="A SAM file or name.")]


def list_test_images(directory: Path) -> list[Path]:
    """Return every second image by name. The constants were tuned on the others."""
    return sorted(directory.glob("*.jpg"))[1::2]


def compute_iou(actual: Tensor, expected: Tensor) -> float:
    return float(((actual > 0.5) & (expected > 0.5)).sum() / ((actual > 0.5) | (expected > 0.5)).sum())


def compute_boundary_f(actual: Tensor, expected: Tensor, tolerance: float) -> float:
    """Return the harmonic mean of the fractions of each outline within `tolerance` pixels of the other."""
    edges = [
        mask & ~ndimage.binary_erosion(mask, border_value=1)
        for mask in (x[0, 0].numpy() > 0.5 for x in (actual, expected))
    ]
    if not all(edge.any() for edge in edges):
        return 0
    precision, recall = ((ndimage.distance_transform_edt(~y)[x] <= tolerance).mean() for x, y in (edges, edges[::-1]))
    return float(2 * precision * recall / max(precision + recall, 1e-9))


@app.command()
def accuracy(directory: Dataset, sam: Sam = SAM_MODEL, count: int = 100) -> None:
    """Print the IoU and the time without a prompt."""
    segmenter, scores, times = ms.load_sam(sam), [], []
    for path in list_test_images(directory)[:count]:
        image, start = ms.read_picture(path).image, time.perf_counter()
        mask = ms.find_subject(image, sam=segmenter)
        times.append(time.perf_counter() - start)
        scores.append(compute_iou(mask, read_mask(path.with_suffix(".png"))))
        print(f"{path.name} {scores[-1]:.3f}", flush=True)
    print(f"mean IoU {np.mean(scores):.3f}, {np.mean(np.less(scores, 0.5)):.0%} under 0.5, {np.median(times):.1f} s")


@app.command()
def clicks(directory: Dataset, sam: Sam = SAM_MODEL, count: int = 50) -> None:
    """Print the IoU between the mask from one random include point and its connected component of the true mask."""
    segmenter, scores, generator = ms.load_sam(sam), [], np.random.default_rng(0)
    for path in list_test_images(directory)[:count]:
        image, true_mask = ms.read_picture(path).image, read_mask(path.with_suffix(".png"))[0, 0].numpy() > 0.5
        components = ndimage.label(true_mask)[0]
        for y, x in generator.choice(np.argwhere(ndimage.binary_erosion(true_mask, iterations=4)), 2):
            mask = ms.find_subject(image, sam=segmenter, include=[(float(x), float(y))])
            scores.append(compute_iou(mask[0, 0], torch.from_numpy(components == components[y, x])))
    print(f"mean IoU {np.mean(scores):.3f}, {np.mean(np.less(scores, 0.5)):.0%} under 0.5")


def create_composite(path: Path, background: Path) -> tuple[Tensor, Tensor]:
    """Return the upscaled subject over `background`, 3840 pixels long, and its smoothed mask."""
    image = ms.read_picture(path).image
    size = scale_size(get_size(image), 3840 / max(get_size(image)))
    # The high threshold erodes the mask, which excludes the original background.
    mask = (resize_bicubic(gaussian_blur(read_mask(path.with_suffix(".png")), 1.5), size) > 0.8).float()
    return resize_bicubic(ms.read_picture(background).image, size).lerp(
        resize_bicubic(image, size), gaussian_blur(mask, 0.7)
    ).clamp(0, 1), mask


@app.command()
def boundary(directory: Dataset, backgrounds: Path, sam: Sam = SAM_MODEL, count: int = 12) -> None:
    """Print the boundary F-score at 4K. A box selects the object, since the backgrounds contain subjects too."""
    segmenter, rows = ms.load_sam(sam), []
    for path, background in zip(list_test_images(directory)[:count], cycle(list_pictures(backgrounds))):
        image, true_mask = create_composite(path, background)
        coordinates = true_mask[0, 0].nonzero().flip(1)
        left, top, right, bottom = torch.cat([coordinates.amin(0), coordinates.amax(0)]).tolist()
        mask = ms.find_subject(image, sam=segmenter, box=(left, top, right, bottom))
        rows.append(
            (
                compute_iou(mask, true_mask),
                compute_boundary_f(mask, true_mask, 2),
                compute_boundary_f(mask, true_mask, 6),
            )
        )
    print("IoU {:.3f}, boundary F {:.3f} within 2 px, {:.3f} within 6 px".format(*np.mean(rows, 0)))


@app.command()
def hair(directory: Dataset, grounds: Path, sam: Sam = SAM_MODEL, count: int = 12) -> None:
    """Print the matte's error on synthetic strands, as a fraction of the error of the best mask without strands."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import composites

    segmenter, error_ratios = ms.load_sam(sam), []
    for seed, (path, background) in enumerate(
        zip(list_test_images(directory)[:count], list_pictures(grounds), strict=False)
    ):
        subject = ms.read_picture(path).image
        y, x = divmod(int(gaussian_blur(read_mask(path.with_suffix(".png")), 20).argmax()), subject.shape[3])
        texture = subject[..., max(y - 20, 0) : y + 20, max(x - 20, 0) : x + 20]
        image, true_mask, _ = composites.composite(texture, ms.read_picture(background).image, seed)
        smooth_mask = (gaussian_blur(true_mask, 4) > 0.5).float()
        matte = ms.find_subject(image, sam=segmenter, rough=smooth_mask)
        error_ratios.append(float((matte - true_mask).abs().sum() / (smooth_mask - true_mask).abs().sum()))
    print(f"median {np.median(error_ratios):.2f}, from {min(error_ratios):.2f} to {max(error_ratios):.2f}")


@app.command()
def crops(directory: Dataset) -> None:
    """Print the area that the redraw samples at 2048 px, as a fraction of the frame at the same working resolution."""
    rows = []
    for path in sorted(directory.glob("*.png")):
        mask = read_mask(path)
        size = scale_size(get_size(mask), 2048 / max(get_size(mask)))
        band = resize_bilinear(ms.edge_band(resize_bilinear(mask, size)), compute_working_size(size))[0, 0].numpy() > 0
        sampled_area, full_area = (
            sum(box.area for box in plan_crops(region, RedrawSettings.tile)) for region in (band, band | True)
        )
        rows.append((band.mean(), sampled_area / band.size, sampled_area / full_area))
    print("band {:.1%} of the frame; crops {:.1%} of it, and {:.1%} of a tiled whole".format(*np.mean(rows, 0)))


if __name__ == "__main__":
    app()
