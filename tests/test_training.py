import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from cases import mark_yardstick
from safetensors.torch import load_file

import mstyle_core as ms
from mstyle_core.models.brush_net import load_brush_net
from mstyle_core.models.critic import load_critic
from mstyle_core.models.lookup import get_bundled_path
from mstyle_core.models.transfer_net import Layout
from mstyle_core.training import distillation, loop
from mstyle_core.training.brush_net import train_brush_net
from mstyle_core.training.coarse import CoarseTask, train_coarse
from mstyle_core.training.critic import train_critic
from mstyle_core.training.data import Crops
from mstyle_core.training.pictures import exclude_listed, find_images
from mstyle_core.training.recipes import BRUSH, CRITIC, PRESETS

TINY_RECIPE = replace(PRESETS["artistic"], steps=6, batch=1, crop=48, width=4, blocks=(1, 1, 1, 1), hidden=(4, 4, 4, 4))


@pytest.fixture
def image_paths(examples):
    return find_images([examples])


def patch_losses(monkeypatch, transform):
    """Replace each step's losses with `transform(step, losses)`."""
    forward, calls = CoarseTask.forward, iter(range(1, 10**6))
    monkeypatch.setattr(CoarseTask, "forward", lambda *args: transform(next(calls), forward(*args)))


@pytest.mark.slow
def test_train_coarse_reduces_validation_loss(image_paths, tmp_path):
    validation_crops = [Crops(image_paths, 48, TINY_RECIPE.short_sides, seed).sample_batch(0, 24) for seed in "ab"]

    def compute_loss_after(steps):
        task = CoarseTask(TINY_RECIPE, None, validation_crops)
        task.net = ms.load_transfer(
            train_coarse(image_paths, image_paths, tmp_path / str(steps), replace(TINY_RECIPE, steps=steps))
        )
        return sum(task(*validation_crops).values())

    assert compute_loss_after(120) < compute_loss_after(1) - 0.3
    assert (tmp_path / "120" / "samples" / "0000120.jpg").exists()


@pytest.mark.parametrize("optimiser", ["muon", "adam"])
def test_interrupted_run_resumes_exactly(image_paths, tmp_path, monkeypatch, optimiser):
    def interrupt_at_step_5(step, losses):
        if step == 5:
            raise KeyboardInterrupt
        steps.append(step)
        return losses

    recipe, steps = replace(TINY_RECIPE, optimiser=optimiser), []
    uninterrupted = train_coarse(image_paths, image_paths, tmp_path / "whole", recipe)
    patch_losses(monkeypatch, interrupt_at_step_5)
    with pytest.raises(KeyboardInterrupt):
        train_coarse(image_paths, image_paths, tmp_path / "cut", recipe, save_every=3)
    resumed = train_coarse(image_paths, image_paths, tmp_path / "cut", recipe)
    assert len(steps) == 4 + 3
    torch.testing.assert_close(load_file(resumed), load_file(uninterrupted), atol=1e-7, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["matched-artistic", "matched-photorealistic"])
def test_matched_preset_initialises_from_network_with_same_layout(image_paths, tmp_path, preset):
    recipe, start = replace(PRESETS[preset], steps=2, batch=2, crop=48), get_bundled_path("photorealistic")
    before, after = (
        load_file(start),
        load_file(train_coarse(image_paths, image_paths, tmp_path / "a", recipe, start=start)),
    )
    assert 0 < max((after[key] - before[key]).abs().max() for key in before) < 0.01
    with pytest.raises(ms.MStyleError, match="not of the preset's size"):
        train_coarse(image_paths, image_paths, tmp_path / "b", TINY_RECIPE, start=start)


def test_resume_rejects_changed_settings(image_paths, tmp_path):
    train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, steps=1))
    with pytest.raises(ms.MStyleError, match=r"other settings \(crop\)"):
        train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, crop=64))


def test_non_finite_steps_are_skipped_until_limit(image_paths, tmp_path, monkeypatch):
    expected = load_file(train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, steps=2)))
    patch_losses(monkeypatch, lambda step, losses: {name: loss * torch.nan for name, loss in losses.items()})
    torch.testing.assert_close(
        load_file(train_coarse(image_paths, image_paths, tmp_path, TINY_RECIPE)), expected, atol=0, rtol=0
    )
    with pytest.raises(ms.MStyleError, match=f"not finite for {loop.MAX_SKIPPED_STEPS} steps"):
        train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, steps=100))


def test_corrupt_image_is_skipped(examples, tmp_path):
    shutil.copy(examples / "cat.jpg", tmp_path)
    (tmp_path / "broken.jpg").write_bytes((examples / "cat.jpg").read_bytes()[:2000])
    image_paths = find_images([tmp_path])
    with pytest.warns(ms.MStyleWarning, match="broken.jpg"):
        assert train_coarse(image_paths, image_paths, tmp_path / "run", TINY_RECIPE).exists()


def test_resume_accepts_moved_images_and_rejects_changed_images(examples, tmp_path):
    def train_in_directory(directory, steps):
        image_paths = find_images([directory])
        train_coarse(image_paths, image_paths, directory / "run", replace(TINY_RECIPE, steps=steps))

    (tmp_path / "a").mkdir()
    shutil.copy(examples / "cat.jpg", tmp_path / "a")
    train_in_directory(tmp_path / "a", 1)
    train_in_directory(moved := (tmp_path / "a").rename(tmp_path / "b"), 2)
    shutil.copy(examples / "rocket.jpg", moved / "cat.jpg")
    with pytest.raises(ms.MStyleError, match="other pictures"):
        train_in_directory(moved, 3)


