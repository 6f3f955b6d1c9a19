import hashlib
import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from fast_brushwork import find_module_copies, limit_levels
from hypothesis import settings
from stub_gpu import StubCUDA, StubMPS
from torchvision.models import vgg

import mstyle_core as ms
import mstyle_core.pipeline  # imports the modules that `limit_levels` patches
from mstyle_core.models import classifiers
from mstyle_core.models.dino import Dino
from mstyle_core.models.segmenters import Sam2

ROOT = Path(__file__).parents[1]

pytest.register_assert_rewrite("measures")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_download_unless_slow(request, monkeypatch):
    """Disable DINOv2 in tests that are not marked slow, so that Match uses colour only."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("mstyle_core.models.dino.load_dino_or_none", lambda load: None)


@pytest.fixture
def few_steps(monkeypatch):
    """Limit Brushwork to two optimiser steps per level, for tests that do not measure output quality."""
    limit_levels(monkeypatch.setattr, None)


@pytest.fixture
def few_levels(monkeypatch):
    """Like `few_steps`, but with only the two coarsest levels, for tests that depend on no finer level."""
    limit_levels(monkeypatch.setattr, 2)


@pytest.fixture(scope="session")
def feature_cache():
    return {}


@pytest.fixture
def read_once(monkeypatch, feature_cache):
    """Cache the features of DINOv2 and SAM 2.1 by input image, across all tests that use this fixture."""

    def memoise_method(method):
        def wrapper(model, pixels):
            key = method, pixels.shape, hashlib.sha256(pixels.contiguous().numpy()).digest()
            if key not in feature_cache:
                feature_cache[key] = method(model, pixels)
            return feature_cache[key]

        return wrapper

    for module in find_module_copies(Dino.__module__):
        monkeypatch.setattr(module.Dino, "read", memoise_method(module.Dino.read))
    monkeypatch.setattr(Sam2, "_encode", memoise_method(Sam2._encode))


@pytest.fixture
def random_vgg(monkeypatch):
    def create_tensors(name):
        return {
            f"features.{k}": v for k, v in vgg.make_layers(vgg.cfgs["E" if "19" in name else "D"]).state_dict().items()
        }

    monkeypatch.setattr(classifiers, "download_file", lambda repo, path: repo)
    monkeypatch.setattr(classifiers, "read_tensors", lambda repo: (create_tensors(repo), {}))


@pytest.fixture(params=["stub mps", "stub cuda", "mps", "cuda"])
def gpu(request):
    """A context manager that returns a stub or real GPU device."""
    if stub := {"stub mps": StubMPS, "stub cuda": StubCUDA}.get(request.param):
        return stub()
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"no {request.param} device")
    return nullcontext(torch.device(request.param))


@pytest.fixture(scope="module")
def cpu_results():
    """A cache of CPU reference results, shared between the parameters of a test."""
    return {}


@pytest.fixture(scope="session")
def examples():
    return ROOT / "example_pictures"


@pytest.fixture(scope="session")
def shared():
    directory = ROOT.parent / "shared"
    if not (directory / "parity").is_dir():
        pytest.skip("the reference data in ../shared is not part of the repository")
    return directory


@pytest.fixture(scope="session")
def photo(examples):
    return ms.read_picture(examples / "astronaut.jpg").image


@pytest.fixture(scope="session")
def painting(examples):
    return ms.read_picture(examples / "starry-night.jpg").image


@pytest.fixture(scope="session")
def disc():
    def draw_disc(height, width, radius, centre=None):
        cy, cx = centre or (height / 2, width / 2)
        y, x = torch.arange(height)[:, None] + 0.5, torch.arange(width) + 0.5
        return ((y - cy) ** 2 + (x - cx) ** 2 < radius**2).float()[None, None]

    return draw_disc


@pytest.fixture
def launch_two_processes():
    """Return a function that runs an mstyle command under `accelerate launch`, as two processes on loopback."""

    def launch_command(*command, check=True):
        with socket.create_server(("127.0.0.1", 0)) as server:
            address_options = ["--main_process_ip=127.0.0.1", f"--main_process_port={server.getsockname()[1]}"]
        # Without --multi_gpu accelerate starts one process, even where there is no GPU.
        launcher_arguments = [
            "-m",
            "accelerate.commands.launch",
            "--multi_gpu",
            "--num_processes=2",
            *address_options,
            "-m",
            "mstyle_core",
        ]
        environment = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        process = subprocess.run(
            [sys.executable, *launcher_arguments, *command],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0 or not check, process.stderr
        return process

    return launch_command


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        in_comfyui = item.path.parent.name == "comfyui"
        # Tests that share costly fixtures run in one process.
        item.add_marker(pytest.mark.xdist_group("comfyui" if in_comfyui else item.path.stem))
        if in_comfyui or {"shared", "launch_two_processes"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
