"""A small network that approximates VGG-16's texture features, at an eighth of the cost."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..io.tensors import create_header, write_tensors
from .loading import load_module, load_weights
from .lookup import get_bundled_path

CRITIC_WIDTHS = ((3, 32), (32, 32, 48), (48, 64, 96))
TEACHER_WIDTHS = (64, 128, 256)
PIXEL_GAIN = 4  # scales an image's standard deviation to about 1


def _create_stage(widths: tuple[int, ...], downsamples: bool) -> nn.Sequential:
    # Averaging, unlike a stride or a maximum, leaves no grid in the gradient.
    layers: list[nn.Module] = [nn.AvgPool2d(2)] if downsamples else []
    for input_channels, output_channels in pairwise(widths):
        padding: Any = "replicate" if input_channels == 3 else "zeros"
        layers += [
            nn.Conv2d(input_channels, output_channels, 3, padding=1, padding_mode=padding),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


def centre_pixels(image: Tensor) -> Tensor:
    return (image - 0.45) * PIXEL_GAIN


class Critic(nn.Module):
    """Features at full, half and quarter size. `heads` map them linearly to relu1_1, relu2_1 and relu3_1."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_create_stage(widths, i > 0) for i, widths in enumerate(CRITIC_WIDTHS))
        self.heads = nn.ModuleList(
            nn.Conv2d(widths[-1], teacher_width, 1, bias=False)
            for widths, teacher_width in zip(CRITIC_WIDTHS, TEACHER_WIDTHS, strict=True)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> list[Tensor]:
        x = centre_pixels(image).contiguous(memory_format=torch.channels_last)
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features

    def predict_teacher_features(self, image: Tensor) -> list[Tensor]:
        return [head(features) for head, features in zip(self.heads, self(image), strict=True)]

    def project_to_teacher_grams(self, grams: list[Tensor]) -> list[Tensor]:
        """Return the Gram matrices of VGG-16's wider features, estimated from the critic's `grams`."""
        heads = [weight.flatten(1) for weight in self.heads.parameters()]
        return [head @ gram @ head.T for head, gram in zip(heads, grams, strict=True)]


def load_critic(path: Path | None = None) -> Critic:
    expected_description = "mstyle's critic. Install mstyle again."
    return load_module(
        path or get_bundled_path("critic"),
        lambda x, _: load_weights(Critic(), x),
        expected_description,
        "mstyle-critic",
    )


def save_critic(critic: Critic, path: Path) -> None:
    write_tensors(path, critic.state_dict(), create_header("mstyle-critic"))
