"""16-bit PNG and TIFF encoders. Pillow has no 16-bit colour modes, so it writes only the metadata."""

import io
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin

from .tags import Tags

_Tag = ExifTags.Base
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def encode_png(pixels: NDArray[np.uint16], options: Tags) -> bytes:
    """Encode H×W×C `pixels`, using the chunks of an 8-bit 1×1 image with IHDR and IDAT replaced."""
    (height, width, channel_count), file = pixels.shape, io.BytesIO()
    rows = pixels.astype(">u2", order="C").view("u1").reshape(height, -1)
    filtered = np.hstack([np.full((height, 1), 2, "u1"), rows])  # filter 2 is the difference from the row above
    filtered[1:, 1:] -= rows[:-1]
    file.write(_PNG_SIGNATURE)
    for chunk_type, data, _ in PngImagePlugin.getchunks(Image.new(_MODES[channel_count], (1, 1)), **options):
        if chunk_type == b"IHDR":
            data = struct.pack(">IIB", width, height, 16) + data[9:]
        elif chunk_type == b"IDAT":
            data = zlib.compress(filtered.data, 1)
        PngImagePlugin.putchunk(file, chunk_type, data)
    return file.getvalue()


def encode_tiff(pixels: NDArray[np.uint16], options: Tags) -> bytes:
    """Encode H×W×C `pixels` as one uncompressed strip. EXIF is a TIFF header, so only the layout tags are added."""
    (height, width, channel_count), exif = pixels.shape, Image.Exif()
    exif.load(options.get("exif", b""))
    exif.endian = ">"
    layout_tags: dict[int, Any] = {
        _Tag.ImageWidth: width,
        _Tag.ImageLength: height,
        _Tag.BitsPerSample: (16,) * channel_count,
        _Tag.Compression: 1,
        _Tag.PhotometricInterpretation: 2 if channel_count > 2 else 1,
        _Tag.StripOffsets: 0,  # Pillow adds the length of the tags to this offset
        _Tag.SamplesPerPixel: channel_count,
        _Tag.RowsPerStrip: height,
        _Tag.StripByteCounts: pixels.nbytes,
    }
    if channel_count % 2 == 0:
        layout_tags[_Tag.ExtraSamples] = 2  # straight (not premultiplied) alpha
    if "icc_profile" in options:
        layout_tags[_Tag.InterColorProfile] = options["icc_profile"]
    exif.update(layout_tags)
    return exif.tobytes().removeprefix(b"Exif\0\0") + pixels.astype(">u2").tobytes()
