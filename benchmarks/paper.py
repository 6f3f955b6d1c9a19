"""The paper's experiment: scores and times at 1024×512, for the network alone and with each stage added in turn."""

import csv
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Annotated

import torch
import typer
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

import mstyle_core as ms
from mstyle_core.io.directories import list_pictures
from mstyle_core.io.pictures import convert_to_tensor, open_picture
from mstyle_core.models.transfer_net import TransferNet
from mstyle_core.settings import Mode
from mstyle_core.stages.redraw.painter import Painter

SIZE = (1024, 512)
TILE_SIZE = (512, 256)
Method = Callable[[Tensor, Tensor], Tensor]


def load_cropped_image(path: Path, device: str) -> Tensor:
    return convert_to_tensor(ImageOps.fit(open_picture(path).convert("RGB"), SIZE, Image.Resampling.LANCZOS)).to(device)


def create_methods(net: TransferNet, painter: Painter | None) -> dict[str, Method]:
    def transfer_and_upsample(content: Tensor, style: Tensor) -> Tensor:
        coarse = ms.coarse_transfer(content, style, net=net)
        return torch.nn.functional.interpolate(coarse, content.shape[2:], mode="bicubic").clamp(0, 1)

    methods: dict[str, Method] = {
        "network at full size": lambda content, style: ms.transfer(content, style, net=net),
        "at half size, bicubic": transfer_and_upsample,
        "with fuse": lambda content, style: ms.paint(content, style, net=net, brushwork=0, by_meaning=False),
        "and match": lambda content, style: ms.paint(content, style, net=net, brushwork=0),
        "and brushwork": lambda content, style: ms.paint(content, style, net=net),
        "and subject": lambda content, style: ms.paint(content, style, net=net, subject=ms.find_subject(content)),
    }
    return methods | (
        {"and redraw": lambda content, style: ms.paint(content, style, net=net, painter=painter)} if painter else {}
    )


def time_method(method: Method, content: Tensor, style: Tensor) -> tuple[Tensor, float]:
    start = time.perf_counter()
    result = method(content, style).cpu()
    return result, time.perf_counter() - start


def create_tile(image: Tensor, label: str) -> Tensor:
    tile = Image.fromarray((image[0].permute(1, 2, 0) * 255).byte().cpu().numpy()).resize(TILE_SIZE)
    ImageDraw.Draw(tile).text((6, 4), label, font_size=16, stroke_width=2, stroke_fill="black")
    return convert_to_tensor(tile)


def main(
    photos: Path,
    paintings: Path,
    output: Annotated[Path, typer.Option("--output", "-o", help="The output directory, which must not exist.")],
    pairs: Annotated[int, typer.Option(min=1, help="Pair the first N photos with the paintings, by name.")] = 8,
    other: Annotated[list[Path] | None, typer.Option(help="Another method's results, named as in inputs/.")] = None,
    model: str = "artistic",
    mode: Mode | None = None,
    redraw: Annotated[bool, typer.Option(help="Add stage two; downloads SD1.5 and the ControlNet.")] = False,
    device: str = "cpu",
) -> None:
    """Writes scores.csv, sheet.jpg, and the cropped inputs for other methods."""
    path_pairs = list(zip(list_pictures(photos)[:pairs], cycle(list_pictures(paintings))))
    names = [f"{index:03}" for index in range(len(path_pairs))]
    external_results = {directory: {path.stem: path for path in list_pictures(directory)} for directory in other or []}
    if not path_pairs or output.exists():
        raise typer.BadParameter("PHOTOS and PAINTINGS must contain images, and --output must not exist.")
    if missing_paths := [
        f"{directory / name}.png"
        for directory in external_results
        for name in names
        if name not in external_results[directory]
    ]:
        raise typer.BadParameter(f"{missing_paths[0]} is missing.")
    methods = create_methods(
        ms.load_transfer(model, mode=mode).to(device), ms.load_painter(device=device) if redraw else None
    )
    for method in methods.values():  # warm up on a flipped image, so that the timed runs get no cache hits
        method(load_cropped_image(path_pairs[0][0], device).flip(3), load_cropped_image(path_pairs[0][1], device))

    table, sheet = defaultdict(list), []
    for name, paths in zip(names, path_pairs, strict=True):
        content, style = (load_cropped_image(path, device) for path in paths)
        ms.write_picture(output / "inputs" / "photos" / f"{name}.png", content)
        ms.write_picture(output / "inputs" / "paintings" / f"{name}.png", style)
        results = {label: time_method(method, content, style) for label, method in methods.items()}
        results |= {
            f"other: {directory.name}": (load_cropped_image(files[name], "cpu"), float("nan"))
            for directory, files in external_results.items()
        }
        row = [create_tile(content, "photo"), create_tile(style, "painting")]
        for label, (result, seconds) in results.items():
            table[label].append((*ms.score(result, content, style)[0], seconds))
            row.append(create_tile(result, label))
        sheet.append(torch.cat(row, 3))
    ms.write_picture(output / "sheet.jpg", torch.cat(sheet[:100], 2))

    rows = [["method", "SSIM", "cosine", "Gram loss", "style left", "seconds"]]
    rows += [
        [label, *(f"{statistics.fmean(column):.3f}" for column in zip(*runs, strict=True))]
        for label, runs in table.items()
    ]
    with (output / "scores.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    typer.run(main)
