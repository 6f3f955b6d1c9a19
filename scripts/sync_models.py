"""Rewrites the workflows' download buttons and notes, and the list in docs/models.md, from the manifest."""

import json
import re
from pathlib import Path

from mstyle_core.models.lookup import list_required_models
from mstyle_core.models.manifest import MODELS, Model

ROOT = Path(__file__).parents[1]
LISTING = re.compile(r"(<!-- models -->\n).*?(\n<!-- /models -->)", re.DOTALL)


def replace_listing(text: str, models: list[Model]) -> str:
    rows = "\n".join(f"- {format_instruction(model)}" for model in models)
    return LISTING.sub(lambda match: f"{match[1]}\n{rows}\n{match[2]}", text)


def format_instruction(model: Model) -> str:
    link = f"[{model.use.partition(',')[0]}]({model.url}) ({model.megabytes} MB, {model.licence})"
    instruction = f"Save {link} in **models/{model.folder}**"
    download_name = Path(model.path).name  # a browser saves the file under the name in its URL
    return (
        f"{instruction}."
        if download_name == model.name
        else f"{instruction}, and rename **{download_name}** to **{model.name}**."
    )


def generate_workflow(path: Path) -> str:
    workflow = json.loads(path.read_text(encoding="utf-8"))
    for node in workflow["nodes"]:
        values = node.get("widgets_values", [])
        if node["type"] == "MarkdownNote":
            values[0] = replace_listing(
                values[0], [model for model in list_required_models(path) if not model.automatic]
            )
        elif models := [model for model in MODELS.values() if model.name in values and not model.automatic]:
            node["properties"]["models"] = [
                {"name": model.name, "url": model.url, "directory": model.folder} for model in models
            ]
    return json.dumps(workflow, indent=1, ensure_ascii=False) + "\n"


def generate_files() -> dict[Path, str]:
    docs = ROOT / "docs" / "models.md"
    texts = {path: generate_workflow(path) for path in (ROOT / "workflows").glob("*.json")}
    return texts | {docs: replace_listing(docs.read_text(encoding="utf-8"), list(MODELS.values()))}


if __name__ == "__main__":
    for target, content in generate_files().items():
        target.write_text(content, encoding="utf-8")
