import os

from comfy_api.latest import io

from ..mstyle_core.errors import InputError
from ..mstyle_core.io.directories import list_files
from ..mstyle_core.style.files import load_style
from .host import STYLES
from .host.directories import STYLE_DIRECTORY, list_style_paths
from .host.inputs import StyleSocket
from .host.reporting import report_notices


class LoadStyle(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleLoadStyle",
            display_name="Load Style (mstyle)",
            category=STYLES,
            description="Opens a saved style, a folder of one painter's works, or an example painting.",
            inputs=[
                io.Combo.Input(
                    "name",
                    options=list(list_style_paths()),
                    tooltip="Choose a style. After you save a new one, press R to see it here.",
                )
            ],
            outputs=[StyleSocket.Output(display_name="style")],
            has_intermediate_output=True,
        )

    @classmethod
    def fingerprint_inputs(cls, name: str) -> str:
        path = list_style_paths().get(name)
        files = [] if path is None else list_files(path) if path.is_dir() else [path]
        return str([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if os.path.exists(file)])

    @classmethod
    @report_notices
    def execute(cls, name: str) -> io.NodeOutput:
        if (path := list_style_paths().get(name)) is None:
            raise InputError(f"There is no style called {name} in models/{STYLE_DIRECTORY}. Put it there, and press R.")
        return io.NodeOutput(load_style(path))
