"""Decoding of interlaced, transparent and unusually tagged video. PyAV 17.1 and 19.0 must pass these too."""

import gc
import io
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms
from videos import RED, create_corner_pixels, read_pixels, write_video

import mstyle_core as ms
from mstyle_core.io.video.colour import convert_frame_to_tensor
from mstyle_core.io.video.graphs import apply_filters
from mstyle_core.io.video.reader import Reader
from mstyle_core.io.video.source import Source

pytestmark = pytest.mark.filterwarnings("error::mstyle_core.errors.MStyleWarning")
SIZE = 96, 128


def encode_frames(path, frames, codec="ffv1", pixel_format="gray", **codec_options):
    """Write H×W grayscale or H×W×4 RGBA arrays."""

    def configure_stream(stream):
        stream.codec_context.pix_fmt, stream.codec_context.options = pixel_format, codec_options

    def create_frame(index):
        return av.VideoFrame.from_ndarray(frames[index], "gray" if frames[index].ndim == 2 else "rgba")

    times = range(0, 40 * len(frames), 40)
    return write_video(path, times, frames[0].shape[:2], codec, create_frame=create_frame, prepare=configure_stream)


def decode_frames(path):
    """Return the N×H×W×3 levels that the pipeline receives."""
    source = Source(path)
    images = torch.cat([convert_frame_to_tensor(frame, source.colours) for frame in Reader(source)])
    return images.mul(255).round().movedim(1, 3).numpy().astype(int)


def transcode_video(path):
    ms.paint_video_file(
        path, output_path := path.with_name(f"{path.stem}-out.mp4"), torch.rand(1, 3, 96, 96), strength=0
    )
    return output_path


@pytest.fixture(scope="module")
def luma(examples):
    return np.asarray(Image.open(examples / "astronaut.jpg").convert("L").resize((224, 224)))


def crop_frame(luma, x, y=0):
    return luma[y : y + SIZE[0], x : x + SIZE[1]].copy()


def weave_fields(top_frame, bottom_frame):
    return np.where(np.arange(len(top_frame))[:, None] % 2, bottom_frame, top_frame)


@pytest.mark.parametrize(
    "field_offsets",
    [
        pytest.param([(0, 6), (12, 18), (24, 30)], id="top field first"),
        pytest.param([(6, 0), (18, 12), (30, 24)], id="bottom field first"),
        pytest.param([(0, 0), (8, 8), (8, 16), (16, 24), (24, 24)], id="telecine"),
    ],
)
def test_reader_deinterlaces_frames_flagged_as_progressive(tmp_path, luma, field_offsets):
    frames = [weave_fields(crop_frame(luma, top), crop_frame(luma, bottom)) for top, bottom in field_offsets]
    decoded = decode_frames(encode_frames(tmp_path / "in.mp4", frames, "libx264", "yuv420p", crf="18"))[..., 0]
    assert len(decoded) == len(frames)
    for actual, offsets in zip(decoded, field_offsets, strict=True):
        assert np.abs(actual - crop_frame(luma, min(offsets))).mean() < 5


def test_reader_deinterlaces_after_a_progressive_start(tmp_path, luma):
    offsets = [(0, 0), (0, 0), (0, 6), (12, 18), (24, 30)]
    frames = [weave_fields(crop_frame(luma, top), crop_frame(luma, bottom)) for top, bottom in offsets]
    decoded = decode_frames(encode_frames(tmp_path / "in.mkv", frames))[..., 0]
    assert np.array_equal(decoded[0], frames[0])
    assert np.abs(decoded[3] - crop_frame(luma, 12)).mean() < 5


@pytest.mark.parametrize("period", [2, 2.2, 3])
@pytest.mark.parametrize("velocity", [(0, 0), (6, 0), (0, 1), (5, 4)])
def test_reader_preserves_progressive_horizontal_stripes(tmp_path, luma, period, velocity):
    striped = luma.copy()
    striped[20:70, 40:100] = 127 + 120 * np.cos(2 * np.pi * np.arange(50) / period)[:, None]
    frames = [crop_frame(striped, velocity[0] * index, velocity[1] * index) for index in range(3)]
    assert np.array_equal(decode_frames(encode_frames(tmp_path / "in.mkv", frames))[..., 0], frames)


def create_cutout(seed):
    """Return transparent noise around a red square whose lower half is semitransparent."""
    pixels = np.random.default_rng(seed).integers(0, 256, (48, 64, 4), np.uint8)
    pixels[..., 3] = 0
    pixels[16:32, 16:32], pixels[32:, 16:32] = (*RED, 255), (*RED, 128)
    return pixels


@pytest.mark.parametrize(
    ("suffix", "codec", "pixel_format"),
    [
        (".mov", "prores_ks", "yuva444p10le"),
        (".mov", "png", "rgba"),
        (".mov", "png", "rgba64be"),
        (".mov", "qtrle", "argb"),
        (".webm", "libvpx-vp9", "yuva420p"),
        (".avi", "png", "rgba"),
    ],
)
def test_transparent_video_is_composited_over_black(tmp_path, suffix, codec, pixel_format):
    options = {"lossless": "1"} if suffix == ".webm" else {}
    path = encode_frames(tmp_path / f"in{suffix}", [create_cutout(0)] * 2, codec, pixel_format, **options)
    decoded = decode_frames(path)
    assert not decoded[:, create_cutout(0)[..., 3] == 0].any()
    assert decoded[0, 24, 24] == pytest.approx(RED, abs=3)
    assert decoded[0, 40, 24] == pytest.approx(np.array(RED) / 2, abs=3)
    assert read_pixels(transcode_video(path))[:, :, 40:].max() <= 2


