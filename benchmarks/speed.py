"""Benchmarks mstyle's time by image size and by interface, and its memory use."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import torch
import typer
from timing import EXAMPLES, load_example, measure_interleaved, measure_seconds, print_row
from torch import Tensor

import mstyle_core as ms
from mstyle_core.ops.resizing import Size, resize_bilinear
from mstyle_core.settings import CONTROLNET, SD_MODEL, Sampling

app = typer.Typer(help=__doc__)
LONG_SIDES = (256, 1024, 4096)


def get_landscape_size(side: int) -> Size:
    return side * 2 // 3, side


def create_disc_mask(size: Size) -> Tensor:
    axis = torch.linspace(-1, 1, 256)
    return resize_bilinear((axis**2 + axis[:, None] ** 2 < 0.4).float()[None, None], size)


@app.command()
def features(device: str = "cpu") -> None:
    """Print the seconds in Python at each long side, for the features that `nodes` omits."""
    style = ms.load_style(EXAMPLES / "church-at-auvers.jpg")
    jobs: dict[str, Callable[[Tensor, Tensor], object]] = {
        "paint": lambda image, mask: ms.paint(image, style),
        "paint, pattern": lambda image, mask: ms.paint(image, style, medium="pattern"),
        "paint, with tone and masks": lambda image, mask: ms.paint(image, style, tone=0.5, keep=mask, detail=mask),
        "paint, leaving the subject": lambda image, mask: ms.paint(image, style, subject=mask, leave="subject"),
        "redraw, less the painter": lambda image, mask: ms.redraw(
            image, ms.edge_band(mask), painter=lambda crops, *_: crops
        ),
    }
    inputs = [
        (load_example("cat", get_landscape_size(side), device), create_disc_mask(get_landscape_size(side)).to(device))
        for side in LONG_SIDES
    ]
    print_row(["Feature", *LONG_SIDES])
    for name, job in jobs.items():
        job(*inputs[0])
        print_row([name, *(measure_seconds(partial(job, *job_inputs)) for job_inputs in inputs)])


@app.command()
def commands() -> None:
    """Print the seconds of each command, including Python's start-up, and of `subject` against a warm call."""

    def time_command(*arguments: object) -> float:
        command = [sys.executable, "-m", "mstyle_core", *map(str, arguments)]
        return measure_seconds(partial(subprocess.run, command, check=True, capture_output=True))

    print_row(["--help", min(time_command("--help") for _ in range(5))])
    with tempfile.TemporaryDirectory() as name:
        directory, style = Path(name), ("-s", EXAMPLES / "church-at-auvers.jpg")
        for side in LONG_SIDES:
            ms.write_picture(directory / f"{side}.jpg", load_example("cat", get_landscape_size(side)))
        commands: dict[str, Callable[[Path], tuple[object, ...]]] = {
            "paint": lambda content: (content, *style, "-o", content.with_suffix(".png")),
            "video": lambda content: (content, *style, "-o", content.with_suffix(".mp4")),  # a clip of one frame
            "subject": lambda content: (content, "-o", content.with_suffix(".mask.png")),
            "style": lambda content: (content, "-o", content.with_suffix(".safetensors")),
            "score": lambda content: (content.with_suffix(".png"), "--photo", content, *style),
        }
        for command, arguments in commands.items():
            print_row([command, *(time_command(command, *arguments(directory / f"{side}.jpg")) for side in LONG_SIDES)])

        ms.write_picture(path := directory / "wide.jpg", content := load_example("rocket", (512, 1024)))
        ms.find_subject(content)
        call_indices, time_subject_command = (
            count(1),
            partial(time_command, "subject", path, "-o", directory / "wide.png", "--overwrite"),
        )
        times = measure_interleaved(
            {"whole": time_subject_command, "warm": lambda: ms.find_subject(content.roll(next(call_indices), 3))}, 3
        )
        print_row(["subject, beside its warm call", *times.values(), times["whole"] / times["warm"]])


