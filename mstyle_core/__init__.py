"""mstyle turns a photo into a painting in the style of any reference.

Images are float32 B×3×H×W in 0..1, and masks B×1×H×W in 0..1 at any size. A batch of one broadcasts to any batch size.
An `on_step` callback is called periodically, and may raise to cancel. Each name is imported on first use.
"""

from importlib import import_module
from typing import Any

# Type checkers read __init__.pyi instead. Run scripts/sync_api_stub.py after changing an export.
_EXPORTS = {
    "errors": ["MStyleError", "MStyleWarning"],
    "io.pictures": ["read_picture", "write_picture"],
    "models.sam": ["load_sam"],
    "models.transfer_net": ["load_transfer"],
    "pipeline": ["paint", "create_plan"],
    "plan": ["render_plan"],
    "scores": ["score", "similarity_map"],
    "settings": ["Sampling"],
    "sheets": ["contact_sheet"],
    "stages.brushwork.stage": ["brushwork"],
    "stages.fuse": ["fuse"],
    "stages.match.visualisation": ["match_picture"],
    "stages.match.stage": ["match"],
    "stages.redraw.diffusers_painter": ["load_painter"],
    "stages.redraw.painter": ["cut"],
    "stages.redraw.stage": ["redraw"],
    "stages.subject.band": ["edge_band"],
    "stages.subject.stage": ["find_subject"],
    "stages.transfer.stage": ["transfer", "coarse_transfer"],
    "style": ["Style"],
    "style.blend": ["blend"],
    "style.files": ["load_style", "save_style"],
    "style.one_look": ["one_look"],
    "video.files": ["paint_video_file"],
    "video.stream": ["paint_video"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
