"""ComfyUI nodes over mstyle_core. They contain schemas and host integration, and no image processing."""

from comfy_api.latest import ComfyExtension, io

from .band import EdgeBand
from .blend import BlendStyles
from .brushwork import Brushwork
from .cut_out import CutOut
from .fuse import Fuse
from .host.directories import copy_examples, register_directories
from .host.routes import register_routes
from .load_image import LoadImage
from .load_style import LoadStyle
from .match import MatchNode
from .one_look import OneLookNode
from .paint import Paint
from .redraw import Redraw
from .save_print import SavePrint
from .save_style import SaveStyle
from .score import Score
from .style import MakeStyle
from .subject import Subject
from .tokens import StyleTokens
from .transfer import CoarseTransfer
from .video import PaintVideo
from .video_file import PaintVideoFile


class MStyleExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_directories()
        register_routes()
        copy_examples()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        styles = [MakeStyle, BlendStyles, OneLookNode, SaveStyle, LoadStyle]
        stages = [MatchNode, CoarseTransfer, Fuse, Brushwork, Subject, EdgeBand, StyleTokens, Redraw]
        return [Paint, PaintVideoFile, PaintVideo, LoadImage, CutOut, SavePrint, Score, *styles, *stages]
