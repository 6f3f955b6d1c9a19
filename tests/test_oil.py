"""The oil medium and plans, on the bundled examples."""

import pytest
import torch

import mstyle_core as ms
from mstyle_core.ops.filters import compute_gradients, compute_luma, compute_ssim_map, gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear
from mstyle_core.stages.brushwork.medium_detection import select_medium
from mstyle_core.stages.brushwork.oil.brush import Brush
from mstyle_core.stages.brushwork.oil.brush_style import get_brush_style
from mstyle_core.stages.brushwork.oil.mark_maps import MarkMaps, measure_marks
from mstyle_core.stages.brushwork.oil.tuning import OilTuning


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(painting)


@pytest.fixture(scope="module")
def small(photo):
    return resize_bicubic(photo, (160, 160)).clamp(0, 1)


@pytest.fixture(scope="module")
def plan(photo, style):
    """The default plan of the portrait's upper half, with DINOv2."""
    (result,) = ms.create_plan(photo[..., :288, :], style)
    return result


@pytest.fixture(scope="module")
def proof(plan):
    return ms.render_plan(plan, enlarge_to=1024)


def select_strokes_near(plan, x, y, radius):
    """Return the strokes within `radius` of a point, both in pixels of the photo."""
    strokes = plan.base.marks.strokes
    return strokes.select_strokes((strokes.origins / 2 - torch.tensor([x, y])).norm(dim=1) < radius)


