import gc
import runpy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from cases import mark_yardstick

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic

FAST_SETTINGS = {"stroke_size": 2.5, "quality": "draft"}
SIZE = (144, 200)


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(painting)


@pytest.fixture(scope="module")
def scenes(examples):
    names = ("coffee", "rocket")
    return [resize_bicubic(ms.read_picture(examples / f"{name}.jpg").image, SIZE).clamp(0, 1) for name in names]


@pytest.fixture(scope="module")
def create_clip(examples, photo):
    return partial(runpy.run_path(str(examples.parent / "benchmarks" / "clips.py"))["create_clip"], photo)


@pytest.fixture
def paint_video(style):
    return lambda frames, **settings: torch.cat([*ms.paint_video(frames, style, **FAST_SETTINGS | settings)])


@pytest.fixture
def paint_stills(style):
    return lambda frames, **settings: ms.paint(frames, style, **FAST_SETTINGS | settings)


def create_pan(scene, frame_count, step=1):
    return torch.cat(
        [scene[..., step * index :][..., : scene.shape[3] - step * frame_count] for index in range(frame_count)]
    )


def compute_mean_error(a, b):
    return (a - b).abs().mean()


@pytest.mark.parametrize("motion", ["rotation", "occlusion", *mark_yardstick("pan", "zoom")])
def test_paint_video_moves_strokes_with_scene(create_clip, paint_video, paint_stills, motion):
    clip = create_clip(motion, 8, SIZE)
    assert clip.compute_warping_error(paint_video(clip.frames)) < 0.28 * clip.compute_warping_error(
        paint_stills(clip.frames[:2])
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    # The face leaves the frame. With a match, an oil still then changes at once, and a video by design only slowly.
    [dict(medium="pattern"), dict(medium="oil", by_meaning=False)],
    ids=["pattern", "oil"],
)
def test_video_frames_match_gram_loss_of_stills(create_clip, paint_video, paint_stills, style, settings):
    frames = create_clip("pan", 49, (240, 340)).frames[::2]  # a third of the last frame is outside the first
    video, stills = paint_video(frames, **settings)[[18, 24]], paint_stills(frames[[18, 24]], **settings)
    for columns in (slice(None), slice(-100, None)):
        for actual, expected in zip(
            *(ms.score(x[..., columns], x[..., columns], style) for x in (video, stills)), strict=True
        ):
            assert actual.gram_loss < 1.3 * expected.gram_loss


@pytest.mark.slow
@pytest.mark.usefixtures("few_steps", "read_once")
def test_paint_video_preserves_skin_colour_and_blink_between_key_frames(photo, paint_video, paint_stills):
    frames = create_pan(photo[..., :256, 96:368], 4, 4)
    frames[2, :, 92:108, 85:155] = frames[2, :, 118, 102, None, None]  # skin over the eyes
    video, cheeks = paint_video(frames), (..., slice(112, 135), slice(95, 140))
    uncorrected, natural, source_colour = (
        x[cheeks].mean((0, 2, 3)) for x in (paint_stills(frames[:1], natural_skin=0), video[1:], frames[1:])
    )
    assert compute_mean_error(natural, source_colour) < min(0.1, compute_mean_error(uncorrected, source_colour) / 2)
    eyes = [video[index, :, 96:104, 101 - 4 * index : 159 - 4 * index].mean(0).quantile(0.05) for index in (1, 2, 3)]
    assert eyes[1] > max(eyes[0], eyes[2]) + 0.15


@pytest.mark.usefixtures("few_levels")
def test_paint_video_repeats_identical_frames_and_resets_at_cut(scenes, paint_video, paint_stills):
    a, b = scenes
    frames = paint_video([a, a, a.roll(2, 3), a.roll(2, 3), b, b])
    assert all(torch.equal(*pair) for pair in frames.split(2))
    assert max(compute_mean_error(frames[0], paint_stills(a)), compute_mean_error(frames[4], paint_stills(b))) < 1 / 255


@pytest.mark.parametrize("mask_name", ["subject", "protect", "keep", "alpha"])
@pytest.mark.usefixtures("few_levels")
def test_video_masks_have_same_effect_as_in_stills(scenes, paint_video, paint_stills, disc, mask_name, cpu_results):
    frames, masks = create_pan(scenes[0], 3, 2), create_pan(disc(*SIZE, 50), 3, 2)
    if "unmasked" not in cpu_results:
        cpu_results["unmasked"] = paint_video(frames)
    video, stills = (paint(frames, **{mask_name: masks}) for paint in (paint_video, paint_stills))
    unmasked = cpu_results["unmasked"]
    assert compute_mean_error(video[0], stills[0]) < 1 / 255 < compute_mean_error(unmasked[0], stills[0])
    assert all(
        compute_mean_error(video[index], stills[index]) < compute_mean_error(unmasked[index], stills[index])
        for index in (1, 2)
    )


