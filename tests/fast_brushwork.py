"""Patches that make Brushwork cheap, for tests that do not measure output quality."""

import sys

PACKAGE = "mstyle_core.stages.brushwork"


def find_module_copies(name):
    """Return the imported copies of module `name`. ComfyUI imports a second one, inside the pack's package."""
    return [module for key, module in list(sys.modules.items()) if f".{key}".endswith(f".{name}")]


def limit_levels(set_attribute, level_count):
    """Limit Brushwork to its `level_count` coarsest levels (all if None), with at most two optimiser steps each.

    Oil gets only brushes of at least 10 canvas units, and no supersampling.
    """
    for module in (*find_module_copies(f"{PACKAGE}.renderer"), *find_module_copies(f"{PACKAGE}.oil.medium")):

        def plan_limited_levels(*arguments, plan_levels=module.plan_levels):
            return [level._replace(steps=min(level.steps, 2)) for level in plan_levels(*arguments)[:level_count]]

        set_attribute(module, "plan_levels", plan_limited_levels)
    for module in find_module_copies(f"{PACKAGE}.oil.planner"):

        def list_broad_widths(planner, list_widths=module.StrokePlanner._list_widths):
            return [width for width in list_widths(planner) if width >= 10]

        set_attribute(module.StrokePlanner, "_list_widths", list_broad_widths)
    for module in find_module_copies(f"{PACKAGE}.oil.medium"):
        set_attribute(module, "MIN_RENDER_SCALES", dict.fromkeys(module.MIN_RENDER_SCALES, 0))
