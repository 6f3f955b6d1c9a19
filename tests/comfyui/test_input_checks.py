"""Fallback results and cut-outs in the nodes."""

import sys

import pytest
import torch

from mstyle_core.ops.resizing import resize_bicubic


def test_fallback_result_invalidates_the_node_cache(pack, photo, painting, monkeypatch):
    models = sys.modules["mstyle.nodes.host.models"]
    node_classes = pack.Paint, pack.MatchNode, pack.PaintVideo, pack.PaintVideoFile
    content, style = (resize_bicubic(image, (64, 64)).clamp(0, 1).movedim(1, -1) for image in (photo, painting))
    match_node = pack.MatchNode.PREPARE_CLASS_CLONE({})

    def run_and_get_fingerprints():
        match_node.execute(content, style)
        return [node_class.fingerprint_inputs(seed=0) for node_class in node_classes]

    with_model = run_and_get_fingerprints()
    assert run_and_get_fingerprints() == with_model
    monkeypatch.setattr(models, "load_dino_or_none", lambda load: None)
    assert all(a != b for a, b in zip(run_and_get_fingerprints(), with_model, strict=True))


def test_score_node_ignores_transparent_pixels(pack, photo, painting, disc):
    content, alpha = resize_bicubic(photo, (64, 64)).clamp(0, 1), disc(64, 64, 24)
    cut_out, style = torch.cat([content, alpha], 1).movedim(1, -1), painting[..., :64, :64].movedim(1, -1)
    result = torch.rand_like(content).lerp(content, alpha).movedim(1, -1)
    assert pack.Score.execute(result, cut_out, style).args[0] == pytest.approx(1, abs=1e-4)
