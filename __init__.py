"""ComfyUI's entry point."""

from typing import Any

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> Any:
    from .nodes import MStyleExtension  # here, so that the folder imports without ComfyUI

    return MStyleExtension()
