"""Encodes each image once, so that training needs only the UNet in memory, and batches by aspect ratio."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from safetensors import safe_open
from torch import Tensor
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from ..errors import InputError, TrainingError, emit_notice
from ..io.pictures import convert_to_tensor, open_picture
from ..io.tensors import read_tensors, write_tensors
from ..models.clip import CLIP_GRID, ClipFeatures
from ..ops.resizing import Size, get_size, resize_bilinear
from ..ops.torch_state import create_generator
from ..stages.redraw.tokens import compute_clip_crop, compute_patch_mask
from .pictures import CaptionedImage

BUCKET_STEP = 64
UNCONDITIONAL_FRACTION = 0.1  # of samples with no caption or style image, for classifier-free guidance
MASKED_FRACTION = 0.5


def select_bucket(size: Size, side: int) -> Size:
    """Return the size nearest in aspect ratio to `size`: at most side² pixels and 2:1, in multiples of 64."""
    shapes = [(n, side**2 // n // BUCKET_STEP * BUCKET_STEP) for n in range(BUCKET_STEP, 2 * side, BUCKET_STEP)]
    shapes = [shape for shape in shapes + [s[::-1] for s in shapes] if max(shape) <= 2 * min(shape)]
    return min(shapes, key=lambda s: (max(ratio := s[0] * size[1] / (s[1] * size[0]), 1 / ratio), -s[0] * s[1]))


def encode_text(pipeline: Any, caption: str) -> Tensor:
    return pipeline.encode_prompt(caption, pipeline.text_encoder.device, 1, False)[0][0]


@dataclass(frozen=True)
class Encoders:
    pipeline: Any
    clip: Callable[[Tensor], ClipFeatures] | None = None
    subject: Callable[[Tensor], Tensor] | None = None

    def __call__(self, item: CaptionedImage, side: int) -> dict[str, Tensor]:
        pil_image, vae = open_picture(item.path).convert("RGB"), self.pipeline.vae
        shape = select_bucket((pil_image.height, pil_image.width), side)
        image = convert_to_tensor(ImageOps.fit(pil_image, shape[::-1], Image.Resampling.LANCZOS)).to(vae.device)
        latent = vae.encode(image * 2 - 1).latent_dist.mode() * vae.config.scaling_factor
        tensors = {"latent": latent[0], "text": encode_text(self.pipeline, item.caption)}
        if self.clip is not None:
            square = compute_clip_crop(shape)
            tensors |= {name: value[0] for name, value in self.clip(image[square])._asdict().items()}
            mask = torch.zeros_like(image[:, :1]) if self.subject is None else self.subject(image)
            tensors |= {
                "subject": resize_bilinear(mask, get_size(latent))[0],
                "seen": compute_patch_mask(mask[square])[0],
            }
        return {name: value.half() for name, value in tensors.items()}


@torch.no_grad()
def encode_images(items: list[CaptionedImage], encoders: Encoders, side: int, cache_directory: Path) -> list[Path]:
    """Return a cache file for each readable image, named by the hash of its bytes and caption."""
    files = []
    for item in tqdm(items, "Encoding", unit="picture"):
        try:
            digest = hashlib.sha256(item.path.read_bytes() + item.caption.encode()).hexdigest()
            file = cache_directory / f"{digest[:24]}.safetensors"
            tensors = None if file.exists() else encoders(item, side)
        except (InputError, OSError) as error:
            emit_notice(f"Skipped: {error}")
            continue
        if tensors:
            write_tensors(file, tensors, {})
        files.append(file)
    if not files:
        raise TrainingError("None of the pictures could be read. Check the training folder.")
    return files


class Latents(Dataset[tuple[Tensor, ...]]):
    """An infinite dataset, in which a sample depends only on its index.

    Each run of `stride` samples has one shape. A sample is the latent, its noise and timestep, the text embedding and
    the loss weights; for style tokens, also CLIP's embedding and patches, and the patch mask.
    """

    def __init__(self, files: list[Path], unconditional: dict[str, Tensor], stride: int, seed: int) -> None:
        self.unconditional, self.stride, self.seed = unconditional, stride, seed
        shapes = defaultdict(list)
        for path in files:
            with safe_open(path, "pt") as file:
                shapes[tuple(file.get_slice("latent").get_shape())].append(path)
        self.buckets = list(shapes.values())

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        shape_rng = random.Random(f"{self.seed} {index // self.stride} shape")
        (files,) = shape_rng.choices(self.buckets, list(map(len, self.buckets)))
        rng = random.Random(f"{self.seed} {index}")
        item = {name: value.float() for name, value in read_tensors(rng.choice(files))[0].items()}
        latent, timestep = item["latent"], torch.tensor(rng.randrange(1000))
        noise = torch.randn(latent.shape, generator=create_generator(rng.getrandbits(63)))
        weights, patch_mask = torch.ones_like(latent[:1]), torch.ones(CLIP_GRID).flatten()
        if rng.random() < UNCONDITIONAL_FRACTION:
            item |= self.unconditional
        elif "seen" in item and 0.05 < item["seen"].mean() < 0.95 and rng.random() < MASKED_FRACTION:
            # The paper's mask constraint: the tokens and the loss are both limited to the subject or the background.
            weights, patch_mask = item["subject"], item["seen"].clamp(0, 1)
            if rng.random() < 0.5:
                weights, patch_mask = 1 - weights, 1 - patch_mask
        sample = latent, noise, timestep, item["text"], weights
        return (*sample, item["embedding"], item["hidden"], patch_mask) if "hidden" in item else sample
