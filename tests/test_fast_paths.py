"""Optimised implementations match their reference implementations."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import mstyle_core as ms
from mstyle_core.models.brush_net import load_brush_net
from mstyle_core.models.dino import load_dino, prepare_pixels
from mstyle_core.models.loading import build_from_tensors
from mstyle_core.models.lookup import locate_model
from mstyle_core.models.transfer_net import Layout, TransferNet
from mstyle_core.ops import devices
from mstyle_core.ops.filters import compute_gram
from mstyle_core.ops.resizing import resize_bilinear
from mstyle_core.settings import DINO_MODEL, MODES
from mstyle_core.stages.brushwork import feature_network
from mstyle_core.stages.transfer.runner import Runner


@given(st.sampled_from(MODES), st.integers(2, 16), st.integers(2, 16), st.sampled_from([1, 1 << 22]))
@torch.no_grad()
def test_strip_runner_matches_network_latent_and_inverts_it(mode, row_count, column_count, chunk_size):
    net = TransferNet(Layout(4, (2, 2, 2, 1), (3, 4, 64, 64)), mode, precision="float32")
    image = torch.rand(1, 3, 4 * row_count, 4 * column_count)
    runner, expected = Runner(net), torch.cat(net.encode_halves(image), 1)
    with mock.patch.object(devices, "CPU_CHUNK_BYTES", chunk_size):
        halves = runner.encode(image)
        latent = torch.cat(halves, 1)
        torch.testing.assert_close(net.decode_halves(*halves, runner.add_residual), image, atol=1e-4, rtol=0)
    torch.testing.assert_close(latent, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("mode", MODES)
def test_bfloat16_transfer_has_36_db_psnr_against_reference(shared, monkeypatch, mode):
    monkeypatch.setattr("mstyle_core.stages.transfer.runner.has_fast_bfloat16", lambda device: True)
    expected = load_file(shared / "parity" / "capvst_expected.safetensors")
    net = ms.load_transfer(shared / "parity" / "capvst_random.pt", mode=mode)
    error = ms.transfer(expected["content"], expected["style"], net=net) - expected[f"{mode}.result"].clamp(0, 1)
    assert 36 <= -10 * error.square().mean().log10() < 80


@given(st.integers(9, 40), st.integers(9, 40), st.booleans())
def test_gram_matrices_and_their_gradients_equal_the_plain_product(height, width, is_masked):
    image, mask = torch.rand(1, 3, height, width, requires_grad=True), torch.rand(1, 1, 8, 8) if is_masked else None
    with mock.patch.object(feature_network, "has_fast_bfloat16", return_value=False):
        features = feature_network.extract_brush_features(image, 3)
    actual = features.compute_grams(features.create_pixel_weights(mask))
    expected = [compute_gram(layer, mask)[0] for layer in load_brush_net()(image, 3)]
    torch.testing.assert_close(actual, expected)
    output_gradients = list(map(torch.randn_like, expected))
    gradients = (torch.autograd.grad(grams, image, output_gradients) for grams in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@given(st.lists(st.integers(2, 200), min_size=4, max_size=4))
def test_banded_resize_has_the_gradient_of_interpolate(sides):
    image, size = torch.rand(1, 2, *sides[:2], requires_grad=True), tuple(sides[2:])
    outputs = resize_bilinear(image, size), F.interpolate(image, size, mode="bilinear", antialias=True)
    output_gradient = torch.randn_like(outputs[0])
    gradients = (torch.autograd.grad(output, image, output_gradient) for output in outputs)
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("bfloat16", "min_similarity"), [(False, 0.99999), (True, 0.99)])
@torch.no_grad()
def test_dinov2_matches_transformers(photo, bfloat16, min_similarity, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    monkeypatch.setattr(devices, "has_fast_bfloat16", lambda device: bfloat16)
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    model = build_from_tensors(Dinov2Model, config, load_file(locate_model(DINO_MODEL)), attn_implementation="eager")
    pixels = prepare_pixels(photo[..., :300], 40)
    actual, expected = load_dino().read(pixels), model(pixels, output_attentions=True)
    assert torch.cosine_similarity(actual.features, expected.last_hidden_state[0, 1:]).min() > min_similarity
    for attention, layer in zip(actual.attention, expected.attentions[-2:], strict=True):
        assert torch.cosine_similarity(attention, layer[0, :, 0, 1:].mean(0), 0) > min_similarity
