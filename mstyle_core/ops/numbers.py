"""Numbers as users type them: 1.5, 1,5, 1,200.5, 8½, 8 1/2. Imports no torch."""

import re
import unicodedata

from ..errors import InputError

_VULGAR_FRACTION = re.compile(r"[¼-¾⅐-⅞]")
_FRACTION = re.compile(r"(?:(\d+)(?:\s+|\s*-\s*))?(\d+)\s*[/⁄]\s*(\d+)")
_DECIMAL = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,'’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


def parse_number(text: str, max_grouped_value: float = float("inf")) -> float | None:
    """Return the value of `text`, or None if it is not a number.

    The separator in 1,200 and 1.200 can be a decimal mark or group thousands. It is a decimal mark if the grouped
    value exceeds `max_grouped_value`. Otherwise the number is ambiguous, and an InputError is raised.
    """
    text = _VULGAR_FRACTION.sub(lambda match: " " + unicodedata.normalize("NFKC", match[0]), text).strip()
    if fraction := _FRACTION.fullmatch(text):
        whole, numerator, denominator = (float(group or 0) for group in fraction.groups())
        return whole + numerator / denominator if denominator else None
    decimal_value = float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None
    if not (grouped := _GROUPED.fullmatch(text)):
        return decimal_value
    grouped_value = float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    if decimal_value is None:
        return grouped_value
    if grouped_value > max_grouped_value:
        return decimal_value
    # A fourth decimal makes the suggested form unambiguous.
    decimal_text = f"{decimal_value:g}" if text.endswith("0") else f"{decimal_value:.4f}"
    raise build_ambiguity_error("The number", text, f"{grouped_value:g}", decimal_text)


def build_ambiguity_error(label: str, text: str, first_form: str, second_form: str) -> InputError:
    """Return an error that offers both interpretations. Both forms must be accepted as input."""
    return InputError(
        f"{label} {text!r} is ambiguous: it can mean {first_form!r} or {second_form!r}. Enter one of these."
    )
