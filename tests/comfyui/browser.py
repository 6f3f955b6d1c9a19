"""ComfyUI's front end in headless Chromium."""

import io
import shutil
from urllib.parse import urlencode

import av
import numpy as np
import torch
from PIL import Image

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Browser:
    def __init__(self, playwright, server):
        self.server, self.url = server, (url := server.url)
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        self.page = chromium.new_page(viewport={"width": 1920, "height": 1080})
        self.page.route(lambda request_url: not request_url.startswith(url), lambda route: route.abort())
        self.page.request.post(f"{url}/settings", data={"Comfy.TutorialCompleted": True})
        self.page.goto(url)
        ready_condition = "window.app?.vueAppReady && 'MStyleFuse' in LiteGraph.registered_node_types"
        self.page.wait_for_function(ready_condition, timeout=120_000)
        self.debugger = self.page.context.new_cdp_session(self.page)

    def pause_page(self):
        """Stop the page's render loop, which uses much of a core without a GPU."""
        self.debugger.send("Debugger.enable")
        self.debugger.send("Debugger.pause")

    def resume_page(self):
        self.debugger.send("Debugger.disable")

    def fetch_path(self, path):
        return self.page.request.get(self.url + path)

    def load_template(self, name):
        """Load the template `name` from the URL that the Templates dialog uses."""
        self.open_workflow(self.fetch_path(f"/api/workflow_templates/mstyle/{name}.json").json(), openSource="template")

    def open_workflow(self, workflow, **options):
        script = "async ([workflow, options]) => { await app.loadGraphData(workflow, true, true, null, options) }"
        self.page.evaluate(script, [workflow, options])

    def set_widgets(self, node_type, mode=0, **widgets):
        script = """([type, mode, widgets]) => {
            const node = app.graph.findNodesByType(type)[0]
            node.mode = mode
            for (const name in widgets) node.widgets.find(w => w.name == name).value = widgets[name]
        }"""
        self.page.evaluate(script, [node_type, mode, widgets])

    def upload_file(self, title, path):
        """Upload `path` with the button of the node `title`, and wait for its preview."""
        node = "app.graph.findNodesByTitle(title)[0]"
        with self.page.expect_file_chooser() as chooser:
            self.page.evaluate(f"title => {node}.widgets.find(widget => widget.name == 'upload').callback()", title)
        chooser.value.set_files(path)
        self.page.wait_for_function(f"([title, name]) => {node}.imgs?.[0].src.includes(name)", arg=[title, path.name])

    def edit_mask(self, title, invert=False):
        """Draw a stroke in the mask editor of the node `title`, or invert its mask. Save, and return the H×W levels."""
        self.page.evaluate("title => { app.canvas.selectNode(app.graph.findNodesByTitle(title)[0]) }", title)
        self.page.evaluate("() => { app.extensionManager.command.execute('Comfy.MaskEditor.OpenMaskEditor') }")
        dialog = self.page.locator(".mask-editor-dialog")
        dialog.get_by_text("Brush Settings").wait_for()
        canvas = dialog.locator("#maskEditorCanvasContainer canvas").nth(2)
        if invert:
            dialog.get_by_role("button", name="Invert").click()
        else:
            box = canvas.bounding_box()
            self.page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + box["height"] * 0.05)
            self.page.mouse.down()
            self.page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + box["height"] * 0.5, steps=2)
            self.page.mouse.up()
        height, levels = canvas.evaluate("""canvas => {
            const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
            return [canvas.height, [...data.filter((_, index) => index % 4 == 3)]]
        }""")
        dialog.get_by_role("button", name="Save").click()
        dialog.wait_for(state="detached")
        return torch.tensor(levels).view(height, -1).float()

    def get_prompt(self):
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def run_workflow(self):
        """Queue the workflow, and return each output node's image, video or text by the node's title."""
        with self.page.expect_response(
            lambda response: response.url.endswith("/prompt") and response.request.method == "POST"
        ) as response_info:
            self.page.evaluate("() => { app.queuePrompt(0) }")
        body = response_info.value.json()
        assert body["node_errors"] == {}
        self.pause_page()
        outputs, nodes = (
            self.server.get_outputs(body["prompt_id"]),
            response_info.value.request.post_data_json["prompt"],
        )
        self.resume_page()
        return {
            nodes[key]["_meta"]["title"]: self._read_output(output)
            for key, output in outputs.items()
            if {"text", "images"} & set(output)
        }

    def fetch_image(self, path):
        pixels = np.array(Image.open(io.BytesIO(self.fetch_path(path).body())))
        return torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255

    def _read_output(self, output):
        if "text" in output:
            return output["text"][0]
        path = f"/view?{urlencode(output['images'][0])}"
        return (
            av.open(io.BytesIO(self.fetch_path(path).body()))
            if output.get("animated", [False])[0]
            else self.fetch_image(path)
        )
