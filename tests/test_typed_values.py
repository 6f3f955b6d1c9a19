"""Print sizes, style weights and points, as users type them."""

import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mstyle_core.cli.options import parse_weighted_path, resolve_weights
from mstyle_core.errors import InputError
from mstyle_core.ops.numbers import parse_number
from mstyle_core.ops.prints import compute_print_sides
from mstyle_core.settings import BrushSettings
from mstyle_core.stages.subject.points import parse_points


def get_print_sides(text):
    """At 254 dpi, a pixel is 0.1 mm."""
    return compute_print_sides(BrushSettings(print_size=text, dpi=254))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["A4", "din a4", "A 4", "A4 landscape", "21x29,7cm"], [2970, 2100]),
        (["A0"], [11890, 8410]),
        (["A7"], [1050, 740]),
        (["B2"], [7070, 5000]),
        (["A3+"], [4830, 3290]),
        (["Letter", "US Letter", "8½x11in", "8 ½ × 11″", "8 1/2 x 11", "8-1/2 x 11 inches"], [2794, 2159]),
        (["24x16 in.", "24 in. x 16 in.", "24''x16''", '24" x 16', "2ft x 16in"], [6096, 4064]),
        (["60 by 40 cm", "60\N{NO-BREAK SPACE}cm x 400 mm", "60 X 40 centimetres", ".6x.4m"], [6000, 4000]),
        (["1.2x0.8m", "1,200x0,800m", "1,200.0x800mm", "1.200,0x800mm"], [12000, 8000]),
        (["8.125in", "8,125in", "8 1/8 in"], [2064]),
    ],
)
def test_print_sides_reads_common_notations(texts, expected):
    assert {text: get_print_sides(text) for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("text", "interpretations"),
    [
        ("1,200mm", "'1200' or '1.2'"),
        ("2.500 x 800 mm", "'2500' or '2.5'"),
        ("1,125mm", "'1125' or '1.1250'"),
        ("4 6in", "'4x6in' or '46in'"),
        ("1 200 mm", "'1x200mm' or '1200mm'"),
        ("60/40cm", "'60x40cm' or '1.5000cm'"),
        ("81/2x11in", "'8 1/2' or '40.5'"),
        ("60x40", "60x40cm or 60x40in"),
    ],
)
def test_print_sides_names_both_interpretations_of_ambiguous_size(text, interpretations):
    with pytest.raises(InputError, match=re.escape(interpretations)):
        get_print_sides(text)


@pytest.mark.parametrize("text", ["A11", "60x40x2cm", "60xcm", "1 200x800mm", "1/0x4in", "1e999cm", "9" * 400 + "cm"])
def test_print_sides_rejects_invalid_size(text):
    with pytest.raises(InputError, match="Write it as"):
        get_print_sides(text)


@given(
    st.lists(st.integers(10, 1500), min_size=2, max_size=2),
    st.sampled_from(".,"),
    st.sampled_from(["x", " X ", "×", " by ", "cm x ", "*"]),
    st.sampled_from(["cm", " CM", " cm."]),
)
def test_print_sides_is_independent_of_notation(millimetres, decimal_mark, separator, unit):
    text = separator.join(f"{length // 10}{decimal_mark}{length % 10}" for length in millimetres) + unit
    assert get_print_sides(text) == sorted((10 * length for length in millimetres), reverse=True)


@given(st.integers(1000, 10**9), st.integers(0, 99), st.sampled_from([",.", ".,", "'."]))
def test_parse_number_reads_grouped_digits_with_decimals(whole, hundredths, separators):
    text = f"{whole:,}".replace(",", separators[0]) + f"{separators[1]}{hundredths:02}"
    assert parse_number(text) == float(f"{whole}.{hundredths:02}")


@given(st.integers(1, 99))
@example(70)
def test_parse_weighted_path_reads_decimal_comma_and_percentage(percent):
    for weight in (f"0.{percent:02}", f"0,{percent:02}", f"0,{percent:02}0", f"{percent}%", f" {percent} %"):
        assert parse_weighted_path(f"a.jpg={weight}") == (Path("a.jpg"), pytest.approx(percent / 100))


def test_parse_weighted_path_distinguishes_file_names_from_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.jpg").touch()
    Path("b=70%").touch()
    assert parse_weighted_path("b=70%") == (Path("b=70%"), None)
    assert parse_weighted_path("missing=x.jpg") == (Path("missing=x.jpg"), None)
    with pytest.raises(InputError, match=r"weight 'half' of a\.jpg is not a number"):
        parse_weighted_path("a.jpg=half")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a=2", "b"], [2, 1]),
        (["a=1.125", "b=1e-3", "c=1/4"], [1.125, 0.001, 0.25]),
        (["a=70%", "b"], [0.7, 0.3]),
        (["a=50%", "b", "c", "d=0,1"], [0.5, 0.2, 0.2, 0.1]),
    ],
)
def test_resolve_weights_fills_in_missing_weights(texts, expected):
    assert resolve_weights(texts) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["a=1,200"], "'1200' or '1.2'"), (["a=70%", "b=30"], "'=30%' or '=3000%'"), (["a=100%", "b"], "0% for b")],
)
def test_resolve_weights_rejects_ambiguous_weights(texts, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve_weights(texts)


@given(
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 9999)), max_size=5),
    st.sampled_from([("{},{}", "; "), ("{},{}", "\r\n"), ("{}, {}", ", "), ("({},{})", " "), ("{} {}", ";")]),
)
@example([(120, 80), (300, 45)], ("{},{}", "; "))
@example([(1, 200), (3, 400)], ("{},{}", ","))
def test_parse_points_round_trips(points, notation):
    template, separator = notation
    assert parse_points(separator.join(template.format(*point) for point in points)) == points


@pytest.mark.parametrize("text", ["120,5 80,5", "120,5, 80,5", "(120,5; 80,5)", "1,2; 120,5 80,5"])
def test_parse_points_names_both_interpretations_of_decimal_commas(text):
    with pytest.raises(InputError, match=re.escape("'120,5; 80,5' or '120.5,80.5'")):
        parse_points(text)


@pytest.mark.parametrize("text", ["120,5 80; 300,5 45", "120/80 300/45", "nan,1", "120"])
def test_parse_points_rejects_invalid_list(text):
    with pytest.raises(InputError, match="not a list of points"):
        parse_points(text)
