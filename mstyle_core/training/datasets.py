"""Saves a subset of a hub data set as a directory of images."""

from pathlib import Path

from tqdm.auto import tqdm

from ..errors import TrainingError
from ..io.outputs import write_atomically


def fetch_dataset(name: str, row_filter: str | None, directory: Path) -> Path:
    """Save the training split's images that match `row_filter` (COLUMN=VALUE), and return `directory`.

    The data set is streamed, so the other rows use no disk space.
    """
    completion_marker = directory / ".finished"
    if completion_marker.exists():
        if completion_marker.read_text(encoding="utf-8") != f"{name} {row_filter}":
            raise TrainingError(f"{directory} holds another data set. Choose another output folder.")
        return directory
    try:
        import datasets
    except ImportError as error:
        raise TrainingError("Hub data sets need a package. Install it with: pip install '.[train]'") from error
    try:
        rows = datasets.load_dataset(name, split="train", streaming=True)
    except (OSError, ValueError) as error:
        raise TrainingError(f"The data set {name} cannot be opened ({error}). Check its name.") from error
    column, _, value = (row_filter or "").partition("=")
    if missing := {"image", column or "image"} - set(rows.features):
        raise TrainingError(f"{name} has no column {missing.pop()!r}. Its columns are {', '.join(rows.features)}.")
    if (class_names := getattr(rows.features.get(column), "names", None)) and not value.isdigit():
        if value not in class_names:
            raise TrainingError(f"No {column} in {name} is called {value!r}. Choose from {', '.join(class_names)}.")
        value = str(class_names.index(value))
    for index, row in enumerate(tqdm(rows.cast_column("image", datasets.Image(decode=False)), "Reading", unit="row")):
        if not column or str(row[column]) == value:
            with write_atomically(
                directory / f"{index:07}.jpg"
            ) as temporary_path:  # Pillow detects the format from the content
                temporary_path.write_bytes(row["image"]["bytes"] or Path(row["image"]["path"]).read_bytes())
    if not directory.exists():
        raise TrainingError(f"No row of {name} has {row_filter}. Check the filter.")
    with write_atomically(completion_marker) as temporary_path:
        temporary_path.write_text(f"{name} {row_filter}", encoding="utf-8")
    return directory
