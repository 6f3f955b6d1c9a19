import huggingface_hub
import pytest

import mstyle_core as ms
from mstyle_core.models.download import download_file


def test_download_error_names_the_underlying_error(tmp_path, monkeypatch):
    def raise_wrapped_error(*_, **__):
        raise FileNotFoundError("not in the cache") from OverflowError("timeout doesn't fit into C timeval")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_wrapped_error)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ms.MStyleError, match="OverflowError: timeout doesn't fit"):
        download_file("owner/model", "model.safetensors")
