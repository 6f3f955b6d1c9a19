"""Installation from a wheel or a git URL, and the package metadata."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
import tomllib
from cases import mark_yardstick

import mstyle_core as ms


@pytest.mark.slow
@pytest.mark.parametrize("install_method", ["git", *mark_yardstick("wheel")])  # a git install also builds a wheel
def test_installed_package_paints_example_outside_checkout(examples, tmp_path, install_method):
    def run_command(*command, cwd=tmp_path, **options):
        subprocess.run(command, cwd=cwd, check=True, **options)

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(examples.parent, source, ignore=shutil.ignore_patterns(".*cache", ".venv", ".git", "build", "runs"))
    if install_method == "git":
        for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
            run_command("git", *step, cwd=source)
    else:
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
    package = f"git+{source.as_uri()}" if install_method == "git" else next(tmp_path.glob("*.whl"))
    run_command(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"bin", "mstyle_core"}
    run_options = {"env": os.environ | {"PYTHONPATH": str(site)}}
    run_command(
        sys.executable, "-c", f"import mstyle_core as ms; assert ms.__file__.startswith({str(site)!r})", **run_options
    )
    content_path, style_path = examples / "cat.jpg", examples / "starry-night.jpg"
    run_command(
        site / "bin" / "mstyle",
        "paint",
        content_path,
        "-s",
        style_path,
        "-o",
        "a.png",
        "--quality=draft",
        "--stroke-size=4",
        **run_options,
    )
    red, _, blue = ms.read_picture(tmp_path / "a.png").image.mean((0, 2, 3))
    assert blue > red


def test_install_preserves_comfyui_torch_and_numpy_versions(examples):
    if not (versions_path := examples.parent / ".cache" / "host-versions.txt").exists():
        pytest.skip("scripts/test.sh records the versions, after installing ComfyUI's requirements and before mstyle")
    recorded_versions = dict(line.split("==") for line in versions_path.read_text().split())
    assert recorded_versions == {name: metadata.version(name) for name in ("numpy", "torch", "torchvision")}


def test_pyproject_meets_registry_requirements(examples):
    settings = tomllib.loads((examples.parent / "pyproject.toml").read_text(encoding="utf-8"))
    project, comfy = settings["project"], settings["tool"]["comfy"]
    assert re.fullmatch(r"(?!.*comfyui)[a-z][a-z0-9]*([._-][a-z0-9]+)*", project["name"])
    assert re.fullmatch(r"\d+\.\d+\.\d+", project["version"])
    assert f"## {project['version']}" in (examples.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    assert project["urls"]["Repository"].startswith("https://")
    assert all(comfy[key] for key in ("PublisherId", "DisplayName", "requires-comfyui"))
