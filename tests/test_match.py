"""Per-segment colour transfer. Tests marked slow match with DINOv2, and the others by colour only."""

from functools import partial

import pytest
import torch
from cases import mark_yardstick
from hypothesis import given
from hypothesis import strategies as st
from measures import compute_mean_colour
from scipy import ndimage

import mstyle_core as ms
from mstyle_core.ops.edge_aware import apply_domain_transform, snap_mask_to_edges
from mstyle_core.ops.filters import compute_luma
from mstyle_core.ops.resizing import resize_bicubic, resize_bilinear
from mstyle_core.scene.box import Box

paint = partial(ms.paint, stroke_size=2.5)
fractions = st.floats(0, 1)

pytestmark = pytest.mark.usefixtures("read_once")


def create_two_colour_image(top, bottom, top_fraction=0.5):
    """Return a noisy 1×3×128×128 image with the colour `top` above `bottom`, and the mask of the top region."""
    upper = (torch.arange(128)[:, None] < 128 * top_fraction).float().expand(1, 1, 128, 128)
    colours = torch.tensor([bottom, top]).view(2, 1, 3, 1, 1)
    return torch.lerp(*colours, upper) + 0.04 * torch.randn(1, 1, 128, 128), upper


def test_match_pairs_similar_segments_regardless_of_area():
    content, sky = create_two_colour_image((0.5, 0.65, 0.9), (0.45, 0.5, 0.2), 0.25)
    style_image, _ = create_two_colour_image((0.15, 0.3, 0.7), (0.75, 0.65, 0.15), 0.75)
    field_red, _, field_blue = compute_mean_colour(paint(content, style_image, brushwork=0), 1 - sky)
    global_red, _, global_blue = compute_mean_colour(
        paint(content, style_image, brushwork=0, by_meaning=False), 1 - sky
    )
    assert field_red - field_blue > 0.4
    assert global_red - global_blue < 0.15


@pytest.mark.usefixtures("few_levels")
def test_separate_stages_equal_paint(photo, painting):
    photo, style = resize_bicubic(photo, (160, 200)).clamp(0, 1), ms.Style.of(painting)
    for match in (ms.match(photo, style), None):
        fused = ms.fuse(ms.coarse_transfer(photo, style, match=match), photo)
        actual = ms.brushwork(fused, style, match=match, stroke_size=2.5)
        assert torch.equal(actual, paint(photo, style, by_meaning=match is not None))


@pytest.mark.parametrize("is_matched", [True, *mark_yardstick(False)])
def test_brushwork_preserves_colour_correction_after_fuse(photo, painting, disc, is_matched):
    match = ms.match(photo, painting) if is_matched else None
    fused, patch = ms.fuse(ms.coarse_transfer(photo, painting, match=match), photo), disc(512, 512, 130, (330, 200))
    corrected = fused.lerp(torch.tensor([0.8, 0.15, 0.3]).view(3, 1, 1), 0.7 * patch)
    painted, centre = ms.brushwork(corrected, painting, match=match, stroke_size=2), disc(512, 512, 100, (330, 200))
    torch.testing.assert_close(
        compute_mean_colour(painted, centre), compute_mean_colour(corrected, centre), atol=0.03, rtol=0
    )


@pytest.mark.parametrize("background", [1, *mark_yardstick(0)])
@pytest.mark.parametrize("style", [pytest.param("starry-night", marks=pytest.mark.yardstick), "night-cafe"])
def test_subject_on_uniform_background_has_no_halo_and_keeps_luminance(examples, disc, background, style):
    cat, inside = ms.read_picture(examples / "cat.jpg").image, disc(300, 451, 85, (140, 225))
    style_image = ms.read_picture(examples / f"{style}.jpg").image
    luma = compute_luma(ms.paint(cat * inside + background * (1 - inside), style_image))[0, 0]
    distance = torch.from_numpy(ndimage.distance_transform_edt(inside[0, 0] == 0))
    near, far = (luma[(distance >= low) & (distance <= high)].mean() for low, high in ((2, 8), (24, 48)))
    assert abs(near - far) < 0.05
    assert luma[distance == 0].mean() > 0.6 * compute_luma(style_image).mean()


