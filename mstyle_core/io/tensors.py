"""Tensor files, which are read without executing code."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import ModelError
from .outputs import write_atomically

FORMAT_VERSIONS = {
    "mstyle-adapter": 1,
    "mstyle-brush": 1,
    "mstyle-critic": 1,
    "mstyle-probe": 2,
    "mstyle-style": 2,
    "mstyle-training": 1,
    "mstyle-transfer": 1,
    "mstyle-video": 2,
}
# Files that are replaced while their tensors are in use. Windows cannot replace a file that is memory-mapped.
REWRITABLE_FORMATS = frozenset({"mstyle-style", "mstyle-training", "mstyle-video"})


def compute_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            digest.update(block)
    return digest.hexdigest()


def create_header(file_format: str, **metadata: object) -> dict[str, str]:
    """Return the safetensors metadata for an mstyle `file_format`, with all values as strings."""
    return {"format": file_format, "version": str(FORMAT_VERSIONS[file_format])} | {
        key: str(value) for key, value in metadata.items()
    }


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str], overwrite: bool = True) -> None:
    with write_atomically(path, overwrite) as partial_path:
        partial_path.write_bytes(
            save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, metadata)
        )


def read_tensors(path: Path, hint: str = "Download it again.") -> tuple[dict[str, Any], dict[str, str]]:
    """Return the tensors and metadata of a safetensors or torch file. Model weights may stay memory-mapped."""
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}. Check the path.")
    try:
        if path.suffix.lower() in (".safetensors", ".sft"):
            with safe_open(path, "pt") as file:
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
                metadata = file.metadata() or {}
            if metadata.get("format") in REWRITABLE_FORMATS:
                tensors = {key: tensor.clone() for key, tensor in tensors.items()}
            return tensors, metadata
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        return dict(tensors.get("state_dict", tensors)), {}
    except Exception as error:  # each reader has its own errors for a damaged file
        if "not in the zipfile format" in str(error) and _is_old_torch_file(path):
            reason = "is in the format of torch 1.5 or older, which this torch cannot read safely"
            raise ModelError(f"{path} {reason}. Use a .safetensors copy of it.") from error
        raise ModelError(f"{path} is damaged, or is not a file of plain weights. {hint}") from error


def _is_old_torch_file(path: Path) -> bool:
    with path.open("rb") as file:
        return torch.serialization.MAGIC_NUMBER.to_bytes(10, "little") in file.read(32)


def read_metadata(path: Path) -> dict[str, str]:
    """Return the metadata of a safetensors file without reading its tensors."""
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged. Restore it, or remove it.") from error


def check_format(path: Path, metadata: dict[str, str], file_format: str) -> None:
    if metadata.get("format") != file_format:
        raise ModelError(f"{path} is not an {file_format} file. Choose another.")
    if int(metadata["version"]) > FORMAT_VERSIONS[file_format]:
        raise ModelError(f"{path} was written by a newer mstyle. Update mstyle to open it.")
