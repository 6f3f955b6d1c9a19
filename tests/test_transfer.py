import os
from functools import partial
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from einops import rearrange
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import mstyle_core as ms
from mstyle_core.models.lookup import get_bundled_path
from mstyle_core.models.transfer_net import Layout, TransferNet, save_transfer
from mstyle_core.settings import MODES
from mstyle_core.stages.transfer import latents
from mstyle_core.stages.transfer.statistics import JITTERS, compute_cholesky, compute_moments, create_recolouring

SMALL_LAYOUT = Layout(4, (1, 2, 2, 1), (3, 4, 5, 6))
RIDGE = 1e-4


@pytest.mark.parametrize("mode", MODES)
def test_transfer_matches_original_implementation(shared, mode):
    expected = load_file(shared / "parity" / "capvst_expected.safetensors")
    net = ms.load_transfer(shared / "parity" / "capvst_random.pt", mode=mode, precision="float32")
    assert net.layout == Layout()
    torch.testing.assert_close(net.encode(expected["content"]), expected[f"{mode}.content_latent"], atol=1e-4, rtol=0)
    result = ms.transfer(expected["content"], expected["style"], net=net)
    torch.testing.assert_close(result, expected[f"{mode}.result"].clamp(0, 1), atol=1e-4, rtol=0)


def compute_reference_transfer(weights, mode, content, style):
    """Return CAP-VSTNet's transfer for SMALL_LAYOUT, computed in float64 without any library code."""
    names = [key.removesuffix(".conv.1.bias") for key in weights if key.endswith(".conv.1.bias")]
    strides = {name: 2 if name in ("stack.1", "stack.3") else 1 for name in names}
    cell_patterns = "b c (y i) (x j)", "b (i j c) y x"
    squeeze, unsqueeze = (
        partial(rearrange, pattern=" -> ".join(patterns), i=2, j=2) for patterns in (cell_patterns, cell_patterns[::-1])
    )

    def compute_residual(name, x):
        for layer in (1, 4, 7):
            kernel, bias = (weights[f"{name}.conv.{layer}.{parameter}"].double() for parameter in ("weight", "bias"))
            x = F.conv2d(F.pad(x, (1,) * 4, "reflect"), kernel, bias, strides[name] if layer == 1 else 1)
            x = x.relu() if layer < 7 else x
        return x

    def encode(image):
        a, b = F.pad(image.double(), (0, 0, 0, 0, 0, 2 * SMALL_LAYOUT.width - 3)).chunk(2, 1)
        for name in names:
            a, b = (
                (squeeze(b), squeeze(a) + compute_residual(name, b))
                if strides[name] == 2
                else (b, a + compute_residual(name, b))
            )
        latent = unsqueeze(torch.cat([a, b], 1))
        return latent if mode == "artistic" else unsqueeze(latent)

    latent = encode(content)
    source, target = latent[0].flatten(1), encode(style)[0].flatten(1)
    whitening, colouring = (torch.linalg.cholesky(x.cov() + RIDGE * torch.eye(len(x))) for x in (source, target))
    recoloured = colouring @ whitening.inverse() @ (source - source.mean(1, True)) + target.mean(1, True)
    latent = squeeze(recoloured.view(latent.shape))
    a, b = (latent if mode == "artistic" else squeeze(latent)).chunk(2, 1)
    for name in reversed(names):
        previous = unsqueeze(a) if strides[name] == 2 else a
        a, b = b - compute_residual(name, previous), previous
        a = unsqueeze(a) if strides[name] == 2 else a
    return a[:, :3].clamp(0, 1).float()


@pytest.mark.parametrize("mode", MODES)
def test_transfer_matches_float64_reference(photo, painting, mode):
    net, content, style = TransferNet(SMALL_LAYOUT, mode, RIDGE), photo[..., 80:144, 180:276], painting[..., :72, :56]
    expected = compute_reference_transfer(net.state_dict(), mode, content, style)
    assert (expected - content).abs().mean() > 0.1
    torch.testing.assert_close(ms.transfer(content, style, net=net), expected, atol=1e-4, rtol=0)


@given(st.sampled_from(MODES), st.integers(2, 9), st.integers(2, 9))
def test_transfer_network_is_invertible(mode, row_count, column_count):
    net, image = TransferNet(SMALL_LAYOUT, mode), torch.rand(2, 3, 4 * row_count, 4 * column_count)
    torch.testing.assert_close(net.decode(net.encode(image)), image, atol=1e-5, rtol=0)


@given(st.integers(1, 70), st.integers(1, 70))
def test_transfer_preserves_size_and_alignment(height, width):
    image = torch.rand(1, 3, height, width)
    torch.testing.assert_close(ms.transfer(image, image), image, atol=1e-3, rtol=0)


def test_recolouring_produces_target_moments():
    source, target = torch.randn(1, 200, 60, 5), torch.randn(1, 9, 40, 5).cumsum(3) + 3
    samples = create_recolouring(compute_moments(*source.chunk(2, 2)), compute_moments(target), 0, source)(
        source
    ).flatten(0, 2)
    torch.testing.assert_close(samples.T.cov(), target.flatten(0, 2).T.cov(), atol=1e-4, rtol=0)
    torch.testing.assert_close(samples.mean(0), target.mean((0, 1, 2)), atol=1e-4, rtol=0)


