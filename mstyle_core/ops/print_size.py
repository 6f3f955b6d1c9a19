"""Print sizes as users type them: 60x40cm, 24x16 in., 8½x11in, A4."""

import re

from ..errors import InputError
from .numbers import build_ambiguity_error, parse_number

UNITS_PER_INCH = {"mm": 25.4, "cm": 2.54, "m": 0.0254, "in": 1, "ft": 1 / 12}
# 1,200mm can be 1200 mm and is ambiguous. 8.125in cannot be 8125 inches, which exceeds this length.
MAX_PRINT_INCHES = 800

_UNIT_PATTERNS = {
    "mm": r"mms?|millimet(?:er|re)s?",
    "cm": r"cms?|centimet(?:er|re)s?",
    "m": r"m|met(?:er|re)s?",
    "in": r"""ins?|inch(?:es)?|["”“″]|''|’’|′′""",
    "ft": r"ft|foot|feet|['’′]",
}
_UNIT = "|".join(f"(?P<{unit}>{pattern})" for unit, pattern in _UNIT_PATTERNS.items())
_LENGTH = re.compile(rf"(?P<number>.+?) ?(?:(?:{_UNIT})\.?)?")
_SEPARATOR = re.compile(r" ?(?:[x×✕*]|by) ?")
_UNSEPARATED_PAIR = re.compile(r"([\d.,]+) ?([ /]) ?([\d.,]+)")

_ISO_SIZE = re.compile(r"(?:din|iso)?([ab])(10|\d)")
_ISO_SIZE_0_MM = {"a": (1189, 841), "b": (1414, 1000)}
_NAMED_SIZES = {
    "letter": "8.5x11in",
    "halfletter": "5.5x8.5in",
    "legal": "8.5x14in",
    "executive": "7.25x10.5in",
    "tabloid": "11x17in",
    "ledger": "11x17in",
    "a3+": "329x483mm",
    "superb": "13x19in",
}


def parse_print_size(text: str) -> list[float]:
    """Return one or two side lengths in inches. A side without a unit takes the unit of the other side."""
    normalised = " ".join(text.lower().split())
    paper_name = re.sub(r"^us|[ -]|paper|portrait|landscape", "", normalised)
    if iso_size := _ISO_SIZE.fullmatch(paper_name):
        long_side, short_side = _ISO_SIZE_0_MM[iso_size[1]]
        for _ in range(int(iso_size[2])):
            long_side, short_side = short_side, long_side // 2
        return [long_side / UNITS_PER_INCH["mm"], short_side / UNITS_PER_INCH["mm"]]
    sides = [_split_unit(side) for side in _SEPARATOR.split(_NAMED_SIZES.get(paper_name, normalised))]
    units = [unit for _, unit in sides if unit]
    if len(sides) > 2:
        raise _build_syntax_error(text)
    if not units and re.search(r"[/⁄¼-¾⅐-⅞]", text):  # only inches are written with fractions
        units = ["in"]
    if not units:
        for number, _ in sides:
            _parse_length(text, number, "in")
        raise InputError(f"The print size {text!r} has no unit. Write it as {normalised}cm or {normalised}in.")
    if len(sides) == 1 and (pair := _UNSEPARATED_PAIR.fullmatch(sides[0][0])):
        first, separator, second = pair.groups()
        single_length = first + second if separator == " " else f"{_parse_length(text, pair[0], 'in'):.4f}"
        raise build_ambiguity_error("The print size", text, f"{first}x{second}{units[0]}", single_length + units[0])
    return [_parse_length(text, number, unit or units[0]) for number, unit in sides]


def _split_unit(side: str) -> tuple[str, str | None]:
    if not (match := _LENGTH.fullmatch(side)):
        return side, None
    return match["number"], next((unit for unit in UNITS_PER_INCH if match[unit]), None)


def _parse_length(text: str, number: str, unit: str) -> float:
    value = parse_number(number, max_grouped_value=MAX_PRINT_INCHES * UNITS_PER_INCH[unit])
    # 81/2 is a mixed fraction without its space, and not 40.5.
    improper_fraction = re.fullmatch(r"(\d+)(\d)/([248])", number)
    if value is not None and improper_fraction:
        raise build_ambiguity_error("The length", number, "{} {}/{}".format(*improper_fraction.groups()), f"{value:g}")
    if value is None or "e" in number or value > 1e9:
        raise _build_syntax_error(text)
    return value / UNITS_PER_INCH[unit]


def _build_syntax_error(text: str) -> InputError:
    return InputError(
        f"The print size {text!r} is neither a paper name nor one or two lengths with a unit. "
        "Write it as 60x40cm, 24x16in, 60cm or A4."
    )
