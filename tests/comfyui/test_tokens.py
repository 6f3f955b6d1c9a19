"""Style tokens on seeded random weights, against diffusers' IP-Adapter and inside ComfyUI."""

import sys
from unittest import mock

import pytest
import random_models
import torch
from diffusers import UNet2DConditionModel
from random_models import StubEncoder
from safetensors.torch import load_file

import mstyle_core as ms
from mstyle_core.models.clip import ClipFeatures
from mstyle_core.models.ip_adapter import LAYERS, load_adapter
from mstyle_core.settings import ADAPTER, CLIP_VISION, SD_MODEL
from mstyle_core.stages.redraw.tokens import compute_steering
from mstyle_core.stages.redraw.unet import Context, prepare_unet


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("plus", [False, True])
def test_tokens_match_diffusers_ip_adapter(tmp_path, painting, plus):
    path = random_models.write_adapter(tmp_path / "adapter.safetensors", plus, layer_width=32)
    unet = UNet2DConditionModel(block_out_channels=(32,) * 4, cross_attention_dim=768, norm_num_groups=4)
    latent, text, encodings = torch.randn(1, 4, 16, 16), torch.randn(1, 77, 768), []
    unsteered = unet(latent, 500, text).sample
    prepare_unet(unet, adapter := load_adapter(path))

    def predict_with_tokens(weight):
        encode = lambda image: encodings.append(StubEncoder()(image)) or encodings[-1]  # noqa: E731
        steering = compute_steering(ms.Style.of(painting), encode, adapter, weight=weight, style_only=False)
        return unet(latent, 500, Context(text, steering, [0])).sample

    steered, zero_weight = predict_with_tokens(1), predict_with_tokens(0)
    state_dicts = {"image_proj": {}, "ip_adapter": {}}
    for key, value in load_file(path).items():
        prefix, name = key.split(".", 1)
        state_dicts[prefix][name] = value.float()
    torch.save(state_dicts, tmp_path / "adapter.bin")
    torch.testing.assert_close(load_adapter(tmp_path / "adapter.bin").state_dict(), adapter.state_dict())
    unet._load_ip_adapter_weights([state_dicts])
    features = encodings[0].hidden if plus else encodings[0].embedding
    expected = unet(latent, 500, text, added_cond_kwargs={"image_embeds": [features[:, None]]}).sample
    torch.testing.assert_close(steered, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(zero_weight, unsteered, atol=1e-5, rtol=0)
    assert (steered - unsteered).abs().max() > 1e-2


def test_masked_patches_do_not_affect_tokens(tmp_path):
    projection = load_adapter(
        random_models.write_adapter(tmp_path / "a.safetensors", input_width=8, width=64)
    ).image_proj
    mask, hidden = (torch.arange(256)[None] < 100).float(), torch.randn(1, 257, 8)
    changed = torch.where(torch.nn.functional.pad(mask, (1, 0))[..., None] > 0, hidden, -hidden)
    first, second = ClipFeatures(None, hidden), ClipFeatures(None, changed)
    torch.testing.assert_close(projection(first, mask), projection(second, mask))
    torch.testing.assert_close(projection(first, torch.ones(1, 256)), projection(first))
    assert not torch.allclose(projection(first), projection(second), atol=1e-3)


@pytest.fixture
def apply_tokens(pack, sd, painting, token_files):
    def apply_tokens(model=sd.model, style=painting, weight=1.0, style_only=False, encoder=None):
        image, settings = style.movedim(1, -1), dict(weight=weight, style_only=style_only)
        return pack.StyleTokens.execute(model, image, ADAPTER, encoder or StubEncoder(), **settings)[0]

    return apply_tokens


@pytest.fixture
def run_sampler(stock_nodes, sd):
    def run_sampler(model):
        latent = {"samples": torch.zeros(1, 4, 8, 8)}
        return stock_nodes.KSampler().sample(model, 0, 1, 5.0, "euler", "simple", *sd.prompts, latent)[0]["samples"]

    return run_sampler


@pytest.mark.parametrize(("style_only", "layer_count"), [(False, 16), (True, 11)])
def test_stock_sampler_calls_patched_layers(pack, sd, apply_tokens, run_sampler, monkeypatch, style_only, layer_count):
    patch_class, reached_blocks = sys.modules["mstyle.nodes.host.steering"]._Patch, set()
    original_call = patch_class.__call__
    monkeypatch.setattr(
        patch_class, "__call__", lambda *args: reached_blocks.add(args[-1]["block"]) or original_call(*args)
    )
    run_sampler(apply_tokens(style_only=style_only))
    assert len(reached_blocks) == layer_count
    assert reached_blocks <= set(LAYERS)
    assert "patches_replace" not in sd.model.model_options["transformer_options"]


def test_tokens_are_repeatable_and_zero_weight_has_no_effect(sd, apply_tokens, run_sampler, photo):
    first, second, repeated = (run_sampler(apply_tokens(**options)) for options in ({}, {"style": photo}, {}))
    assert torch.equal(first, repeated)
    assert not torch.allclose(first, second, atol=1e-3)
    assert torch.equal(run_sampler(apply_tokens(weight=0)), run_sampler(sd.model))


def test_weight_change_does_not_encode_style_again(apply_tokens, photo):
    encoder = StubEncoder()
    encoder.model = mock.Mock(wraps=encoder.model)
    for weight in (0.5, 1):
        apply_tokens(weight=weight, encoder=encoder)
    assert encoder.model.call_count == 2  # the style image and the blank image
    apply_tokens(style=photo, encoder=encoder)
    assert encoder.model.call_count == 3


class ThirdPartyPatch:
    """Like IPAdapter_plus, assumes that an existing patch on a layer has its own type, and appends to it."""

    def __init__(self):
        self.gains = []

    def add_gain(self, gain):
        self.gains.append(gain)

    def __call__(self, query, keys, values, options):
        return sum(self.gains) * query

    @classmethod
    def patch_model(cls, model, key):
        model = model.clone()
        existing_patches = model.model_options["transformer_options"].get("patches_replace", {}).get("attn2", {})
        (patch := existing_patches.get(key) or cls()).add_gain(3)
        model.set_model_attn2_replace(patch, *key)
        return model


@pytest.mark.parametrize("key", [("middle", 0), ("output", 11, 0)])
def test_third_party_patch_composes_in_either_order(sd, apply_tokens, run_sampler, key):
    third_party_model, token_model = ThirdPartyPatch.patch_model(sd.model, key), apply_tokens()
    combined = run_sampler(apply_tokens(third_party_model))
    assert torch.equal(run_sampler(ThirdPartyPatch.patch_model(token_model, key)), combined)
    assert not torch.allclose(combined, run_sampler(token_model), atol=1e-3)
    assert not torch.allclose(combined, run_sampler(third_party_model), atol=1e-3)
    torch.testing.assert_close(
        run_sampler(apply_tokens(third_party_model, weight=1e-9)), run_sampler(third_party_model), atol=1e-3, rtol=1e-4
    )


def test_wrong_encoder_or_model_error_names_required_file(apply_tokens):
    with pytest.raises(Exception, match=f"gives 1024 features.*{CLIP_VISION}"):
        apply_tokens(encoder=StubEncoder(1024))
    with pytest.raises(Exception, match=f"need an SD1.5 checkpoint, such as {SD_MODEL}"):
        apply_tokens(random_models.create_sdxl()[0])
