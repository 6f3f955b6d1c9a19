"""Brushwork's feature network: approximates VGG-16's features up to relu4_1, at a seventh of the cost."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..io.tensors import create_header, write_tensors
from .critic import centre_pixels
from .loading import load_module, load_weights
from .lookup import get_bundled_path

WIDTHS = (32, 64, 128, 128, 256)


def _create_convolution(input_channels: int, output_channels: int) -> nn.Sequential:
    padding: Any = "replicate" if input_channels == 3 else "zeros"
    conv = nn.Conv2d(input_channels, output_channels, 3, padding=1, padding_mode=padding)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def _create_pooling() -> nn.Module:
    """Average pooling, unlike a stride or a maximum, leaves no grid in the gradient. An odd last row is included."""
    return nn.AvgPool2d(2, ceil_mode=True)


class BrushNet(nn.Module):
    """Returns five B×C×h×w feature maps, which approximate relu1_1, relu2_1, relu3_1, relu3_3 and relu4_1."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                _create_convolution(3, 32),
                nn.Sequential(_create_pooling(), *_create_convolution(32, 64)),
                nn.Sequential(_create_pooling(), *_create_convolution(64, 128)),
                _create_convolution(128, 128),
                nn.Sequential(_create_pooling(), *_create_convolution(128, 192), *_create_convolution(192, 256)),
            ]
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor, depth: int = len(WIDTHS)) -> list[Tensor]:
        x = centre_pixels(image).contiguous(memory_format=torch.channels_last)
        return [x := stage(x) for stage in list(self.stages)[:depth]]


def load_brush_net(path: Path | None = None) -> BrushNet:
    expected_description = "mstyle's brush network. Install mstyle again."
    return load_module(
        path or get_bundled_path("brush"),
        lambda x, _: load_weights(BrushNet(), x),
        expected_description,
        "mstyle-brush",
    )


def save_brush_net(net: BrushNet, path: Path) -> None:
    write_tensors(path, net.state_dict(), create_header("mstyle-brush"))
