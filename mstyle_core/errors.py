"""Errors that a user can act on. Each message states the cause and how to fix it."""

import sys
import warnings
from importlib import metadata


class MStyleError(Exception):
    """Base of every error that mstyle raises on purpose."""


class InputError(MStyleError, ValueError):
    """An image, mask or setting is invalid."""


class ModelError(MStyleError):
    """A model is missing, corrupt or of the wrong type."""


class DownloadError(ModelError):
    """A model cannot be downloaded."""


class TrainingError(MStyleError):
    """Training cannot start or continue."""


class MStyleWarning(UserWarning):
    """The call succeeded, but did less than the user may expect."""


def emit_notice(message: str) -> None:
    warnings.warn(message, MStyleWarning, stacklevel=2)


def format_pip_command(package: str, pinned: str | None = None) -> str:
    """Return the command that installs `package` for this interpreter, keeping the package `pinned` at its version."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f"{python} -m pip install {package}" + (f" {pinned}=={metadata.version(pinned)}" if pinned else "")