@app.command()
def nodes(comfyui: Path, only: list[str] | None = None) -> None:
    """Print the seconds of each node in a ComfyUI server on the CPU, with a new content image and a cached style."""
    sys.path.append(str(EXAMPLES.parent / "tests" / "comfyui"))
    from serving import run_server

    call_indices, default_inputs = count(), {"photo": "photo", "style": "cafe"}
    jobs: dict[str, dict[str, Any]] = {
        "Paint": default_inputs,
        "Video": {"frames": "photo", "style": "cafe"},
        "VideoFile": {"video": "clip", "style": "cafe"},
        "Match": default_inputs,
        "CoarseTransfer": default_inputs,
        "Fuse": {"coarse": "rocket", "photo": "photo"},
        "Brushwork": {"image": "photo", "style": "cafe"},
        "Subject": {"photo": "photo"},
        "EdgeBand": {"mask": "mask"},
        "Style": {"painting": "photo"},
        "Blend": {"style_1": "photo", "style_2": "cafe"},
        "OneLook": {"photos": "photo", "style": "cafe"},
        "SaveStyle": {"style": "photo"},
        "SavePrint": {"images": "photo"},
        "CutOut": {"image": "photo", "mask": "mask"},
        "Score": {"result": "photo", **default_inputs},
    }
    with tempfile.TemporaryDirectory() as name:
        for directory in ("user", "custom_nodes"):
            (Path(name) / directory).mkdir()
        (Path(name) / "custom_nodes" / "mstyle").symlink_to(EXAMPLES.parent.resolve())
        with run_server(comfyui, Path(name)) as server:
            print(next(line for line in (Path(name) / "server.log").open() if "seconds:" in line and "mstyle" in line))

            def time_node(node_type: str, size: Size) -> float:
                """Return the node's seconds. A new corner colour invalidates its cache, but not the loaders'."""
                scale = dict(image="rocket", upscale_method="bicubic", crop="disabled", width=size[1], height=size[0])
                input_nodes = dict(
                    rocket=("LoadImage", {"image": "mstyle-rocket.jpg"}),
                    cafe=("LoadImage", {"image": "mstyle-night-cafe.jpg"}),
                    scaled=("ImageScale", scale),
                    dot=("EmptyImage", {"width": 16, "height": 16, "color": 4321 * next(call_indices)}),
                    photo=("ImageCompositeMasked", {"destination": "scaled", "source": "dot"}),
                    mask=("ImageToMask", {"image": "photo", "channel": "blue"}),
                    clip=("CreateVideo", {"images": "photo"}),
                    shown=("PreviewAny", {"source": "mask"}),
                    kept=("PreviewAny", {"source": "cafe"}),
                )
                server.get_outputs(server.queue_nodes(**input_nodes))
                output_nodes = {} if node_type.startswith("Save") else {"end": ("PreviewAny", {"source": "node"})}
                status = server.wait_for_job(
                    server.queue_nodes(**input_nodes, node=(f"MStyle{node_type}", jobs[node_type]), **output_nodes)
                )["status"]
                assert status["completed"], status
                return (status["messages"][-1][1]["timestamp"] - status["messages"][0][1]["timestamp"]) / 1000

            print_row(["Node", *LONG_SIDES])
            for node_type in only or jobs:
                time_node(node_type, get_landscape_size(LONG_SIDES[0]))
                print_row([node_type, *(time_node(node_type, get_landscape_size(side)) for side in LONG_SIDES)])


@app.command()
def redraw(
    checkpoint: str = SD_MODEL,
    controlnet: str = CONTROLNET,
    config: Path | None = None,
    steps: int = Sampling.steps,
    device: str = "cpu",
) -> None:
    """Print the seconds to redraw the subject's edge and the whole image, at 2048 px with equal settings."""
    painter = ms.load_painter(checkpoint, controlnet, config=config, device=device, sampling=ms.Sampling(steps=steps))
    content = load_example("coffee", get_landscape_size(2048), device)
    bands = {region: ms.edge_band(ms.find_subject(content), region=region) for region in ("edge", "everything")}
    ms.redraw(content, bands["edge"], painter=painter, resolution=128)
    times = measure_interleaved(
        {region: partial(ms.redraw, content, band, painter=painter) for region, band in bands.items()}, 1
    )
    print_row(["redraw", *times.values(), times["everything"] / times["edge"]])


def measure_job(size: Size, style_size: Size, frame_count: int, has_subject: bool) -> tuple[float, float, float]:
    import resource  # not on Windows

    content, style = load_example("cat", size), load_example("church-at-auvers", style_size)
    timestamps = [time.perf_counter()]

    def record_step() -> None:
        timestamps.append(time.perf_counter())

    if frame_count:
        frames = (content.roll(2 * index, 3) for index in range(frame_count))
        for _ in ms.paint_video(frames, style, on_step=record_step):
            pass
    elif has_subject:
        ms.paint(content, style, on_step=record_step, subject=create_disc_mask(size), leave="subject")
    else:
        ms.paint(content, style, on_step=record_step)
    timestamps.append(time.perf_counter())
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return timestamps[-1] - timestamps[0], peak_bytes / 1e9, max(end - start for start, end in pairwise(timestamps))


@app.command()
def memory() -> None:
    """Run each job in a new process. Print its seconds, peak GB and longest interval between `on_step` calls."""
    small_size, large_size = (1000, 800), (4320, 7680)
    jobs = {f"{w}×{h}": ((h, w), small_size, 0, False) for h, w in ((1080, 1920), large_size)}
    jobs["7680×4320, one region"] = large_size, small_size, 0, True
    jobs["1920×1080, a 7680×4320 painting"] = (1080, 1920), large_size, 0, False
    jobs |= {
        f"{frame_count} frames of 640×360": ((360, 640), small_size, frame_count, False) for frame_count in (25, 73)
    }
    for name, job in jobs.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row([name, *pool.apply(measure_job, job)])


if __name__ == "__main__":
    app()
