"""The bundled workflows, loaded and queued in the real front end."""

import json
import re
from itertools import combinations, pairwise

import av
import numpy as np
import pytest
import torch
from cases import mark_yardstick
from videos import RED, write_video

import mstyle_core as ms
from mstyle_core.io.pictures import Picture
from mstyle_core.settings import CONTROLNET, SAM_MODEL, SD_MODEL

RELEASED = ["quick", "two_stage", "blend", "regions", "video", "score"]
WORKFLOWS = [*RELEASED, "portrait_painting_style_transfer", "print_painting_style_transfer"]
FAST_SETTINGS = {"stroke_size": 4, "quality": "draft"}
pytestmark = pytest.mark.usefixtures("read_once", "few_levels")


@pytest.fixture
def load_example(examples):
    return lambda name: ms.read_picture(examples / f"{name}.jpg").image


@pytest.fixture
def example_pair(load_example):
    return load_example("astronaut"), load_example("starry-night")


def assert_images_close(actual, expected, tolerance_levels=0.5):
    assert (actual - (expected * 255).byte() / 255).abs().mean() < tolerance_levels / 255


def assert_no_overlaps(browser):
    browser.page.wait_for_timeout(700)  # nodes grow when their previews load
    boxes = browser.page.evaluate("app.graph.nodes.map(node => [node.title, ...node.getBounding()])")
    for (a, ax, ay, aw, ah), (b, bx, by, bw, bh) in combinations(boxes, 2):
        assert ax + aw <= bx or bx + bw <= ax or ay + ah <= by or by + bh <= ay, f"{a} overlaps {b}"


@pytest.fixture
def small_viewport(browser):
    browser.page.set_viewport_size({"width": 1280, "height": 800})
    yield
    browser.page.set_viewport_size({"width": 1920, "height": 1080})


@pytest.mark.usefixtures("small_viewport")
@pytest.mark.parametrize("name", WORKFLOWS)
def test_template_opens_legibly_with_default_values(browser, name):
    assert name in browser.fetch_path("/api/workflow_templates").json()["mstyle"]
    assert browser.fetch_path(f"/api/workflow_templates/mstyle/{name}.jpg").headers["content-type"] == "image/jpeg"
    browser.load_template(name)
    assert_no_overlaps(browser)
    assert browser.page.evaluate("app.canvas.ds.scale") > 0.75
    left, top, width, height = browser.page.evaluate("[...app.canvas.visible_area]")
    essential_nodes = (
        "app.graph.nodes.filter(node => /Load(Image|Video)$|^MarkdownNote$/.test(node.type) || node.title == 'Result')"
    )
    for x, y, w, h in browser.page.evaluate(f"{essential_nodes}.map(node => [...node.getBounding()])"):
        assert left < x < x + w < left + width
        assert top < y < y + h < top + height
    for node in (node for node in browser.get_prompt().values() if node["class_type"].startswith("MStyle")):
        (schema,) = browser.fetch_path(f"/object_info/{node['class_type']}").json().values()
        for key, (_, options) in schema["input"]["required"].items():
            value = node["inputs"][key]
            assert key == "name" or isinstance(value, list) or value == options.get("default", value), key


def test_quick_workflow_matches_library(browser, example_pair):
    content, style = example_pair
    browser.load_template("quick")
    browser.set_widgets("MStylePaint", **FAST_SETTINGS)
    result = browser.run_workflow()["Result"]
    assert_images_close(result, ms.paint(content, style, **FAST_SETTINGS))
    assert (result - content).abs().mean() > 0.1
    assert_no_overlaps(browser)


