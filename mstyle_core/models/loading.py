"""Loading and caching, common to all networks."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..io.tensors import check_format, read_tensors
from ..settings import Precision
from .lookup import locate_model

Module = TypeVar("Module", bound=nn.Module)
Tensors = dict[str, Tensor]


def load_module(
    source: str | Path,
    build: Callable[[Tensors, dict[str, str]], Module],
    expected_description: str,
    file_format: str | None = None,
) -> Module:
    """Return the frozen module that `build` creates from a file's tensors and metadata.

    If that fails, the ModelError reads "<path> is not <expected_description>".
    """
    tensors, metadata = read_tensors(path := locate_model(source))
    if file_format and "version" in metadata:  # other projects' files have none
        check_format(path, metadata, file_format)
    try:
        with torch.random.fork_rng(devices=[]):  # a new module draws its initial weights from the global generator
            return build(tensors, metadata).eval().requires_grad_(False)
    except (KeyError, IndexError, RuntimeError) as error:
        raise ModelError(f"{path} is not {expected_description}") from error


@cache
@torch.inference_mode(False)  # so that a model first loaded inside ComfyUI can also be trained through
def get_cached_model(load: Callable[..., nn.Module], device: torch.device, *source: str | Path) -> Any:
    """Return `load(*source)` on `device`, loaded once for each device."""
    return load(*source).to(device)


def check_precision(precision: Precision) -> None:
    if precision not in get_args(Precision):
        raise ModelError(f"The precision is {precision!r}; it must be 'auto' or 'float32'.")


def load_weights(module: Module, tensors: Tensors) -> Module:
    module.load_state_dict(tensors)
    return module


def build_from_tensors(model_class: Any, config: Any, tensors: Tensors, **options: Any) -> nn.Module:
    """Build through `from_pretrained`, which handles the keys renamed between transformers' releases."""
    model, loading_info = model_class.from_pretrained(
        None, config=config, state_dict=tensors, output_loading_info=True, **options
    )
    if loading_info["missing_keys"]:
        raise KeyError(loading_info["missing_keys"])
    return model