@pytest.mark.parametrize("model", ["artistic", "photorealistic"])
def test_dark_style_darkens_white_background(photo, painting, disc, model):
    inside = disc(512, 512, 120)
    result = ms.paint(photo * inside + 1 - inside, 0.35 * painting, net=ms.load_transfer(model), brushwork=0)
    assert compute_mean_colour(result, 1 - disc(512, 512, 140)).mean() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("use_one_look", [False, True], ids=["alone", "one look"])
def test_subject_luminance_is_similar_on_white_and_black_backgrounds(examples, painting, disc, use_one_look):
    cat, inside = ms.read_picture(examples / "cat.jpg").image, disc(300, 451, 70, (140, 225))
    mean_lumas = []
    for background in (0, 1):
        content = cat * inside + background * (1 - inside)
        style = ms.one_look(0.5 * painting, [content, content.flip(3)]) if use_one_look else 0.5 * painting
        mean_lumas.append(compute_mean_colour(compute_luma(paint(content, style, brushwork=0)), inside))
    assert 0.8 < mean_lumas[1] / mean_lumas[0] < 1.25


def test_hole_in_subject_matches_uniform_background(photo, painting, disc):
    ring = disc(512, 512, 130) - disc(512, 512, 14)
    result = ms.paint(photo * ring + 1 - ring, 0.35 * painting, brushwork=0)
    hole, background = (compute_mean_colour(result, mask) for mask in (disc(512, 512, 9), 1 - disc(512, 512, 150)))
    torch.testing.assert_close(hole, background, atol=0.04, rtol=0)


def test_match_is_rejected_for_another_style(photo, painting):
    other_style = ms.blend([painting, painting.flip(1)])
    for stage in (ms.coarse_transfer, ms.brushwork):
        with pytest.raises(ms.MStyleError, match="made for another style"):
            stage(photo, other_style, match=ms.match(photo, painting))
        with pytest.raises(ms.MStyleError, match="Give what `match` returns"):
            stage(photo, other_style, match=photo)


def test_match_is_rejected_for_another_image_and_accepted_for_a_resized_one(photo, painting, examples):
    content = resize_bilinear(photo, (96, 96))
    match, other_image = ms.match(content, painting), ms.read_picture(examples / "great-wave.jpg", long_side=128).image
    for run_stage in (ms.coarse_transfer, partial(ms.brushwork, amount=0)):
        with pytest.raises(ms.MStyleError, match="made for another photo"):
            run_stage(resize_bilinear(other_image, (96, 96)), painting, match=match)
        with pytest.raises(ms.MStyleError, match="made for another style"):
            run_stage(content, other_image, match=match)
        assert run_stage(resize_bilinear(photo, (72, 72)) ** 0.7, painting.clone(), match=match).isfinite().all()


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("gains", [(1, 1, 1), (0.5, 0.38, 0.32)], ids=["pale", "dark"])
def test_skin_keeps_its_chromaticity_without_dino(photo, painting, disc, gains):
    content = photo[..., 20:220, 124:324] * torch.tensor(gains).view(3, 1, 1)
    cheeks = disc(200, 200, 9, (105, 76)) + disc(200, 200, 9, (107, 123))
    result = ms.paint(content, painting[:, [0, 2, 1]], quality="draft", dino=lambda device: None)
    actual, expected = compute_mean_colour(result, cheeks), compute_mean_colour(content, cheeks)
    torch.testing.assert_close(actual / actual.sum(), expected / expected.sum(), atol=0.04, rtol=0)
    assert 0.78 < actual.mean() / expected.mean() < 1.12


def test_one_look_styles_from_same_style_do_not_share_match(photo, painting):
    content, style = resize_bilinear(photo, (96, 96)), ms.Style.of(painting)
    paint(content, ms.one_look(style, [content, content.flip(1)]), brushwork=0)
    actual, expected = (
        paint(content, ms.one_look(base_style, [content]), brushwork=0) for base_style in (style, painting)
    )
    assert torch.equal(actual, expected)


