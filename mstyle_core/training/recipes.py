"""Training settings, and the presets that produced the bundled models. Needs no torch."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ..settings import ADAPTER, CLIP_VISION, SD_MODEL, FeatureNetwork, Mode


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Muon's learning rate falls to 0 over the second half of the steps; Adam's as 1 / (1 + 5e-5 × step)."""

    steps: int
    batch: int
    crop: int
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = 1e-3
    seed: int = 0
    fingerprint: str = ""  # of the training images; set by the trainers


@dataclass(frozen=True, kw_only=True)
class Recipe(Schedule):
    mode: Mode
    losses: dict[str, float] = field(hash=False)
    features: FeatureNetwork
    depth: int = 3
    width: int = 8
    blocks: tuple[int, ...] = (2, 2, 2, 1)
    hidden: tuple[int, ...] = (8, 16, 32, 32)
    ridge: float = 1e-4
    fused: bool = True  # train as used in the pipeline: half size, `remove_grid`, then `fuse`
    parts: bool = False  # transfer per segment, as after Match; needs DINOv2
    augment: bool = True  # augment the content's colours, so that artworks can substitute for photographs
    short_sides: tuple[int, int] = (224, 448)  # images are scaled to this range before cropping


_PAPER = Recipe(
    mode="artistic",
    losses={"mean_std": 1, "cycle": 1, "matting": 1},
    features="vgg19",
    depth=4,
    width=16,
    blocks=(10, 10, 10, 2),
    hidden=(4, 16, 64, 64),
    ridge=0,
    fused=False,
    augment=False,
    short_sides=(512, 512),
    steps=160_000,
    batch=2,
    crop=256,
    optimiser="adam",
    learning_rate=1e-4,
)

_MATCHED = Recipe(
    mode="artistic",
    losses={"matched_gram": 1, "colours": 3, "content": 2, "shadows": 2, "range": 20, "grid": 10, "glow": 3},
    features="critic",
    parts=True,
    steps=8000,
    batch=3,
    crop=160,
    learning_rate=7e-4,
)

PRESETS = {
    "matched-artistic": _MATCHED,
    "matched-photorealistic": replace(
        _MATCHED,
        losses={"gram": 1, "colours": 2, "content": 1, "ssim": 1.8, "range": 10, "grid": 10, "glow": 3},
        steps=500,
    ),
    "artistic": Recipe(
        mode="artistic",
        losses={"gram": 1, "content": 2, "shadows": 2, "range": 20, "grid": 10},
        features="critic",
        steps=2000,
        batch=3,
        crop=160,
    ),
    "photorealistic": Recipe(
        mode="artistic",  # at this width, the full-size latent has too few channels to match a painting
        losses={"gram": 1, "ssim": 1.3, "range": 10, "grid": 10},
        features="critic",
        steps=1200,
        batch=3,
        crop=160,
    ),
    "paper": _PAPER,
    "paper-photorealistic": replace(
        _PAPER, mode="photorealistic", losses={"mean_std": 1, "cycle": 10, "matting": 1500}
    ),
}

CRITIC = Schedule(steps=6000, batch=2, crop=96, learning_rate=2.5e-3)
BRUSH = Schedule(steps=16_000, batch=2, crop=96, learning_rate=8e-4)


@dataclass(frozen=True, kw_only=True)
class StyleRecipe(Schedule):
    """`crop` is the side of a square image; other shapes get the same area."""

    steps: int = 2000
    batch: int = 2
    crop: int = 512
    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: float = 1e-4
    lora: bool = True
    rank: int = 16
    alpha: float = 16
    tokens: bool = True
    masks: bool = True
    checkpointing: bool = True
    checkpoint: str = SD_MODEL
    config: str | None = None
    adapter: str = ADAPTER
    clip_vision: str = CLIP_VISION

    def compute_cache_key(self) -> str:
        """Return a hash of the settings that cached latents depend on."""
        settings = self.crop, self.checkpoint, self.clip_vision, self.tokens, self.masks
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:12]


class StylePreset(NamedTuple):
    recipe: StyleRecipe
    caption: str
    dataset: str | None = None
    where: str | None = None
    terms: str = ""


STYLE_PRESETS = {
    "own": StylePreset(StyleRecipe(), "painting"),
    "baroque": StylePreset(
        StyleRecipe(steps=8000),
        "oil painting, baroque",
        "huggan/wikiart",
        "style=4",  # Baroque, by class index: the parquet files do not carry the class names
        "WikiArt's pictures are for non-commercial research only.",
    ),
}
