"""Reading and writing image files."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin
from torch import Tensor

from ..errors import InputError, emit_notice, format_pip_command
from ..ops.checks import check_levels, check_pixels, validate_image
from ..ops.resizing import get_size, limit_size, resize_bilinear
from .directories import WRITABLE_SUFFIXES
from .outputs import write_atomically
from .samples import get_raw_mode
from .sixteen_bit import encode_png, encode_tiff
from .srgb import SRGB_BYTES, convert_to_srgb
from .tags import Tags, read_tags, replace_dpi

with suppress(ImportError):  # absent from a stock ComfyUI; `_check_codec` then gives the install command
    from pillow_heif import register_heif_opener

    register_heif_opener()

_MAX_SIDES = {"WEBP": 16383, "JPEG": 65500}
_DIGEST_KEY = "mstyle"
_16_BIT_ENCODERS = {"PNG": encode_png, "TIFF": encode_tiff}
_SAVE_OPTIONS: dict[str, Tags] = {
    "PNG": {"compress_level": 1},
    "TIFF": {},
    "JPEG": {"quality": 96, "subsampling": "4:4:4"},
}


@dataclass(frozen=True)
class Picture:
    image: Tensor  # 1×3×H×W, upright, in sRGB
    alpha: Tensor | None  # 1×1×H×W
    tags: Tags


def open_picture(path: Path, long_side: int | None = None) -> Image.Image:
    """Return an upright sRGB image in mode RGB or RGBA, with neither side over `long_side` pixels."""
    with open_image_file(path) as file:
        if long_side:
            file.draft(None, limit_size((file.height, file.width), long_side)[::-1])  # JPEG decodes at reduced size
        # Phones store auxiliary images as additional MPO or HEIF frames.
        if file.format not in ("MPO", "HEIF") and getattr(file, "is_animated", False):
            emit_notice(f"{path} has several frames or pages, and only the first is used.")
        raw_mode = get_raw_mode(file)  # before `read_tags`, which loads a PNG
        tags = read_tags(file)
        image = convert_to_srgb(file, path, raw_mode)
        image.info = tags
        if long_side:
            image.thumbnail((long_side, long_side))
        return image


@contextmanager
def open_image_file(path: Path) -> Iterator[Image.Image]:
    """Read and validate only the header. An error here or in the `with` block is raised as an InputError."""
    _check_codec(path)
    try:
        with _open_with_workarounds(path) as file:
            check_pixels(str(path), (file.height, file.width))
            yield file
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file at {path}. Check the path.") from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: permission denied. Check its permissions.") from error
    except (Image.DecompressionBombError, MemoryError) as error:
        raise InputError(f"{path} has too many pixels. Scale it down. ({error})") from error
    except Exception as error:  # each of Pillow's decoders has its own errors for a damaged file
        raise InputError(f"{path} cannot be read as a picture ({error}). Save it again as PNG or JPEG.") from error


def _check_codec(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in (".avif", ".heic", ".heif", ".hif") and suffix not in Image.registered_extensions():
        command = (
            format_pip_command('"pillow>=11.3"') if suffix == ".avif" else format_pip_command("pillow-heif", "pillow")
        )
        raise InputError(f"{path} needs a codec that is not installed in this Python. Run: {command}")


def _open_with_workarounds(path: Path) -> Image.Image:
    """Return the image with its pixels not yet decoded, working around two Pillow decoding bugs."""
    file = Image.open(path)
    if file.format == "PNG" and file.mode == "L" and "transparency" in file.info:
        # Older releases scale 2-bit and 4-bit pixels to 8 bits, but not the transparent level.
        level = file.info["transparency"] * {"L;2": 85, "L;4": 17}.get(str(file.tile[0][3]), 1)
        file.info["transparency"] = level if level <= 255 else file.info["transparency"]
    if getattr(file, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) != 2:
        return file
    # Pillow's TIFF decoder corrupts planar 16-bit channels; libtiff does not.
    file.close()
    previous_setting, TiffImagePlugin.READ_LIBTIFF = TiffImagePlugin.READ_LIBTIFF, True
    try:
        return Image.open(path)
    finally:
        TiffImagePlugin.READ_LIBTIFF = previous_setting


def convert_to_tensor(image: Image.Image) -> Tensor:
    """Return an 8-bit `image` as 1×C×H×W float32 in 0..1."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)[None].contiguous().float().div_(255)


def read_picture(path: str | Path, *, long_side: int | None = None) -> Picture:
    """Return the file's `image`, `alpha` and `tags`, downscaled so that neither side exceeds `long_side` pixels."""
    image = open_picture(Path(path), long_side)
    pixels = convert_to_tensor(image)
    alpha = pixels[:, 3:] if image.mode == "RGBA" and pixels[:, 3].min() < 1 else None
    return Picture(pixels[:, :3], alpha, {str(key): value for key, value in image.info.items()})


