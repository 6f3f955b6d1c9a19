"""Progress bars, Cancel and notices."""

import logging
import warnings
from collections.abc import Callable
from functools import wraps
from itertools import count
from typing import Any

import comfy.model_management as management
import comfy.utils
from comfy_api.latest import io

from ...mstyle_core.errors import MStyleWarning

STEPS_PER_IMAGE = 110  # approximate number of `on_step` calls
BAR_LENGTH = 1000


def create_progress_callback(image_count: int, steps_per_image: int = STEPS_PER_IMAGE) -> Callable[[], None]:
    """Return an `on_step` callback that advances the node's progress bar, and raises on Cancel."""
    progress_bar, step_counter, expected_steps = (
        comfy.utils.ProgressBar(BAR_LENGTH),
        count(1),
        image_count * steps_per_image,
    )

    def report_step() -> None:
        management.throw_exception_if_processing_interrupted()
        completed_steps = next(step_counter)
        # A new style of many images exceeds `expected_steps`. The bar then slows, and never reaches 100%.
        progress_bar.update_absolute(
            BAR_LENGTH * completed_steps // max(round(1.25 * expected_steps), completed_steps + expected_steps // 4 + 1)
        )

    return report_step


def report_notices(execute: Callable[..., io.NodeOutput]) -> Callable[..., io.NodeOutput]:
    """Log the library's warnings, and add them to the node's `ui` for web/notices.js.

    Only the browser that queued the run gets them. With `has_intermediate_output`, it does so for a cached node too.
    """

    @wraps(execute)
    def wrapper(*arguments: Any, **inputs: Any) -> io.NodeOutput:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", MStyleWarning)
            output = execute(*arguments, **inputs)
        notices = list(dict.fromkeys(str(warning.message) for warning in caught if warning.category is MStyleWarning))
        for notice in notices:
            logging.warning("mstyle: %s", notice)
        if notices or output.ui:  # ComfyUI merges the `ui` of a list's items, and needs the same keys in each
            output.ui = {**(output.ui or {}), "notices": notices}
        return output

    return wrapper
