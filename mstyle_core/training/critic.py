"""Distils VGG-16's first three stages into the brushwork critic."""

from pathlib import Path

import torch
from torch import Tensor

from ..models.classifiers import Features
from ..models.critic import Critic, save_critic
from .data import Samples
from .distillation import compute_relative_error, distil_network
from .loop import Task
from .recipes import CRITIC, Schedule


class CriticDistillation(Task):
    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self.teacher, self.critic = Features("vgg16", 3), Critic()
        self.teacher.calibrate_scales(crops.sample_batch(-4 * i, 4) for i in range(1, 13) for crops in samples.sources)

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        images = torch.cat(batch)
        layers = enumerate(zip(self.critic.predict_teacher_features(images), self.teacher(images), strict=True), 1)
        return {
            f"relu{layer}_1": compute_relative_error(prediction, target, 0.1) for layer, (prediction, target) in layers
        }

    def export_weights(self, output_directory: Path) -> None:
        save_critic(self.critic, output_directory / "model.safetensors")


def train_critic(image_paths: list[Path], output_directory: Path, schedule: Schedule = CRITIC) -> Path:
    return distil_network(CriticDistillation, image_paths, output_directory, schedule, (224, 448))