@pytest.mark.parametrize(("is_cut_out", "is_drawn_on"), [(False, True), (True, True), *mark_yardstick((True, False))])
def test_cut_out_keeps_alpha_and_drawn_mask_protects(browser, base_directory, photo, disc, is_cut_out, is_drawn_on):
    """The mask editor saves the drawn mask as transparency, under a new file name."""
    alpha, face = disc(128, 128, 55 if is_cut_out else 100), disc(128, 128, 15) * is_drawn_on
    name, image = f"{'clipspace-painted-masked-' * is_drawn_on}{is_cut_out}.png", photo[..., ::4, ::4]
    ms.write_picture(base_directory / "input" / f"{is_cut_out}.png", image, like=Picture(image, alpha, {}))
    ms.write_picture(base_directory / "input" / name, image, like=Picture(image, alpha - face, {}))
    browser.load_template("quick")
    browser.set_widgets("MStyleLoadImage", image=name)
    browser.set_widgets("MStylePaint", stroke_size=4, quality="draft", by_meaning=False, keep_colours=True)
    result = browser.run_workflow()["Result"]
    assert torch.equal(result[:, 3:], alpha) if is_cut_out else result.shape[1] == 3
    change = (result[:, :3] - image).abs().amax(1, keepdim=True)
    assert (change * face).max() < 2 / 255 < change[alpha - face > 0].mean() / 5


@pytest.mark.parametrize("name", WORKFLOWS)
def test_templates_connect_image_and_drawn_mask_outputs(examples, name):
    nodes = json.loads((examples.parent / "workflows" / f"{name}.json").read_bytes())["nodes"]
    loaders = [node for node in nodes if node["type"].endswith("LoadImage")]
    assert {node["type"] for node in loaders} == {"MStyleLoadImage"}
    assert all(node["outputs"][0]["links"] and node["outputs"][2]["links"] for node in loaders)


def test_two_stage_redraw_and_lora_change_only_band(browser, base_directory, load_example):
    content, style = load_example("astronaut"), load_example("mona-lisa")
    browser.load_template("two_stage")
    browser.set_widgets("MStyleRedraw", steps=1, resolution=128)
    browser.set_widgets("MStyleBrushwork", **FAST_SETTINGS)
    baseline = browser.run_workflow()
    assert_no_overlaps(browser)
    assert (base_directory / "models" / "sams" / SAM_MODEL).exists()
    assert baseline["Coarse picture"].shape == (1, 3, 256, 256)

    assert_images_close(baseline["Match (mstyle)"], ms.match_picture(content, style, ms.match(content, style)[0]))

    subject = ms.find_subject(content)
    band = ms.edge_band(subject).expand(-1, 3, -1, -1)
    assert 0.03 < band.mean() < 0.25
    torch.testing.assert_close(baseline["Band"], band, atol=1.1 / 255, rtol=0)
    assert_images_close(baseline["Result of stage one"], ms.paint(content, style, subject=subject, **FAST_SETTINGS))

    browser.set_widgets("LoraLoader", lora_name="random.safetensors")
    with_lora = browser.run_workflow()
    browser.set_widgets("CLIPVisionLoader", mode=4, clip_name="not downloaded.safetensors")
    without_tokens = browser.run_workflow()
    for previous, current in pairwise(
        [baseline["Result of stage one"], baseline["Result"], with_lora["Result"], without_tokens["Result"]]
    ):
        assert torch.equal(previous[band == 0], current[band == 0])
        assert (previous != current)[band == 1].float().mean() > 0.3


def test_two_stage_saves_stage_one_without_checkpoint(browser, server):
    browser.load_template("two_stage")
    browser.set_widgets("CheckpointLoaderSimple", ckpt_name="not downloaded.safetensors")
    browser.set_widgets("MStyleBrushwork", **FAST_SETTINGS)
    prompt = browser.get_prompt()
    outputs = server.get_outputs(server.request_json("/prompt", {"prompt": prompt})["prompt_id"])
    saved = [prompt[key]["_meta"]["title"] for key in outputs if prompt[key]["class_type"] == "SaveImage"]
    assert saved == ["Result of stage one"]


def test_existing_input_file_is_not_overwritten(server, base_directory):
    assert (base_directory / "input" / "mstyle-rocket.jpg").read_text() == "the user's own file"


