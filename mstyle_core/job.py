"""The record that carries one image through the stages."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

from torch import Tensor

from .ops.checks import validate_mask, zip_batches
from .style import Style, Styles, convert_to_styles
from .style.match import Match, Matches, normalise_matches


@dataclass(frozen=True, kw_only=True, eq=False)
class Masks:
    """The caller's masks, each B×1×h×w at any size. `brushwork` documents their meanings."""

    subject: Tensor | None = None
    protect: Tensor | None = None
    keep: Tensor | None = None
    detail: Tensor | None = None
    within: Tensor | None = None

    def to_dict(self) -> dict[str, Tensor]:
        """Return the masks that are set, by field name."""
        return {field.name: mask for field in fields(self) if (mask := getattr(self, field.name)) is not None}

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> "Masks":
        return Masks(**{name: function(mask) for name, mask in self.to_dict().items()})

    def validate_for_image(self, image: Tensor) -> "Masks":
        """Return the masks as float32 in 0..1, with a notice for each whose aspect ratio is not that of `image`."""
        drawn = {name: mask for name, mask in self.to_dict().items() if name != "within"}
        validated = {name: validate_mask(f"{name} mask", mask, image) for name, mask in drawn.items()}
        return Masks(within=validate_mask("alpha mask", self.within), **validated)


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageJob:
    """The inputs for one image, and the results of the stages so far. Each tensor has a batch size of 1."""

    content: Tensor  # 1×3×H×W
    style: Style
    masks: Masks = field(default_factory=Masks)
    background_style: Style | None = None
    match: Match | None = None
    coloured: Tensor | None = None  # 1×3×h×w: `content` in the colours of `style`

    def get_coloured_image(self) -> Tensor:
        """Return `coloured`, or `content` if no colours have been transferred."""
        return self.content if self.coloured is None else self.coloured


def create_jobs(
    content: Tensor,
    style: Styles,
    masks: Masks,
    *,
    background_style: Styles | None = None,
    match: Matches = None,
    coloured: Tensor | None = None,
) -> list[ImageJob]:
    """Return a job for each batch item of validated images and `masks`. A batch of one is broadcast."""
    mask_batches = masks.to_dict()
    batches = {
        "coloured": ("pictures", coloured),
        "content": ("photos", content),
        "style": ("paintings", convert_to_styles(style)),
        "background_style": (
            "background paintings",
            None if background_style is None else convert_to_styles(background_style),
        ),
        "match": ("matches", normalise_matches(match)),
        **{name: ("alphas" if name == "within" else f"{name} masks", batch) for name, batch in mask_batches.items()},
    }
    jobs = []
    for items in zip_batches(**dict(batches.values())):
        values = dict(zip(batches, items, strict=True))
        jobs.append(ImageJob(masks=Masks(**{name: values.pop(name) for name in mask_batches}), **values))
    return jobs