def test_resume_accepts_version_0_2_0_checkpoint(examples, image_paths, tmp_path):
    shutil.copy(examples.parent / "tests" / "released" / "training-1.safetensors", tmp_path / loop.CHECKPOINT_FILE)
    stored = load_file(tmp_path / loop.CHECKPOINT_FILE)
    exported = load_file(train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, steps=1)))
    assert all(torch.equal(stored[f"weight/net.{name}"], weight) for name, weight in exported.items())
    later = load_file(train_coarse(image_paths, image_paths, tmp_path, replace(TINY_RECIPE, steps=2)))
    assert not all(map(torch.equal, exported.values(), later.values()))


LISTED_PATHS = [Path("a/cat.jpg"), Path("a/Cafe\u0301, night.jpg"), Path("a/kept.jpg")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcat.jpg\tsome\\folder\\CAFÉ, NIGHT.JPG\r\n",
        '"C:\\a\\cat.jpg"\r\n\r\n café, night.jpg \r\n',
        '1,cat.jpg\n2,"café, night.jpg"\n,\n',
        "cat.jpg;blurred\ncafé, night.jpg;\n",
    ],
)
def test_exclude_listed_parses_notepad_and_excel_formats(tmp_path, text):
    (tmp_path / "list").write_bytes(text.encode())
    assert (
        exclude_listed(tmp_path / "list", LISTED_PATHS[:1] + LISTED_PATHS[2:], LISTED_PATHS[1:])
        == [LISTED_PATHS[2:]] * 2
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat.jpg".encode("utf-16"), "not UTF-8"),
        ("café.jpg".encode("cp1252"), "not UTF-8"),
        (b"cat", "No name in"),
        (b"", "No name in"),
    ],
)
def test_exclude_listed_rejects_invalid_listing(tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(ms.MStyleError, match=message):
        exclude_listed(tmp_path / "list", LISTED_PATHS)


def test_exclude_listed_warns_about_unmatched_entries(tmp_path):
    (tmp_path / "list").write_text("cat.jpg\tdog.jpg\nkept\n")
    with pytest.warns(ms.MStyleWarning, match=r"matches dog\.jpg, kept in"):
        assert exclude_listed(tmp_path / "list", LISTED_PATHS) == [LISTED_PATHS[1:]]


@pytest.mark.parametrize("preset", ["paper", *mark_yardstick("paper-photorealistic")])
def test_paper_presets_use_official_architecture(image_paths, tmp_path, random_vgg, preset):
    net = ms.load_transfer(train_coarse(image_paths, image_paths, tmp_path, replace(PRESETS[preset], steps=1, crop=32)))
    assert net.layout == Layout()
    assert sum(weight.numel() for weight in net.parameters()) == 4_089_936


def record_teacher_errors(monkeypatch, image_paths, predict):
    """Return a list that receives each layer's MSE against the teacher, before and after each distillation run.

    `predict(task, images)` returns the student's features. The task's loss is not used, as its sign is under test.
    """
    images, errors = Crops(image_paths, 32, (224, 448), "validation").sample_batch(0, 4), []

    @torch.no_grad()
    def measure_errors(task):
        task.cpu()
        return torch.stack(list(map(F.mse_loss, predict(task, images), task.teacher(images))))

    def run_and_measure(task, *arguments):
        errors.append(measure_errors(task))
        loop.run_training(task, *arguments)
        errors.append(measure_errors(task))

    monkeypatch.setattr(distillation, "run_training", run_and_measure)
    return errors


def test_train_brush_net_reduces_loss(image_paths, tmp_path, random_vgg, monkeypatch):
    def predict_features(task, images):
        return [head(features) for head, features in zip(task.heads, task.net(images), strict=True)]

    errors = record_teacher_errors(monkeypatch, image_paths, predict_features)
    schedules = (replace(BRUSH, steps=steps, crop=32) for steps in (1, 3))
    first, later = (load_brush_net(train_brush_net(image_paths, tmp_path, schedule)) for schedule in schedules)
    assert not any(map(torch.equal, first.parameters(), later.parameters()))
    assert (errors[-1] < errors[0]).all()


def test_train_critic_reduces_loss(image_paths, tmp_path, random_vgg, monkeypatch):
    errors = record_teacher_errors(monkeypatch, image_paths, lambda task, x: task.critic.predict_teacher_features(x))
    first, later = (load_critic(train_critic(image_paths, tmp_path, replace(CRITIC, steps=n, crop=32))) for n in (1, 3))
    assert not any(map(torch.equal, first.parameters(), later.parameters()))
    assert (errors[-1] < errors[0]).all()


def test_two_processes_match_single_process_with_double_batch(examples, image_paths, tmp_path, launch_two_processes):
    launch_two_processes(
        "train", "coarse", "--paintings", examples, "--steps=2", "--crop=48", "--batch=1", "-o", tmp_path / "two"
    )
    train_coarse(image_paths, image_paths, tmp_path / "one", replace(PRESETS["artistic"], steps=2, crop=48, batch=2))
    single_process, two_processes = (load_file(tmp_path / run / "checkpoint.safetensors") for run in ("one", "two"))
    gradients = [
        torch.cat([v.flatten() for k, v in run.items() if k.startswith("average/")])
        for run in (single_process, two_processes)
    ]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98
