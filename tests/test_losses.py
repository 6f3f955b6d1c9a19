"""The paper's three losses, each against a calculation that shares no code with it."""

import numpy as np
import pytest
import torch
from torchvision.models import resnet18, vgg19

from mstyle_core.models.classifiers import Features
from mstyle_core.ops.filters import normalise_channels
from mstyle_core.stages.transfer.stage import transfer
from mstyle_core.training import losses
from mstyle_core.training.coarse import CoarseTask
from mstyle_core.training.recipes import Recipe


def build_matting_laplacian(image):
    _, height, width = image.shape
    matrix, index = np.zeros((height * width,) * 2), np.arange(height * width).reshape(height, width)
    for y in range(height - 2):
        for x in range(width - 2):
            window = index[y : y + 3, x : x + 3].ravel()
            colours = image.reshape(3, -1).T[window]
            colours = colours - colours.mean(0)
            inverse = np.linalg.inv(colours.T @ colours / 9 + 1e-7 / 9 * np.eye(3))
            matrix[np.ix_(window, window)] += np.eye(9) - (1 + colours @ inverse @ colours.T) / 9
    return matrix


def test_matting_loss_equals_explicit_laplacian(photo):
    content, result = photo[..., 100:107, 200:209], torch.rand(1, 3, 7, 9, requires_grad=True)
    matrix, x = build_matting_laplacian(content[0].double().numpy()), result.detach().numpy().reshape(3, -1)
    loss = losses.compute_matting_loss(result, content)
    loss.backward()
    assert loss.item() == pytest.approx(np.trace(x @ matrix @ x.T) / 63, rel=1e-4)
    np.testing.assert_allclose(result.grad.numpy().reshape(3, -1), 2 * x @ matrix / 63, atol=1e-5)


def test_mean_std_loss_uses_vgg19_relu1_1_to_relu4_1():
    reference = vgg19().features
    features = Features("vgg19", 4, {f"features.{key}": value for key, value in reference.state_dict().items()})
    for layer in reference:
        layer.padding_mode = "reflect"
    a, b = torch.rand(2, 3, 32, 40), torch.rand(2, 3, 48, 32) ** 3
    expected = 0
    for end in (2, 7, 12, 21):
        x, y = (reference[:end](normalise_channels(v)).detach().flatten(2).numpy() for v in (a, b))
        expected += np.mean((x.mean(2) - y.mean(2)) ** 2)
        expected += np.mean((np.sqrt(x.var(2, ddof=1) + 1e-5) - np.sqrt(y.var(2, ddof=1) + 1e-5)) ** 2)
    assert losses.compute_mean_std_loss(features(a), features(b)).item() == pytest.approx(expected, rel=1e-3)


def test_cycle_loss_equals_round_trip_l1_error():
    content, style = 0.4 + 0.2 * torch.rand(1, 3, 48, 48), 0.45 + 0.1 * torch.rand(1, 3, 48, 48)
    recipe = Recipe(mode="artistic", losses={"cycle": 1}, features="critic", fused=False, steps=1, batch=1, crop=48)
    task = CoarseTask(recipe, None, (content, style))
    restored = transfer(transfer(content, style, net=task.net), content, net=task.net)
    assert task(content, style)["cycle"].item() == pytest.approx(np.abs((restored - content).numpy()).mean(), rel=1e-2)


def test_calibrate_scales_normalises_active_channels():
    features, images = Features("resnet18", 3, resnet18().state_dict()), torch.rand(4, 3, 32, 32)
    features.calibrate_scales([images])
    assert [layer.mean((0, 2, 3)).median().item() for layer in features(images)] == pytest.approx([1] * 3, abs=1e-3)


def test_grid_loss_distinguishes_grid_from_noise():
    noise = 0.05 * torch.randn(1, 3, 128, 128)
    assert losses.compute_grid_loss(noise + 0.05 * (torch.arange(128) % 4 == 0)) > 5 * losses.compute_grid_loss(noise)
