from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..settings import DINO_MODEL, STILL_IMAGE_SETTINGS, PipelineSettings, accept_settings
from . import options
from .options import REGIONS_PANEL


@accept_settings(PipelineSettings, without=STILL_IMAGE_SETTINGS, annotate=options.create_option_annotation)
def write_painted_video(
    source: Annotated[Path, Argument(help="A video file.", show_default=False)],
    *,
    style: Annotated[list[str], Option("--style", "-s", help=f"{options.STYLE_HELP} Repeat FILE=WEIGHT to blend.")],
    output: Annotated[Path, Option("--output", "-o", help="An .mp4, .mov, .mkv or .webm file.", show_default=False)],
    style_mask: options.StyleMask = None,
    model: options.Model = "artistic",
    mode: options.CheckpointMode = None,
    settings: PipelineSettings,
    start: Annotated[float, Option(min=0, help="Enter a time in seconds to leave out all before it.")] = 0,
    duration: Annotated[float, Option(min=0, help="Enter a few seconds to try the settings. 0 paints all.")] = 0,
    subject: Annotated[
        Path | None, Option(help="A mask file. Its outline stays crisp.", rich_help_panel=REGIONS_PANEL)
    ] = None,
    protect: options.Protect = None,
    keep: options.Keep = None,
    detail: options.Detail = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Paint a video, keeping its timing and sound. If it is stopped, the same command goes on from there."""
    from tqdm.auto import tqdm

    from ..io.pictures import read_mask
    from ..models.dino import get_default_dino
    from ..models.lookup import find_comfyui, resolve_installed_model
    from ..models.transfer_net import load_transfer
    from ..video.files import paint_video_file
    from .batch import select_device

    target_device, blended_style = select_device(device), options.read_blend(style, style_mask)
    mask_files = dict(subject=subject, protect=protect, keep=keep, detail=detail)
    masks = {name: read_mask(path) for name, path in mask_files.items() if path}
    arguments: dict[str, Any] = dict(net=load_transfer(model, mode=mode).to(target_device), settings=settings, **masks)
    arguments["dino"] = partial(get_default_dino, source=resolve_installed_model(find_comfyui(), "dinov2", DINO_MODEL))
    with tqdm(unit="frame", delay=0.1, smoothing=0) as progress_bar:  # frames are reported in bursts, one per span

        def update_progress(frame_count: int) -> None:
            progress_bar.total = frame_count or None
            progress_bar.update()

        paint_video_file(
            source,
            output,
            blended_style,
            start=start,
            duration=duration,
            overwrite=overwrite,
            device=target_device,
            on_frame=update_progress,
            **arguments,
        )
    print(output)