def read_mask(path: str | Path) -> Tensor:
    """Return a 1×1×H×W mask in 0..1: the alpha of a cut-out, else the brightness multiplied by any alpha."""
    image_file = read_picture(path)
    brightness, alpha = image_file.image.mean(1, keepdim=True), image_file.alpha
    if alpha is None:
        return brightness
    # An editor can leave a few transparent pixels in a drawn mask, which do not make it a cut-out.
    is_grey = (image_file.image - brightness).abs().max() < 0.1
    is_cut_out = (alpha < 0.5).float().mean() > (0.01 if is_grey else 0)
    return alpha if is_cut_out else brightness * alpha


def write_picture(
    path: str | Path,
    image: Tensor,
    *,
    like: Picture | None = None,
    dpi: float | None = None,
    bits: int = 8,
    digest: str | None = None,
    overwrite: bool = True,
) -> None:
    """Write a 1×3×H×W image or a 1×1×H×W mask, with the alpha and tags of `like`.

    If `dpi` is None, the DPI is scaled to preserve the print size of `like`. PNG and TIFF support 16 `bits` per
    channel. An existing file is replaced unless `overwrite` is false. A PNG also stores the job's `digest`.
    """
    file_format = get_writable_format(path := Path(path), bits, like)
    if isinstance(image, Tensor) and image.shape[1:2] == (1,):
        check_levels("mask", image := validate_image("mask", image, 1))
    else:
        image = validate_image("picture", image)
    if len(image) > 1:
        raise InputError(f"{len(image)} pictures cannot all go to {path}. Save each one of image.split(1).")
    if max(get_size(image)) > _MAX_SIDES.get(file_format, math.inf):
        raise InputError(f"{path} cannot be over {_MAX_SIDES[file_format]} pixels long. Name a .png or .tif file.")
    options = _inherit_tags(like, image, dpi) | _SAVE_OPTIONS.get(file_format, {"quality": 95})
    if image.shape[1] == 3:
        options["icc_profile"] = SRGB_BYTES
    if digest:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_text(_DIGEST_KEY, digest)
    channels = list(image.split(1, 1))
    if like and like.alpha is not None:
        channels.append(resize_bilinear(like.alpha, get_size(image)))
    pixels = np.dstack([_quantise_channel(channel, bits) for channel in channels])
    encoded = (
        _16_BIT_ENCODERS[file_format](pixels, options) if bits == 16 else _encode_8_bit(pixels, file_format, options)
    )
    with write_atomically(path, overwrite) as partial_path:
        partial_path.write_bytes(encoded)


def get_writable_format(path: Path, bits: int, like: Picture | None = None) -> str:
    """Return Pillow's format name for `path`, or raise InputError. Commands call this first, to fail early."""
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"{path} needs a picture's extension: {', '.join(sorted(WRITABLE_SUFFIXES))}.")
    _check_codec(path)
    file_format = Image.registered_extensions()[path.suffix.lower()]
    if bits != 8 and (bits != 16 or file_format not in _16_BIT_ENCODERS):
        raise InputError(f"{path} cannot have {bits} bits. Choose 8, or 16 with a .png or .tif file.")
    if like and like.alpha is not None and file_format in ("JPEG", "BMP"):
        raise InputError(f"{path} cannot hold the photo's transparency. Save it as PNG, TIFF or WebP.")
    return file_format


def _inherit_tags(source: Picture | None, image: Tensor, dpi: float | None) -> Tags:
    tags = source.tags if source else {}
    if dpi is not None:
        return replace_dpi(tags, (dpi, dpi))
    if source and "dpi" in tags:
        scale = max(get_size(image)) / max(get_size(source.image))
        return replace_dpi(tags, [scale * value for value in tags["dpi"]])
    return tags


def _quantise_channel(channel: Tensor, bits: int) -> NDArray[Any]:
    return channel[0, 0].detach().clamp(0, 1).mul_(2**bits - 1).round_().cpu().numpy().astype(f"u{bits // 8}")


def _encode_8_bit(pixels: NDArray[Any], file_format: str, options: Tags) -> bytes:
    """Encode H×W×C `pixels` in memory. When saving to a file, Pillow does not detect a short final write."""
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file := io.BytesIO(), file_format, **options
    )
    return file.getvalue()


def read_digest(path: Path) -> str | None:
    with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(path, formats=["PNG"]) as file:
        return file.info.get(_DIGEST_KEY)
    return None