def test_compositing_is_exact_for_scattered_transparent_pixels(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (3, 48, 62, 4), np.uint8)
    frames[..., 3] = 255 * (frames[..., 3] > 128)
    frames[1, :24] = frames[0, :24]  # qtrle copies unchanged rows from its reference frame
    decoded = decode_frames(encode_frames(tmp_path / "in.mov", frames, "qtrle", "argb"))
    assert np.array_equal(decoded, frames[..., :3] * (frames[..., 3:] > 0))


def test_hidden_chroma_does_not_bleed_into_visible_pixels(tmp_path):
    def write_cutout(hidden_level):
        frame = av.VideoFrame(64, 48, "yuva420p")
        for plane, level in zip(frame.planes, (120, 90, 200, 255), strict=True):
            samples = np.full((plane.height, plane.line_size), 0 if level == 255 else hidden_level, np.uint8)
            samples[:, : plane.width // 2] = level
            plane.update(samples)

        def configure_stream(stream):
            stream.codec_context.pix_fmt = "yuva420p"

        path = tmp_path / f"{hidden_level}.mkv"
        return write_video(path, [0], codec="ffv1", create_frame=lambda index: frame, prepare=configure_stream)

    assert np.array_equal(decode_frames(write_cutout(20)), decode_frames(write_cutout(230)))


@pytest.mark.parametrize("suffix", [".gif", ".png"])
def test_transparent_palette_entry_is_composited_over_black(tmp_path, suffix):
    image = Image.fromarray(np.tri(48, 64, dtype=np.uint8))
    image.putpalette([0, 255, 0, *RED])
    image.save(path := tmp_path / f"in{suffix}", transparency=0)
    assert np.array_equal(decode_frames(path)[0], np.tri(48, 64)[..., None] * RED)


def test_unused_fourth_byte_in_avi_is_not_alpha(tmp_path):
    pixels = np.dstack([create_corner_pixels((48, 64)), np.zeros((48, 64), np.uint8)])
    path = encode_frames(tmp_path / "in.avi", [pixels], "rawvideo", "bgra")
    assert np.array_equal(decode_frames(path)[0], pixels[..., :3])


def write_image_sequence(path, codec, image_format, **save_options):
    """Mux still images as they are, with their ICC profile or EXIF."""
    Image.fromarray(create_corner_pixels((48, 64))).save(buffer := io.BytesIO(), image_format, **save_options)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 10, width=64, height=48, pix_fmt="rgb24" if codec == "png" else "yuvj420p")
        for index in range(3):
            packet = av.Packet(buffer.getvalue())
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 10), True
            packet.pts, packet.dts, packet.duration = index, index, 1
            file.mux(packet)
    return path


def test_frames_with_an_icc_profile_are_decoded(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    output_path = transcode_video(write_image_sequence(tmp_path / "in.mov", "png", "PNG", icc_profile=profile))
    gc.collect()  # a double free shows only when the frames are collected
    assert np.abs(read_pixels(output_path) - create_corner_pixels((48, 64))).mean() < 4


def test_frames_with_exif_are_decoded_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "Camera"
    output_path = transcode_video(write_image_sequence(tmp_path / "in.avi", "mjpeg", "JPEG", exif=exif))
    assert np.abs(read_pixels(output_path) - np.rot90(create_corner_pixels((48, 64)), -1)).mean() < 4


def test_latin1_tags_are_converted_to_utf8(tmp_path):
    def set_titles(*streams):
        for stream in streams:
            stream.metadata["title"] = "caf#"

    path = write_video(tmp_path / "in.mkv", sounds=[("aac", "mono")], prepare=set_titles)
    path.write_bytes(path.read_bytes().replace(b"caf#", "café".encode("latin-1")))
    ms.paint_video_file(path, tmp_path / "out.mkv", torch.rand(1, 3, 96, 96), strength=0)
    with av.open(str(tmp_path / "out.mkv")) as file:
        assert file.streams.audio[0].metadata["title"] == "café"


def test_flagged_interlacing_is_removed_from_transparent_video(tmp_path, luma):
    woven = weave_fields(crop_frame(luma, 0), crop_frame(luma, 6))
    frame = av.VideoFrame.from_ndarray(np.dstack([woven] * 3 + [np.full_like(woven, 255)]), "rgba")
    (frame,) = apply_filters(iter([frame]), [("format", "yuva444p"), ("setfield", "tff")], Fraction(1, 1000))

    def configure_stream(stream):
        stream.codec_context.pix_fmt, stream.codec_context.options = "yuva444p", {"level": "3"}

    path = write_video(tmp_path / "in.mkv", [0], SIZE, "ffv1", create_frame=lambda _: frame, prepare=configure_stream)
    assert np.abs(decode_frames(path)[0, ..., 0] - crop_frame(luma, 0)).mean() < 5
