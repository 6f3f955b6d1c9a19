"""Find Subject's clicks when the photo changes."""

import json
from itertools import combinations
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from playwright.sync_api import expect

from mstyle_core.io.pictures import read_picture
from mstyle_core.ops.signatures import ImageSignature

SUBJECT = "app.graph.findNodesByType('MStyleSubject')[0]"


@pytest.fixture
def run_subject(pack, photo):
    """Run the node with 400,440 and 150,330 clicked on `photo` and 10,20 typed. Return its points and notices."""
    record = {"signature": ImageSignature.from_image(photo).serialize(), "points": [[400, 440], [150, 330]]}

    def run_node(image, clicks=None):
        with mock.patch.object(pack.host.models.Models, "find_subject", return_value=image[:, :1]) as find_subject:
            points = dict(include="400,440; 10,20", exclude="150,330")
            output = pack.Subject.execute(image.movedim(1, -1), "", clicks=clicks or json.dumps(record), **points)
        return find_subject.call_args.kwargs["include"], find_subject.call_args.kwargs["exclude"], output.ui["notices"]

    return run_node


def test_clicks_follow_resize_and_rotation(run_subject, photo):
    assert run_subject(photo) == ([(400, 440), (10, 20)], [(150, 330)], [])
    resized = F.interpolate(photo, (128, 256), mode="nearest-exact")
    assert run_subject(resized) == ([(200, 110), (10, 20)], [(75, 82)], [])
    assert run_subject(photo.rot90(-1, (2, 3))) == ([(71, 400), (10, 20)], [(181, 150)], [])


def test_clicks_survive_colour_conversion_and_alpha(run_subject, photo, disc):
    assert run_subject(torch.cat([photo**1.5, disc(512, 512, 150)], 1)) == run_subject(photo)


def test_clicks_are_cleared_for_another_image_of_same_size(run_subject, examples):
    include, exclude, notices = run_subject(F.interpolate(read_picture(examples / "cat.jpg").image, (512, 512)))
    assert (include, exclude) == ([(10, 20)], [])
    assert "another photo" in notices[0]


@pytest.mark.parametrize("clicks", ["text", "[]", '{"signature": "0:0:", "points": []}'])
def test_malformed_clicks_raise_input_error(run_subject, photo, clicks):
    with pytest.raises(ValueError, match="`clicks` is malformed"):
        run_subject(photo, clicks)


def test_signatures_distinguish_example_images(examples):
    signatures = [ImageSignature.from_image(read_picture(path, long_side=200).image) for path in examples.glob("*.jpg")]
    assert {first.find_orientation(second) for first, second in combinations(signatures, 2)} == {None}


def test_front_end_moves_and_clears_clicks(browser, base_directory, examples):
    def wait_for_include(text):
        browser.page.wait_for_function(f"text => {SUBJECT}.widgets[1].value == text", arg=text, timeout=10_000)

    Image.open(examples / "astronaut.jpg").reduce(2).save(base_directory / "input" / "half-size.png")
    workflow = json.loads((examples.parent / "tests" / "released" / "0.2.0-regions.json").read_bytes())
    (subject,) = (node for node in workflow["nodes"] if node["type"] == "MStyleSubject")
    subject["widgets_values"][1] = "400,440"
    browser.open_workflow(workflow)
    expect(browser.page.locator(".mstyle-points circle")).to_be_visible()
    browser.set_widgets("MStyleSubject", include="400,440; 10,20")
    browser.set_widgets("LoadImage", image="half-size.png")
    wait_for_include("200,220; 10,20")

    # With a node in between, the new photo is known only from the run's result.
    browser.page.evaluate(f"""() => {{
        const scale = app.graph.add(LiteGraph.createNode('ImageScaleBy'))
        const preview = app.graph.add(LiteGraph.createNode('MaskPreview'))
        scale.widgets[1].value = 0.5
        {SUBJECT}.getInputNode(0).connect(0, scale, 0)
        scale.connect(0, {SUBJECT}, 0)
        {SUBJECT}.connect(0, preview, 0)
        app.graph.remove(app.graph.findNodesByType('SaveImage')[0])
    }}""")
    browser.run_workflow()
    wait_for_include("100,110; 10,20")

    browser.page.evaluate(f"() => {{ app.graph.findNodesByType('LoadImage')[0].connect(0, {SUBJECT}, 0) }}")
    browser.set_widgets("LoadImage", image="mstyle-cat.jpg")
    wait_for_include("10,20")