def test_compute_moments_ignores_mask_with_too_few_pixels():
    features, mask = torch.randn(1, 10, 10, 8), torch.zeros(1, 10, 10, 1)
    mask[0, 0, :3] = 1
    torch.testing.assert_close(compute_moments(features, mask=mask), compute_moments(features))


def test_compute_cholesky_raises_after_last_jitter(monkeypatch):
    attempts, cholesky_ex = [], torch.linalg.cholesky_ex
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda matrix: attempts.append(1) or cholesky_ex(matrix))
    with pytest.raises(ms.MStyleError, match="not finite"):
        compute_cholesky(torch.full((1, 4, 4), torch.nan), 0)
    assert len(attempts) == len(JITTERS)


@pytest.mark.parametrize("uniform_input", ["photo", "painting", "both"])
def test_transfer_of_uniform_images_is_finite_without_ridge(uniform_input):
    images = [
        torch.full((1, 3, 16, 16), 0.5) if uniform_input in (name, "both") else torch.rand(1, 3, 16, 16)
        for name in ("photo", "painting")
    ]
    assert ms.transfer(*images, net=TransferNet(SMALL_LAYOUT, "artistic")).isfinite().all()


def test_transfer_ignores_transparent_style_pixels(photo, painting, disc):
    alpha = disc(*painting.shape[2:], 250)
    results = [
        ms.coarse_transfer(photo, ms.Style.of(painting * alpha + hidden * (1 - alpha), alpha=alpha))
        for hidden in (0, 1)
    ]
    torch.testing.assert_close(*results)
    assert (results[0] - ms.coarse_transfer(photo, painting)).abs().mean() > 0.005


def test_saved_network_preserves_layout_mode_and_ridge(tmp_path):
    net = TransferNet(SMALL_LAYOUT, "photorealistic", 0.01, smooth=True)
    save_transfer(net, tmp_path / "net.safetensors")
    loaded = ms.load_transfer(tmp_path / "net.safetensors")
    assert (loaded.layout, loaded.mode, loaded.ridge, loaded.smooth) == (SMALL_LAYOUT, "photorealistic", 0.01, True)
    torch.testing.assert_close(loaded.state_dict(), net.state_dict())


def test_official_checkpoint_requires_mode(tmp_path):
    torch.save({"state_dict": TransferNet(SMALL_LAYOUT, "artistic").state_dict()}, tmp_path / "art_image.pt")
    with pytest.raises(ms.MStyleError, match="does not record its mode"):
        ms.load_transfer(tmp_path / "art_image.pt")
    assert ms.load_transfer(tmp_path / "art_image.pt", mode="artistic").layout == SMALL_LAYOUT


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize(
    "content", [b"", b"<html>Sign in</html>", get_bundled_path("artistic").read_bytes()[:9999]], ids=len
)
def test_load_transfer_names_corrupt_file(tmp_path, suffix, content):
    (path := tmp_path / f"net{suffix}").write_bytes(content)
    with pytest.raises(ms.MStyleError, match=f"net{suffix} is damaged.*Download it again"):
        ms.load_transfer(path, mode="artistic")


def test_load_transfer_does_not_execute_pickled_code(tmp_path):
    class PicklePayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": PicklePayload()}, tmp_path / "net.pt")
    with pytest.raises(ms.MStyleError):
        ms.load_transfer(tmp_path / "net.pt", mode="artistic")
    assert not (tmp_path / "ran").exists()


def test_load_transfer_distinguishes_legacy_torch_format_from_corruption(tmp_path):
    torch.save({"weight": torch.ones(1)}, path := tmp_path / "net.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(ms.MStyleError, match=r"torch 1\.5 or older.*\.safetensors copy"):
        ms.load_transfer(path)


def test_load_transfer_rejects_newer_format_with_update_hint(tmp_path):
    save_file({"x": torch.ones(1)}, tmp_path / "net.safetensors", {"format": "mstyle-transfer", "version": "2"})
    with pytest.raises(ms.MStyleError, match="Update mstyle"):
        ms.load_transfer(tmp_path / "net.safetensors")


@pytest.mark.parametrize("name", [*MODES, "critic"])
def test_bundled_weights_are_at_most_5_mb(name):
    assert get_bundled_path(name).stat().st_size <= 5_000_000


@pytest.mark.parametrize("by_meaning", [False, True])
def test_large_style_is_encoded_once_for_all_content_sizes(by_meaning):
    style = ms.Style.of(torch.rand(40, 3, 32, 32))
    with mock.patch.object(latents, "_encode_image", wraps=latents._encode_image) as encode_spy:
        for size in ((64, 96), (300, 200)):
            ms.paint(torch.rand(1, 3, *size), style, brushwork=0, by_meaning=by_meaning)
    assert encode_spy.call_count == len(style.sampled) == 24
