"""The parts of a scene that must stay recognisable, as weight maps of one size."""

from dataclasses import dataclass, fields

from torch import Tensor

from ..ops.resizing import Size, resize_bilinear


@dataclass(frozen=True, kw_only=True, eq=False)
class Regions:
    """Each map is 1×1×h×w, in 0..1 unless stated."""

    importance: Tensor  # 0 on the background; highest on small subjects and small heads
    subject: Tensor  # up to 2 for a small subject
    body: Tensor  # the subject and all people
    figure: Tensor  # human skin and hair
    skin: Tensor  # human skin, and all faces
    faces: Tensor
    features: Tensor  # eyes and mouths
    heads: Tensor  # human or animal; the smaller the head, the higher

    def resize_maps(self, size: Size, reference: Tensor) -> "Regions":
        """Return the maps at `size`, on the device of `reference`."""
        maps = {field.name: getattr(self, field.name) for field in fields(self)}
        return Regions(**{name: resize_bilinear(weights, size).to(reference) for name, weights in maps.items()})
