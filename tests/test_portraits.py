"""Faces, skin and hair, with the real DINOv2."""

from functools import partial

import pytest
import torch
from cases import mark_yardstick
from measures import compute_mean_colour

import mstyle_core as ms
from mstyle_core.ops.filters import compute_luma, compute_ssim_map, gaussian_blur
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("read_once")]
paint_draft = partial(ms.paint, quality="draft")


@pytest.fixture(scope="module")
def cheeks(disc):
    return disc(512, 512, 9, (125, 200)) + disc(512, 512, 9, (127, 247))


@pytest.fixture(scope="module")
def night_style(painting):
    return ms.Style.of(painting)


@pytest.fixture(scope="module")
def dark_style(examples):
    """A dark brown style with few highlights."""
    grey = compute_luma(ms.read_picture(examples / "night-cafe.jpg").image)
    return ms.Style.of(grey**2.5 * torch.tensor([0.7, 0.5, 0.3]).view(3, 1, 1))


def detect_people(image):
    return ms.match(image, image[..., :32, :32])[0].scene.people


def test_face_is_detected_with_skin_and_hair(photo, cheeks, disc):
    people = detect_people(photo)
    (box,) = people.boxes
    assert (512 * box.x, 512 * box.y, 512 * box.width) == pytest.approx((224, 117, 105), abs=18)
    hair, suit = disc(512, 512, 15, (42, 225)), disc(512, 512, 40, (330, 110))
    assert compute_mean_colour(people.skin, cheeks) > 0.9
    assert compute_mean_colour(people.figure - people.skin, hair) > 0.7
    assert compute_mean_colour(people.figure, suit) < 0.05


def test_small_faces_in_group_are_all_detected(photo, examples):
    scene = resize_bicubic(ms.read_picture(examples / "rocket.jpg").image, (680, 1024)).clamp(0, 1)
    for left in (80, 300, 760):
        scene[..., 400:600, left : left + 200] = resize_bicubic(photo, (200, 200)).clamp(0, 1)
    assert sorted(1024 * box.x for box in detect_people(scene).boxes) == pytest.approx([168, 388, 848], abs=10)


def test_animal_has_face_without_skin_and_objects_have_neither(examples):
    cat, coffee, rocket = (
        detect_people(ms.read_picture(examples / f"{name}.jpg").image) for name in ("cat", "coffee", "rocket")
    )
    assert cat.faces.mean() > 0.1
    assert not cat.figure.any()
    assert (coffee, rocket) == (None, None)


@pytest.mark.parametrize(
    "gains", [pytest.param((1, 1, 1), marks=pytest.mark.yardstick), (0.5, 0.38, 0.32)], ids=["pale", "dark"]
)
@pytest.mark.usefixtures("few_levels")
def test_natural_skin_preserves_skin_colour_across_styles(photo, night_style, dark_style, cheeks, gains):
    photo = photo.lerp(photo * torch.tensor(gains).view(3, 1, 1), detect_people(photo).skin)
    source_colour = compute_mean_colour(photo, cheeks)
    for style in (night_style, dark_style):
        natural, uncorrected = (
            compute_mean_colour(paint_draft(photo, style, natural_skin=n, brushwork=n), cheeks) for n in (1, 0)
        )
        assert 0.78 < natural.mean() / source_colour.mean() < 1.12
        assert (natural / natural.sum() - source_colour / source_colour.sum()).abs().max() < 0.04
        assert (natural - source_colour).norm() < (uncorrected - source_colour).norm()


def test_natural_skin_partly_preserves_clothing_colour(photo, night_style, disc):
    suit, flag = disc(512, 512, 40, (330, 110)), disc(512, 512, 25, (100, 40))
    clothes = detect_people(photo).clothes
    assert compute_mean_colour(clothes, suit) > 0.9 > 0.1 > compute_mean_colour(clothes, flag)
    natural, uncorrected = (
        compute_mean_colour(ms.paint(photo, night_style, natural_skin=n, brushwork=0), suit) for n in (1, 0)
    )
    assert (natural - compute_mean_colour(photo, suit)).norm() < 0.7 * (
        uncorrected - compute_mean_colour(photo, suit)
    ).norm()


