"""Options that several commands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from ..errors import InputError
from ..ops.numbers import build_ambiguity_error, parse_number
from ..settings import Mode, Precision, Setting

if TYPE_CHECKING:
    from ..style import Style

REDRAW_PANEL, REGIONS_PANEL, PRINT_PANEL = "Stage two", "Regions", "Print"
PANELS_BY_SETTING = dict(
    leave=REGIONS_PANEL,
    region=REDRAW_PANEL,
    resolution=REDRAW_PANEL,
    enlarge_to=PRINT_PANEL,
    print_size=PRINT_PANEL,
    dpi=PRINT_PANEL,
)
STYLE_HELP = "A painting, a folder of one painter's works, or a saved style."

Photos = Annotated[list[Path], Argument(help="Photos, or folders of them.", show_default=False)]
Output = Annotated[
    Path, Option("--output", "-o", help="The picture file or the folder to save to.", show_default=False)
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing results. Inputs are never replaced.")]
Device = Annotated[str | None, Option(help="Where to work, such as cpu or cuda:1.", show_default="the best one")]
ComfyUI = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="ComfyUI's folder.", show_default="the one around this")
]
Config = Annotated[Path | None, Option(help="A diffusers folder with the configs of single files, to work offline.")]
RedrawPrecision = Annotated[
    Precision, Option(help="Choose float32 if the redraw stops with NaN pixels.", rich_help_panel=REDRAW_PANEL)
]

StyleMask = Annotated[Path | None, Option(help="A mask file that is white on the part of the painting to learn from.")]
Model = Annotated[str, Option(help="Choose artistic for a painting, photorealistic for a photo, or a CAP-VSTNet file.")]
CheckpointMode = Annotated[Mode | None, Option(help="Says which kind an official CAP-VSTNet file in --model is.")]
Protect = Annotated[
    Path | None, Option(help="A mask file that is white where no strokes should go.", rich_help_panel=REGIONS_PANEL)
]
Keep = Annotated[
    Path | None,
    Option(help="A mask file that is white where the photo's colours should stay.", rich_help_panel=REGIONS_PANEL),
]
Detail = Annotated[
    Path | None, Option(help="A mask file that is white where strokes should be finer.", rich_help_panel=REGIONS_PANEL)
]
Bits = Annotated[int, Option(help="Give 16 for a PNG or TIFF that will be retouched.", rich_help_panel=PRINT_PANEL)]


def create_option_annotation(name: str, setting: Setting, panel: str | None = None) -> Any:
    """Return the Typer annotation that exposes `setting` as a command-line option."""
    value_type: Any = Literal[setting.choices] if setting.choices else type(setting.default)
    minimum, maximum = setting.limits or (None, None)
    flags = [f"--{name.replace('_', '-')}"] if setting.default is False else []  # omits the --no-… form
    option = Option(
        *flags, min=minimum, max=maximum, help=setting.help_text, rich_help_panel=PANELS_BY_SETTING.get(name, panel)
    )
    return Annotated[value_type, option]


def parse_weighted_path(text: str) -> tuple[Path, float | None]:
    """Parse FILE or FILE=WEIGHT. The weight is None if it is absent."""
    name, _, weight_text = text.rpartition("=")
    if not name or Path(text).exists():
        return Path(text), None
    number_text = weight_text.strip().removesuffix("%")
    # As in every other numeric option, a full stop is always a decimal mark.
    weight = parse_number(number_text, max_grouped_value=0 if "." in number_text else math.inf)
    if weight is not None:
        return Path(name), weight / 100 if _is_percentage(text) else weight
    if Path(name).exists():
        raise InputError(f"The weight {weight_text!r} of {name} is not a number. Write it as =2, =0.7 or =70%.")
    return Path(text), None


def _is_percentage(text: str) -> bool:
    return text.rstrip().endswith("%")


def resolve_weights(texts: list[str]) -> list[float]:
    """Return a weight for each FILE[=WEIGHT]. The default is 1, or beside percentages an equal part of the rest."""
    weights = [parse_weighted_path(text)[1] for text in texts]
    explicit_weights = [(text, weight) for text, weight in zip(texts, weights, strict=True) if weight is not None]
    default_weight = 1.0
    if any(_is_percentage(text) for text, _ in explicit_weights):
        for text, weight in explicit_weights:
            if weight > 1 and not _is_percentage(text):
                raise build_ambiguity_error("Beside a percentage, the weight", text, f"={weight:g}%", f"={weight:.0%}")
        if unweighted_count := weights.count(None):
            total = math.fsum(weight for _, weight in explicit_weights)
            if round(total, 9) >= 1:
                raise InputError(
                    f"The weights sum to {total:.0%}, which leaves 0% for {texts[weights.index(None)]}. "
                    "Give every style a weight."
                )
            default_weight = (1 - total) / unweighted_count
    return [default_weight if weight is None else weight for weight in weights]


def read_blend(texts: list[str], mask: Path | None) -> "Style":
    from ..io.pictures import read_mask
    from ..style.blend import blend
    from ..style.files import load_style

    if mask and len(texts) > 1:
        raise InputError("--style-mask needs a single painting. Save that part with `mstyle style`, and blend that.")
    paths, weights = [parse_weighted_path(text)[0] for text in texts], resolve_weights(texts)
    styles = [load_style(path, mask=None if mask is None else read_mask(mask)) for path in paths]
    return styles[0] if len(styles) == 1 else blend(styles, weights=weights)
