import os
from itertools import count
from pathlib import Path

import folder_paths
from comfy_api.latest import io, ui
from torch import Tensor

from ..mstyle_core.style import Style
from ..mstyle_core.style.files import SUFFIX, save_style
from .host import STYLES
from .host.convert import import_blended_style
from .host.directories import STYLE_DIRECTORY, list_style_paths
from .host.inputs import create_name_input, create_style_input


class SaveStyle(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleSaveStyle",
            display_name="Save Style (mstyle)",
            category=STYLES,
            description=f"Saves a style in output/{STYLE_DIRECTORY}, for Load Style and the command line.",
            inputs=[
                create_style_input(tooltip="Wire in the style or the painting to save."),
                create_name_input("style"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, style: Style | Tensor, name: str) -> io.NodeOutput:
        style_directory = str(Path(folder_paths.get_output_directory(), STYLE_DIRECTORY))
        directory, stem, counter, *_ = folder_paths.get_save_image_path(name.strip() or "style", style_directory)

        def get_style_name(path: Path) -> str:
            return Path(os.path.relpath(path, style_directory)).as_posix()

        paths = (Path(directory, f"{stem}_{n:05}_{SUFFIX}") for n in count(counter))
        existing_styles = list_style_paths()  # also the styles that were moved to another of Load Style's directories
        path = next(path for path in paths if get_style_name(path) not in existing_styles)
        save_style(import_blended_style(style), path)
        return io.NodeOutput(ui=ui.PreviewText(f"Saved as {get_style_name(path)}"))
