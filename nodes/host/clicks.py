"""Find Subject's `clicks` widget: which points were clicked rather than typed, and on which image."""

import json

from ...mstyle_core.errors import InputError
from ...mstyle_core.ops.signatures import ImageSignature
from ...mstyle_core.stages.subject.points import Point

ClickMap = dict[Point, Point | None]


def map_clicks(clicks: str, target: ImageSignature) -> ClickMap:
    """Return each clicked point's position in `target`, or None for each if `target` is a different image.

    `clicks` is empty, or JSON as web/points.js writes it: {"signature": "…", "points": [[x, y], …]}.
    """
    if not clicks:
        return {}
    try:
        record = json.loads(clicks)
        source = ImageSignature.parse(record["signature"])
        points = [(float(x), float(y)) for x, y in record["points"]]
        orientation = source.find_orientation(target)
        return {point: source.map_point(point, target, orientation) if orientation else None for point in points}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"`clicks` is malformed ({error!r}). Press Clear points, or leave `clicks` empty.") from error
