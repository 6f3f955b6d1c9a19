from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .options import ComfyUI


def models(
    workflow: Annotated[Path | None, Argument(help="List only what this workflow needs.")] = None,
    comfyui: ComfyUI = None,
    download: Annotated[bool, Option("--download", help="Fetch what is missing into ComfyUI's models.")] = False,
) -> None:
    """List the model files, and fetch the missing ones."""
    from ..models.download import install_model
    from ..models.lookup import find_comfyui, find_model, list_model_directories, list_required_models
    from ..models.manifest import MODELS

    comfyui_root = comfyui or find_comfyui()
    if download and comfyui_root is None:
        raise typer.BadParameter("Say where ComfyUI is with --comfyui.", param_hint="--download")
    required_models = list(MODELS.values()) if workflow is None else list_required_models(workflow)
    for model in required_models:
        status = (
            ""
            if comfyui_root is None
            else "present  "
            if find_model(comfyui_root, model.folder, model.name)
            else "missing  "
        )
        print(f"{status}{model.folder}/{model.name} ({model.megabytes} MB, {model.licence}): {model.use}")
        if download and comfyui_root and not find_model(comfyui_root, model.folder, model.name):
            model_directory = list_model_directories(comfyui_root, model.folder)[0]
            (model_directory / model.name).parent.mkdir(parents=True, exist_ok=True)  # the name can have a subdirectory
            print(f"saved    {install_model(model, model_directory)}")
    if not required_models:
        print("This workflow needs none of mstyle's downloads.")
