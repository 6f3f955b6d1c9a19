"""Listing the image files in a directory, with notices about the files that are skipped."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import emit_notice

WRITABLE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
READABLE_SUFFIXES = WRITABLE_SUFFIXES | {".gif", ".hif", ".jpe"}
VIDEO_SUFFIXES = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
# Captions and metadata files, which are skipped without a notice.
SIDECAR_SUFFIXES = frozenset({".aae", ".csv", ".db", ".ini", ".json", ".md", ".safetensors", ".tsv", ".txt", ".xmp"})


def list_files(directory: Path, on_error: Callable[[OSError], None] | None = None) -> list[Path]:
    """Return sorted paths, recursively and following symlinks. Hidden files, such as macOS's `._*`, are excluded."""
    files, visited = [], set()
    for parent, subdirectories, file_names in os.walk(directory, onerror=on_error, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files += [Path(parent, name) for name in file_names if not name.startswith(".")]
    return sorted(files)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in READABLE_SUFFIXES


def list_pictures(directory: Path) -> list[Path]:
    """Return the image paths, with notices about unreadable subdirectories and unsupported file types."""
    files = list_files(
        directory, lambda error: emit_notice(f"Left out {error.filename}: {error.strerror}. Check its permissions.")
    )
    if unsupported_paths := [path for path in files if path.suffix.lower() not in READABLE_SUFFIXES | SIDECAR_SUFFIXES]:
        emit_notice(
            f"Left out {format_name_list(unsupported_paths)}: "
            "not a kind of picture that mstyle reads, as JPEG and PNG are."
        )
    return list(filter(is_picture, files))


def format_name_list(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