def test_every_node_is_documented(browser, examples):
    nodes = {
        key: node
        for key, node in browser.fetch_path("/object_info").json().items()
        if "mstyle" in node["python_module"]
    }
    assert len(nodes) == 20
    for key, node in nodes.items():
        assert key.startswith("MStyle")
        assert node["description"]
        page = browser.fetch_path(f"/extensions/mstyle/docs/{key}.md").text()
        for name, (_, options) in (node["input"]["required"] | node["input"].get("optional", {})).items():
            assert re.fullmatch(r"[A-Z]\S*( \S+){4,}\.", options["tooltip"]), f"{key}'s {name} needs a whole sentence"
            assert f"`{name}`" in page, f"{key}'s help omits {name}"


def test_note_and_download_buttons_match_loader_files(examples):
    nodes = json.loads((examples.parent / "workflows" / "two_stage.json").read_bytes())["nodes"]
    (note,) = (node["widgets_values"][0] for node in nodes if node["type"] == "MarkdownNote")
    saved = set()
    for name, directory, rest in re.findall(r"- Save \[.*/(.*?)\) .* in \*\*models/(\w+)(.*)", note):
        renamed = re.search(rf"rename \*\*{name}\*\* to \*\*(.*)\*\*", rest)
        saved.add((directory, renamed[1] if renamed else name))
    for node in (n for n in nodes if n["type"] in ("CheckpointLoaderSimple", "ControlNetLoader", "CLIPVisionLoader")):
        (model,) = node["properties"]["models"]
        assert [model["name"]] == node["widgets_values"]
        saved.remove((model["directory"], model["name"]))


def test_blend_workflow_mixes_and_saves_style(browser, base_directory, load_example):
    browser.load_template("blend")
    browser.set_widgets("MStyleBlend", weight_2=3)
    browser.set_widgets("MStylePaint", **FAST_SETTINGS)
    outputs = browser.run_workflow()
    style = ms.blend([load_example("starry-night"), load_example("night-cafe")], weights=[1, 3])
    assert_images_close(outputs["Result"], ms.paint(load_example("cat"), style, **FAST_SETTINGS))
    saved = ms.load_style(
        base_directory / "output" / "mstyle_styles" / outputs["Save Style (mstyle)"].removeprefix("Saved as ")
    )
    assert [painting.weight for painting in saved.paintings] == [0.25, 0.75]
    assert_no_overlaps(browser)


def test_regions_workflow_paints_each_segment_in_its_style(browser, load_example):
    browser.load_template("regions")
    browser.set_widgets("MStylePaint", **FAST_SETTINGS)
    expected = ms.paint(
        load_example("astronaut"),
        load_example("church-at-auvers"),
        background=load_example("starry-night"),
        **FAST_SETTINGS,
    )
    assert_images_close(browser.run_workflow()["Result"], expected)


def test_video_workflow_preserves_timing_and_audio_languages(browser, base_directory):
    def set_track_metadata(video, english, german):
        english.metadata["language"], german.metadata["language"] = "eng", "deu"
        german.disposition = av.stream.Disposition.default.value

    times = [0, 30, 400, 420, 1500]
    write_video(
        base_directory / "input" / "odd.webm",
        times,
        (47, 63),
        "libvpx",
        [("libopus", "mono")] * 2,
        prepare=set_track_metadata,
    )
    browser.load_template("video")
    browser.set_widgets("LoadVideo", file="odd.webm")
    browser.set_widgets("MStyleVideoFile", brushwork=0)
    with browser.run_workflow()["Result"] as file:
        audio_tracks = [
            (stream.language, av.stream.Disposition.default in stream.disposition) for stream in file.streams.audio
        ]
        frames = list(file.decode(video=0))
        assert "MStyleVideoFile" in file.metadata["workflow"]
    assert audio_tracks == [("eng", False), ("deu", True)]
    assert [1000 * frame.time for frame in frames] == pytest.approx(times, abs=1)
    assert abs(frames[-1].to_ndarray(format="rgb24")[10, 10] - np.array(RED)).mean() > 20
    assert not any((base_directory / "user" / "mstyle-unfinished").iterdir())


