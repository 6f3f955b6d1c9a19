"""Downloads from the Hugging Face hub."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..errors import DownloadError
from ..io.tensors import compute_sha256
from .manifest import Model

Progress = Callable[[int, int], None]  # downloaded bytes, total bytes

SLOW_FAILURE_SECONDS, RETRY_AFTER_SECONDS = 2, 3600  # seconds
_is_optional = ContextVar("optional", default=False)


def install_model(model: Model, directory: Path, progress: Progress | None = None) -> Path:
    """Download `model` into `directory` and return its path, which exists only once the checksum is verified."""
    target = directory / model.name
    if target.exists():
        return target
    hint = f"Download {model.url} yourself and save it as {target}."
    staging_directory = directory.resolve().parent / ".mstyle-downloads" / model.name  # not listed by the loaders
    downloaded_path = _download_from_hub(
        model.repo, model.path, hint, local_dir=staging_directory, tqdm_class=_create_progress_bar_class(progress)
    )
    if compute_sha256(downloaded_path) != model.sha256:
        downloaded_path.unlink()
        raise DownloadError(f"The download of {model.name} does not have the expected checksum. {hint}")
    directory.mkdir(parents=True, exist_ok=True)
    return downloaded_path.replace(target)


def download_file(repo: str, path: str) -> Path:
    """Return the local path of a hub file. A cached file needs no request."""
    from huggingface_hub.constants import HF_HUB_CACHE

    hint = f"Check the connection, or run `hf download {repo} {path}` elsewhere and copy its cache to {HF_HUB_CACHE}."
    return find_in_cache(repo, path) or _download_from_hub(repo, path, hint)


def find_in_cache(repo: str, path: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repo, path)
    return Path(cached) if isinstance(cached, str) else None


@contextmanager
def skip_recent_failures() -> Iterator[None]:
    """For optional models: a download that failed slowly is not retried for `RETRY_AFTER_SECONDS` seconds."""
    token = _is_optional.set(True)
    try:
        yield
    finally:
        _is_optional.reset(token)


def _download_from_hub(repo: str, path: str, hint: str, **options: Any) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.constants import HF_HUB_CACHE

    if "tqdm_class" not in inspect.signature(hf_hub_download).parameters:  # before 1.1, the bar is in the console only
        options.pop("tqdm_class", None)
    failure_message, start_time = f"Could not download {path} from huggingface.co/{repo}.", time.time()
    failure_marker = Path(options.get("local_dir", HF_HUB_CACHE)) / f".mstyle-failed-{repo.replace('/', '-')}"
    if (
        _is_optional.get()
        and failure_marker.exists()
        and 0 <= start_time - failure_marker.stat().st_mtime < RETRY_AFTER_SECONDS
    ):
        raise DownloadError(f"{failure_message} It is tried again within an hour. {hint}")
    try:
        return Path(hf_hub_download(repo, path, **options))
    except Exception as error:  # the hub passes on the errors of whichever HTTP client it uses
        if time.time() - start_time > SLOW_FAILURE_SECONDS:
            with suppress(OSError):
                failure_marker.parent.mkdir(parents=True, exist_ok=True)
                failure_marker.touch()
        raise DownloadError(f"{failure_message} The cause was {_describe_root_cause(error)}. {hint}") from error


def _describe_root_cause(error: BaseException) -> str:
    """Return the type and first message line of the innermost exception in the `__cause__` chain of `error`."""
    while error.__cause__ is not None:
        error = error.__cause__
    message = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _create_progress_bar_class(progress: Progress | None) -> type:
    """Return a tqdm subclass that also calls `progress`."""
    from tqdm.auto import tqdm

    class ProgressBar(tqdm):
        def __init__(self, *args: Any, name: str = "", **options: Any) -> None:
            options["disable"] = False  # a disabled bar, the default without a terminal, does not count
            super().__init__(*args, **options)

        def update(self, n: Any = 1) -> None:
            super().update(n)
            if progress and self.total:
                progress(int(self.n), int(self.total))

    return ProgressBar
