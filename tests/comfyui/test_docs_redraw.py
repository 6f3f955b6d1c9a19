"""The docs' commands for the redraw stage, on small random models."""

import shutil
from pathlib import Path

import datasets
import pytest
import random_models
from documented import ROOT, extract_commands, run_command
from PIL import Image
from safetensors.torch import load_file

import mstyle_core as ms
from mstyle_core.models.manifest import MODELS

DOCS = ROOT / "docs"


@pytest.fixture(autouse=True)
def comfyui_working_directory(tmp_path, monkeypatch, examples):
    """Change to a ComfyUI directory that contains an image. Downloads create empty files."""

    def install_empty_model(model, directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / model.name).touch()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mstyle_core.models.download.install_model", install_empty_model)
    for directory in ("custom_nodes", "models", "MY_FOLDER"):
        Path(directory).mkdir()
    Path("custom_nodes/mstyle").symlink_to(ROOT)
    Path("workflows").symlink_to(ROOT / "workflows")
    Image.open(examples / "cat.jpg").reduce(3).save("MY_FOLDER/cat.jpg")


def test_download_command_installs_models(tmp_path):
    (line,) = extract_commands(DOCS / "models.md")
    run_command(line.replace("/path/to/ComfyUI", str(tmp_path)))
    assert {path.name for path in tmp_path.glob("models/*/*")} == set(MODELS) - {"sam-vit-base.safetensors"}


def test_lora_commands_write_loras(comfyui, tmp_path):
    files = random_models.write_tiny_sd(tmp_path / "tiny", comfyui)
    tiny_options = [f"--{name.replace('_', '-')}={path}" for name, path in files.items()]
    tiny_options += ["--resolution=64", "--steps=1", "--batch=1", "--no-masks"]
    rows = {"image": [{"bytes": Path("MY_FOLDER/cat.jpg").read_bytes(), "path": None}], "style": [4]}
    datasets.Dataset.from_dict(rows).to_parquet("wikiart/train.parquet")
    download_command, preset_command, custom_command = extract_commands(DOCS / "lora.md")
    run_command(download_command)
    run_command(preset_command, *tiny_options, "--dataset=wikiart")
    run_command(custom_command, *tiny_options)
    assert all(load_file(f"models/loras/{name}.safetensors") for name in ("baroque", "mine"))


def test_paper_command_writes_result(shared, sd15_files, config_directory, disc):
    checkpoint, controlnet, lora = sd15_files
    Path("baroque.safetensors").symlink_to(lora)
    Path("art_image.pt").symlink_to(shared / "parity" / "capvst_random.pt")
    for name in ("photo.jpg", "painting.jpg"):
        shutil.copy("MY_FOLDER/cat.jpg", name)
    ms.write_picture("mask.png", disc(100, 151, 20))
    model_options = [
        "--checkpoint",
        checkpoint,
        "--controlnet",
        controlnet,
        "--config",
        config_directory,
        "--token-weight=0",
    ]
    (line,) = extract_commands(DOCS / "paper.md")
    run_command(line, *model_options, "--subject=mask.png", "--steps=1", "--resolution=128")
    assert Image.open("result.png").size == (151, 100)
