"""A ComfyUI with the oldest packages that it and this Python allow, another pack's OpenCV, and requirements.txt."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from serving import run_server

import mstyle_core as ms
from mstyle_core.models.lookup import locate_model
from mstyle_core.settings import OLDER_SAM_MODEL

OLD_PACKAGES = [
    "transformers==4.50.3",
    "huggingface_hub==0.36.0",
    "numpy==2.3.2",
    "pillow==11.3.0",
    "opencv-contrib-python-headless==4.10.0.84",
]
# ComfyUI's large dependencies whose versions the old stack shares. Links avoid installing and compiling them again.
LINKED_PACKAGES = [
    "torch*",
    "functorch",
    "triton*",
    "nvidia*",
    "cuda*",
    "comfy*",
    "scipy*",
    "sympy*",
    "networkx*",
    "kornia*",
]


@pytest.fixture(scope="module")
def old_base_directory(tmp_path_factory, base_directory):
    old_base_directory = tmp_path_factory.mktemp("old")
    shutil.copytree(base_directory / "custom_nodes" / "mstyle", old_base_directory / "custom_nodes" / "mstyle")
    (old_base_directory / "user").mkdir()
    yield old_base_directory
    shutil.rmtree(old_base_directory)


def run_pip(python, *arguments):
    return subprocess.run([python, "-m", "pip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def python(old_base_directory, examples):
    subprocess.run([sys.executable, "-m", "venv", old_base_directory / "venv"], check=True)
    (site,) = old_base_directory.glob("venv/lib/*/site-packages")
    for pattern in LINKED_PACKAGES:
        for package in Path(sysconfig.get_path("purelib")).glob(pattern):
            (site / package.name).symlink_to(package)
    python = old_base_directory / "venv" / "bin" / "python"
    run_pip(python, "install", "--no-compile", *OLD_PACKAGES, "-r", examples.parent / ".cache" / "requirements.txt")
    return python


@pytest.fixture(scope="module")
def versions(python, examples):
    """The package versions before and after installing requirements.txt line by line, as ComfyUI-Manager does."""
    before = run_pip(python, "list", "--format=freeze").split()
    for line in (examples.parent / "requirements.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            run_pip(python, "install", line)
    return set(before), set(run_pip(python, "list", "--format=freeze").split())


def test_requirements_keep_versions_and_add_no_second_opencv(versions):
    before, after = versions
    assert {"transformers==4.50.3", "numpy==2.3.2"} <= before <= after
    assert not any("opencv" in package for package in after - before)


def test_paint_subject_and_video_nodes_run(comfyui, old_base_directory, python, versions):
    (old_base_directory / "models" / "sams").mkdir(parents=True)
    shutil.copy(locate_model(OLDER_SAM_MODEL), old_base_directory / "models" / "sams" / OLDER_SAM_MODEL)
    with run_server(comfyui, old_base_directory, python=python) as server:
        job_id = server.queue_nodes(
            photo=("LoadImage", {"image": "mstyle-astronaut.jpg"}),
            night=("LoadImage", {"image": "mstyle-starry-night.jpg"}),
            small=("ImageScaleBy", {"image": "photo", "upscale_method": "area", "scale_by": 0.25}),
            paint=("MStylePaint", {"photo": "small", "style": "night", "stroke_size": 4, "quality": "draft"}),
            find=("MStyleSubject", {"photo": "photo"}),
            white=("MaskToImage", {"mask": "find"}),
            turned=("ImageFlip", {"image": "small"}),
            frames=("ImageBatch", {"image1": "small", "image2": "turned"}),
            video=("MStyleVideo", {"frames": "frames", "style": "night", "brushwork": 0}),
            painted=("SaveImage", {"images": "paint"}),
            subject=("SaveImage", {"images": "white"}),
            filmed=("SaveImage", {"images": "video"}),
        )
        outputs = server.get_outputs(job_id)
    painted, subject, video_frame = (
        ms.read_picture(old_base_directory / "output" / outputs[name]["images"][-1]["filename"]).image
        for name in ("painted", "subject", "filmed")
    )
    for background in (painted[0, :, :40, 80:], video_frame[0, :, -40:, 80:]):  # the last frame is upside down
        assert background[2].mean() > background[0].mean()
    assert subject[0, 0, [110, 330, 100], [225, 150, 40]].tolist() == [1, 1, 0]  # the head and the suit, not the flag
    assert "SAM ViT-B is used in its place" in (old_base_directory / "server.log").read_text()
