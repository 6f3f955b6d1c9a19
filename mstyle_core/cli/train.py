from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from ..settings import ADAPTER, CLIP_VISION, PROCESS_TIMEOUT, SD_MODEL, FeatureNetwork
from ..training.recipes import BRUSH, CRITIC, PRESETS, STYLE_PRESETS
from .help import PlainCommand
from .options import ComfyUI, Config

train = typer.Typer(help="Train a model.", no_args_is_help=True, rich_markup_mode=None)

Preset = Literal[
    "artistic", "photorealistic", "matched-artistic", "matched-photorealistic", "paper", "paper-photorealistic"
]
ImageDirectories = Annotated[list[Path], Option(help="A folder of pictures; repeat for more.", show_default=False)]
RunDirectory = Annotated[Path, Option("--output", "-o", help="The run's folder. The same command resumes it.")]
Steps = Annotated[int | None, Option(min=1, help="How many steps to train for.")]
Batch = Annotated[int | None, Option(min=1, help="How many pictures each process takes in a step.")]
Crop = Annotated[int | None, Option(min=32, help="The side of a training crop in pixels, as a multiple of 8.")]
LearningRate = Annotated[float | None, Option(help="Raise it for larger steps, which can make training unstable.")]
Seed = Annotated[int | None, Option(help="Another number gives another run.")]
Exclude = Annotated[Path | None, Option(exists=True, dir_okay=False, help="Lists file names to leave out.")]


@train.command(cls=PlainCommand)
def coarse(
    context: typer.Context,
    paintings: ImageDirectories,
    output: RunDirectory,
    photos: Annotated[list[Path] | None, Option(help="A folder of photos.", show_default="the paintings")] = None,
    preset: Annotated[Preset, Option(help="The recipe to start from.")] = "artistic",
    features: Annotated[FeatureNetwork | None, Option(help="The network that judges style.")] = None,
    steps: Steps = None,
    batch: Batch = None,
    crop: Crop = None,
    learning_rate: LearningRate = None,
    seed: Seed = None,
    start: Annotated[Path | None, Option(help="A transfer network to go on from.", show_default="random")] = None,
    exclude: Exclude = None,
) -> None:
    """Train a coarse transfer network. Options that are left out come from the preset."""
    from ..training.coarse import train_coarse
    from ..training.pictures import exclude_listed, find_images

    recipe = _apply_options(PRESETS[preset], context.params)
    content, style = exclude_listed(exclude, find_images(photos or paintings), find_images(paintings))
    print(train_coarse(content, style, output, recipe, start=start))


@train.command(cls=PlainCommand)
def critic(
    paintings: ImageDirectories, output: RunDirectory, steps: Steps = CRITIC.steps, exclude: Exclude = None
) -> None:
    """Distil the network that judges texture for the scores and for training."""
    from ..training.critic import train_critic
    from ..training.pictures import exclude_listed, find_images

    (image_paths,) = exclude_listed(exclude, find_images(paintings))
    print(train_critic(image_paths, output, _apply_options(CRITIC, dict(steps=steps))))


@train.command(cls=PlainCommand)
def brush(
    context: typer.Context,
    paintings: ImageDirectories,
    output: RunDirectory,
    steps: Steps = BRUSH.steps,
    batch: Batch = BRUSH.batch,
    crop: Crop = BRUSH.crop,
    exclude: Exclude = None,
) -> None:
    """Distil the network whose features Brushwork matches."""
    from ..training.brush_net import train_brush_net
    from ..training.pictures import exclude_listed, find_images

    (image_paths,) = exclude_listed(exclude, find_images(paintings))
    print(train_brush_net(image_paths, output, _apply_options(BRUSH, context.params)))


@train.command(cls=PlainCommand)
def style(
    context: typer.Context,
    output: RunDirectory,
    pictures: Annotated[list[Path] | None, Option(help="A folder of pictures, with optional .txt captions.")] = None,
    preset: Annotated[Literal["own", "baroque"], Option(help="baroque is the paper's recipe, on WikiArt.")] = "own",
    dataset: Annotated[str | None, Option(help="A hub data set with an image column.")] = None,
    where: Annotated[str | None, Option("--filter", help="COLUMN=VALUE, to take only some of its rows.")] = None,
    caption: Annotated[str | None, Option(help="For pictures that have none.")] = None,
    install: Annotated[str | None, Option(help="Also save the results under this name in ComfyUI's models.")] = None,
    comfyui: ComfyUI = None,
    checkpoint: Annotated[str, Option(help="SD1.5: a name in ComfyUI, a file or a hub name.")] = SD_MODEL,
    adapter: Annotated[str, Option(help="The adapter to start from.")] = ADAPTER,
    clip_vision: Annotated[str, Option(help="The CLIP that reads the pictures.")] = CLIP_VISION,
    config: Config = None,
    lora: Annotated[bool, Option(help="Train a LoRA.")] = True,
    tokens: Annotated[bool, Option(help="Train the style-token adapter.")] = True,
    masks: Annotated[bool, Option(help="Constrain the tokens with SAM's masks.")] = True,
    rank: Annotated[int | None, Option(min=1, help="Raise it for a larger LoRA. 16 is usual.")] = None,
    alpha: Annotated[float | None, Option(help="Raise it for a stronger LoRA.", show_default="the rank")] = None,
    steps: Steps = None,
    batch: Batch = None,
    resolution: Annotated[int | None, Option(min=64, help="A square picture's side; a multiple of 64.")] = None,
    learning_rate: LearningRate = None,
    seed: Seed = None,
    precision: Annotated[
        Literal["no", "fp16", "bf16"] | None, Option(help="Choose no for full precision.", show_default="half on a GPU")
    ] = None,
    checkpointing: Annotated[bool, Option(help="Save memory by recomputing activations.")] = True,
) -> None:
    """Train a LoRA and the style tokens for the redraw. Options that are left out come from the preset."""
    from accelerate import PartialState

    from ..models.lookup import find_comfyui, resolve_installed_model
    from ..training.datasets import fetch_dataset
    from ..training.install import install_results, plan_install
    from ..training.pictures import read_captions
    from ..training.style import train_style

    processes = PartialState(timeout=PROCESS_TIMEOUT)
    style_preset, root = STYLE_PRESETS[preset], comfyui or find_comfyui()
    model_types = {"checkpoint": "checkpoints", "adapter": "ipadapter", "clip_vision": "clip_vision"}
    files = {
        name: resolve_installed_model(root, model_type, context.params[name])
        for name, model_type in model_types.items()
    }
    derived_options = dict(config=config and str(config), alpha=alpha or rank, crop=resolution)
    recipe = _apply_options(style_preset.recipe, context.params | files | derived_options)
    copies = plan_install(install, root, output, recipe) if install else []
    directories = list(pictures or [])
    if source := dataset or (None if directories else style_preset.dataset):
        if style_preset.terms:
            print(style_preset.terms)
        with processes.main_process_first():
            directories.append(fetch_dataset(source, where or style_preset.where, output / "pictures"))
    if not directories:
        raise typer.BadParameter("Give --pictures, --dataset or --preset baroque.")
    train_style(read_captions(directories, caption or style_preset.caption), output, recipe, precision=precision)
    if processes.is_main_process:
        install_results(copies)
        print(*[copy.target for copy in copies] or [output], sep="\n")


def _apply_options(recipe: Any, options: dict[str, Any]) -> Any:
    """Return `recipe` with each field replaced by the option of the same name, unless that is None."""
    return replace(recipe, **{k: v for k, v in options.items() if v is not None and hasattr(recipe, k)})
