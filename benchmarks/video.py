"""Benchmarks the flicker, painterliness and time of video, against painting each frame independently."""

import runpy
import sys
import tempfile
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import av
import torch
import typer
from clips import MOTIONS, create_clip
from timing import EXAMPLES, load_example, measure_interleaved, measure_seconds, print_row
from torch import Tensor

import mstyle_core as ms
from mstyle_core.io.video.colour import convert_tensor_to_frame
from mstyle_core.io.video.writer import H264

SIZE = (344, 512)
PAIRS = {"coffee": "church-at-auvers", "mont-saint-michel": "starry-night", "cat": "great-wave", "rocket": "night-cafe"}

app = typer.Typer()


def load_example_style(name: str) -> ms.Style:
    return ms.load_style(EXAMPLES / f"{name}.jpg")


def read_example(name: str) -> Tensor:
    return ms.read_picture(EXAMPLES / f"{name}.jpg").image


@app.command()
def flicker(frames: int = 25, stills: int = 3) -> None:
    """Print each motion's warping error, as a fraction of that of `stills` independently painted frames."""
    for motion, (content_name, style_name) in zip(MOTIONS, PAIRS.items(), strict=True):
        clip, style = create_clip(read_example(content_name), motion, frames, SIZE), load_example_style(style_name)
        video, still_results = torch.cat([*ms.paint_video(clip.frames, style)]), ms.paint(clip.frames[:stills], style)
        print_row([motion, content_name, clip.compute_warping_error(video) / clip.compute_warping_error(still_results)])


@app.command()
def look(looks: Annotated[Path, typer.Argument(help="The scoring script.")], frames: int = 100) -> None:
    """Print the painterliness of a pan's last frame, of its still, and the range over the last five stills."""
    sys.path.append(str(looks.parent))
    score_painterliness = torch.no_grad()(runpy.run_path(str(looks))["painted"])
    for content_name, style_name in PAIRS.items():
        clip, style = create_clip(read_example(content_name), "pan", frames, SIZE), load_example_style(style_name)
        *_, last_frame = ms.paint_video(clip.frames, style)
        stills = [score_painterliness(ms.paint(frame, style)) for frame in clip.frames[-5:].split(1)]
        print_row([content_name, score_painterliness(last_frame), stills[-1], min(stills), max(stills)])


@app.command()
def cost(height: int = 360, frames: int = 49) -> None:
    """Print the seconds per still and per frame from file to file, and per frame at strength 0 and with PyAV alone."""
    style, width = load_example_style("church-at-auvers"), height * 16 // 9
    clip = create_clip(load_example("coffee", (2 * height, 3 * height)), "occlusion", frames, (height, width)).frames
    with tempfile.TemporaryDirectory() as directory:
        source, result = Path(directory, "in.mp4"), Path(directory, "out.mp4")
        encode_frames(map(convert_tensor_to_frame, clip.split(1)), source, height, width)

        def paint_file(strength: float) -> None:
            ms.paint_video_file(source, result, style, strength=strength, overwrite=True)

        def transcode_file() -> None:
            with av.open(str(source)) as file:
                encode_frames(file.decode(video=0), result, height, width)

        (still_seconds,) = measure_interleaved({"still": lambda: ms.paint(clip[:1], style)}, 3).values()
        frame_seconds = measure_seconds(lambda: paint_file(1)) / frames
        passthrough_seconds, transcode_seconds = (
            total_seconds / frames
            for total_seconds in measure_interleaved(
                {"passthrough": lambda: paint_file(0), "transcode": transcode_file}, 3
            ).values()
        )
    print_row(
        [
            f"{width}×{height}",
            still_seconds,
            frame_seconds,
            frame_seconds / still_seconds,
            passthrough_seconds,
            transcode_seconds,
        ]
    )


def encode_frames(frames: Iterable[av.VideoFrame], path: Path, height: int, width: int) -> None:
    with av.open(str(path), "w") as file:
        stream: Any = file.add_stream(H264[0], 25, H264[1], height=height, width=width, thread_type="FRAME")
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))


if __name__ == "__main__":
    app()
