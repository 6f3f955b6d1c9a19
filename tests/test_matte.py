"""Alpha matting, on composites with ground-truth alpha."""

import pytest
import torch
from composites import composite

import mstyle_core as ms
from mstyle_core.ops.filters import gaussian_blur
from mstyle_core.ops.layers import extract_layer
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear
from mstyle_core.stages.subject.outline import convert_logits_to_alpha


@pytest.fixture(scope="module", params=[("mont-saint-michel", 0.5), ("rocket", 1.2)])
def scene(request, examples):
    name, brightness = request.param
    cat, background = (ms.read_picture(examples / f"{stem}.jpg").image for stem in ("cat", name))
    return composite(brightness * cat[..., 60:200, :140], resize_bicubic(background, (340, 512)).clamp(0, 1))


def simulate_sam_logits(alpha):
    return 8 * resize_bilinear(gaussian_blur(alpha, 4), (256, 256)) - 4


def test_matte_recovers_strands_missing_from_binary_mask(scene):
    image, alpha, _ = scene
    mask, matte = (gaussian_blur(alpha, 4) > 0.5).float(), convert_logits_to_alpha(simulate_sam_logits(alpha), image)
    assert (matte - alpha).abs().sum() < 0.45 * (mask - alpha).abs().sum()
    assert matte[gaussian_blur(alpha, 3) > 0.9999].min() > 0.9


def test_extract_layer_removes_background_colour_from_edge(scene):
    image, alpha, foreground = scene
    assert ((extract_layer(image, alpha) - foreground) * alpha).abs().sum() < 0.3 * (
        (image - foreground) * alpha
    ).abs().sum()
    assert (extract_layer(image, 1 - alpha).lerp(extract_layer(image, alpha), alpha) - image).abs().mean() < 1e-3


def test_subject_on_painted_background_has_no_fringe(scene, painting):
    image, alpha, foreground = scene
    result = ms.paint(
        image,
        painting,
        subject=convert_logits_to_alpha(simulate_sam_logits(alpha), image),
        leave="subject",
        brushwork=0,
    )
    background = ms.paint(image, painting, alpha=(gaussian_blur(alpha, 8) < 0.001).float(), brushwork=0)
    edge = (gaussian_blur(alpha, 3) > 0.01) & (gaussian_blur(alpha, 3) < 0.99)
    binary_composite = background.lerp(image, (gaussian_blur(alpha, 4) > 0.5).float())
    errors = [
        ((candidate - background.lerp(foreground, alpha)) * edge).abs().sum()
        for candidate in (result, binary_composite)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_matte_extends_to_image_border():
    image, logits = torch.rand(1, 3, 300, 400), torch.full((1, 1, 256, 256), -8.0)
    logits[..., 100:255, 60:200] = 8  # SAM predicts low logits in the last row
    assert convert_logits_to_alpha(logits, image)[0, 0, -1, 120:290].min() == 1
