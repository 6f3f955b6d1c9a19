from pathlib import Path

import folder_paths
from comfy_api.latest import io, ui
from torch import Tensor

from ..mstyle_core.io.pictures import Picture, write_picture
from ..mstyle_core.settings import BrushSettings
from .host import CATEGORY
from .host.convert import extract_alpha, extract_colour
from .host.inputs import create_name_input, create_widget

FORMATS = {"TIFF, 16-bit": (".tif", 16), "PNG, 16-bit": (".png", 16), "PNG": (".png", 8), "JPEG": (".jpg", 8)}
DPI_SETTING = BrushSettings.describe_fields()["dpi"]._replace(
    help_text="Enter the same dpi as on Paint, which is usually 300."
)


class SavePrint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MStyleSavePrint",
            display_name="Save Print (mstyle)",
            category=CATEGORY,
            description="Saves pictures for a print shop, with their DPI and an sRGB profile, which Save Image omits.",
            inputs=[
                io.Image.Input("images", tooltip="Wire in the painted pictures."),
                create_name_input("print"),
                io.Combo.Input(
                    "format", options=list(FORMATS), tooltip="Choose TIFF for a print shop, or JPEG for a small file."
                ),
                create_widget("dpi", DPI_SETTING),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, images: Tensor, name: str, format: str, dpi: int) -> io.NodeOutput:
        (suffix, bits), lines = FORMATS[format], []
        for image in images.split(1):
            directory, stem, counter, subdirectory, _ = folder_paths.get_save_image_path(
                name.strip() or "print", folder_paths.get_output_directory()
            )
            path, layers = (
                Path(directory, f"{stem}_{counter:05}_{suffix}"),
                Picture(extract_colour(image), extract_alpha(image), {}),
            )
            write_picture(path, layers.image, like=layers, dpi=dpi, bits=bits, overwrite=False)
            lines.append(f"Saved as {Path(subdirectory, path.name).as_posix()}")
        return io.NodeOutput(ui=ui.PreviewText("\n".join(lines)))
