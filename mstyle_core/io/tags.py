"""The metadata that an output inherits from the content file: the DPI and the capture date, never the location.

The tags are options for `Image.save`. WebP, AVIF and HEIC store their DPI only in the EXIF.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from PIL import ExifTags, Image

_Tag = ExifTags.Base
_RESOLUTION_TAGS = (_Tag.XResolution, _Tag.YResolution)
_DATE_TAGS = (_Tag.DateTimeOriginal, _Tag.OffsetTimeOriginal)

Tags = dict[Any, Any]


def read_tags(file: Image.Image) -> Tags:
    source_exif, exif = file.getexif(), Image.Exif()
    capture_tags = source_exif.get_ifd(ExifTags.IFD.Exif)
    if dates := {tag: capture_tags[tag] for tag in _DATE_TAGS if isinstance(capture_tags.get(tag), str)}:
        exif[ExifTags.IFD.Exif] = dates
    units_per_inch = 2.54 if source_exif.get(_Tag.ResolutionUnit) == 3 else 1
    dpi = file.info.get("dpi") or [source_exif.get(tag) for tag in _RESOLUTION_TAGS]
    dpi = [
        float(value) * (1 if "dpi" in file.info else units_per_inch) if isinstance(value, Real) else 0 for value in dpi
    ]
    return replace_dpi(
        {"exif": exif.tobytes()}, dpi[::-1] if source_exif.get(_Tag.Orientation) in (5, 6, 7, 8) else dpi
    )


def replace_dpi(tags: Tags, dpi: Sequence[float]) -> Tags:
    """Return `tags` with the horizontal and vertical `dpi`, or without any if out of range. TIFF reports none as 1."""
    exif = Image.Exif()
    exif.load(tags.get("exif", b""))
    tag_ids = (*_RESOLUTION_TAGS, _Tag.ResolutionUnit)
    if all(1 < value < 65535 for value in dpi):
        exif.update(zip(tag_ids, (*dpi, 2), strict=True))
        return {"exif": exif.tobytes(), "dpi": tuple(dpi)}
    for tag_id in tag_ids:
        exif.pop(tag_id, None)
    return {"exif": exif.tobytes()}
