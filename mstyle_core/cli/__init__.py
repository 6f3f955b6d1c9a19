"""The `mstyle` command. Each command imports its dependencies lazily, so that --help is fast."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache

import typer
from rich.console import Console

from ..errors import MStyleError, MStyleWarning
from .check import check_device
from .help import PlainCommand
from .models import models
from .paint import paint
from .score import score
from .style import write_style_file
from .subject import write_subject_masks
from .train import train
from .video import write_painted_video

app = typer.Typer(
    help="Turns a photo into a painting in the style of any reference.", no_args_is_help=True, rich_markup_mode=None
)
COMMANDS: dict[str, Callable[..., None]] = {
    "paint": paint,
    "video": write_painted_video,
    "style": write_style_file,
    "subject": write_subject_masks,
    "score": score,
    "models": models,
    "check": check_device,
}
for name, command in COMMANDS.items():
    app.command(name, cls=PlainCommand)(command)
app.add_typer(train, name="train")


@app.callback()
def _disable_pillow_pixel_limit() -> None:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # mstyle has its own limit, and phones take larger photos than Pillow allows


def main() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # transparent huge pages speed up torch's allocations on Linux
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the console's encoding may not cover a file name
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    warnings.simplefilter("always", MStyleWarning)
    show_once = cache(lambda text: console.print(f"Note: {text}", style="yellow"))
    warnings.showwarning = lambda message, *_, **__: show_once(str(message))
    try:
        app()
    except (MStyleError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1)
