"""Selects the training images, and reads their captions."""

import csv
import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..errors import TrainingError, emit_notice
from ..io.directories import format_name_list, is_picture, list_pictures
from .loop import CHECKPOINT_FILE, SAMPLE_DIRECTORY


def find_images(directories: Iterable[Path]) -> list[Path]:
    """Return the image paths in `directories`, excluding the sample sheets of any training run there."""
    paths = []
    for directory in directories:
        if not (image_paths := list_pictures(directory)):
            raise TrainingError(f"There are no pictures to train on in {directory}. Check the path.")
        paths += image_paths
    return [
        path
        for path in paths
        if not (path.parent.name == SAMPLE_DIRECTORY and (path.parents[1] / CHECKPOINT_FILE).exists())
    ]


def exclude_listed(listing: Path | None, *groups: list[Path]) -> list[list[Path]]:
    """Return each group without the paths whose file name is in `listing`, a text or CSV file."""
    if listing is None:
        return list(groups)
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise TrainingError(f"{listing} is not UTF-8 text. Save it again as UTF-8, or as CSV UTF-8.") from error
    image_names = {_normalise_file_name(path.name) for group in groups for path in group}
    # A name can hold a comma, so the separator is the one that gives the most names.
    tables = [
        [list(map(_normalise_file_name, row)) for row in csv.reader(lines, delimiter=delimiter)] for delimiter in "\t,;"
    ]
    rows = max(tables, key=lambda table: sum(cell in image_names for row in table for cell in row))
    listed_names = {cell for row in rows for cell in row if cell}
    if not listed_names & image_names:
        raise TrainingError(f"No name in {listing} matches a picture. List file names, such as {min(image_names)}.")
    # In a row that names an image, the other cells may be anything.
    unmatched = [cell for row in rows for cell in row if is_picture(Path(cell)) or image_names.isdisjoint(row)]
    if unmatched := [cell for cell in unmatched if cell and cell not in image_names]:
        emit_notice(
            f"No picture matches {format_name_list(unmatched)} in {listing}. Check the spelling and the extension."
        )
    remaining_groups = [
        [path for path in group if _normalise_file_name(path.name) not in listed_names] for group in groups
    ]
    if not all(remaining_groups):
        raise TrainingError(f"{listing} leaves no pictures to train on. Shorten it.")
    return remaining_groups


def _normalise_file_name(cell: str) -> str:
    """Return the file name in NFC and case-folded, since macOS decomposes accents and Windows ignores case."""
    return unicodedata.normalize("NFC", PureWindowsPath(cell.strip().strip('"')).name).casefold()


def compute_fingerprint(*groups: list[Path], captions: Iterable[str] = ()) -> str:
    """Hash file names and sizes, so that a moved directory still matches and no image is read."""
    files = [[(path.name, path.stat().st_size) for path in group if path.exists()] for group in groups]
    return hashlib.sha256(ascii([files, *captions]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class CaptionedImage:
    path: Path
    caption: str


def read_captions(directories: list[Path], default: str) -> list[CaptionedImage]:
    """Pair each image with the text of the .txt file of the same stem, or else with `default`."""

    def read_caption(file: Path) -> str:
        try:
            return " ".join(file.read_text(encoding="utf-8-sig").split()) if file.exists() else ""
        except UnicodeDecodeError as error:
            raise TrainingError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from error

    return [
        CaptionedImage(path, read_caption(path.with_suffix(".txt")) or default) for path in find_images(directories)
    ]
