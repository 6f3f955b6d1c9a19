"""Fixtures for a real ComfyUI with the pack in custom_nodes: in this process, and as a server with a browser."""

import importlib
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import random_models
import torch
from browser import Browser
from serving import run_server

from mstyle_core.models.lookup import locate_model
from mstyle_core.models.manifest import MODELS
from mstyle_core.settings import ADAPTER, CLIP_VISION, CONTROLNET, DINO_MODEL, NEGATIVE_PROMPT, PROMPT, SD_MODEL

ROOT = Path(__file__).parents[2]
# The `few_levels` fixture for the server's process. test_guest.py runs a server without it.
FEW_LEVELS_NODE = """
import functools, pathlib, runpy, server
limit_levels = runpy.run_path(pathlib.Path(__file__).parents[1] / "fast_brushwork.py")["limit_levels"]
apply_limit_once = functools.cache(lambda: limit_levels(setattr, 2))
server.PromptServer.instance.add_on_prompt_handler(lambda prompt: apply_limit_once() or prompt)
NODE_CLASS_MAPPINGS = {}
"""


@pytest.fixture(scope="session")
def comfyui():
    directory = Path(os.environ.get("MSTYLE_TEST_COMFYUI", ROOT / ".cache" / "ComfyUI"))
    if not (directory / "main.py").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no ComfyUI to test in; scripts/test.sh installs one")
    return directory


@pytest.fixture(scope="session")
def base_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("comfy")
    for name in ("user", "input", "custom_nodes"):
        (directory / name).mkdir()
    shutil.copytree(ROOT, directory / "custom_nodes" / "mstyle", ignore=shutil.ignore_patterns(".*", "tests", "runs"))
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def pack(comfyui, base_directory):
    """The pack's `nodes` package, imported under another name as ComfyUI does."""
    sys.path[:0] = [str(comfyui)]
    sys.path.append(str(base_directory / "custom_nodes"))
    with mock.patch.object(sys, "argv", ["main.py", "--cpu", "--base-directory", str(base_directory)]):
        importlib.import_module("comfy.options").enable_args_parsing()
        importlib.import_module("comfy.cli_args")
    importlib.import_module("utils.install_util")  # before ComfyUI's nodes.py makes comfy/utils.py shadow `utils`
    nodes = importlib.import_module("mstyle.nodes")
    nodes.register_directories()
    return nodes


@pytest.fixture(scope="session")
def sd15_files(pack, base_directory):
    models = base_directory / "models"
    files = (
        models / "checkpoints" / SD_MODEL,
        models / "controlnet" / CONTROLNET,
        models / "loras" / "random.safetensors",
    )
    random_models.write_sd15(*files)
    return files


@pytest.fixture(scope="session")
def token_files(base_directory):
    random_models.write_clip(clip := base_directory / "models" / "clip_vision" / CLIP_VISION)
    return random_models.write_adapter(base_directory / "models" / "ipadapter" / ADAPTER), clip


@pytest.fixture(scope="session")
def vit_h(stock_nodes, token_files):
    return stock_nodes.CLIPVisionLoader().load_clip(CLIP_VISION)[0]


@pytest.fixture(scope="session")
def stock_nodes(pack):
    return sys.modules["nodes"]


@pytest.fixture(scope="session")
def sd(stock_nodes, sd15_files):
    with torch.no_grad():
        model, clip, vae = stock_nodes.CheckpointLoaderSimple().load_checkpoint(SD_MODEL)
        prompts = [stock_nodes.CLIPTextEncode().encode(clip, text)[0] for text in (PROMPT, NEGATIVE_PROMPT)]
        control = stock_nodes.ControlNetLoader().load_controlnet(CONTROLNET)[0]
    return SimpleNamespace(model=model, vae=vae, prompts=prompts, control=control)


@pytest.fixture(scope="session")
def config_directory(comfyui, tmp_path_factory):
    random_models.write_diffusers_configs(directory := tmp_path_factory.mktemp("configs"), comfyui)
    return directory


@pytest.fixture(scope="session")
def server(comfyui, base_directory, sd15_files, token_files):
    # SAM is not installed, so that the workflow must download it.
    dino_model = MODELS[DINO_MODEL]
    (base_directory / "models" / dino_model.folder).mkdir(exist_ok=True)
    shutil.copy(locate_model(DINO_MODEL), base_directory / "models" / dino_model.folder / dino_model.name)
    (base_directory / "input" / "mstyle-rocket.jpg").write_text("the user's own file")
    (base_directory / "custom_nodes" / "few_levels.py").write_text(FEW_LEVELS_NODE)
    shutil.copy(ROOT / "tests" / "fast_brushwork.py", base_directory)
    with run_server(comfyui, base_directory) as running_server:
        yield running_server


@pytest.fixture(scope="session")
def session_browser(server):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # as for actions; without a GPU, a frame of the page can take over a second
    with sync_playwright() as playwright:
        yield Browser(playwright, server)


@pytest.fixture
def browser(session_browser):
    session_browser.resume_page()
    yield session_browser
    session_browser.pause_page()
