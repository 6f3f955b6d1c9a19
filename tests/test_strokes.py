"""The tracer and the rasteriser of vector strokes."""

from unittest import mock

import torch
from hypothesis import given
from hypothesis import strategies as st

from mstyle_core.ops.torch_state import create_generator
from mstyle_core.stages.brushwork.oil import rendering
from mstyle_core.stages.brushwork.oil.colours import StrokeImage
from mstyle_core.stages.brushwork.oil.fitting import fit_strokes
from mstyle_core.stages.brushwork.oil.surface import Surface
from mstyle_core.stages.brushwork.strokes import binning
from mstyle_core.stages.brushwork.strokes.rasteriser import composite_strokes
from mstyle_core.stages.brushwork.strokes.stroke_set import Curves, StrokeSet, Viewport
from mstyle_core.stages.brushwork.strokes.tracer import compute_orientation_field, trace_curves

CANVAS_SIZE = (80.0, 120.0)
sizes = st.tuples(st.integers(1, 200), st.integers(1, 200))


def create_random_strokes(count, seed):
    generator = create_generator(seed)

    def sample_uniform(*shape):
        return torch.rand(count, *shape, generator=generator)

    angles, half_lengths = 6.3 * sample_uniform(), 3 + 40 * sample_uniform()
    bends = 0.5 * sample_uniform(2) - 0.25
    return StrokeSet(
        origins=sample_uniform(2) * torch.tensor(CANVAS_SIZE[::-1]),
        tangents=torch.stack([angles.cos(), angles.sin()], 1),
        coefficients=bends / torch.stack([half_lengths, half_lengths**2], 1),
        extents=half_lengths[:, None] * (0.2 + 0.8 * sample_uniform(2)) * torch.tensor([-1, 1]),
        half_widths=half_lengths / (2.5 + 6 * sample_uniform()),
        softness=sample_uniform(),
        dryness=sample_uniform(),
        thickness=sample_uniform(),
        noise_offsets=sample_uniform(2) - 0.5,
        colours=sample_uniform(3),
        streaks=0.05 * sample_uniform(3),
    )


def list_all_overlaps(strokes, grid):
    stroke_count, tile_count = len(strokes.origins), grid.shape[0] * grid.shape[1]
    return torch.arange(tile_count).repeat(stroke_count), torch.arange(stroke_count).repeat_interleave(tile_count)


@given(sizes, st.integers(0, 1000))
def test_binning_omits_no_covered_pixel(size, seed):
    strokes, viewport = create_random_strokes(6, seed), Viewport.from_canvas(CANVAS_SIZE, size)
    actual = composite_strokes(strokes, strokes.colours, torch.zeros(()), viewport)
    with mock.patch.object(binning, "_find_overlaps", list_all_overlaps):
        expected = composite_strokes(strokes, strokes.colours, torch.zeros(()), viewport)
    assert actual.shape == (1, 3, *size)
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)


def test_later_strokes_are_composited_over_earlier_ones():
    strokes, viewport = create_random_strokes(12, 0), Viewport.from_canvas(CANVAS_SIZE, (80, 120))
    expected = torch.full((1, 3, 80, 120), 0.5)
    actual = composite_strokes(strokes, strokes.colours, expected, viewport)
    for index in torch.arange(12).split(1):
        expected = composite_strokes(strokes.select_strokes(index), strokes.colours[index], expected, viewport)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


def test_stroke_image_equals_the_composite():
    strokes, viewport = create_random_strokes(30, 1), Viewport.from_canvas(CANVAS_SIZE, (41, 61))
    base_layer = torch.full((1, 3, 4, 6), 0.3)
    image = StrokeImage(strokes, base_layer, viewport)
    expected = composite_strokes(strokes, strokes.colours, torch.tensor(0.3), viewport)
    torch.testing.assert_close(image.composite_values(strokes.colours) + image.base_layer, expected, atol=1e-5, rtol=0)


@given(st.integers(100, 420), st.integers(60, 500))
def test_rendering_in_bands_leaves_no_seam(height, width):
    generator = create_generator(0)
    detail, transforms, gains, base_layer = (
        torch.rand(shape, generator=generator) for shape in ((1, 3, 9, 9), (60, 2, 3), (60, 2), (1, 3, 5, 7))
    )
    surface = Surface(0.1 * detail, 0.1 * transforms, gains)
    arguments = create_random_strokes(60, 2), surface, base_layer, CANVAS_SIZE, (height, width), 0.1, lambda: None
    expected = rendering.render_strokes(*arguments)
    with mock.patch.object(rendering, "BAND_AREA", 1):
        torch.testing.assert_close(rendering.render_strokes(*arguments), expected, atol=0.5 / 255, rtol=0)


def test_curves_follow_concentric_rings():
    y, x = torch.arange(200.0)[:, None] - 99.5, torch.arange(200.0) - 99.5
    rings = (torch.hypot(x, y) / 2).sin().expand(1, 1, -1, -1)
    angles = torch.linspace(0, 6, 9)
    origins = 100 + 60 * torch.stack([angles.cos(), angles.sin()], 1)
    field = compute_orientation_field(rings, 0.7, 2, 0.01)
    curves = trace_curves(origins, torch.full((9,), 30.0), torch.zeros(9), field, Viewport((200, 200), 1, 1))
    ends = curves.compute_points(torch.tensor([[-28.0, 28]]), torch.zeros(1, 1))
    assert ((ends - 100).norm(dim=2) - 60).abs().max() < 2  # a straight stroke would be 6 off


def test_fitted_stroke_stops_at_an_edge():
    target = torch.zeros(1, 3, 100, 100)
    target[..., 62:] = target[:, :, 54:] = 1
    curves = Curves(torch.tensor([[50.0, 50]]), torch.tensor([[1.0, 0]]), torch.zeros(1, 2))
    budget, viewport = torch.full((1, 1, 100, 100), 0.1), Viewport((100, 100), 1, 1)
    fit = fit_strokes(curves, torch.tensor([18.0]), torch.tensor([30.0]), target, budget, viewport)
    assert fit.extents.tolist() == [[-30, 12]]
    assert abs(fit.curves.origins[0, 1] + fit.half_widths[0] - 54) < 1
    assert fit.colours.max() < 0.01
