import hashlib
import runpy
from dataclasses import replace

import huggingface_hub
import pytest

import mstyle_core as ms
from mstyle_core.models import download
from mstyle_core.models.dino import load_dino_or_none
from mstyle_core.models.download import install_model
from mstyle_core.models.manifest import MODELS

MODEL = replace(MODELS["dinov2-small.safetensors"], sha256=hashlib.sha256(b"weights").hexdigest())


@pytest.fixture
def mock_download(monkeypatch):
    def mock_download(content, error=None):
        def download_content(repo, path, local_dir, tqdm_class):
            local_dir.mkdir(parents=True, exist_ok=True)
            (local_dir / path).write_bytes(content)
            if error:
                raise error
            return local_dir / path

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_content)

    return mock_download


@pytest.mark.parametrize("failure", [(b"wei", ConnectionError()), (b"<html>",)])
def test_failed_download_leaves_no_file_and_can_be_retried(tmp_path, mock_download, failure):
    mock_download(*failure)
    with pytest.raises(ms.MStyleError) as error:
        install_model(MODEL, tmp_path / "dinov2")
    assert MODEL.url in str(error.value)
    assert str(tmp_path / "dinov2" / MODEL.name) in str(error.value)
    assert not list(tmp_path.glob("dinov2/*"))
    mock_download(b"weights")
    assert install_model(MODEL, tmp_path / "dinov2").read_bytes() == b"weights"


def test_dino_download_timeout_falls_back_and_delays_retry(tmp_path, monkeypatch):
    attempts = []

    def raise_timeout(*_, **__):
        attempts.append(1)
        raise TimeoutError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_timeout)
    monkeypatch.setattr(download, "SLOW_FAILURE_SECONDS", -1)
    for _ in range(2):
        with pytest.warns(ms.MStyleWarning, match=f"by colour alone.*{MODEL.url}"):
            assert load_dino_or_none(lambda: install_model(MODEL, tmp_path / "dinov2")) is None
    assert len(attempts) == 1
    with pytest.raises(ms.MStyleError):  # a caller that requires the model always retries
        install_model(MODEL, tmp_path / "dinov2")
    monkeypatch.setattr(download, "RETRY_AFTER_SECONDS", 0)
    with pytest.warns(ms.MStyleWarning):
        load_dino_or_none(lambda: install_model(MODEL, tmp_path / "dinov2"))
    assert len(attempts) == 3


@pytest.mark.slow
def test_real_download_reports_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    reports = []
    path = install_model(
        MODELS["dinov2-small.safetensors"], tmp_path / "dinov2", lambda *report: reports.append(report)
    )
    assert reports[-1] == (path.stat().st_size,) * 2


def test_workflows_and_docs_match_manifest(examples):
    for path, text in runpy.run_path(str(examples.parent / "scripts" / "sync_models.py"))["generate_files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/sync_models.py"
