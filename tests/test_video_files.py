"""Video files typical of phones, browsers and cameras. Most tests use strength 0, which only transcodes."""

from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from videos import RED, create_corner_pixels, measure_audio, read_duration, read_frames, read_pixels, write_video

import mstyle_core as ms
from mstyle_core.io.video.colour import convert_frame_to_tensor, convert_tensor_to_frame
from mstyle_core.io.video.hdr import HLG, PQ, Colours
from mstyle_core.ops.resizing import resize_bicubic

pytestmark = pytest.mark.filterwarnings("error::mstyle_core.errors.MStyleWarning")
AAC, MP2 = [("aac", "mono")], [("mp2", "mono")]


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(resize_bicubic(painting, (96, 128)).clamp(0, 1))


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def transcode(style):
    def transcode_file(source, output_path="out.mp4", **options):
        ms.paint_video_file(source, output_path, style, **{"strength": 0, "overwrite": True} | options)
        return output_path

    return transcode_file


@pytest.mark.parametrize(
    ("source", "size", "codec", "audio_format", "output_path"),
    [
        ("клип 1.MP4", (48, 64), "libx264", ("aac", "4.0"), "out.mp4"),
        ("in.mov", (48, 64), "mpeg4", ("pcm_s16le", "mono"), "out.MOV"),
        ("in.webm", (47, 63), "libvpx", ("libopus", "stereo"), "out.mkv"),
        ("in.mkv", (48, 64), "libx264", ("aac", "mono"), "out.webm"),
    ],
)
@pytest.mark.parametrize("strength", [0, 0.01])
def test_output_preserves_variable_timestamps_audio_size_and_colours(
    transcode, source, size, codec, audio_format, output_path, strength
):
    times = [0, 33, 70, 400, 420, 1500, 1540, 1600]
    frames = read_frames(
        transcode(write_video(source, times, size, codec, [audio_format]), output_path, strength=strength, brushwork=0)
    )
    assert (frames[0].height, frames[0].width, frames[0].format.name) == (size[0] // 2 * 2, size[1] // 2 * 2, "yuv420p")
    assert [1000 * (frame.time - frames[0].time) for frame in frames] == pytest.approx(times, abs=1)
    assert read_pixels(output_path)[5, 10, 10] == pytest.approx(RED, abs=6)
    assert measure_audio(output_path) == pytest.approx((1.6, 0.35), abs=0.06)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_rotation_and_mirroring_are_applied(transcode, rotation, is_mirrored):
    source = write_video("in.mp4", [0], prepare=lambda video: video.set_display_rotation(rotation, hflip=is_mirrored))
    expected = np.rot90(create_corner_pixels((48, 64)), rotation // 90)[:, :: -1 if is_mirrored else 1]
    assert np.abs(read_pixels(transcode(source))[0] - expected).mean() < 4


def test_non_square_pixels_are_resampled(transcode):
    def set_aspect_ratio(video):
        video.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read_pixels(transcode(write_video("in.mp4", [0], prepare=set_aspect_ratio))).shape == (1, 48, 96, 3)


def create_uniform_frame_factory(size, colour, pixel_format="yuv420p", **conversion):
    pixels = np.full((*size, 3), 65535 * np.array(colour)).astype(np.uint16)
    return lambda index: av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(format=pixel_format, **conversion)


@pytest.mark.parametrize(("size", "matrix"), [((720, 1280), "ITU709"), ((576, 720), "ITU601")])
def test_untagged_video_uses_default_colour_matrix_for_its_size(transcode, size, matrix):
    source = write_video(
        "in.mp4", [0], size, create_frame=create_uniform_frame_factory(size, np.array(RED) / 255, dst_colorspace=matrix)
    )
    assert read_frames(source)[0].colorspace == 2
    assert read_pixels(transcode(source))[0, 9, 9] == pytest.approx(RED, abs=3)


@pytest.mark.parametrize("transfer", [HLG, PQ])
@pytest.mark.parametrize(
    ("hlg", "pq", "expected"),
    [
        ((0.38,) * 3, (0.38,) * 3, (0.425,) * 3),  # the grey card of ITU-R BT.2408, at 26 nits
        ((0.75,) * 3, (0.58,) * 3, (0.91,) * 3),  # and its white, at 203
        ((1,) * 3, (0.752,) * 3, (0.98,) * 3),
        ((0.541, 0.383, 0.222), (0.461, 0.383, 0.275), (0.7, 0.4, 0.2)),  # as zimg encodes it
    ],
)
def test_hdr_is_tone_mapped(transcode, transfer, hlg, pq, expected):
    def set_colour_tags(video):
        context = video.codec_context
        context.pix_fmt, context.color_trc, context.color_primaries, context.colorspace = "yuv420p10le", transfer, 9, 1

    create_frame = create_uniform_frame_factory(
        (48, 64), hlg if transfer == HLG else pq, "yuv420p10le", dst_colorspace="ITU709"
    )
    output_path = transcode(
        write_video("in.mkv", [0], codec="ffv1", create_frame=create_frame, prepare=set_colour_tags)
    )
    assert read_pixels(output_path)[0, 9, 9] / 255 == pytest.approx(expected, abs=0.03)
    with av.open(output_path) as file:
        assert (file.streams[0].codec_context.color_trc, file.streams[0].codec_context.color_primaries) == (1, 1)


def test_repeated_transcoding_does_not_shift_colours(transcode, examples, photo):
    names, image = [transcode(examples / "coffee-pan.mp4", "0.mp4", duration=0.2)], photo
    for index in range(5):
        names.append(transcode(names[-1], f"{index + 1}.mp4"))
        image = convert_frame_to_tensor(convert_tensor_to_frame(image), Colours(1, 1))
    assert np.abs((read_pixels(names[-1]) - read_pixels(names[0])).mean((0, 1, 2))).max() < 0.5
    assert 255 * (image - photo).mean((0, 2, 3)).abs().max() < 0.5


def test_start_timestamp_is_shifted_to_0(transcode):
    output_path = transcode(write_video("in.ts", range(36_000_000, 36_001_000, 40), codec="mpeg2video", sounds=MP2))
    assert (
        read_frames(output_path)[0].time,
        read_duration(output_path),
        measure_audio(output_path)[0],
    ) == pytest.approx((0, 1, 0.96), abs=0.03)


def test_duration_of_last_frame_is_preserved(transcode):
    first, *others = (
        av.VideoFrame.from_ndarray(create_corner_pixels((48, 64)) // n, "rgb24").to_image() for n in (1, 2, 3)
    )
    first.save("in.gif", save_all=True, append_images=others, duration=[100, 100, 3000])
    assert read_duration(transcode("in.gif")) == pytest.approx(3.2, abs=0.01)


@pytest.mark.parametrize("output_path", ["out.mp4", "out.mkv", "out.webm"])
def test_audio_languages_and_default_track_are_preserved(transcode, output_path):
    def set_track_metadata(video, english, german):
        english.metadata["language"], german.metadata["language"] = "eng", "deu"
        german.disposition = av.stream.Disposition.default.value

    with av.open(transcode(write_video("in.mkv", sounds=AAC * 2, prepare=set_track_metadata), output_path)) as file:
        tracks = [
            (stream.language, av.stream.Disposition.default in stream.disposition) for stream in file.streams.audio
        ]
    assert tracks == [("eng", False), ("deu", True)]


def create_noise_frame(index):
    return av.VideoFrame.from_ndarray(np.random.default_rng(index).integers(0, 255, (48, 64, 3), np.uint8), "rgb24")


@pytest.mark.parametrize(("name", "options"), [("in.mp4", {"movflags": "faststart"}), ("in.mkv", {})])
def test_truncated_file_is_painted_up_to_truncation(transcode, tmp_path, name, options):
    data = write_video(
        tmp_path / name, range(0, 4000, 40), sounds=AAC, create_frame=create_noise_frame, **options
    ).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.warns(ms.MStyleWarning, match=r"an early end at [12]\.\d s"):
        assert read_duration(transcode(name)) == pytest.approx(2, abs=0.4)


def test_audio_stays_synchronised_after_packet_loss(transcode, tmp_path):
    source = write_video(
        tmp_path / "in.ts", range(0, 4000, 40), codec="mpeg2video", sounds=MP2, create_frame=create_noise_frame
    )
    packets = np.frombuffer(source.read_bytes(), np.uint8).reshape(-1, 188)
    source.write_bytes(np.delete(packets, slice(len(packets) // 2, len(packets) * 2 // 3), 0).tobytes())
    with pytest.warns(ms.MStyleWarning, match="damaged"):
        assert (read_duration(transcode(source)), *measure_audio("out.mp4")) == pytest.approx((4, 4, 0.35), abs=0.1)


@pytest.mark.parametrize(
    ("name", "size", "layout", "message"),
    [("in.mpg", (48, 64), "mono", "timing at 1.0 s"), ("in.ts", (64, 32), "stereo", "changes its format")],
)
def test_concatenated_recordings_are_output_consecutively(transcode, tmp_path, name, size, layout, message):
    source, times = tmp_path / name, range(0, 1000, 40)
    first = write_video(source, times, (48, 64), "mpeg2video", MP2).read_bytes()
    source.write_bytes(first + write_video(source, times, size, "mpeg2video", [("mp2", layout)]).read_bytes())
    with pytest.warns(ms.MStyleWarning, match=message):
        assert (read_duration(transcode(source)), measure_audio("out.mp4")[0]) == pytest.approx((2, 2), abs=0.1)
    assert read_pixels("out.mp4").shape == pytest.approx((50, 48, 64, 3), abs=1)


def test_timestamp_jump_of_hours_does_not_exceed_length_limit(transcode, tmp_path):
    source, starts = tmp_path / "in.ts", (0, 36_000_000)
    recordings = [
        write_video(source, range(start, start + 400, 40), codec="mpeg2video").read_bytes() for start in starts
    ]
    source.write_bytes(b"".join(recordings))
    with pytest.warns(ms.MStyleWarning, match="break in its timing"):
        assert read_duration(transcode(source)) == pytest.approx(0.8, abs=0.05)


def test_long_frame_duration_is_preserved_and_corrupt_timestamp_is_corrected(transcode, tmp_path):
    source = write_video(tmp_path / "in.flv", [0, 100, 200, 30_000, 30_100], codec="flv")
    assert read_duration(transcode(source)) == pytest.approx(30.15, abs=0.1)
    source.write_bytes(source.read_bytes().replace((100).to_bytes(3, "big") + bytes(4), b"\x80" + bytes(6)))
    with pytest.warns(ms.MStyleWarning, match="break in its timing"):
        assert read_duration(transcode(source)) == pytest.approx(30, abs=0.3)


def test_start_and_duration_select_time_range(transcode):
    def create_indexed_frame(index):
        return create_uniform_frame_factory((48, 64), [index / 10] * 3)(0)

    output_path = transcode(
        write_video("in.mp4", sounds=AAC, create_frame=create_indexed_frame), start=0.3, duration=0.4
    )
    assert read_pixels(output_path)[:, 0, 0, 0] / 25.5 == pytest.approx([3, 4, 5, 6], abs=0.2)
    assert (read_duration(output_path), measure_audio(output_path)[0]) == pytest.approx((0.4, 0.4), abs=0.05)


@pytest.mark.usefixtures("few_steps")
def test_resumed_job_writes_identical_file(transcode, photo, tmp_path):
    def create_frame(index):
        return convert_tensor_to_frame(photo[..., ::4, index::4][..., 20:68, :64] * min(1, (26 - index) / 20))

    def create_interrupter(call_count):
        def record_frame(total):
            totals.append(total)
            if len(totals) == call_count:
                raise KeyboardInterrupt

        return record_frame

    source, totals = write_video("in.mp4", range(0, 800, 40), sounds=AAC, create_frame=create_frame), []
    job = dict(strength=1, stroke_size=4, quality="draft")
    transcode(source, "whole.mp4", **job)
    for seed, call_count in ((0, 5), (1, 6)):  # a job with another seed must not reuse the first checkpoint
        with pytest.raises(KeyboardInterrupt):
            transcode(source, **job, seed=seed, on_frame=create_interrupter(call_count))
    with (
        pytest.warns(ms.MStyleWarning, match="checkpoints of other stopped video jobs"),
        pytest.warns(ms.MStyleWarning, match="goes on from frame 14"),
    ):
        transcode(source, **job, on_frame=create_interrupter(None))
    assert totals == [20] * 6 + [7] * 7
    assert (tmp_path / "out.mp4").read_bytes() == (tmp_path / "whole.mp4").read_bytes()
    (other_checkpoint,) = tmp_path.glob("*.unfinished")  # of the job with seed 1
    assert {path.name for path in tmp_path.iterdir()} == {"in.mp4", "out.mp4", "whole.mp4", other_checkpoint.name}


def test_concurrent_identical_job_is_rejected(transcode):
    source = write_video("in.mp4", [0])
    with pytest.raises(ms.MStyleError, match="Another run is painting"):
        transcode(source, on_frame=lambda total: transcode(source))


def test_invalid_jobs_are_rejected_and_leave_no_files(tmp_path, style, monkeypatch):
    source = write_video(tmp_path / "in.mp4")
    (tmp_path / "text.mp4").write_text("no video")
    for name, output_path, options, message in [
        ("in.mp4", "in.mp4", {}, "is an input"),
        ("in.mp4", "text.mp4", {}, "exists"),
        ("in.mp4", "out.gif", {}, "video's extension"),
        ("text.mp4", "out.mp4", {}, "cannot be read as a video"),
        ("in.mp4", "out.mp4", {"start": 5}, "ends before 5 s"),
        ("in.mp4", "out.mp4", {"duration": -1}, "0 or more"),
        ("in.mp4", "out.mp4", {"protect": torch.ones(3)}, "protect mask has shape"),
    ]:
        with pytest.raises(ms.MStyleError, match=message):
            ms.paint_video_file(name, output_path, style, **options)
    monkeypatch.setattr("mstyle_core.ops.checks.MAX_FRAMES", 9)
    with pytest.raises(ms.MStyleError, match="the limit is 9"):
        ms.paint_video_file("in.mp4", "out.mp4", style)
    assert set(tmp_path.iterdir()) == {source, tmp_path / "text.mp4"}
