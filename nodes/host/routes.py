"""HTTP routes for the scripts in web/."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from PIL import Image

from ...mstyle_core.io.edit_sources import render_editor_image
from ...mstyle_core.io.mask_edits import ImageLayers
from ...mstyle_core.io.pictures import Picture, read_picture
from ...mstyle_core.ops.layers import flatten_alpha
from ...mstyle_core.ops.signatures import ImageSignature
from .clicks import map_clicks
from .image_files import load_layers, require_image_path
from .subject_preview import save_preview

Parameters = Mapping[str, str]


def register_routes() -> None:
    from server import PromptServer  # here, so that the nodes import without a server

    routes = PromptServer.instance.routes
    routes.get("/mstyle/editor_image")(_create_handler(_get_editor_image))
    routes.post("/mstyle/subject_preview")(_create_handler(_create_subject_preview))
    routes.post("/mstyle/map_clicks")(_create_handler(_map_clicks))


def _create_handler(respond: Callable[[Parameters], web.Response]) -> Callable[[web.Request], Awaitable[web.Response]]:
    """Run `respond` outside the event loop, on the query or form parameters. Invalid input gives status 400."""

    async def handle_request(request: web.Request) -> web.Response:
        parameters = {name: str(value) for name, value in {**request.query, **await request.post()}.items()}
        try:
            return await asyncio.to_thread(respond, parameters)
        except KeyError as error:
            raise web.HTTPBadRequest(text=f"The parameter {error} is required.") from error
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from error

    return handle_request


def _get_editor_image(parameters: Parameters) -> web.Response:
    """The editor requests `channel=rgb` for the image, and `channel=a` for its initial mask, which it scales to fit."""
    path = require_image_path(parameters["image"])
    if parameters.get("channel") == "a":
        image = Image.new("RGBA", (1, 1), "black")
    else:
        pixels = render_editor_image(read_picture(path))[0].movedim(0, -1)
        image = Image.fromarray(pixels.mul(255).round_().byte().numpy())
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return web.Response(body=buffer.getvalue(), content_type="image/png", headers={"Cache-Control": "no-store"})


def _create_subject_preview(parameters: Parameters) -> web.Response:
    """Without `source`, the file is previewed as Load Image outputs it, so an edit's source is not restored."""
    layers: ImageLayers | Picture
    if "source" in parameters:
        layers = load_layers(parameters["image"], parameters["source"])
        image = flatten_alpha(layers.image, layers.alpha)
    else:
        layers = read_picture(require_image_path(parameters["image"]))
        image = layers.image
    return web.json_response(save_preview(image, ImageSignature.from_image(layers.image, layers.alpha)))


def _map_clicks(parameters: Parameters) -> web.Response:
    return web.json_response([*map_clicks(parameters["clicks"], ImageSignature.parse(parameters["signature"])).items()])
