"""The style trainer, on small random models and real images."""

import os
import shutil
from dataclasses import replace
from unittest import mock

import datasets
import pytest
import random_models
import torch
from accelerate import Accelerator, PartialState
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import mstyle_core as ms
from mstyle_core.cli import app
from mstyle_core.models.ip_adapter import load_adapter
from mstyle_core.training.datasets import fetch_dataset
from mstyle_core.training.latents import Latents, select_bucket
from mstyle_core.training.loop import run_training
from mstyle_core.training.pictures import read_captions
from mstyle_core.training.recipes import STYLE_PRESETS, StyleRecipe
from mstyle_core.training.style import StyleTask, prepare_task, train_style


@pytest.fixture(scope="module")
def tiny_recipe(comfyui, tmp_path_factory):
    files = random_models.write_tiny_sd(tmp_path_factory.mktemp("tiny"), comfyui)
    return StyleRecipe(**files, steps=4, crop=128, rank=4, alpha=2, masks=False, learning_rate=1e-3)


@pytest.fixture
def items(examples):
    return read_captions([examples], "painting")


def create_train_arguments(recipe):
    files = ["--checkpoint", recipe.checkpoint, "--adapter", recipe.adapter, "--clip-vision", recipe.clip_vision]
    return ["train", "style", *files, "--resolution=128", "--steps=2", "--rank=4", "--no-masks"]


@given(st.integers(1, 5000), st.integers(1, 5000), st.sampled_from([64, 128, 512, 768]))
def test_buckets_preserve_area_and_orientation(height, width, side):
    rows, columns = select_bucket((height, width), side)
    assert rows % 64 == columns % 64 == 0
    assert side**2 * 0.7 <= rows * columns <= side**2
    assert (rows - columns) * (height - width) >= 0


def test_captions_accept_bom_crlf_and_empty_files(examples, tmp_path):
    for name in "abc":
        shutil.copy(examples / "cat.jpg", tmp_path / f"{name}.jpg")
    (tmp_path / "a.txt").write_bytes("\ufeffa café\r\nat night\r\n".encode())
    (tmp_path / "b.txt").write_text("\n")
    assert [item.caption for item in read_captions([tmp_path], "x")] == ["a café at night", "x", "x"]


@pytest.mark.yardstick
def test_trainer_learns_from_baroque_paintings(shared, tiny_recipe, tmp_path, capsys):
    items = read_captions([shared / "images" / "paintings" / "baroque"], "oil painting")
    recipe = replace(tiny_recipe, steps=200, batch=8, crop=64, checkpointing=False)
    validation_data = prepare_task(items[::8], tmp_path / "unseen", recipe, Accelerator()).data
    validation_batch = [torch.stack(parts) for parts in zip(*map(validation_data.__getitem__, range(256)), strict=True)]
    task = prepare_task(
        [item for index, item in enumerate(items) if index % 8], tmp_path / "run", recipe, Accelerator()
    )

    @torch.no_grad()
    def compute_loss(shift=0):
        token_inputs = (tensor.roll(shift, 0) for tensor in validation_batch[5:])
        return task.eval()(*validation_batch[:5], *token_inputs)["noise"].item()

    before = compute_loss()
    run_training(task.train(), task.data, recipe, tmp_path / "run", save_every=recipe.steps)
    matched_loss, mismatched_loss = compute_loss(), min(compute_loss(shift) for shift in (1, 2, 3))
    with capsys.disabled():
        print(f"\nheld-out loss {before:.4f} before, {matched_loss:.4f} after,", end=" ")
        print(f"{mismatched_loss:.4f} with other paintings' tokens")
    assert matched_loss < 0.9 * before
    assert matched_loss < mismatched_loss


def test_interrupted_run_resumes_exactly(tiny_recipe, items, tmp_path, monkeypatch):
    train_style(items, tmp_path / "whole", tiny_recipe)
    forward, call_indices = StyleTask.forward, iter(range(1, 99))

    def interrupt_at_step_4(*arguments):
        if next(call_indices) == 4:
            raise KeyboardInterrupt
        return forward(*arguments)

    monkeypatch.setattr(StyleTask, "forward", interrupt_at_step_4)
    with pytest.raises(KeyboardInterrupt):
        train_style(items, tmp_path / "cut", tiny_recipe, save_every=2)
    train_style(items, tmp_path / "cut", tiny_recipe)
    assert next(call_indices) == 4 + 2 + 1
    for name in ("lora.safetensors", "adapter.safetensors"):
        torch.testing.assert_close(*(load_file(tmp_path / run / name) for run in ("cut", "whole")), atol=1e-6, rtol=0)
    assert (tmp_path / "cut" / "samples" / "0000004.jpg").exists()


def test_tokens_train_without_lora_under_sam_masks(tiny_recipe, items, tmp_path):
    recipe = replace(tiny_recipe, lora=False, masks=True)
    task = prepare_task([item for item in items if item.path.stem == "astronaut"], tmp_path, recipe, Accelerator())
    mask_fractions = [(sample[4].mean(), sample[-1].mean()) for sample in map(task.data.__getitem__, range(40))]
    assert all(abs(loss_fraction - token_fraction) < 0.02 for loss_fraction, token_fraction in mask_fractions)
    # One fraction each for the whole image, the subject and the background.
    assert len({round(float(token_fraction), 2) for _, token_fraction in mask_fractions}) == 3
    run_training(task, task.data, recipe, tmp_path)
    assert not (tmp_path / "lora.safetensors").exists()
    before, after = (
        load_adapter(path).parameters() for path in (tiny_recipe.adapter, tmp_path / "adapter.safetensors")
    )
    assert not any(map(torch.equal, before, after))


