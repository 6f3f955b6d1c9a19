"""The frozen networks whose features define style and content."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..io.tensors import read_tensors
from ..ops.filters import normalise_channels
from ..settings import FeatureNetwork
from .download import download_file


def _create_vgg_stages(name: str, tensors: dict[str, Tensor]) -> list[nn.Module]:
    """Return the stages that end at relu1_1, relu2_1, relu3_1 and relu4_1."""
    from torchvision.models import vgg

    layers = vgg.make_layers(vgg.cfgs["E" if name == "vgg19" else "D"])
    layers.load_state_dict({key: tensors[f"features.{key}"] for key in layers.state_dict()})
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            layer.padding_mode = "reflect"  # zero padding would add a border response to the style statistics
    ends = [2, *(i + 3 for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d))][:4]
    return [layers[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _create_resnet_stages(tensors: dict[str, Tensor]) -> list[nn.Module]:
    from torchvision.models import resnet18

    net = resnet18()
    net.load_state_dict(tensors)
    net.conv1.stride = (1, 1)  # a stride of 2 would miss the highest frequencies
    return [nn.Sequential(net.conv1, net.bn1, net.relu), nn.Sequential(net.maxpool, net.layer1), net.layer2, net.layer3]


class Features(nn.Module):
    """The first `depth` stages of a classifier, each channel scaled to a mean activation of 1."""

    def __init__(self, name: FeatureNetwork, depth: int, tensors: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        tensors = tensors or read_tensors(download_file(f"timm/{name}.tv_in1k", "model.safetensors"))[0]
        stages = _create_resnet_stages(tensors) if name == "resnet18" else _create_vgg_stages(name, tensors)
        self.stages = nn.ModuleList(stages[:depth])
        self.scales: list[Tensor] = [torch.ones(1)] * depth
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def calibrate_scales(self, batches: Iterable[Tensor]) -> None:
        """Set `scales` so that each channel's mean activation over `batches` is 1."""
        self.scales = [torch.ones(1)] * len(self.stages)
        means = [[f.mean((0, 2, 3), keepdim=True) for f in self(batch)] for batch in batches]
        layers = (torch.stack(layer).mean(0) for layer in zip(*means, strict=True))
        # The lower bound stops a rarely active channel from dominating the loss.
        self.scales = [1 / mean.clamp(min=0.1 * mean.mean()) for mean in layers]

    def forward(self, image: Tensor) -> list[Tensor]:
        x = normalise_channels(image).contiguous(memory_format=torch.channels_last)
        features = []
        for stage, scale in zip(self.stages, self.scales, strict=True):
            x = stage(x)
            features.append(x * scale.to(x))
        return features
