"""`mstyle check`."""

import sys

import pytest
import torch
from stub_gpu import StubMPS

import mstyle_core as ms
from mstyle_core import check
from mstyle_core.cli import app

pytestmark = pytest.mark.usefixtures("few_levels")


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["mstyle_core.cli.check"], "PAIRS", {"cat": "starry-night"})
    monkeypatch.setattr("mstyle_core.models.lookup.find_in_cache", lambda *_: None)

    def run_check():
        with StubMPS() as device:
            app(["check", "-o", str(tmp_path), f"--device={device}"], standalone_mode=False)

    return run_check


def test_check_passes_on_correct_gpu_and_saves_images(run_check, tmp_path, capsys):
    run_check()
    report = capsys.readouterr().out
    for text in (torch.__version__, "0.27 GB at the peak", "redraw was left out", "mps:7 agrees with the CPU"):
        assert text in report
    assert ms.read_picture(tmp_path / "cat.png").image.shape == (1, 3, 300 + 48, 2 * (451 + 16))
    with pytest.raises(ms.MStyleError, match="--overwrite"):
        run_check()


@pytest.mark.parametrize(
    "corrupt_image", [lambda x: 0.7 * x, lambda x: x * torch.nan, lambda x: check.gaussian_blur(x, 2)]
)
def test_check_fails_on_incorrect_gpu_output(run_check, corrupt_image, monkeypatch):
    monkeypatch.setattr(check, "paint", lambda content, *_, **__: content if content.is_cpu else corrupt_image(content))
    monkeypatch.setattr(sys.modules["mstyle_core.cli.check"], "PAIRS", {"starry-night": "church-at-auvers"})
    with pytest.raises(ms.MStyleError, match="paints starry-night unlike the CPU"):
        run_check()