def test_teeth_stay_bright_on_white_background(photo, dark_style, disc):
    content, teeth = photo.lerp(torch.ones_like(photo), 1 - disc(512, 512, 130)), disc(512, 512, 2, (145, 224))
    result = ms.paint(content, dark_style, brushwork=0)
    assert compute_mean_colour(result, teeth).mean() > 0.7 * compute_mean_colour(photo, teeth).mean()


def test_drawing_style_maps_lit_skin_to_paper_colour_and_keeps_shadows(photo, painting, disc):
    paper = torch.tensor([0.9, 0.87, 0.8]).view(3, 1, 1)
    lines = (8 * (gaussian_blur(compute_luma(painting), 2) - compute_luma(painting))).clamp(0, 0.8)
    result, face, luma = (
        paint_draft(photo, paper * (1 - lines)),
        disc(512, 512, 45, (112, 224)),
        gaussian_blur(compute_luma(photo), 2),
    )
    low_threshold, high_threshold = luma[face > 0].quantile(torch.tensor([0.3, 0.8]))
    lit, shaded = (
        compute_mean_colour(result, face * (luma > high_threshold)),
        compute_mean_colour(result, face * (luma < low_threshold)),
    )
    torch.testing.assert_close(lit, paper.flatten(), atol=0.15, rtol=0)
    torch.testing.assert_close(lit / lit.sum(), paper.flatten() / paper.sum(), atol=0.01, rtol=0)
    assert shaded.mean() < lit.mean() - 0.2


def test_match_gives_face_finer_strokes(photo, night_style, disc):
    photo = photo[..., :200, :]
    face, match = disc(200, 512, 40, (117, 224)), ms.match(photo, night_style)
    fused = ms.fuse(ms.coarse_transfer(photo, night_style, match=match), photo)
    results = [
        ms.brushwork(fused, night_style, match=optional_match, quality="draft") for optional_match in (match, None)
    ]
    matched_ssim, unmatched_ssim = (compute_mean_colour(compute_ssim_map(result, fused), face) for result in results)
    assert unmatched_ssim + 0.1 < matched_ssim < 0.9


@pytest.mark.usefixtures("few_steps")
def test_brushwork_preserves_protected_face(photo, night_style, disc):
    face = disc(512, 512, 60, (117, 224))
    change = paint_draft(photo, night_style, protect=face) - ms.paint(photo, night_style, brushwork=0)
    assert (change * disc(512, 512, 50, (117, 224))).abs().max() < 0.03


@pytest.mark.parametrize("style_type", ["one look", "region", *mark_yardstick("blend", "keep colours")])
@pytest.mark.usefixtures("few_levels")
def test_skin_colour_is_preserved_with_every_style_type(photo, night_style, dark_style, cheeks, disc, style_type):
    option_factories = {
        "blend": lambda: dict(style=ms.blend([night_style, dark_style])),
        "one look": lambda: dict(style=ms.one_look(night_style, [photo, photo.flip(1)])),
        "region": lambda: dict(style=night_style, background=dark_style, subject=disc(64, 64, 22, (24, 28))),
        "keep colours": lambda: dict(style=night_style, keep_colours=True),
    }
    red, green, blue = compute_mean_colour(paint_draft(photo, stroke_size=2, **option_factories[style_type]()), cheeks)
    assert red > green + 0.08 > blue + 0.12 > 0.55


def test_portrait_colours_are_independent_of_resolution(photo, night_style):
    small, large = (
        ms.paint(resize_bicubic(photo, (side, side)).clamp(0, 1), night_style, brushwork=0) for side in (512, 1536)
    )
    assert (resize_bilinear(large, (32, 32)) - resize_bilinear(small, (32, 32))).abs().mean() < 0.04
