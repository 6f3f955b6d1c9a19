"""Atomic file writes, and checks that protect inputs and existing outputs from being overwritten."""

import errno
import filecmp
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import InputError
from .directories import list_pictures

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block does not raise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale_path in path.parent.glob(".mstyle-*.partial"):
        with suppress(OSError), _lock_partial_file(stale_path):  # raises immediately if another process holds the lock
            pass
    partial_path = _make_partial_path(path.parent)
    try:
        with _lock_partial_file(partial_path):
            partial_path.touch()
            yield partial_path
            with partial_path.open("r+b") as file:
                os.fsync(file)  # some file systems report a full disk only on fsync
            if not overwrite:
                _reserve_path(path, partial_path)
            partial_path.replace(path)
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS and partial_path.stem not in str(error.filename):
            raise
        hint = "Free some disk space." if error.errno in DISK_FULL_ERRNOS else "Choose another output."
        raise OSError(error.errno, f"{path} was not saved ({error.strerror}). {hint}") from error


def _make_partial_path(directory: Path) -> Path:
    return directory / f".mstyle-{secrets.token_hex(8)}.partial"


@contextmanager
def _lock_partial_file(partial_path: Path) -> Iterator[None]:
    """Hold a lock that is released if the process dies, and delete `partial_path` on exit."""
    lock_path = partial_path.with_suffix(".lock")
    with FileLock(lock_path, timeout=0) as file_lock:
        try:
            yield
        finally:
            partial_path.unlink(missing_ok=True)
            file_lock.release()  # Windows cannot delete a file that is open
            lock_path.unlink(missing_ok=True)


def _reserve_path(path: Path, partial_path: Path) -> None:
    """Create `path` atomically, so that only one of two concurrent runs succeeds.

    If `path` exists with different content, move `partial_path` to a sibling name and raise InputError.
    """
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        if not filecmp.cmp(partial_path, path, shallow=False):
            alternative_path = partial_path.replace(path.with_stem(f"{path.stem}-{secrets.token_hex(3)}"))
            raise InputError(
                f"{path} was made meanwhile, and is left as it is. The result is at {alternative_path}."
            ) from None


def refuse_overwrite(outputs: Sequence[Path], inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse `outputs` that are inputs, exist without `overwrite`, or cannot be written, before any work is done."""
    refuse_input_overwrite(outputs, inputs)
    if not overwrite and (path := next(filter(os.path.exists, outputs), None)):
        raise InputError(f"{path} exists. Choose another output, or pass --overwrite.")
    check_writable(outputs)


def refuse_input_overwrite(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Raise InputError if an output is one of `inputs`, or an image in an input directory."""

    def get_file_id(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    files = (file for path in filter(None, inputs) for file in (list_pictures(path) if path.is_dir() else [path]))
    input_ids = set(map(get_file_id, filter(os.path.exists, files)))
    for path in filter(os.path.exists, outputs):
        if get_file_id(path) in input_ids:
            raise InputError(f"{path} is an input, and is never replaced. Choose another output.")


def check_writable(outputs: Iterable[Path]) -> None:
    """Raise InputError if an output cannot be created or replaced. No file or directory is left behind."""
    probed_directories = set()
    for path in outputs:
        try:
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(path.stat().st_mode):
                    raise InputError(f"The output {path} is a directory. Choose another output.")
                if not os.access(path, os.W_OK):
                    raise InputError(f"The output {path} is read-only. Make it writable, or choose another output.")
            directory = next(filter(os.path.lexists, path.absolute().parents), path.parent)
            if directory not in probed_directories:  # by writing, as os.access ignores ACLs on Windows
                (probe_path := _make_partial_path(directory)).touch()
                probe_path.unlink(missing_ok=True)
                probed_directories.add(directory)
        except OSError as error:
            hint = "Free some disk space" if error.errno in DISK_FULL_ERRNOS else "Check its path and permissions"
            raise InputError(
                f"The output {path} cannot be written ({error.strerror}). {hint}, or choose another output."
            ) from error