def test_each_batch_has_one_shape(tiny_recipe, items, tmp_path):
    prepare_task(items, tmp_path, replace(tiny_recipe, crop=256, tokens=False), Accelerator())
    data = Latents(sorted(tmp_path.glob("cache/*/*.safetensors")), {}, 4, 0)
    shapes = [{data[4 * step + index][0].shape for index in range(4)} for step in range(10)]
    assert all(len(batch) == 1 for batch in shapes)
    assert len(set.union(*shapes)) > 1


@pytest.fixture
def wikiart(examples, tmp_path):
    """A dataset in huggan/wikiart's layout: an image and three class indices per row. Style 4 is Baroque."""
    baroque = examples.parents[1] / "shared" / "images" / "paintings" / "baroque"
    paths = sorted((baroque if baroque.exists() else examples).glob("*.jpg"))[:6]
    rows = {"image": [{"bytes": path.read_bytes(), "path": None} for path in paths], "style": [4, 12, 4, 4, 21, 0]}
    table = datasets.Dataset.from_dict(rows | {"artist": range(6), "genre": range(6)})
    (tmp_path / "wikiart" / "data").mkdir(parents=True)
    return table, tmp_path / "wikiart", paths


def test_baroque_preset_trains_and_installs(tiny_recipe, wikiart, tmp_path):
    table, directory, paths = wikiart
    table.to_parquet(directory / "data" / "train-00000-of-00001.parquet")
    command = [
        *create_train_arguments(tiny_recipe),
        "--preset=baroque",
        f"--dataset={directory}",
        "--install=baroque",
        f"--comfyui={tmp_path}",
    ]
    app([*command, f"--output={tmp_path / 'run'}"], standalone_mode=False)
    downloaded = [path.read_bytes() for path in sorted(tmp_path.glob("run/pictures/*.jpg"))]
    assert downloaded == [paths[index].read_bytes() for index in (0, 2, 3)]
    assert load_file(tmp_path / "models" / "loras" / "baroque.safetensors")
    assert load_adapter(tmp_path / "models" / "ipadapter" / "baroque.safetensors")
    assert STYLE_PRESETS["baroque"].dataset == "huggan/wikiart"
    with pytest.raises(ms.MStyleError, match="Give --install another name"):
        app([*command, f"--output={tmp_path / 'another'}"], standalone_mode=False)


def test_dataset_filter_accepts_class_name(wikiart, tmp_path):
    table, directory, _ = wikiart
    table = table.cast_column("image", datasets.Image()).cast_column("genre", datasets.ClassLabel(names=list("abcdef")))
    table.to_parquet(directory / "data" / "train-00000-of-00001.parquet")
    assert [path.name for path in fetch_dataset(str(directory), "genre=c", tmp_path / "c").glob("*.jpg")] == [
        "0000002.jpg"
    ]
    with pytest.raises(ms.MStyleError, match="Choose from a, b, c"):
        fetch_dataset(str(directory), "genre=z", tmp_path / "z")


def test_two_processes_train_in_mixed_precision(tiny_recipe, examples, tmp_path, launch_two_processes):
    launch_two_processes(
        *create_train_arguments(tiny_recipe), "--pictures", examples, "--precision=bf16", "--batch=1", "-o", tmp_path
    )
    lora = load_file(tmp_path / "lora.safetensors")
    assert all(value.any() and value.dtype == torch.float32 for value in lora.values())


def test_process_group_timeout_covers_data_preparation(tiny_recipe, examples, tmp_path, monkeypatch):
    for name, value in dict(WORLD_SIZE=2, RANK=0, LOCAL_RANK=0, MASTER_ADDR="127.0.0.1", MASTER_PORT=0).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setattr(
        torch.distributed, "init_process_group", init_process_group := mock.Mock(side_effect=InterruptedError)
    )
    monkeypatch.setattr(PartialState, "_shared_state", {})
    with mock.patch.dict(os.environ), pytest.raises(InterruptedError):
        app([*create_train_arguments(tiny_recipe), f"--pictures={examples}", f"-o{tmp_path}"], standalone_mode=False)
    assert init_process_group.call_args.kwargs["timeout"].days >= 1


def test_stock_lora_loader_reproduces_peft_model(
    stock_nodes, sd, base_directory, sd15_files, config_directory, items, tmp_path, caplog
):
    recipe = StyleRecipe(
        checkpoint=str(sd15_files[0]), config=str(config_directory), tokens=False, crop=64, steps=2, batch=1
    )
    recipe = replace(recipe, rank=4, alpha=12, learning_rate=3e-3)
    task = prepare_task(items[:1], tmp_path, recipe, Accelerator())
    task.render_sample_sheet = lambda: None
    run_training(task, task.data, recipe, tmp_path)
    shutil.copy(tmp_path / "lora.safetensors", base_directory / "models" / "loras" / "trained.safetensors")
    patched = stock_nodes.LoraLoaderModelOnly().load_lora_model_only(sd.model, "trained.safetensors", 1.0)[0]
    assert "not loaded" not in caplog.text
    assert len(patched.patches) == 16 * 8

    latent, timestep, text = torch.randn(1, 4, 16, 16), torch.tensor([500.0]), torch.randn(1, 77, 768)

    @torch.no_grad()
    def predict_noise(model):
        stock_nodes.comfy.model_management.load_models_gpu([model], force_full_load=True)
        return model.model.diffusion_model(latent, timestep, context=text)

    expected = task.unet(latent, timestep, text).sample
    torch.testing.assert_close(predict_noise(patched), expected, atol=1e-3, rtol=0)
    assert (predict_noise(sd.model) - expected).abs().max() > 0.05
