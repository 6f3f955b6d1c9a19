"""The pack's widgets, notices and templates in the real front end."""

import pytest
import torch
from playwright.sync_api import expect

import mstyle_core as ms

PAINT = "app.graph.findNodesByType('MStylePaint')[0]"
VISIBLE_WIDGETS = f"{PAINT}.getLayoutWidgets().map(widget => widget.name)"


def test_clicks_select_subject_and_typed_points_are_drawn(browser):
    def click_image(x, y, **options):
        box = image_element.bounding_box()
        browser.page.mouse.click(box["x"] + box["width"] * x / 512, box["y"] + box["height"] * y / 512, **options)

    def get_points():
        (inputs,) = (node["inputs"] for node in browser.get_prompt().values() if node["class_type"] == "MStyleSubject")
        assert set(inputs) == {"photo", "sam_name", "include", "exclude", "clicks"}
        return [
            [float(coordinate) for coordinate in inputs[input_name].split(",") if coordinate]
            for input_name in ("include", "exclude")
        ]

    browser.load_template("regions")
    browser.set_widgets("MStylePaint", strength=0)
    image_element, markers = browser.page.locator(".mstyle-points image"), browser.page.locator(".mstyle-points circle")
    expect(image_element).to_be_visible()  # before any run
    click_image(400, 440)
    click_image(150, 330, button="right")
    assert get_points() == [pytest.approx([400, 440], abs=4), pytest.approx([150, 330], abs=4)]

    initial_href = image_element.get_attribute("href")
    browser.run_workflow()
    expect(image_element).not_to_have_attribute("href", initial_href)
    preview = browser.fetch_image(image_element.get_attribute("href"))[0]
    # The black helmet, and the overlay on the orange suit.
    assert preview[:, 440, 400].max() < 0.2 < 0.3 < preview[2, 330, 150]

    click_image(400, 440)
    assert get_points()[0] == []
    browser.set_widgets("MStyleSubject", include="10,20; 300,40")
    expect(markers).to_have_count(3)
    browser.page.get_by_text("Clear points").click()
    assert get_points() == [[], []]


def test_notice_appears_only_while_valid_and_only_in_originating_browser(browser, server):
    def run_with_image(name):
        browser.set_widgets("MStyleLoadImage", image=name)
        browser.run_workflow()

    browser.load_template("score")
    browser.set_widgets("MStylePaint", strength=0)
    notice = browser.page.locator(".mstyle-notice")
    run_with_image("mstyle-cat.jpg")
    expect(notice).to_have_count(0)

    browser.page.evaluate(
        "T => app.graph.findNodesByTitle('Painting')[0].connect(0, app.graph.findNodesByType(T)[0], 0)", "MStyleScore"
    )
    unrelated = browser.get_prompt()
    server.get_outputs(
        server.request_json("/prompt", {"prompt": unrelated, "client_id": "another browser"})["prompt_id"]
    )
    browser.page.wait_for_timeout(500)
    expect(notice).to_have_count(0)
    for _ in ("uncached", "cached"):
        run_with_image("mstyle-coffee.jpg")
        expect(notice).to_contain_text("does not seem to be made from this photo")
    run_with_image("mstyle-starry-night.jpg")
    expect(notice).to_have_count(0)


def test_paint_hides_unused_widgets_and_serialises_all_values(browser):
    def evaluate_script(script):
        return browser.page.evaluate(script)

    browser.load_template("quick")
    default_widgets, values = evaluate_script(VISIBLE_WIDGETS), evaluate_script(f"{PAINT}.serialize().widgets_values")
    assert {"strength", "quality", "medium"} <= set(default_widgets)
    assert (len(default_widgets), len(values)) == (11, 20)
    evaluate_script(f"{PAINT}.widgets.at(-1).callback()")
    assert {"model", "dpi", "mode"} - set(evaluate_script(VISIBLE_WIDGETS)) == {"mode"}
    evaluate_script(f"{{ const model = {PAINT}.widgets[4]; model.value = 'art_image.pt'; model.callback() }}")
    evaluate_script(f"{PAINT}.widgets.at(-1).callback()")
    assert set(evaluate_script(VISIBLE_WIDGETS)) - set(default_widgets) == {"model", "mode"}
    browser.open_workflow(evaluate_script("JSON.parse(JSON.stringify(app.graph.serialize()))"))
    assert set(evaluate_script(VISIBLE_WIDGETS)) - set(default_widgets) == {"model", "mode"}


def test_style_node_can_be_bypassed(browser):
    browser.load_template("quick")
    browser.set_widgets("MStyleStyle", mode=4)
    prompt = browser.get_prompt()
    (paint,) = (node for node in prompt.values() if node["class_type"] == "MStylePaint")
    assert prompt[paint["inputs"]["style"][0]]["_meta"]["title"] == "Painting"


def test_search_finds_nodes_and_templates(browser):
    page = browser.page
    browser.load_template("quick")
    page.mouse.dblclick(900, 1050)
    for query in ("painting", "style transfer"):
        page.get_by_role("combobox").last.fill(query)
        expect(page.get_by_role("option").first).to_contain_text("Paint: Painting Style Transfer")
    page.keyboard.press("Escape")
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    for query in ("paint", "style"):
        page.get_by_role("dialog").locator("input").first.fill(query)
        expect(page.get_by_text("two_stage")).to_have_count(0)
        expect(page.get_by_text("portrait_painting_style_transfer")).to_be_visible()
    page.get_by_role("button", name="Close").first.click()


def test_templates_output_portrait_comparison_and_print_size(browser, base_directory, photo):
    browser.load_template("portrait_painting_style_transfer")
    browser.set_widgets("MStylePaint", brushwork=0, by_meaning=False)
    outputs = browser.run_workflow()
    before, after = outputs["Before and after"].chunk(2, 3)
    assert torch.equal(after, outputs["Result"])
    assert (before - photo).abs().mean() < 0.01 < (after - photo).abs().mean()

    browser.load_template("print_painting_style_transfer")
    browser.set_widgets("MStylePaint", brushwork=0, by_meaning=False)
    browser.set_widgets("PrimitiveInt", value=127)
    message = browser.run_workflow()["Save Print (mstyle)"]
    expect(browser.page.locator(".mstyle-notice")).to_have_text(message)
    saved = ms.read_picture(base_directory / "output" / message.removeprefix("Saved as "))
    assert (saved.image.shape[3], saved.tags["dpi"]) == (1000, (127, 127))
