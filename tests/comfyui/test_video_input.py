"""Paint Video on the in-memory output of ComfyUI's Create Video."""

import importlib
from fractions import Fraction

import pytest
import torch
from videos import RED, measure_audio, read_duration, read_frames, read_pixels


@pytest.fixture
def create_video(pack):
    from comfy_api.latest import InputImpl, Types

    def create_from_components(size, frame_count, frame_rate=Fraction(10), colour=RED, audio_channel_count=0):
        images = (torch.tensor(colour) / 255).expand(frame_count, *size, -1)
        waveform = (torch.arange(3 * 44100) / 9).sin().expand(1, audio_channel_count, -1) / 2
        audio = {"waveform": waveform, "sample_rate": 44100} if audio_channel_count else None
        return InputImpl.VideoFromComponents(Types.VideoComponents(images, frame_rate, audio))

    return create_from_components


def paint_clip(pack, video):
    output = pack.PaintVideoFile.execute(video, torch.rand(1, 96, 96, 3), model="artistic", mode="auto", strength=0)
    return output[0].get_stream_source()


@pytest.mark.parametrize(("frame_rate", "channel_count"), [(Fraction(10), 1), (Fraction(29.97), 2)])
def test_odd_sized_clip_keeps_its_frames_timing_and_audio(pack, create_video, frame_rate, channel_count):
    path = paint_clip(pack, create_video((47, 63), 15, frame_rate, audio_channel_count=channel_count))
    assert read_pixels(path).shape == (15, 46, 62, 3)
    assert [frame.time for frame in read_frames(path)] == pytest.approx([i / frame_rate for i in range(15)], abs=1e-3)
    assert read_duration(path) == pytest.approx(float(15 / frame_rate), abs=0.03)
    assert measure_audio(path) == pytest.approx((float(15 / frame_rate), 0.35), abs=0.05)


@pytest.mark.parametrize(("size", "colour", "expected"), [((720, 1280), RED, RED), ((48, 64), (*RED, 0), (0, 0, 0))])
def test_hd_and_transparent_clips_keep_expected_colour(pack, create_video, size, colour, expected):
    assert read_pixels(paint_clip(pack, create_video(size, 1, colour=colour)))[0, 9, 9] == pytest.approx(
        expected, abs=3
    )


def test_equal_clips_produce_identical_files(pack, create_video):
    import_video = importlib.import_module(f"{pack.__name__}.host.videos").import_video
    with (
        import_video(create_video((47, 63), 3, audio_channel_count=2)) as first_path,
        import_video(create_video((47, 63), 3, audio_channel_count=2)) as second_path,
    ):
        assert first_path.read_bytes() == second_path.read_bytes()


def test_clip_without_frames_raises_an_input_error(pack, create_video):
    with pytest.raises(Exception, match="at least one RGB or RGBA image"):
        paint_clip(pack, create_video((48, 64), 0))
