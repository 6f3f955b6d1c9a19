from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import STYLE_HELP, Overwrite


def score(
    result: Annotated[Path, Argument(help="A stylised picture, from any method.")],
    photo: Annotated[Path, Option(help="The photo that it was made from.")],
    style: Annotated[Path, Option("--style", "-s", help=STYLE_HELP, show_default=False)],
    similarity_map: Annotated[Path | None, Option("--map", help="Write the pixel-similarity map here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a result against its photo and painting."""
    from .. import scores
    from ..io.outputs import refuse_overwrite
    from ..io.pictures import read_picture, write_picture
    from ..style.files import load_style

    refuse_overwrite([similarity_map] if similarity_map else [], [result, photo, style], overwrite)
    stylised, content = read_picture(result), read_picture(photo)
    alpha = content.alpha if stylised.alpha is None else stylised.alpha
    print(scores.score(stylised.image, content.image, load_style(style), alpha=alpha)[0])
    if similarity_map:
        difference_map = scores.similarity_map(stylised.image, content.image, alpha=alpha)
        write_picture(similarity_map, difference_map, overwrite=overwrite)
