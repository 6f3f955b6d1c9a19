"""A linear probe that classifies DINOv2's patch features as face, skin, hair and clothes."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..io.tensors import create_header, write_tensors
from .dino import DINO_WIDTH, PatchFeatures
from .loading import load_module, load_weights
from .lookup import get_bundled_path

FACE_PROTOTYPES = 48


class FaceMaps(NamedTuple):
    """Each is 1×1×h×w. All but the last are probabilities."""

    face: Tensor
    features: Tensor  # eyes and mouth
    skin: Tensor
    hair: Tensor
    clothes: Tensor
    similarity: Tensor  # the cosine to the nearest of the painted faces that the probe was fitted to


class FaceProbe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(DINO_WIDTH, 5)
        self.prototypes = nn.Parameter(torch.zeros(FACE_PROTOTYPES, DINO_WIDTH))

    def forward(self, patches: PatchFeatures) -> FaceMaps:
        similarity = (patches.features @ self.prototypes.T).amax(1, keepdim=True)
        maps = torch.cat([self.linear(patches.features).sigmoid(), similarity], 1)
        return FaceMaps(*maps.T.reshape(-1, 1, 1, *patches.size))


def load_face_probe() -> FaceProbe:
    expected_description = "mstyle's face probe. Install mstyle again."
    return load_module(
        get_bundled_path("faces"), lambda x, _: load_weights(FaceProbe(), x), expected_description, "mstyle-probe"
    )


def save_face_probe(probe: FaceProbe, path: Path) -> None:
    write_tensors(path, probe.state_dict(), create_header("mstyle-probe"))
