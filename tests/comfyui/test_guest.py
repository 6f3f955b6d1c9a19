"""A clone in a stock ComfyUI: offline, without requirements, under a non-ASCII name, beside a conflicting pack."""

import json
import shutil
import time

import numpy
import psutil
import pytest
from serving import run_server

import mstyle_core as ms
from mstyle_core.models.lookup import locate_model
from mstyle_core.models.manifest import MODELS
from mstyle_core.settings import DINO_MODEL, SAM_MODEL

UNAVAILABLE_MODULES = (
    "accelerate",
    "cv2",
    "diffusers",
    "mstyle_core",
    "peft",
    "pillow_heif",
    "segment_anything",
    "skimage",
)
CONFLICTING_PACK = """
import sys, types
for name in ("models", "src"):
    sys.modules[name] = types.ModuleType(name)

class SAMLoader:
    INPUT_TYPES = classmethod(lambda cls: {"required": {}})
    RETURN_TYPES = ("SAM_MODEL",)

NODE_CLASS_MAPPINGS = {"SAMLoader": SAMLoader}
"""
IMAGE_LOADERS = {
    "cat": ("LoadImage", {"image": "mstyle-cat.jpg"}),
    "night": ("LoadImage", {"image": "mstyle-starry-night.jpg"}),
}


@pytest.fixture(scope="module")
def stock_directory(tmp_path_factory, base_directory):
    stock_directory = tmp_path_factory.mktemp("stock")
    shutil.copytree(base_directory / "custom_nodes" / "mstyle", stock_directory / "custom_nodes" / "мой style-v1.2")
    (stock_directory / "custom_nodes" / "conflicting.py").write_text(CONFLICTING_PACK)
    # torch caches about a thousand convolutions by shape, and filling that cache would look like a leak.
    small_caches = "os.environ.update(LRU_CACHE_CAPACITY='1', ONEDNN_PRIMITIVE_CACHE_CAPACITY='64')"
    hide_modules = f"sys.modules.update(dict.fromkeys({UNAVAILABLE_MODULES}))"
    (stock_directory / "sitecustomize.py").write_text(f"import os, sys; {small_caches}; {hide_modules}")
    (stock_directory / "user").mkdir()
    (stock_directory / "elsewhere").mkdir()
    (stock_directory / "paths.yaml").write_text(
        json.dumps({"other": {"base_path": str(stock_directory), "sams": "elsewhere"}})
    )
    shutil.copy(locate_model(SAM_MODEL), stock_directory / "elsewhere" / SAM_MODEL)
    yield stock_directory
    shutil.rmtree(stock_directory)


@pytest.fixture(scope="module")
def stock_server(comfyui, stock_directory):
    flags = "--fp16-intermediates", "--cache-classic", "--extra-model-paths-config", stock_directory / "paths.yaml"
    with run_server(comfyui, stock_directory, *flags, PYTHONPATH=str(stock_directory), HF_HUB_OFFLINE="1") as server:
        yield server


def queue_paint_job(server, size=(451, 300), node_type="MStylePaint", **settings):
    scale = {"image": "cat", "upscale_method": "area", "crop": "disabled", "width": size[0], "height": size[1]}
    return server.queue_nodes(
        **IMAGE_LOADERS,
        scaled=("ImageScale", scale),
        paint=(
            node_type,
            {"photo" if node_type == "MStylePaint" else "frames": "scaled", "style": "night", **settings},
        ),
        save=("SaveImage", {"images": "paint"}),
    )


def get_error_message(server, job_id):
    return server.wait_for_job(job_id)["status"]["messages"][-1][1]["exception_message"]


def test_quick_workflow_runs_offline(stock_server, browser, stock_directory):
    browser.load_template("quick")
    browser.set_widgets("MStylePaint", quality="draft", stroke_size=4, natural_skin=0)  # the suit has a skin tone
    prompt = browser.get_prompt()
    painted, saved = stock_server.get_outputs(
        stock_server.request_json("/prompt", {"prompt": prompt})["prompt_id"]
    ).values()
    red, _, blue = ms.read_picture(stock_directory / "output" / saved["images"][0]["filename"]).image.mean((0, 2, 3))
    assert blue > red
    assert "matched by colour alone" in painted["notices"][0]
    assert stock_server.request_json("/object_info/SAMLoader")


def test_video_error_names_missing_package(stock_server):
    message = get_error_message(stock_server, queue_paint_job(stock_server, node_type="MStyleVideo"))
    assert f"-m pip install opencv-python-headless numpy=={numpy.__version__}" in message


def test_style_directory_loads_and_heic_warning_names_package(stock_server, stock_directory, examples):
    (directory := stock_directory / "models" / "mstyle_styles" / "works").mkdir(parents=True)
    shutil.copy(examples / "night-cafe.jpg", directory)
    (directory / "phone.heic").touch()
    job_id = stock_server.queue_nodes(
        style=("MStyleLoadStyle", {"name": "works"}), save=("MStyleSaveStyle", {"style": "style"})
    )
    assert stock_server.get_outputs(job_id)["save"]["text"]
    assert "pip install pillow-heif pillow==" in (stock_directory / "server.log").read_text()


def test_offline_subject_uses_extra_model_path_and_reports_missing_model(stock_server, stock_directory):
    def queue_subject_job(**prompts):
        nodes = dict(find=("MStyleSubject", {"photo": "cat", **prompts}), show=("MaskPreview", {"mask": "find"}))
        return stock_server.queue_nodes(cat=IMAGE_LOADERS["cat"], **nodes)

    assert stock_server.get_outputs(queue_subject_job(include="200,150"))["show"]["images"]
    message, missing_model = get_error_message(stock_server, queue_subject_job()), MODELS[DINO_MODEL]
    assert missing_model.url in message
    assert str(stock_directory / "models" / "dinov2" / missing_model.name) in message


def test_interrupt_cancels_long_job(stock_server, stock_directory):
    job_id = queue_paint_job(stock_server, (6000, 4000))
    time.sleep(3)
    stock_server.request_json("/interrupt", {})
    event, details = stock_server.wait_for_job(job_id)["status"]["messages"][-1]
    assert (event, details["node_type"]) == ("execution_interrupted", "MStylePaint")


def test_repeated_runs_of_mixed_sizes_do_not_leak_memory(stock_server):
    memory_megabytes = []
    for start_index in range(0, 100, 20):
        sizes = [
            (150 + 37 * run_index % 250, 100 + 53 * run_index % 200)
            for run_index in range(start_index, start_index + 20)
        ]
        for index, size in enumerate(sizes):
            brushwork = float(index == 0)  # strokes on every run would take minutes
            stock_server.get_outputs(
                queue_paint_job(stock_server, size, brushwork=brushwork, stroke_size=4, quality="draft")
            )
        memory_megabytes.append(psutil.Process(stock_server.process.pid).memory_info().rss / 1e6)
    assert min(memory_megabytes[-2:]) - max(memory_megabytes[:2]) < 100, memory_megabytes
