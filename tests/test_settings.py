"""The Python API and the command line derive from a single definition of each setting."""

import inspect
import shutil
import subprocess
import sys

import pytest
import typer.main
from typer.testing import CliRunner

import mstyle_core as ms
from mstyle_core.cli import app
from mstyle_core.settings import get_settings

KEYWORDS_OF_0_2_0 = {
    "paint": "net strength brushwork subject painter seed stroke_size protect enlarge_to coarse_side region resolution "
    "keep_colours background leave alpha on_step",
    "paint_video": "net strength brushwork stroke_size keep_colours seed on_step",
    "one_look": "coarse_side on_step",
    "transfer": "net strength style_area within on_step",
    "coarse_transfer": "net strength max_side within on_step",
    "brushwork": "amount stroke_size seed subject protect enlarge_to keep_colours within on_step",
    "find_subject": "include exclude box rough sam saliency on_step",
    "edge_band": "width feather region clean",
    "redraw": "painter protect seed resolution tile",
    "Sampling": "steps cfg denoise control_strength",
}


@pytest.mark.parametrize("name", KEYWORDS_OF_0_2_0)
def test_released_keywords_are_still_accepted(name):
    assert set(KEYWORDS_OF_0_2_0[name].split()) <= set(inspect.signature(getattr(ms, name)).parameters)


def test_invalid_setting_error_uses_callers_keyword(photo):
    with pytest.raises(ms.MStyleError, match="amount is 2; it must be from 0 to 1"):
        ms.brushwork(photo, photo, amount=2)
    with pytest.raises(ms.MStyleError, match="one of nothing, subject, background"):
        ms.paint(photo, photo, leave="all")
    with pytest.raises(ms.MStyleError, match="steps is 0"):
        ms.Sampling(steps=0)
    with pytest.raises(TypeError, match="strenght"):
        ms.paint(photo, photo, strenght=1)


def test_cli_defaults_and_ranges_match_python_api():
    options = {option.name: option for option in typer.main.get_command(app).commands["paint"].params}
    for name, setting in (get_settings(ms.paint) | ms.Sampling.describe_fields()).items():
        assert (options[name].default, options[name].help) == (setting.default, setting.help_text)
        if setting.limits:
            option = options[name].opts[0]
            result = CliRunner().invoke(app, ["paint", "a", "-s", "b", "-o", "c", f"{option}={setting.limits[1] + 1}"])
            assert (result.exit_code, "Invalid value" in result.output) == (2, True), name


def test_new_setting_field_adds_keyword_and_cli_option(examples, tmp_path):
    shutil.copytree(examples.parent / "mstyle_core", tmp_path / "mstyle_core")
    file, line = (
        tmp_path / "mstyle_core" / "settings.py",
        '    wetness: float = define_setting(0.5, "How wet.", (0, 1))\n',
    )
    text = file.read_text(encoding="utf-8").replace("    stroke_size: float", f"{line}    stroke_size: float")
    file.write_text(text, encoding="utf-8")
    code = """
import inspect, typer.main, mstyle_core as ms
from mstyle_core.cli import app
for function in (ms.paint, ms.paint_video, ms.brushwork):
    assert inspect.signature(function).parameters["wetness"].default == 0.5 and "How wet." in function.__doc__
for command in ("paint", "video"):
    assert ["--wetness"] in [option.opts for option in typer.main.get_command(app).commands[command].params]
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
