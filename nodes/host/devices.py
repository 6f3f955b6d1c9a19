"""Moves images to ComfyUI's compute device one at a time, so that device memory is independent of batch size."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import comfy.model_management as management
from torch import Tensor

from ...mstyle_core.ops.checks import check_pixels, concatenate_batch, zip_batches
from ...mstyle_core.ops.memory import add_input_overhead, check_free_memory, get_free_bytes, select_device_by_memory
from ...mstyle_core.ops.prints import compute_output_size
from ...mstyle_core.ops.resizing import get_size
from ...mstyle_core.settings import PaintSettings
from ...mstyle_core.stages.brushwork.memory import estimate_peak_bytes
from .convert import extract_alpha, extract_colour, extract_visible_colour
from .models import Models

# The inputs that can have one item for each image, and their labels in error messages.
BATCHED_INPUTS = {
    "style": "paintings",
    "background": "background paintings",
    "match": "matches",
    "coarse": "coarse pictures",
    "content": "photos",
    "subject": "subject masks",
    "protect": "protect masks",
    "keep": "keep masks",
    "detail": "detail masks",
    "photo": "photos",
    "rough": "rough masks",
    "alpha": "alphas",
    "within": "masks",
}
MEMORY_SETTINGS = ("brushwork", "enlarge_to", "print_size", "dpi", "quality", "variations")


class Workspace:
    """The device and models for one node execution. The device is the CPU if one image exceeds free memory."""

    def __init__(self, image: Tensor, inputs: Mapping[str, Any] | None = None) -> None:
        """A node that runs Brushwork passes its `inputs`, since `MEMORY_SETTINGS` determine the peak memory."""
        check_pixels("The picture", size := get_size(image[..., 0]))
        inputs = {"brushwork": 0} if inputs is None else inputs
        settings = PaintSettings(**{name: inputs[name] for name in MEMORY_SETTINGS if name in inputs})
        self.image, self.alpha = image, extract_alpha(image)
        self.output_pixel_count = len(image) * settings.variations * math.prod(compute_output_size(size, settings))
        device, peak_bytes = management.get_torch_device(), estimate_peak_bytes(size, settings, settings.variations)
        required_bytes = add_input_overhead(peak_bytes)
        if get_free_bytes(device) < required_bytes < management.get_total_memory(device):
            management.free_memory(required_bytes, device)
        self.device = select_device_by_memory(device, peak_bytes)
        self.models = Models(reserved_bytes=required_bytes if self.device == device else 0)

    def iterate_images(self) -> Iterator[Tensor]:
        return (extract_colour(image.to(self.device)) for image in self.image.split(1))

    def map_images(self, function: Callable[..., Any], **inputs: Any) -> Iterator[Any]:
        """Yield `function`'s result for each image, called with the matching item of each of the `BATCHED_INPUTS`."""
        names = [name for name in inputs if name in BATCHED_INPUTS]
        batches = zip_batches(pictures=self.image, **{BATCHED_INPUTS[name]: inputs[name] for name in names})
        # A function that takes `alpha` handles transparent pixels itself.
        extract = extract_colour if "alpha" in inputs else extract_visible_colour
        for image, *items in batches:
            yield function(extract(image.to(self.device)), **inputs | dict(zip(names, items, strict=True)))

    def map_and_concatenate(self, function: Callable[..., Tensor], **inputs: Any) -> Tensor:
        """Return the image or mask results of `map_images`, concatenated on ComfyUI's intermediate device."""
        output_device = management.intermediate_device()
        check_free_memory(output_device, 2 * 12 * self.output_pixel_count)  # three floats per pixel, and their copy
        return concatenate_batch([result.to(output_device) for result in self.map_images(function, **inputs)])
