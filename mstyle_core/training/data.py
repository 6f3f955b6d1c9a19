"""Random crops of image files. A crop depends only on its index, so a resumed run gets the same data."""

import random
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from ..errors import InputError, TrainingError, emit_notice
from ..io.pictures import convert_to_tensor, open_picture

MAX_READ_ATTEMPTS = 50


@dataclass(frozen=True)
class Crops:
    paths: list[Path]
    side: int
    short_sides: tuple[int, int]
    seed: str
    augment: bool = False

    def __call__(self, index: int) -> Tensor:
        """Return the 3×side×side crop at `index`."""
        rng = random.Random(f"{self.seed} {index}")
        image = self._open_random_image(rng)
        source_side = min(image.size) * min(1, self.side / rng.uniform(*self.short_sides))
        left, top = (rng.uniform(0, side - source_side) for side in image.size)
        box = (left, top, min(left + source_side, image.width), min(top + source_side, image.height))
        crop = convert_to_tensor(image.resize((self.side, self.side), Image.Resampling.LANCZOS, box))[0]
        return _augment_colours(crop, rng) if self.augment else crop

    def sample_batch(self, start_index: int, count: int) -> Tensor:
        return torch.stack([self(start_index + i) for i in range(count)])

    def _open_random_image(self, rng: random.Random) -> Image.Image:
        for _ in range(MAX_READ_ATTEMPTS):
            try:
                return open_picture(rng.choice(self.paths)).convert("RGB")
            except InputError as error:
                emit_notice(f"Skipped: {error}")
        raise TrainingError(f"{MAX_READ_ATTEMPTS} pictures in a row could not be read. Check the training folders.")


def _augment_colours(crop: Tensor, rng: random.Random) -> Tensor:
    """Permute channels and raise contrast, since photographs have more contrast and varied hues than old art."""
    if rng.random() < 0.5:
        crop = crop[rng.sample(range(3), 3)]
    mean = crop.mean()
    return ((crop - mean) * rng.uniform(1, 1.8) + mean + rng.uniform(0, 0.15)).clamp(0, 1)


class Samples(Dataset[tuple[Tensor, ...]]):
    """An infinite dataset. Each sample has one crop from each source."""

    def __init__(self, *sources: Crops) -> None:
        self.sources = sources

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(crops(index) for crops in self.sources)
