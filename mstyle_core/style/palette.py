"""The colours that occur in a style image, rare accents included."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import convert_to_opponent
from ..ops.resizing import get_size, scale_to_area
from . import Style, WeightedImage
from .margins import crop_frame

SAMPLE_AREA = 192**2  # pixels
BIN_SIZE = 0.055  # in opponent colour space
MIN_BIN_FRACTION = 1e-4
WHITE_LUMA_SCALE = 0.03
LUMA_QUANTILES = (0.002, 0.99, 0.9995)


class Palette(NamedTuple):
    """Colours are in opponent colour space."""

    colours: Tensor  # N×3
    fractions: Tensor  # N: of the image's area
    luma_levels: Tensor  # 3: its black, the white of its large areas, and its highlight

    @classmethod
    def from_image(cls, style_image: WeightedImage) -> "Palette":
        style_image = crop_frame(style_image)
        image, mask, _ = style_image.resize_image(scale_to_area(get_size(style_image.image), SAMPLE_AREA))
        pixels = convert_to_opponent(image).cpu()[0].flatten(1).T
        if mask is not None:
            pixels = pixels[(mask >= mask.max() / 2).flatten().cpu()]
        keys = (pixels / BIN_SIZE).round().long() @ torch.tensor([1, 64, 64**2])
        _, indices, counts = keys.unique(return_inverse=True, return_counts=True)
        colours = torch.zeros(len(counts), 3).index_add_(0, indices, pixels) / counts[:, None]
        fractions = counts / len(pixels)
        is_used = fractions >= MIN_BIN_FRACTION
        return cls(colours[is_used], fractions[is_used], pixels[:, 0].quantile(torch.tensor(LUMA_QUANTILES)))

    @property
    def mean(self) -> Tensor:
        return self.fractions @ self.colours

    @property
    def contrast(self) -> Tensor:
        """The standard deviation of the luma."""
        return (self.fractions @ (self.colours[:, 0] - self.mean[0]).square()).sqrt()

    @property
    def white_chroma(self) -> Tensor:
        """The chroma of the brightest colours."""
        return (self.fractions.log() + self.colours[:, 0] / WHITE_LUMA_SCALE).softmax(0) @ self.colours[:, 1:]

    @property
    def saturation(self) -> Tensor:
        """The root mean square of the chroma."""
        return (self.fractions @ self.colours[:, 1:].square().sum(1)).sqrt()


def get_palettes(style: Style) -> list[Palette]:
    """Return the cached palette of each of the style's `sampled` images."""
    return style.get_or_compute("palettes", lambda: list(map(Palette.from_image, style.sampled)))
