import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage.metrics import structural_similarity

import mstyle_core as ms
from mstyle_core.models.critic import load_critic
from mstyle_core.models.loading import get_cached_model
from mstyle_core.ops.filters import compute_ssim_map, gaussian_blur


def convert_to_grey(image):
    return np.tensordot([0.299, 0.587, 0.114], image[0].numpy(), 1)


def test_score_is_perfect_for_identical_images(photo):
    assert ms.score(photo, photo, photo) == [pytest.approx((1, 1, 0, 0), abs=1e-4)]


def test_ssim_matches_scikit_image_away_from_border(photo, painting):
    a, b = photo[..., :90, :120], (photo[..., :90, :120] + painting[..., :90, :120]) / 2
    expected = structural_similarity(
        convert_to_grey(a), convert_to_grey(b), gaussian_weights=True, use_sample_covariance=False, data_range=1
    )
    assert compute_ssim_map(a, b)[..., 5:-5, 5:-5].mean().item() == pytest.approx(expected, abs=1e-4)


def test_scores_match_documented_definitions(photo, painting):
    result, photo, painting = photo[..., 9:73, :96] * 0.8, photo[..., :64, :96], painting[..., :96, :64]
    extract_features = get_cached_model(load_critic, torch.device("cpu")).predict_teacher_features
    r, c, s = ([f[0].flatten(1).double().numpy() for f in extract_features(x)] for x in (result, photo, painting))
    cosine = (r[2] * c[2]).sum() / np.linalg.norm(r[2]) / np.linalg.norm(c[2])
    gram_loss = sum(np.mean((a @ a.T / a.shape[1] - b @ b.T / b.shape[1]) ** 2) for a, b in zip(r, s, strict=True))
    x, y = convert_to_grey(result), convert_to_grey(photo)
    mx, my, xx, yy, xy = (
        ndimage.gaussian_filter(v, 1.5, mode="nearest", radius=5) for v in (x, y, x * x, y * y, x * y)
    )
    ssim = (
        (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4) / (mx**2 + my**2 + 1e-4) / (xx + yy - mx**2 - my**2 + 9e-4)
    )
    assert ms.score(result, photo, painting)[0][:3] == pytest.approx((ssim.mean(), cosine, gram_loss), rel=1e-3)


def test_similarity_map_ranges_from_white_to_red():
    result = torch.tensor([0, 0.125, 0.9]).expand(1, 3, 1, 3)
    assert ms.similarity_map(result, result * 0)[0, :, 0].T.tolist() == [[1, 1, 1], [1, 0.5, 0.5], [1, 0, 0]]


def test_style_left_is_1_for_content_and_0_for_style_image(photo):
    photo, style_image = photo[..., :64, :96], photo[..., 300:364, 100:196]
    results = torch.cat([photo, photo.lerp(style_image, 0.5), style_image])
    unpainted, half_styled, fully_styled = ms.score(results, photo, style_image)
    assert (unpainted.style_left, fully_styled.style_left) == pytest.approx((1, 0), abs=1e-4)
    assert half_styled.style_left == pytest.approx(half_styled.gram_loss / unpainted.gram_loss)
    assert str(unpainted).endswith("(100% of the unpainted photo's)")


def test_scores_ignore_transparent_pixels(photo, painting, disc):
    content, alpha = photo[..., 60:188, 160:288], disc(128, 128, 40)
    result = content.lerp(gaussian_blur(content, 3), 0.8)
    (expected,) = ms.score(result, content, painting, alpha=alpha)
    other_result = torch.rand_like(result).lerp(result, alpha)
    assert ms.score(other_result, content * alpha, painting, alpha=alpha) == [pytest.approx(expected, rel=1e-4)]
    assert expected.ssim == pytest.approx(compute_ssim_map(result, content)[alpha > 0].mean().item(), abs=0.02)
    assert ms.similarity_map(other_result, content, alpha=alpha)[..., :20].min() == 1
    with pytest.raises(ms.MStyleError, match="fully transparent"):
        ms.score(result, content, painting, alpha=0 * alpha)
