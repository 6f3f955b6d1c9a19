"""Resolves a model's name to its file: in the package, the hub's cache or a ComfyUI directory."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from ..errors import InputError
from ..settings import DINO_MODEL
from .download import download_file, find_in_cache
from .manifest import MODELS, Model

DINO_NODES = ("MStyleSubject", "MStyleMatch", "MStylePaint", "MStyleVideo", "MStyleVideoFile")
NOTE_NODES = ("Note", "MarkdownNote")


def list_required_models(workflow: Path) -> list[Model]:
    """Return the models of the nodes that are neither muted nor bypassed, in subgraphs too.

    A model's `name` includes the subdirectory in which the workflow expects it.
    """
    try:
        nodes = _list_active_nodes(json.loads(workflow.read_bytes()))
    except OSError as error:
        raise InputError(f"{workflow} cannot be read as a workflow: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(
            f"{workflow} cannot be read as a workflow ({type(error).__name__}: {error}). Save it with ComfyUI's Export."
        ) from error
    values = [value for _, widget_values in nodes for value in _iterate_strings(widget_values)]
    if any(node_type in DINO_NODES for node_type, _ in nodes):
        values.append(DINO_MODEL)
    paths = sorted(set(map(_parse_model_path, values)))
    return [
        replace(model, name=path.as_posix()) for model in MODELS.values() for path in paths if path.name == model.name
    ]


def _list_active_nodes(workflow: Any) -> list[tuple[str, Any]]:
    """Return each node's type and widget values, from the editor format or the API format."""
    if "nodes" not in workflow:
        return [(node["class_type"], node["inputs"]) for node in workflow.get("prompt", workflow).values()]
    graphs = [workflow, *((workflow.get("definitions") or {}).get("subgraphs") or [])]
    nodes = [node for graph in graphs for node in graph["nodes"] if not node.get("mode")]
    return [(node["type"], node.get("widgets_values")) for node in nodes if node["type"] not in NOTE_NODES]


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)


def _parse_model_path(value: str) -> PurePosixPath:
    """Accept either separator. A path that could leave the model directory is reduced to its file name."""
    path = PurePosixPath(value.replace("\\", "/"))
    is_contained = not path.is_absolute() and ":" not in value and all(part.strip(". ") for part in path.parts)
    return path if is_contained else PurePosixPath(path.name)


def find_comfyui() -> Path | None:
    """Return the ComfyUI root that contains the package or the working directory, or None."""
    candidates = (*Path(__file__).absolute().parents, Path.cwd(), *Path.cwd().parents)
    return next(
        (
            candidate
            for candidate in candidates
            if (candidate / "custom_nodes").is_dir() and (candidate / "models").is_dir()
        ),
        None,
    )


def list_model_directories(comfyui: Path, model_type: str) -> list[Path]:
    """Return ComfyUI's default directory for `model_type`, then those in its extra_model_paths.yaml."""
    directories = [comfyui / "models" / model_type]
    if (config_path := comfyui / "extra_model_paths.yaml").exists():
        for name, section in _read_yaml_sections(config_path).items():
            base_path, extra_paths = (
                _get_path_value(section, key, f"{config_path}: {name}") for key in ("base_path", model_type)
            )
            base = comfyui / os.path.expandvars(os.path.expanduser(base_path))
            directories += [base / line for line in extra_paths.splitlines() if line]
    return directories


def _read_yaml_sections(path: Path) -> dict[Any, dict[Any, Any]]:
    try:
        sections = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML. Correct it: {error}") from error
    if not isinstance(sections, dict) or not all(isinstance(section, dict | None) for section in sections.values()):
        raise InputError(
            f"{path} must contain named sections of `key: path` lines. Indent the lines under a section name such as "
            "`comfyui:`, and put a space after each colon."
        )
    return {name: section for name, section in sections.items() if section}


def _get_path_value(section: dict[Any, Any], key: str, location: str) -> str:
    value = section.get(key)
    if not isinstance(value, str | None):  # ComfyUI does not start with such a value either
        raise InputError(
            f"{location}.{key} is {value!r}, but must be a string. Quote the path, or write `{key}: |` and one "
            "path per line below it."
        )
    return value or ""


def find_model(comfyui: Path, model_type: str, name: str) -> Path | None:
    paths = (directory / name for directory in list_model_directories(comfyui, model_type))
    return next((path for path in paths if path.is_file()), None)


def resolve_installed_model(comfyui: Path | None, model_type: str, name: str) -> str:
    """Return the path of ComfyUI's file called `name`, which avoids a second download, or else `name`."""
    installed_path = None if comfyui is None or Path(name).exists() else find_model(comfyui, model_type, name)
    return str(installed_path or name)


def find_local_model(comfyui: Path | None, model_type: str, name: str) -> Path | None:
    """Return the model's local path, or None if it needs a download. `name` may itself be a path."""
    if (path := Path(resolve_installed_model(comfyui, model_type, name))).exists():
        return path
    return find_in_cache(MODELS[name].repo, MODELS[name].path) if name in MODELS else None


def locate_model(source: str | Path) -> Path:
    """Return the local path of `source`. A manifest entry's name or repository is downloaded if necessary."""
    matching_models = (
        entry
        for entry in MODELS.values()
        if source == entry.name or (source, entry.path) == (entry.repo, "model.safetensors")
    )
    return next((download_file(model.repo, model.path) for model in matching_models), Path(source))


def get_bundled_path(name: str) -> Path:
    """Resolve through `__package__`, since ComfyUI imports the library under another name."""
    return Path(str(resources.files(__package__) / "weights" / f"{name}.safetensors"))
