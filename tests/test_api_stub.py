"""The type stub of the public API, mstyle_core/__init__.pyi."""

import ast
import inspect
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import mstyle_core as ms

ROOT = Path(__file__).parents[1]
STUB_PATH = ROOT / "mstyle_core" / "__init__.pyi"
ERROR_CODES_BY_CALL = {
    "ms.paint(image, image, strength=0.5, quality='draft', seed=1, keep_colours=True)": [],
    "ms.brushwork(image, image, amount=0.5, stroke_size=2)": [],
    "ms.transfer(image, image, natural_skin=0)": [],
    "ms.paint(image, image, strenght=0.5)": ["call-arg"],
    "ms.paint(image, image, strength='high')": ["arg-type"],
    "ms.paint(image, image, quality='fast')": ["arg-type"],
    "ms.brushwork(image, image, brushwork=0.5)": ["call-arg"],
    "ms.transfer(image, image, coarse_side=256)": ["call-arg"],
    "ms.piant(image, image)": ["attr-defined"],
}


def test_stub_equals_generator_output():
    expected = runpy.run_path(str(ROOT / "scripts" / "sync_api_stub.py"))["generate_stub"]()
    assert STUB_PATH.read_text(encoding="utf-8") == expected, "run scripts/sync_api_stub.py"


def test_stub_parameters_equal_runtime_parameters():
    definitions = [node for node in ast.parse(STUB_PATH.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    assert {"paint", "brushwork", "transfer"} <= {definition.name for definition in definitions}
    for definition in definitions:
        actual = [node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
        assert actual == list(inspect.signature(getattr(ms, definition.name)).parameters), definition.name


def test_mypy_accepts_valid_calls_and_rejects_invalid_keywords(tmp_path):
    """mypy reads only the stub, since analysing torch takes minutes."""
    (tmp_path / "mstyle_core").mkdir()
    shutil.copy(STUB_PATH, tmp_path / "mstyle_core")
    lines = ["import mstyle_core as ms", "from images import image", *ERROR_CODES_BY_CALL]
    (tmp_path / "calls.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports", "calls.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    actual = {call: [] for call in ERROR_CODES_BY_CALL}
    for line_number, error_code in re.findall(r"^calls\.py:(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE):
        actual[lines[int(line_number) - 1]].append(error_code)
    assert actual == ERROR_CODES_BY_CALL, output