def test_score_workflow_matches_library(browser, example_pair):
    browser.load_template("score")
    browser.set_widgets("MStylePaint", brushwork=0)
    outputs = browser.run_workflow()
    assert outputs["Scores"][:9] == str(ms.score(outputs["Result"], *example_pair)[0])[:9]
    assert_images_close(outputs["Similarity map"], ms.similarity_map(outputs["Result"], example_pair[0]), 2)
    assert_no_overlaps(browser)


def test_stock_nodes_supply_mask_and_hint_and_upscale_result(server, base_directory):
    job_id = server.queue_nodes(
        cup=("LoadImage", {"image": "mstyle-coffee.jpg"}),
        night=("LoadImage", {"image": "mstyle-starry-night.jpg"}),
        empty=("SolidMask", {"value": 0, "width": 600, "height": 400}),
        full=("SolidMask", {"value": 1, "width": 200, "height": 200}),
        box=("MaskComposite", {"destination": "empty", "source": "full", "x": 200, "y": 100, "operation": "add"}),
        edges=("Canny", {"image": "cup"}),
        paint=(
            "MStylePaint",
            {"photo": "cup", "style": "night", "subject": "box", "leave": "background"} | FAST_SETTINGS,
        ),
        band=("MStyleEdgeBand", {"mask": "box"}),
        sd=("CheckpointLoaderSimple", {"ckpt_name": SD_MODEL}),
        net=("ControlNetLoader", {"control_net_name": CONTROLNET}),
        words=("CLIPTextEncode", {"text": "oil", "clip": ["sd", 1]}),
        redraw=(
            "MStyleRedraw",
            dict(image="paint", band="band", model="sd", vae=["sd", 2], positive="words", negative="words")
            | dict(control_net="net", hint="edges", steps=1, resolution=128),
        ),
        larger=("ImageScaleBy", {"image": "redraw", "upscale_method": "nearest-exact", "scale_by": 2}),
        before=("SaveImage", {"images": "paint"}),
        after=("SaveImage", {"images": "larger"}),
    )
    before, after = (
        ms.read_picture(base_directory / "output" / server.get_outputs(job_id)[name]["images"][0]["filename"]).image
        for name in ("before", "after")
    )
    assert after.shape == (1, 3, 800, 1200)
    changed = (after[..., ::2, ::2] != before).any(1)[0]
    assert changed[100, 200:400].float().mean() > 0.8
    assert not changed[130:270, 230:370].any()


@pytest.mark.parametrize("name", ["0.1.0-quick", "0.1.0-two_stage", *(f"0.2.0-{name}" for name in RELEASED)])
def test_released_workflows_remain_compatible(browser, examples, name):
    """Each stored widget value maps to an input that accepts it, and no required input is missing."""
    browser.open_workflow(
        workflow := json.loads((examples.parent / "tests" / "released" / f"{name}.json").read_bytes())
    )
    prompt, schemas = browser.get_prompt(), browser.fetch_path("/object_info").json()
    for node in (node for node in workflow["nodes"] if node["type"].startswith("MStyle")):
        inputs, schema = prompt[str(node["id"])]["inputs"], schemas[node["type"]]["input"]
        assert set(schema["required"]) <= set(inputs)
        declared_inputs = schema["required"] | schema.get("optional", {})
        widgets = [key for key in declared_inputs if not isinstance(inputs.get(key, []), list)]
        stored = [value for value in node.get("widgets_values", []) if value != "fixed"]
        assert [inputs[key] for key in widgets[: len(stored)]] == stored
        for key in set(widgets) - {"name"}:
            assert inputs[key] == declared_inputs[key][1].get(
                "default", declared_inputs[key][1].get("options", [None])[0]
            ), key
