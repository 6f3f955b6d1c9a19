"""Parsing of points, as typed or as ComfyUI's point editors send them. Imports no torch."""

import json
import re

from ...errors import InputError
from ...ops.numbers import build_ambiguity_error, parse_number

Point = tuple[float, float]

_COMMA_PAIR = re.compile(r"-?\d+,\d+")
_EUROPEAN_POINT = re.compile(r"[(\[]\s*(-?\d+,\d+)\s*;\s*(-?\d+,\d+)\s*[)\]]")


def parse_points(text: str) -> list[Point]:
    """Return the (x, y) points in `text`, such as `120,80; 300,45` or `[{"x": 120, "y": 80}]`."""
    if "{" not in text:
        _reject_decimal_commas(text)
    try:
        if "{" in text:
            return [(float(point["x"]), float(point["y"])) for point in json.loads(text)]
        groups = [tokens for group in _split_groups(text) if (tokens := re.findall(r"[^\s,]+", group))]
        if any(len(tokens) % 2 for tokens in groups) and any(len(tokens) > 1 for tokens in groups):
            raise ValueError("A point's coordinates are in different groups.")
        numbers = [_parse_coordinate(token) for tokens in groups for token in tokens]
        return list(zip(numbers[::2], numbers[1::2], strict=True))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{text!r} is not a list of points. Write pixel positions, as in 120,80; 300,45") from error


def _split_groups(text: str) -> list[str]:
    return re.split(r"[;\n()\[\]]", text)


def _parse_coordinate(token: str) -> float:
    if "/" in token or (value := parse_number(token, max_grouped_value=0)) is None:
        raise ValueError(f"{token!r} is not a decimal number.")
    return value


def _reject_decimal_commas(text: str) -> None:
    """Raise if `text` also is a valid list of points when its commas are decimal marks, as 120,5 80,5 is."""
    for group in _split_groups(_EUROPEAN_POINT.sub(r"(\1 \2)", text)):
        tokens = re.split(r",?\s+", group.strip().strip(","))
        if len(tokens) % 2 == 0 and all(map(_COMMA_PAIR.fullmatch, tokens)):
            decimals = [token.replace(",", ".") for token in tokens]
            decimal_points = "; ".join(map(",".join, zip(decimals[::2], decimals[1::2], strict=True)))
            raise build_ambiguity_error("The point list", group.strip(), "; ".join(tokens), decimal_points)
