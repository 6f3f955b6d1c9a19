from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import InputError, MStyleError
from ..settings import CONTROLNET, SD_MODEL, RedrawSettings, Sampling
from . import options

PAIRS = {"astronaut": "mona-lisa", "cat": "starry-night", "mont-saint-michel": "great-wave"}
EXAMPLES_DIRECTORY_NAME = "example_pictures"


def check_device(
    output: Annotated[Path, Option("--output", "-o", help="A folder for the pictures.")] = Path("painted-check"),
    checkpoint: Annotated[str, Option(help="SD1.5: a file, or its name in ComfyUI.")] = SD_MODEL,
    controlnet: Annotated[str, Option(help="A file, or its name in ComfyUI.")] = CONTROLNET,
    steps: Annotated[int, Option(min=1, help="How many steps the redraw takes.")] = Sampling.steps,
    resolution: Annotated[int, Option(min=128, help="The redraw's size in pixels.")] = RedrawSettings.resolution,
    precision: options.RedrawPrecision = "auto",
    comfyui: options.ComfyUI = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Check that your GPU paints as the CPU does."""
    import torch

    from ..check import collect_versions, create_redraw_sheet, measure_difference, measure_paint
    from ..io.outputs import refuse_overwrite
    from ..io.pictures import read_picture, write_picture
    from ..models.lookup import find_comfyui, find_local_model
    from ..sheets import create_sheet
    from ..stages.redraw.diffusers_painter import load_painter
    from .batch import select_device

    comfyui_root, target_device = comfyui or find_comfyui(), select_device(device)
    devices, examples_directory = (
        list(dict.fromkeys([target_device, torch.device("cpu")])),
        _find_examples_directory(comfyui_root),
    )
    refuse_overwrite([output / f"{name}.png" for name in (*PAIRS, "redraw")], [], overwrite)
    for name, version in collect_versions(target_device).items():
        print(f"{name}: {version}")

    content_images, outputs, failed_names = {}, dict[str, torch.Tensor](), []
    for name, style_name in PAIRS.items():
        content_images[name], style_image = (
            read_picture(examples_directory / f"{stem}.jpg").image for stem in (name, style_name)
        )
        if not outputs:  # warm-up, which excludes model loading from the timings
            for run_device in devices:
                measure_paint(content_images[name][..., ::8, ::8], style_image, run_device)
        runs = {str(run_device): measure_paint(content_images[name], style_image, run_device) for run_device in devices}
        outputs[name], *reference = (run.picture for run in runs.values())
        print(f"\n{name}, after {style_name}")
        for device_name, run in runs.items():
            print(f"  {device_name}: {run.seconds:.2f} s, {run.peak_bytes / 1e9:.2f} GB at the peak")
        if reference:
            difference = measure_difference(outputs[name], reference[0], style_image)
            print(
                f"  Colours differ by {difference.levels:.1f} of 255. "
                f"The Gram loss is {difference.gram_ratio:.2f} of the CPU's."
            )
            failed_names += [] if difference.is_within_tolerance else [name]
        comparison_sheet = create_sheet([run.picture for run in runs.values()], list(runs), len(runs))
        write_picture(output / f"{name}.png", comparison_sheet, overwrite=overwrite)

    checkpoint_path, controlnet_path = (
        find_local_model(comfyui_root, "checkpoints", checkpoint),
        find_local_model(comfyui_root, "controlnet", controlnet),
    )
    if checkpoint_path and controlnet_path:
        sampling = Sampling(steps=steps)
        painter = load_painter(
            checkpoint_path,
            controlnet_path,
            config=config,
            device=target_device,
            precision=precision,
            sampling=sampling,
        )
        redraw_sheet = create_redraw_sheet(
            content_images["astronaut"].to(target_device), outputs["astronaut"], painter, resolution
        )
        write_picture(output / "redraw.png", redraw_sheet, overwrite=overwrite)
    else:
        print(
            f"\nThe redraw was left out, as {controlnet if checkpoint_path else checkpoint} is missing. "
            "See `mstyle models`."
        )
    print(f"\nThe pictures are in {output}.")
    if failed_names:
        raise MStyleError(
            f"{target_device} paints {', '.join(failed_names)} unlike the CPU. "
            "Use --device cpu for now, and report the lines above."
        )
    print(f"{target_device} agrees with the CPU." if len(devices) > 1 else "No GPU was used, so nothing was compared.")


def _find_examples_directory(comfyui_root: Path | None) -> Path:
    """Return the directory of example images, which is in the git checkout but not in the Python package."""
    checkout_roots = [
        Path(__file__).parents[2],
        Path.cwd(),
        *([comfyui_root / "custom_nodes" / "mstyle"] if comfyui_root else []),
    ]
    for checkout_root in checkout_roots:
        if (checkout_root / EXAMPLES_DIRECTORY_NAME).is_dir():
            return checkout_root / EXAMPLES_DIRECTORY_NAME
    raise InputError(
        f"The folder {EXAMPLES_DIRECTORY_NAME} was not found. Run this in mstyle's own folder, or give --comfyui."
    )
