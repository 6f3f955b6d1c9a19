"""Loads diffusers models from local files or the hub."""

from pathlib import Path
from typing import Any

import torch

from ..errors import ModelError
from ..settings import SD_MODEL
from .lookup import locate_model


def load_diffusers(class_name: str, source: str | Path, config: str | Path | None, **options: Any) -> Any:
    """Load from a single file, a diffusers directory, a hub name, or a name in the manifest."""
    try:
        import diffusers
    except ImportError as error:
        raise ModelError("This needs diffusers and peft. Install them with: pip install '.[redraw]'") from error
    model_class, path = getattr(diffusers, class_name), locate_model(source)
    is_file = path.suffix.lower() in (".safetensors", ".ckpt", ".pth", ".pt")
    if is_file and not path.is_file():
        raise ModelError(f"There is no model file at {path}. Check the path.")
    try:
        if is_file and config:
            options |= {"config": str(config), "local_files_only": True}
        with torch.random.fork_rng(devices=[]):
            return (
                model_class.from_single_file(str(path), **options)
                if is_file
                else model_class.from_pretrained(str(source), **options)
            )
    except Exception as error:  # diffusers has no common error for a model that it cannot load
        if _is_connection_failure(error):
            hint = "Check the connection. Offline, give single files, and their configs with --config."
            raise ModelError(f"{source} needs files from huggingface.co, which cannot be reached. {hint}") from error
        raise ModelError(f"{source} cannot be loaded ({error}). Check the name, or download it again.") from error


def _is_connection_failure(error: BaseException | None) -> bool:
    """Search the exception chain, since diffusers reports a failed connection as a missing file."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    while error and not isinstance(error, LocalEntryNotFoundError | OfflineModeIsEnabled):
        error = error.__cause__ or error.__context__
    return error is not None


def load_sd15(class_name: str, source: str | Path, config: str | Path | None, **options: Any) -> Any:
    options |= {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    pipeline = load_diffusers(class_name, source, config, **options)
    if pipeline.scheduler.config.prediction_type != "epsilon" or pipeline.unet.config.addition_embed_type:
        raise ModelError(f"{source} is not a Stable Diffusion 1.5 model. Choose one, such as {SD_MODEL}.")
    return pipeline
