"""Inputs that several nodes share, and the widgets of the library's settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ...mstyle_core.settings import MODES, Setting, get_settings
from ...mstyle_core.video.stream import paint_video
from .convert import import_explicit_mask, import_optional_mask
from .devices import Workspace
from .directories import list_model_names

StyleSocket = io.Custom("MSTYLE_STYLE")
MatchSocket = io.Custom("MSTYLE_MATCH")

# Settings that are seldom changed. The front end collapses their widgets.
ADVANCED = {
    *("brushwork", "keep_colours", "natural_skin", "by_meaning", "leave", "enlarge_to", "print_size", "dpi"),
    *("max_side", "clean", "resolution", "tile", "style_only"),
}


def create_style_input(
    name: str = "style", tooltip: str = "Wire in the painting to imitate, or a style.", optional: bool = False
) -> io.Input:
    return io.MultiType.Input(name, [io.Image, StyleSocket], optional=optional, tooltip=tooltip)


def create_photo_input() -> io.Input:
    return io.Image.Input("photo", tooltip="Wire in the photo that you want painted.")


def create_name_input(default: str) -> io.Input:
    tooltip = "Type a name. A number is added to it, so no file is replaced."
    return io.String.Input("name", default=default, tooltip=tooltip)


def create_mask_input(name: str, tooltip: str) -> io.Input:
    return io.Mask.Input(name, optional=True, tooltip=tooltip)


def create_inputs(
    settings: Mapping[str, Setting],
    *inputs: io.Input | str,
    appended: Sequence[io.Input | str] = (),
    excluded: Sequence[str] = (),
) -> list[io.Input]:
    """Return `inputs`, with each name replaced by its setting's widget.

    Saved workflows store widgets by position, so the settings that are not named come last, and are optional.
    `appended` precedes them, in the order in which its inputs were added to the node. `excluded` gets no widgets.
    """

    def resolve_input(item: io.Input | str, optional: bool) -> io.Input:
        return (
            create_widget(item, settings[item], optional=optional, advanced=item in ADVANCED)
            if isinstance(item, str)
            else item
        )

    optional_inputs = [*appended, *(name for name in settings if name not in (*inputs, *appended, *excluded))]
    return [resolve_input(item, optional=False) for item in inputs] + [
        resolve_input(item, optional=True) for item in optional_inputs
    ]


def create_widget(name: str, setting: Setting, **options: Any) -> io.Input:
    options |= dict(default=setting.default, tooltip=setting.help_text)
    if name == "seed":
        return io.Int.Input(name, min=0, max=2**64 - 1, control_after_generate=io.ControlAfterGenerate.fixed, **options)
    if setting.choices:
        return io.Combo.Input(name, options=list(setting.choices), **options)
    if setting.limits:
        options |= dict(min=setting.limits[0], max=setting.limits[1], step=setting.step)
    widget_types: dict[type, Any] = {bool: io.Boolean, int: io.Int, float: io.Float, str: io.String}
    return widget_types[type(setting.default)].Input(name, **options)


def create_subject_input(tooltip_suffix: str = "") -> io.Input:
    return create_mask_input(
        "subject", f"Wire in a mask of the subject to keep its outline crisp. {tooltip_suffix}".strip()
    )


def create_match_input(benefit: str) -> io.Input:
    return MatchSocket.Input("match", optional=True, tooltip=f"Wire in the Match node, so that {benefit}.")


def create_protect_input() -> io.Input:
    return create_mask_input("protect", "Wire in a mask of what should get no strokes, such as lettering or a logo.")


def create_keep_and_detail_inputs() -> list[io.Input]:
    return [
        create_mask_input(
            "keep", "Wire in a mask of what should keep its colours, such as a red dress. It still gets strokes."
        ),
        create_mask_input(
            "detail", "Wire in a mask of what needs finer strokes, such as hands. Faces get them anyway."
        ),
    ]


def create_model_input(advanced: bool = False) -> io.Input:
    tooltip = "Choose artistic for a painting, or photorealistic to recolour a photo that should stay a photo."
    return io.Combo.Input("model", options=[*MODES, *list_model_names("mstyle")], advanced=advanced, tooltip=tooltip)


def create_mode_input() -> io.Input:
    """The front end shows this input only if `model` names a file."""
    tooltip = "Choose artistic if the file's name starts with art_, and photorealistic for photo_. Otherwise keep auto."
    return io.Combo.Input("mode", display_name="kind of model file", options=["auto", *MODES], tooltip=tooltip)


def import_stroke_masks(inputs: Mapping[str, Any]) -> dict[str, Tensor | None]:
    return {name: import_optional_mask(inputs.get(name)) for name in ("protect", "keep", "detail")}


def create_pipeline_options(workspace: Workspace, model: str, mode: str, **inputs: Any) -> dict[str, Any]:
    """Return the library's keyword arguments for the inputs common to Paint and the video nodes."""
    masks = import_stroke_masks(inputs) | dict(
        subject=import_explicit_mask(inputs.get("subject")), alpha=workspace.alpha
    )
    return (
        inputs
        | masks
        | dict(net=workspace.models.get_transfer_net(model, mode), dino=workspace.models.get_dino_encoder)
    )


def create_pipeline_inputs() -> list[io.Input | str]:
    """Return the inputs common to Paint and the video nodes, in the order that saved workflows store."""
    return [
        "strength",
        "brushwork",
        "stroke_size",
        "keep_colours",
        create_model_input(advanced=True),
        create_mode_input(),
        "seed",
    ]


def create_video_inputs(source: io.Input) -> list[io.Input]:
    return create_inputs(
        get_settings(paint_video),
        source,
        create_style_input(),
        *create_pipeline_inputs(),
        create_subject_input(),
        create_protect_input(),
        appended=[
            "abstraction",
            "quality",
            *create_keep_and_detail_inputs(),
            "tone",
            "colour",
            "natural_skin",
            "by_meaning",
        ],
        excluded=("coarse_side",),
    )
