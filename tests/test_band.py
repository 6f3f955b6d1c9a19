import pytest
import torch

import mstyle_core as ms


def test_edge_band_is_1_on_outline_and_exactly_0_away_from_it(disc):
    band = ms.edge_band(disc(400, 500, 120), width=2, feather=2)
    assert (band[(disc(400, 500, 124) - disc(400, 500, 116)) > 0] == 1).all()
    assert not band[(disc(400, 500, 136) - disc(400, 500, 104)) == 0].any()
    assert 0.3 < band[0, 0, 200, 250 + 130] < 0.7


def test_edge_band_width_scales_with_image_size(disc):
    small, large = (ms.edge_band(disc(3 * n, 4 * n, n)).mean().item() for n in (100, 700))
    assert small == pytest.approx(large, rel=0.05)


def test_edge_band_ignores_nearly_binary_values_and_isolated_pixels(disc):
    clean = disc(200, 200, 50)
    noisy = clean * 0.992 + 0.004
    noisy[..., 5, 5], noisy[..., 100, 100] = 1, 0
    assert torch.equal(ms.edge_band(noisy), ms.edge_band(clean))
    assert ms.edge_band(noisy, clean=False)[0, 0, 5, 5] == 1


def test_edge_band_excludes_image_border():
    mask = torch.zeros(1, 1, 200, 200)
    mask[..., :100] = 1
    band = ms.edge_band(mask)
    assert band[..., 100].all()
    assert not band[..., :90].any()


@pytest.mark.parametrize(("value", "message"), [(0.0, "is empty"), (1.0, "covers the whole picture")])
def test_edge_band_warns_on_mask_without_outline(value, message):
    with pytest.warns(ms.MStyleWarning, match=message):
        assert not ms.edge_band(torch.full((1, 1, 30, 50), value)).any()


@pytest.mark.parametrize(
    ("region", "expected"),
    [("edge", [0, 1, 0]), ("subject", [1, 1, 0]), ("background", [0, 1, 1]), ("everything", [1, 1, 1])],
)
def test_edge_band_covers_selected_region(disc, region, expected):
    assert ms.edge_band(disc(200, 200, 50), region=region)[0, 0, 100, [100, 150, 195]].tolist() == expected