def test_paint_video_rejects_too_few_masks(scenes, paint_video, disc):
    with pytest.raises(ms.MStyleError, match="has 2 frames, and the video more"):
        paint_video(create_pan(scenes[0], 3), brushwork=0, protect=create_pan(disc(*SIZE, 50), 2))


@pytest.mark.usefixtures("few_levels")
def test_bright_object_does_not_recolour_other_regions(scenes, paint_video, paint_stills):
    frames = scenes[1].repeat(6, 1, 1, 1)
    for index, frame in enumerate(frames):
        frame[:, 20:120, : 12 * index] = 1
    video_drift, still_drift = (
        compute_mean_error(x[0, ..., 130:], x[-1, ..., 130:])
        for x in (paint_video(frames), paint_stills(frames[[0, -1]]))
    )
    assert video_drift < min(1.5 / 255, still_drift / 10)


def test_video_colours_adapt_during_long_pan(photo, paint_video, paint_stills):
    frames = create_pan(resize_bicubic(photo, (140, 400)).clamp(0, 1), 50, 5)
    assert compute_mean_error(paint_video(frames, brushwork=0)[-1], paint_stills(frames[-1:], brushwork=0)) < 0.05


@pytest.mark.parametrize("colour", [0, 1])
def test_paint_video_preserves_fade_to_black_or_white(scenes, paint_video, paint_stills, colour):
    gains = torch.tensor([*range(11), 10, 10, *range(10, -1, -1)]).view(-1, 1, 1, 1) / 10
    frames = (255 * (gains * create_pan(scenes[0], len(gains)) + (1 - gains) * colour)).round() / 255
    video = paint_video(frames, brushwork=0)
    deviations = (video - colour).abs().mean((1, 2, 3))
    assert (deviations / deviations[11] - gains.flatten()).abs().max() < 0.17
    assert compute_mean_error(video[11], paint_stills(frames[11:12], brushwork=0)) < 0.05


@pytest.mark.parametrize("bars", [(40, 40, 0, 0), (0, 0, 21, 22), (10, 10, 20, 20)])
def test_black_bars_stay_black_and_do_not_affect_colours(scenes, paint_video, bars):
    frames = create_pan(scenes[1], 3)
    assert (
        compute_mean_error(paint_video(F.pad(frames, bars), brushwork=0), F.pad(paint_video(frames, brushwork=0), bars))
        < 1e-6
    )


def test_paint_video_preserves_subtitles_in_bar_and_paints_full_frame_after_cut(scenes, paint_video):
    letterboxed = F.pad(create_pan(scenes[1], 2)[:, :, 20:-20], (0, 0, 20, 20))
    letterboxed[1, :, -14:-6, 60:140:2] = 1
    video = paint_video([letterboxed, scenes[0][..., :198]], brushwork=0, natural_skin=0)  # the table has a skin tone
    assert torch.equal(video[:2, :, -20:], letterboxed[:, :, -20:])
    assert compute_mean_error(video[2, :, -20:], scenes[0][0, :, -20:, :198]) > 0.1


def test_black_background_is_not_detected_as_bar(scenes, paint_video, paint_stills, disc):
    moon = scenes[0] * disc(*SIZE, 50)
    assert compute_mean_error(paint_video(moon, brushwork=0), paint_stills(moon, brushwork=0)) < 1e-6


def test_bars_stay_black_in_fade_from_black(scenes, paint_video):
    frames = F.pad(create_pan(scenes[0], 6) * torch.arange(6).view(-1, 1, 1, 1) / 20, (30, 30))
    assert paint_video(frames, brushwork=0)[..., :30].max() == 0


def test_memory_use_is_independent_of_frame_count(scenes, style):
    def count_tensor_bytes():
        gc.collect()
        return sum(x.nbytes for x in gc.get_objects() if type(x) is torch.Tensor)

    frames = (scenes[0].roll(index, 3)[..., :64, :96] for index in range(49))
    byte_counts = [
        count_tensor_bytes() for index, _ in enumerate(ms.paint_video(frames, style, brushwork=0)) if index in (18, 42)
    ]
    assert byte_counts[1] - byte_counts[0] < 4 * 3 * 64 * 96 * 3
