"""Distils VGG-16, up to relu4_1, into Brushwork's feature network."""

from pathlib import Path

import torch
from torch import Tensor, nn

from ..models.brush_net import WIDTHS, BrushNet, save_brush_net
from ..models.classifiers import Features
from .distillation import compute_relative_error, distil_network
from .loop import Task
from .recipes import BRUSH, Schedule

TEACHER_LAYERS = {"relu1_1": 64, "relu2_1": 128, "relu3_1": 256, "relu3_3": 256, "relu4_1": 512}
TEACHER_SCALES = (2.2, 0.77, 0.38, 0.34, 0.34)  # scale each layer's standard deviation on artworks to about 1
MAX_NOISE_SIGMA = 0.05


class BrushDistillation(Task):
    """The teacher's channels are not calibrated: if equalised, the weak ones make Brushwork produce noise."""

    def __init__(self, teacher: Features) -> None:
        super().__init__()
        last_stage_layers = list(teacher.stages[3].children())
        teacher.stages = nn.ModuleList(
            [*teacher.stages[:3], nn.Sequential(*last_stage_layers[:4]), nn.Sequential(*last_stage_layers[4:])]
        )
        teacher.scales = list(torch.tensor(TEACHER_SCALES))
        self.teacher, self.net = teacher, BrushNet()
        widths = zip(WIDTHS, TEACHER_LAYERS.values(), strict=True)
        self.heads = nn.ModuleList(
            nn.Conv2d(input_channels, output_channels, 1, bias=False) for input_channels, output_channels in widths
        )

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        images = torch.cat(batch)
        # Brushwork accumulates any noise that the network is insensitive to.
        images = images + MAX_NOISE_SIGMA * torch.rand_like(images[:, :1, :1, :1]) ** 4 * torch.randn_like(images)
        layers = zip(TEACHER_LAYERS, self.heads, self.net(images), self.teacher(images), strict=True)
        return {name: compute_relative_error(head(features), target, 0.05) for name, head, features, target in layers}

    def export_weights(self, output_directory: Path) -> None:
        save_brush_net(self.net, output_directory / "model.safetensors")


def train_brush_net(image_paths: list[Path], output_directory: Path, schedule: Schedule = BRUSH) -> Path:
    return distil_network(
        lambda _: BrushDistillation(Features("vgg16", 4)), image_paths, output_directory, schedule, (128, 640)
    )
