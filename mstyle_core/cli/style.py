from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import STYLE_HELP, Overwrite, StyleMask, parse_weighted_path, read_blend


def write_style_file(
    paintings: Annotated[list[str], Argument(help=f"{STYLE_HELP} Several are blended; FILE=WEIGHT weighs one.")],
    output: Annotated[Path, Option("--output", "-o", help="A .safetensors file.", show_default=False)],
    style_mask: StyleMask = None,
    overwrite: Overwrite = False,
) -> None:
    """Save a style, for --style and for ComfyUI's Load Style."""
    from ..io.outputs import refuse_overwrite
    from ..style.files import save_style

    refuse_overwrite([output], [parse_weighted_path(text)[0] for text in paintings], overwrite)
    save_style(read_blend(paintings, style_mask), output, overwrite=overwrite)
    print(output)
