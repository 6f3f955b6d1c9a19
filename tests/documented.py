"""Extraction and execution of the shell commands in the docs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

from mstyle_core.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("web/docs/*.md"))]
CANNOT_RUN = {
    "bash scripts/": "they install into the environment that the tests are running in",
    "python benchmarks/peers.py": "it needs checkouts of other projects",
    "python scripts/fit_face_probe.py": "it needs dlib's landmark model, which is for research only",
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def extract_commands(page):
    """Yield each runnable shell command of `page` as one line, with the page's variables substituted."""
    variables = {}
    for line in "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        line = Template(line.partition("  #")[0].strip()).safe_substitute(variables)
        if assignment := re.fullmatch(r'([A-Z]+)="(.*)"', line):
            variables[assignment[1]] = assignment[2]
        elif line and not line.startswith(tuple(CANNOT_RUN)):
            yield line


def run_command(line, *extra_arguments):
    """Run `line` with `extra_arguments`, which override its options, and return a subprocess's output.

    An mstyle command runs in this process, with the test's mocks, and returns "".
    """
    line = f"{line} {shlex.join(map(str, extra_arguments))}"
    if arguments := re.fullmatch(r"(?:mstyle|python -m mstyle_core) (.*)", line):
        assert not app(shlex.split(arguments[1]), standalone_mode=False), line
        return ""
    line = re.sub("^pip", "python -m pip", line)
    if line.startswith("python "):
        line = shlex.quote(sys.executable) + line.removeprefix("python")
    process = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout
