"""RGB colour spaces, and the conversion of 16-bit samples to 8-bit sRGB."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from .video.hdr import Colours, apply_tone_mapping

FloatArray = NDArray[np.floating[Any]]
TransferFunction = Callable[[FloatArray], FloatArray]  # from a signal in 0..1 to linear light

# x and y of white, red, green and blue, in the order of PNG's cHRM chunk.
SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_MAX_SAMPLE = 65535
_CHUNK_PIXELS = 1 << 16  # bounds the size of the float temporaries


def decode_srgb(signal: FloatArray) -> FloatArray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def compute_matrix_to_srgb(chromaticities: Sequence[float]) -> FloatArray:
    """Return the matrix from linear RGB to linear sRGB, with Bradford adaptation of the white point."""
    return np.linalg.solve(_compute_cone_matrix(SRGB_CHROMATICITIES), _compute_cone_matrix(chromaticities))


def _compute_cone_matrix(chromaticities: Sequence[float]) -> FloatArray:
    """Return the matrix from linear RGB to Bradford cone responses, normalised so that white gives (1, 1, 1)."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    responses = _BRADFORD @ np.stack([x, y, 1 - x - y])
    white, primaries = responses[:, 0], responses[:, 1:]
    return primaries * np.linalg.solve(primaries, white) / white[:, None]


@dataclass(frozen=True)
class ColourSpace:
    transfer_functions: Sequence[TransferFunction]  # one per channel
    matrix: FloatArray  # from linear RGB to linear sRGB
    is_full_range: bool = True

    def convert_to_srgb(self, samples: NDArray[np.uint16]) -> Image.Image:
        """Convert H×W×3 `samples`, and clip colours outside the sRGB gamut."""
        levels = np.arange(_MAX_SAMPLE + 1)
        signal = _normalise_samples(levels, self.is_full_range)
        decoding_tables = [function(signal).clip(0, 1).astype("f4") for function in self.transfer_functions]
        encoding_table = np.searchsorted(decode_srgb(np.arange(0.5, 255) / 255), levels / _MAX_SAMPLE).astype("u1")
        matrix = (self.matrix.T * _MAX_SAMPLE).astype("f4")

        def convert_chunk(chunk: NDArray[np.uint16]) -> NDArray[np.uint8]:
            linear = np.stack([table[channel] for table, channel in zip(decoding_tables, chunk.T, strict=True)], 1)
            return encoding_table[(linear @ matrix).round().clip(0, _MAX_SAMPLE).astype("u2")]

        return _convert_in_chunks(samples, convert_chunk)


@dataclass(frozen=True)
class HdrColourSpace:
    colours: Colours
    is_full_range: bool = True

    def convert_to_srgb(self, samples: NDArray[np.uint16]) -> Image.Image:
        """Tone-map H×W×3 `samples` in the same way as a video frame."""

        def convert_chunk(chunk: NDArray[np.uint16]) -> NDArray[np.uint8]:
            signal = torch.from_numpy(_normalise_samples(chunk, self.is_full_range)).float()
            return apply_tone_mapping(signal.T[None, :, None], self.colours)[0, :, 0].T.mul(255).round().byte().numpy()

        return _convert_in_chunks(samples, convert_chunk)


def _normalise_samples(samples: NDArray[Any], is_full_range: bool) -> FloatArray:
    black, white = (0, _MAX_SAMPLE) if is_full_range else (16 << 8, 235 << 8)
    return (samples.clip(black, white) - black) / (white - black)


def _convert_in_chunks(
    samples: NDArray[np.uint16], convert_chunk: Callable[[NDArray[np.uint16]], NDArray[np.uint8]]
) -> Image.Image:
    pixels = samples.reshape(-1, 3)
    chunks = [convert_chunk(pixels[start : start + _CHUNK_PIXELS]) for start in range(0, len(pixels), _CHUNK_PIXELS)]
    return Image.fromarray(np.concatenate(chunks).reshape(samples.shape))
