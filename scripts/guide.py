"""Runs the commands in docs/guide.md, and generates its images from their results."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from torch import Tensor
from torchvision.transforms.functional import to_pil_image

import mstyle_core as ms
from mstyle_core.ops.resizing import get_size, limit_size, resize_bicubic
from mstyle_core.settings import PaintSettings
from mstyle_core.sheets import create_sheet

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "example_pictures"
CELL_SIZE = (340, 510)
SLIDERS = {
    "tone": (0, 0.35, 0.7, 1),
    "colour": (0, 0.35, 0.7, 1),
    "strength": (0.25, 0.5, 0.75, 1),
    "brushwork": (0, 0.35, 0.7, 1),
    "stroke_size": (0.5, 1, 2, 4),
    "abstraction": (0, 0.5, 0.75, 1),
    "natural_skin": (0, 0.35, 0.7, 1),
}


def run_commands(directory: Path) -> None:
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "guide.md").read_text(encoding="utf-8"), re.DOTALL)
    (directory / EXAMPLES.name).symlink_to(EXAMPLES)
    subprocess.run(["bash", "-ec", "".join(blocks)], cwd=directory, check=True)


def create_step_sheets(directory: Path) -> dict[str, Tensor]:
    def read_result(name: str) -> Tensor:
        return ms.read_picture(next(directory.glob(f"painted-{name}.*"))).image

    content, print_image = read_result("photo"), read_result("print")
    pairs = {
        "proof": {"The photo": content, "The proof": read_result("proof")},
        "tone": {"tone 1": read_result("proof"), "tone 0.4": read_result("tone")},
        "keep": {"The mask": read_result("suit"), "With keep": read_result("keep")},
        "detail": {"Before": read_result("keep"), "Looser, with detail": read_result("detail")},
        "leave": {"The photo": content, "leave subject": read_result("leave")},
        "print": {"60 by 40 cm": print_image, "15 by 10 cm of it": print_image[..., 900:2100, 3000:4800]},
    }
    sheets = {
        name: create_sheet([resize_bicubic(image, CELL_SIZE) for image in pair.values()], list(pair), 2)
        for name, pair in pairs.items()
    }
    return sheets | {"variations": read_result("version-sheet")}


def create_slider_sheet(content: Tensor) -> Tensor:
    style = ms.load_style(EXAMPLES / "starry-night.jpg")
    settings: list[tuple[str, Any]] = [(name, value) for name, values in SLIDERS.items() for value in values]
    (plan,), defaults = ms.create_plan(content, style), PaintSettings()

    def paint_variant(name: str, value: Any) -> Tensor:
        if value == getattr(defaults, name):
            return ms.render_plan(plan)
        if name in ("tone", "colour"):
            return ms.render_plan(plan, **{name: value})
        return ms.paint(content, style, **{name: value})

    images = [resize_bicubic(paint_variant(*setting), limit_size(get_size(content), 380)) for setting in settings]
    return create_sheet(images, [f"{name} {value:g}" for name, value in settings], 4)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        run_commands(Path(name))
        images = create_step_sheets(Path(name)) | {
            "sliders": create_slider_sheet(ms.read_picture(Path(name, "painted-photo.png")).image)
        }
    (directory := ROOT / "docs" / "guide").mkdir(exist_ok=True)
    for name, image in images.items():
        to_pil_image(image[0]).save(directory / f"{name}.jpg", quality=82)  # small files for the screen


if __name__ == "__main__":
    main()
