"""The preview that web/points.js shows on Find Subject."""

from urllib.parse import urlencode

from comfy_api.latest import ui
from torch import Tensor

from ...mstyle_core.ops.resizing import get_size, limit_size, resize_bilinear
from ...mstyle_core.ops.signatures import ImageSignature
from ...mstyle_core.sheets import highlight_mask
from .convert import export_image

PREVIEW_SIDE = 768


def save_preview(image: Tensor, signature: ImageSignature, mask: Tensor | None = None) -> str:
    """Save a reduced `image` with `mask` highlighted. Return its /view query, with the full size and the signature."""
    preview = resize_bilinear(image, limit_size(get_size(image), PREVIEW_SIDE))
    (file,) = ui.PreviewImage(export_image(preview if mask is None else highlight_mask(preview, mask))).values
    return urlencode(dict(file, width=signature.width, height=signature.height, signature=signature.serialize()))
