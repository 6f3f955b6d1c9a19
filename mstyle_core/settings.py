"""Each setting's default, range and help text, for the Python API, the nodes and the command line."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from functools import wraps
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from .errors import InputError

Mode = Literal["artistic", "photorealistic"]
MODES: tuple[Mode, ...] = get_args(Mode)
Precision = Literal["auto", "float32"]
FeatureNetwork = Literal["vgg19", "vgg16", "resnet18", "critic"]
Result = TypeVar("Result")

MAX_SIDE = 16384
MAX_PIXELS = MAX_SIDE**2
MAX_FRAMES = 500_000
PROCESS_TIMEOUT = timedelta(days=7)  # timeout for another process, which may have a whole data set to prepare

SAM_MODEL = "sam2.1-hiera-tiny.safetensors"
OLDER_SAM_MODEL = "sam-vit-base.safetensors"
DINO_MODEL = "dinov2-small.safetensors"
SD_MODEL = "v1-5-pruned-emaonly-fp16.safetensors"
CONTROLNET = "control_v11f1e_sd15_tile_fp16.safetensors"
ADAPTER = "ip-adapter-plus_sd15.safetensors"
CLIP_VISION = "CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors"
PROMPT = "oil painting, visible brushstrokes, baroque"
NEGATIVE_PROMPT = "photograph, blurry, text, watermark"


class Setting(NamedTuple):
    default: Any
    help_text: str
    limits: tuple[float, float] | None = None
    step: float | None = None  # of a slider
    choices: tuple[str, ...] = ()

    def validate_value(self, name: str, value: Any) -> None:
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise InputError(f"{name} is {value}; it must be from {self.limits[0]:g} to {self.limits[1]:g}.")
        if self.choices and value not in self.choices:
            raise InputError(f"The {name} setting is {value!r}; it must be one of {', '.join(self.choices)}.")


def define_setting(*arguments: Any, **options: Any) -> Any:
    """Return a dataclass field with a Setting in its metadata."""
    setting = Setting(*arguments, **options)
    return field(default=setting.default, metadata={"setting": setting})


class Settings:
    """A frozen dataclass of settings, which validates its values on construction."""

    @classmethod
    def describe_fields(cls: Any) -> dict[str, Setting]:
        return {dataclass_field.name: dataclass_field.metadata["setting"] for dataclass_field in fields(cls)}

    def __post_init__(self) -> None:
        for name, setting in self.describe_fields().items():
            setting.validate_value(name, getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class TransferSettings(Settings):
    strength: float = define_setting(
        1.0, "Raise it for more of the painting's look. 1 is the full look, and 0 leaves the photo alone.", (0, 1), 0.05
    )
    coarse_side: int = define_setting(
        512,
        "Colours are worked out on a copy of the photo that is at most this many pixels long. "
        "Raise it for finer changes of colour in a large photo, which takes longer. 512 suits most.",
        (8, MAX_SIDE),
    )
    natural_skin: float = define_setting(
        1.0, "At 1, people keep their own skin tone. Lower it to give skin the painting's colours.", (0, 1), 0.05
    )


@dataclass(frozen=True, kw_only=True)
class BrushSettings(Settings):
    brushwork: float = define_setting(
        1.0, "Raise it to make the strokes show more. 1 is usual, and 0 gives no strokes at all.", (0, 1), 0.05
    )
    stroke_size: float = define_setting(
        1.0, "Raise it for larger strokes. At 1 they are as large as in the painting, and 2 is bold.", (0.5, 4), 0.05
    )
    keep_colours: bool = define_setting(
        False, "Turn it on to keep the photo's own colours and light, and take only strokes."
    )
    enlarge_to: int = define_setting(
        0,
        "Enter a length in pixels, such as 3000, to paint a small photo at that size. At 0, the photo keeps its size.",
        (0, MAX_SIDE),
    )
    seed: int = define_setting(
        0, "Enter any other number for another version of the picture. 0 gives the plain version."
    )
    abstraction: float = define_setting(
        0.5,
        "Raise it to paint more freely, with shapes from the painting. "
        "0 keeps the photo's shapes, and 0.5 loosens mainly the background.",
        (0, 1),
        0.05,
    )
    quality: str = define_setting(
        "standard",
        "Choose standard for a screen, and best for a large print. draft is coarser, and quicker for a pattern.",
        choices=("draft", "standard", "best"),
    )
    tone: float = define_setting(
        1.0, "At 1, light and dark follow the painting. Lower it, say to 0.5, to bring back the photo's.", (0, 1), 0.05
    )
    colour: float = define_setting(
        1.0, "At 1, the colours are the painting's. Lower it, say to 0.5, to bring back the photo's.", (0, 1), 0.05
    )
    print_size: str = define_setting("", "Type a size, such as 60x40cm, 24x16in or A4, to paint a print that large.")
    dpi: int = define_setting(
        300, "Raise it for more pixels to each inch of the print. Use 300 for paper and 150 for canvas.", (10, 2400)
    )
    medium: str = define_setting(
        "auto",
        "Choose oil for brushstrokes, or pattern for a drawing, a watercolour, a print or a mosaic. "
        "auto chooses from the painting.",
        choices=("auto", "oil", "pattern"),
    )


@dataclass(frozen=True, kw_only=True)
class BandSettings(Settings):
    region: str = define_setting(
        "edge",
        "Choose what is redrawn. The usual choice is edge, a band along the subject's outline.",
        choices=("edge", "subject", "background", "everything"),
    )
    width: float = define_setting(
        1.2, "Raise it for a wider band. At 1.2, it is 1.2% as wide as the picture is long.", (0, 100), 0.1
    )
    feather: float = define_setting(
        0.9, "Raise it for a softer edge to the band. At 0.9, it fades over 0.9% of the picture.", (0, 100), 0.1
    )
    clean: bool = define_setting(True, "Leave it on, so that specks and pinholes in the mask get no band of their own.")


@dataclass(frozen=True, kw_only=True)
class RedrawSettings(Settings):
    seed: int = define_setting(0, "Enter any other number to redraw with other strokes.")
    resolution: int = define_setting(
        1536,
        "A picture that is longer than this many pixels is scaled down for the redraw. "
        "Raise it for finer strokes, which take longer. Use 1536 for SD1.5 and 2048 for SDXL.",
        (128, 4096),
        64,
    )
    tile: int = define_setting(
        512,
        "The picture is redrawn in pieces of up to this many pixels across. Use 512 for SD1.5 and 1024 for SDXL.",
        (256, 2048),
        64,
    )


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    """Sampler settings. The defaults are in the range that tiled upscalers use for SD1.5, not tuned on real weights."""

    steps: int = define_setting(18, "Raise it for a more careful redraw, which takes longer. 18 is usual.", (1, 1000))
    cfg: float = define_setting(
        6.0, "Raise it to make the redraw follow the prompt more closely. 6 is usual.", (0, 100), 0.1
    )
    denoise: float = define_setting(
        0.35, "Raise it to let the redraw change more. 0.35 keeps the shapes, and 1 starts afresh.", (0.01, 1), 0.01
    )
    control_strength: float = define_setting(
        0.6, "Raise it to make the ControlNet hold the picture's shapes more firmly. 0.6 is usual.", (0, 10), 0.05
    )


@dataclass(frozen=True, kw_only=True)
class TokenSettings(Settings):
    token_weight: float = define_setting(
        0.6, "Raise it to make the redraw look more like the painting. 0.6 is usual, and 0 is off.", (0, 10), 0.05
    )
    style_only: bool = define_setting(
        True, "Leave it on to keep the painting's own figures and objects out of your picture."
    )


@dataclass(frozen=True, kw_only=True)
class PipelineSettings(BrushSettings, TransferSettings):
    """For stills and video alike."""

    by_meaning: bool = define_setting(
        True,
        "Leave it on to paint a sky like the painting's sky and a face like its face. "
        "Turn it off to recolour the whole picture alike, which needs no download.",
    )

    @property
    def stroke_opacity(self) -> float:
        return self.brushwork * self.strength

    @property
    def changes_nothing(self) -> bool:
        keeps_content_colours = self.keep_colours or self.tone == self.colour == 0
        return self.strength == 0 or (self.brushwork == 0 and keeps_content_colours)


@dataclass(frozen=True, kw_only=True)
class PaintSettings(PipelineSettings):
    leave: str = define_setting(
        "nothing",
        "Choose subject or background to leave that part as a photo, and paint the rest.",
        choices=("nothing", "subject", "background"),
    )
    region: str = define_setting(*BandSettings.describe_fields()["region"])
    resolution: int = define_setting(*RedrawSettings.describe_fields()["resolution"])
    variations: int = define_setting(1, "Raise it, say to 4, to get several versions to choose from.", (1, 16))


STILL_IMAGE_SETTINGS = ("enlarge_to", "print_size", "dpi")


def accept_settings(
    settings_type: type[Settings],
    *,
    into: str = "settings",
    without: tuple[str, ...] = (),
    annotate: Callable[[str, Setting], Any] | None = None,
    **aliases: str,
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Return a decorator that adds a keyword argument for each setting, and passes them as one object named `into`.

    The keywords appear in the signature and, unless `annotate` describes them, in the docstring. `without` lists the
    settings to omit, and `aliases` maps a setting's name to its keyword.
    """
    field_names = {aliases.get(name, name): name for name in settings_type.describe_fields() if name not in without}
    settings_by_keyword = {keyword: settings_type.describe_fields()[name] for keyword, name in field_names.items()}

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(function)
        def wrapper(*arguments: Any, **options: Any) -> Result:
            overrides = {keyword: options.pop(keyword) for keyword in settings_by_keyword if keyword in options}
            for keyword, value in overrides.items():
                settings_by_keyword[keyword].validate_value(keyword, value)
            base: Any = options.pop(into, None) or settings_type()
            options[into] = replace(base, **{field_names[keyword]: value for keyword, value in overrides.items()})
            return function(*arguments, **options)

        types = {
            name: annotate(name, setting) if annotate else type(setting.default)
            for name, setting in settings_by_keyword.items()
        }
        signature = inspect.signature(function)
        parameters, index = list(signature.parameters.values()), list(signature.parameters).index(into)
        parameters[index : index + 1] = [
            parameters[index].replace(name=name, default=setting.default, annotation=types[name])
            for name, setting in settings_by_keyword.items()
        ]
        vars(wrapper).update(
            __signature__=signature.replace(parameters=parameters), settings_by_keyword=settings_by_keyword
        )
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        if not annotate:
            help_lines = (f"    {name}: {setting.help_text}" for name, setting in settings_by_keyword.items())
            wrapper.__doc__ = "\n".join([inspect.getdoc(function) or "", *help_lines])
        return wrapper

    return decorate


def get_settings(function: Any) -> dict[str, Setting]:
    """Return the settings of a function decorated with `accept_settings`, by keyword."""
    return function.settings_by_keyword