def create_striped_style(period, length):
    noise = torch.rand(1, 1, 512 // period, 512 // length, generator=torch.Generator().manual_seed(0))
    return ms.Style.of(0.15 + 0.5 * resize_bilinear(noise, (512, 512)).expand(1, 3, -1, -1))


@pytest.mark.slow
def test_print_has_the_strokes_of_its_proof_and_more_detail(plan, proof):
    large = ms.render_plan(plan, enlarge_to=2048)
    assert large.shape == (1, 3, 1152, 2048)
    assert (resize_bilinear(large, (288, 512)) - resize_bilinear(proof, (288, 512))).abs().mean() < 2 / 255
    enlarged = resize_bicubic(proof, (1152, 2048))
    assert (large - gaussian_blur(large, 0.7)).std() > 1.3 * (enlarged - gaussian_blur(enlarged, 0.7)).std()


@pytest.mark.slow
def test_default_portrait_has_the_style_clean_skin_and_the_contents_edges(photo, style, proof):
    content = photo[..., :288, :]
    assert ms.score(resize_bilinear(proof, (288, 512)), content, style)[0].style_left < 0.4  # she keeps her colours
    luma = compute_luma(torch.cat([resize_bicubic(content, (576, 1024)), proof]))
    added = (gaussian_blur(luma, 1) - gaussian_blur(luma, 3)).abs().diff(dim=0)
    assert added[..., 240:262, 385:410].mean() < 0.35 * added[..., 20:200, 640:700].mean()  # a cheek, and the sky

    def compute_double_angles(image):
        dx, dy = compute_gradients(compute_luma(image), 2)
        return torch.complex(dx, dy).square()

    expected, actual = map(compute_double_angles, (resize_bicubic(content, (576, 1024)), proof))
    is_edge = expected.abs() > expected.abs().quantile(0.95)
    assert (expected * actual.conj()).angle().abs()[is_edge].mean().rad2deg() / 2 < 19


@pytest.mark.slow
def test_eyes_get_finer_strokes_than_the_background(plan):
    eye, background = select_strokes_near(plan, 203, 101, 6), select_strokes_near(plan, 340, 60, 25)
    assert eye.half_widths.median() < 0.5 * background.half_widths.median()


@pytest.mark.usefixtures("few_levels")
def test_paint_equals_rendered_plans(small, style, disc):
    options = dict(variations=2, stroke_size=3, subject=disc(160, 160, 50), leave="subject")
    plans = ms.create_plan(small, style, **options)
    assert torch.equal(torch.cat(list(map(ms.render_plan, plans))), ms.paint(small, style, **options))
    changes = dict(tone=0.3, colour=0.6, print_size="2in", dpi=100)
    assert torch.equal(ms.render_plan(plans[0], **changes), ms.paint(small, style, **options, **changes)[:1])


@pytest.mark.usefixtures("few_steps")
def test_plan_is_independent_of_quality_and_output_size(small, style):
    draft, best = (
        ms.create_plan(small, style, stroke_size=3, **settings)[0].base.marks.strokes
        for settings in (dict(quality="draft"), dict(quality="best", enlarge_to=4000))
    )
    assert all(map(torch.equal, draft, best))


@pytest.mark.usefixtures("few_levels")
def test_local_change_keeps_the_random_values_of_distant_strokes(small, style, disc):
    before, after = (
        ms.create_plan(content, style, medium="oil", stroke_size=2)[0].base.marks.strokes
        for content in (small, small + 0.05 * disc(160, 160, 8, (12, 12)))
    )
    distant = after.select_strokes(after.origins.amin(1) > 512)
    distances = (distant.origins[:, None] - before.origins).norm(dim=2)
    has_same_noise = (distant.noise_offsets[:, None] == before.noise_offsets).all(2)
    assert (has_same_noise & (distances < 100)).any(1).float().mean() > 0.7


def test_render_plan_rejects_a_list_and_a_value_out_of_range(small, style):
    plans = ms.create_plan(small, style, strength=0)
    with pytest.raises(ms.MStyleError, match="one item of the list"):
        ms.render_plan(plans)
    with pytest.raises(ms.MStyleError, match="tone is 2"):
        ms.render_plan(plans[0], tone=2)


def create_brush(style):
    """Return the brush for the style's own marks, at each position of its image."""
    marks = MarkMaps(*measure_marks(style.paintings[0].image).split([1, 1, 2], 1))
    return Brush.from_marks(get_brush_style(style), marks, torch.zeros(1, 1, 1, 1), 1, OilTuning())


def test_brush_follows_the_width_length_direction_and_contrast_of_the_styles_marks():
    short, long, wide = (create_brush(create_striped_style(*sizes)) for sizes in ((4, 4), (4, 32), (12, 32)))
    smooth = create_brush(ms.Style.of(0.1 * create_striped_style(4, 32).paintings[0].image))
    assert long.aspect.mean() > 1.5 * short.aspect.mean()
    assert long.curviness.mean() > 0.9 > 0.1 > short.curviness.mean()
    assert long.direction[:, 0].mean() > 0.5 > 0.1 > short.direction.abs().mean()  # horizontal, and none
    assert wide.typical_width > 1.3 * long.typical_width
    assert smooth.impasto.mean() < 0.1 < 0.8 < long.impasto.mean()


@pytest.mark.usefixtures("few_levels")
def test_each_region_gets_the_strokes_of_the_matching_part_of_the_style():
    """The style has a smooth blue part, and a yellow part with vertical marks."""
    blue, yellow = torch.tensor([[0.3, 0.45, 0.8], [0.7, 0.6, 0.2]]).view(2, 1, 3, 1, 1)
    marks = create_striped_style(8, 64).paintings[0].image.mT - 0.4
    style_image = torch.cat([blue.expand(1, 3, 256, 512), (yellow + marks)[:, :, :256]], 2)
    content = torch.cat([yellow.expand(1, 3, 64, 128), blue.expand(1, 3, 64, 128)], 2)
    strokes = ms.create_plan(content, style_image, medium="oil")[0].base.marks.strokes
    top, bottom = (strokes.select_strokes((strokes.origins[:, 1] - y).abs() < 180) for y in (220, 800))
    assert top.tangents[:, 1].abs().mean() > 0.9
    assert bottom.softness.mean() > 1.5 * top.softness.mean()


def test_two_references_give_different_strokes_with_keep_colours(small, style, examples):
    impasto, smooth = (
        ms.paint(small, reference, keep_colours=True, stroke_size=2, enlarge_to=400)
        for reference in (style, ms.load_style(examples / "mona-lisa.jpg"))
    )
    assert gaussian_blur(impasto - smooth, 20).abs().mean() < 0.04
    assert (impasto - gaussian_blur(impasto, 2)).abs().median() > 1.5 * (
        smooth - gaussian_blur(smooth, 2)
    ).abs().median()


def test_stroke_size_and_abstraction_loosen_the_painting(small, style):
    def compute_similarity(**settings):
        return compute_ssim_map(ms.brushwork(small, style, **settings), small).mean()

    default = compute_similarity(stroke_size=2)
    assert compute_similarity(stroke_size=4) < default - 0.03
    assert compute_similarity(stroke_size=2, abstraction=1) < default - 0.03


def test_greyscale_style_adds_no_chroma_in_oil(small, painting):
    content, style_image = (compute_luma(image).expand_as(image) for image in (small, painting))
    result = ms.brushwork(content, style_image, stroke_size=4, medium="oil")
    assert (result - result.mean(1, keepdim=True)).abs().mean() < 0.004


@pytest.mark.parametrize(
    ("name", "expected"),
    [("starry-night", "oil"), ("mona-lisa", "oil"), ("night-cafe", "oil"), ("great-wave", "pattern")],
)
def test_auto_selects_the_medium_of_the_examples(examples, name, expected):
    style = ms.load_style(examples / f"{name}.jpg")
    assert select_medium(style, "auto") == expected
    assert select_medium(style, "oil") == "oil"


def test_auto_selects_pattern_for_a_drawing(painting):
    lines = (8 * (gaussian_blur(compute_luma(painting), 2) - compute_luma(painting))).clamp(0, 0.8)
    assert select_medium(ms.Style.of((0.9 * (1 - lines)).expand_as(painting)), "auto") == "pattern"
