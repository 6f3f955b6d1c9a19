"""The model files that mstyle can download."""

import json
from dataclasses import dataclass
from importlib import resources


@dataclass(frozen=True)
class Model:
    name: str
    folder: str  # under ComfyUI/models
    repo: str
    path: str
    megabytes: int
    sha256: str
    licence: str
    use: str
    automatic: bool  # the nodes download it on first use

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repo}/resolve/main/{self.path}"


MODELS = {
    entry["name"]: Model(**entry)
    for entry in json.loads((resources.files(__package__) / "manifest.json").read_text(encoding="utf-8"))
}
