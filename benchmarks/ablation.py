"""Paints image pairs with changed tuning values, and reports each variant's scores and its distance from the default.

A variant is a space-separated list of FIELD=VALUE, where FIELD is a path into `pipeline.Tuning`.
"""

import argparse
import ast
import csv
import hashlib
import runpy
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

import mstyle_core as ms
from mstyle_core.job import ImageJob
from mstyle_core.models.dino import Encoder, PatchFeatures, load_dino
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.torch_state import disable_grad_and_autocast
from mstyle_core.pipeline import Pipeline, Tuning
from mstyle_core.settings import PipelineSettings
from mstyle_core.sheets import create_sheet

Pair = tuple[Tensor, Tensor]
Scorer = Callable[[list[Pair], list[Tensor]], dict[str, float]]

DEFAULT_VARIANT = "default"
DIFFERENCE_SIGMA = 4  # pixels; the positions of single strokes change with any value


def replace_field(tuning: Any, path: list[str], value: Any) -> Any:
    """Return a copy of the dataclass `tuning` with `value` at the nested field `path`."""
    name, *nested_path = path
    if name not in (names := [field.name for field in fields(tuning)]):
        raise SystemExit(f"{type(tuning).__name__} has no field {name!r}. Its fields are {', '.join(names)}.")
    return replace(tuning, **{name: replace_field(getattr(tuning, name), nested_path, value) if nested_path else value})


def parse_variant(variant: str) -> Tuning:
    tuning = Tuning()
    for assignment in [] if variant == DEFAULT_VARIANT else variant.split():
        path, _, value = assignment.partition("=")
        tuning = replace_field(tuning, path.split("."), ast.literal_eval(value))
    return tuning


def create_cached_encoder() -> Encoder:
    """Return DINOv2 with a cache, since all variants encode the same images."""
    dino, cache = load_dino(), dict[Any, PatchFeatures]()

    def encode(image: Tensor, patch_count: int) -> PatchFeatures:
        key = hashlib.sha256(image.contiguous().numpy()).digest(), patch_count
        if key not in cache:
            cache[key] = dino(image, patch_count)
        return cache[key]

    return encode


def score_with_critic(pairs: list[Pair], results: list[Tensor]) -> dict[str, float]:
    scores = [ms.score(result, *pair)[0] for pair, result in zip(pairs, results, strict=True)]
    return {name: fmean(getattr(x, name) for x in scores) for name in ("ssim", "cosine", "style_left")}


def load_scorer(script: Path | None) -> Scorer:
    if script is None:
        return score_with_critic
    sys.path.insert(0, str(script.parent))
    return runpy.run_path(str(script))["score"]


def read_pairs(table: Path, long_side: int) -> list[Pair]:
    with table.open(newline="") as file:
        rows = [[table.parent / name for name in row] for row in csv.reader(file, delimiter="\t") if row]
    return [(ms.read_picture(a, long_side=long_side).image, ms.read_picture(b).image) for a, b in rows]


@disable_grad_and_autocast()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a TSV file with a content path and a style path on each line")
    parser.add_argument("variants", nargs="+", help="such as brushwork.loss_weights.gram=0")
    parser.add_argument("--output", "-o", type=Path, required=True, help="a directory for one sheet of each pair")
    parser.add_argument("--long-side", type=int, default=416)
    parser.add_argument("--scorer", type=Path, help="a script that defines score(pairs, results)")
    arguments = parser.parse_args()

    tunings = {variant: parse_variant(variant) for variant in (DEFAULT_VARIANT, *arguments.variants)}
    pairs, scorer = read_pairs(arguments.pairs, arguments.long_side), load_scorer(arguments.scorer)
    jobs = [ImageJob(content=content, style=ms.Style.of(style)) for content, style in pairs]
    encoder, results = create_cached_encoder(), dict[str, list[Tensor]]()
    for variant, tuning in tunings.items():
        pipeline = Pipeline(PipelineSettings(), None, lambda: None, lambda _: encoder, tuning=tuning)
        results[variant] = images = list(map(pipeline.paint, jobs))
        differences = (a - b for a, b in zip(images, results[DEFAULT_VARIANT], strict=True))
        levels = torch.stack([255 * gaussian_blur(x, DIFFERENCE_SIGMA).abs().mean() for x in differences])
        figures = scorer(pairs, images) | {"mean_difference": levels.mean(), "max_difference": levels.max()}
        print(variant, *(f"{name} {value:.3f}" for name, value in figures.items()), sep="  ", flush=True)
    captions = [f"{index}: {variant.partition('=')[0].rpartition('.')[2]}" for index, variant in enumerate(results)]
    for index, row in enumerate(zip(*results.values(), strict=True)):
        ms.write_picture(arguments.output / f"{index:02}.png", create_sheet(row, captions, min(len(row), 4)))


if __name__ == "__main__":
    main()