def test_match_analyses_style_image_once(photo, painting, monkeypatch):
    from mstyle_core.stages.match import stage

    sizes, compute_patch_grid, style = [], stage.compute_patch_grid, ms.Style.of(painting)
    monkeypatch.setattr(
        stage, "compute_patch_grid", lambda size, count: sizes.append(size) or compute_patch_grid(size, count)
    )
    ms.match(torch.cat([photo, photo.flip(3)]), style)
    assert sorted(sizes) == sorted([photo.shape[2:], photo.shape[2:], painting.shape[2:]])


def test_match_picture_tints_corresponding_segments_alike():
    content, sky = create_two_colour_image((0.5, 0.65, 0.9), (0.45, 0.5, 0.2))
    style_image, field = create_two_colour_image((0.75, 0.65, 0.15), (0.15, 0.3, 0.7))
    left, right = ms.match_picture(content, style_image, ms.match(content, style_image)[0]).chunk(2, 3)
    source_chroma, matched_chroma, unmatched_chroma = (
        compute_mean_colour(side - compute_luma(side), resize_bilinear(mask, side.shape[2:]))
        for side, mask in ((left, sky), (right, 1 - field), (right, field))
    )
    assert (
        torch.cosine_similarity(source_chroma, matched_chroma, 0)
        > 0.8
        > 0
        > torch.cosine_similarity(source_chroma, unmatched_chroma, 0)
    )


def test_edge_aware_filters_snap_mask_to_edge_and_preserve_edge(disc):
    shape = disc(160, 160, 45)
    image, rough = (0.2 + 0.6 * shape).expand(1, 3, -1, -1), resize_bilinear(shape.roll(4, 3), (16, 16))
    assert (snap_mask_to_edges(rough, image) - shape).abs().mean() < (
        resize_bilinear(rough, (160, 160)) - shape
    ).abs().mean() / 4
    assert (apply_domain_transform(shape + torch.randn_like(shape), image, 40, 0.05) - shape).abs().mean() < 0.05


@given(fractions, fractions, st.floats(0.001, 1), st.floats(0.1, 4), st.integers(1, 90), st.integers(1, 90))
def test_box_crop_is_non_empty_and_matches_fade_window(x, y, side, factor, height, width):
    box, image = Box(x, y, side, side).scale_about_centre(factor), torch.zeros(1, 1, height, width)
    assert box.crop_image(image).numel() > 0
    assert box.compute_fade_window(image).shape == box.crop_image(image).shape[2:]
    assert Box(0.5, 0.5, 1, 1).convert_to_parent(box) == box
    assert Box(0.5, 0.5, 1, 1).compute_fade_window(image).min() == 1


def test_chroma_edge_remains_visible_with_greyscale_style(painting, disc):
    red, green = torch.tensor([[0.85, 0.3, 0.3], [0.25, 0.58, 0.43]]).view(2, 1, 3, 1, 1)
    content, grey = green.lerp(red, disc(256, 256, 80)), painting.mean(1, keepdim=True).expand_as(painting)
    result, inside, outside = ms.paint(content, grey, brushwork=0), disc(256, 256, 70), 1 - disc(256, 256, 90)
    edge = compute_mean_colour(result, disc(256, 256, 81) - disc(256, 256, 79)).mean()
    assert edge < 0.9 * min(compute_mean_colour(result, mask).mean() for mask in (inside, outside))


@pytest.mark.slow
def test_match_detects_head_of_small_animal(examples):
    scene = resize_bicubic(ms.read_picture(examples / "mont-saint-michel.jpg").image, (400, 600)).clamp(0, 1)
    scene[..., 260:380, 60:240] = resize_bicubic(ms.read_picture(examples / "cat.jpg").image, (120, 180)).clamp(0, 1)
    head_mask = resize_bilinear(ms.match(scene, scene[..., :32, :32])[0].scene.heads, (400, 600))
    assert head_mask[..., 300:350, 120:180].mean() > 0.5 > 0.02 > head_mask[..., 300:].mean()
