"""The text in a PNG result that records which job produced it."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..io.pictures import read_digest

CRC_BYTES = 4
CHECKSUM_PLACEHOLDER = "0" * 64  # as long as a checksum, so that the length field of the PNG chunk is the same


class Stamp(NamedTuple):
    job_digest: str  # of the settings and the content image
    settings_digest: str = ""  # absent in results of version 0.2
    fallback_checksum: str = ""  # of the file; present only if it was painted without DINOv2

    def serialize(self) -> str:
        return " ".join(self).strip()


def read_stamp(path: Path) -> Stamp | None:
    fields = (read_digest(path) or "").split()[: len(Stamp._fields)]
    return Stamp(*fields) if fields else None


def compute_checksum(path: Path, stamp: Stamp) -> str:
    """Return the SHA-256 of the file without `stamp` and the CRC of its chunk. Editors can preserve that chunk."""
    prefix, _, suffix = path.read_bytes().partition(stamp.serialize().encode())
    return hashlib.sha256(prefix + suffix[CRC_BYTES:]).hexdigest()


def add_fallback_checksum(stamp: Stamp, write_image: Callable[..., None]) -> Stamp:
    """Return `stamp` with the checksum of the PNG that `write_image(path, digest=...)` produces."""
    stamp = stamp._replace(fallback_checksum=CHECKSUM_PLACEHOLDER)
    with TemporaryDirectory() as directory:
        write_image(path := Path(directory, "result.png"), digest=stamp.serialize())
        return stamp._replace(fallback_checksum=compute_checksum(path, stamp))
