"""Writing in-memory frames to a lossless intermediate file, which may have odd dimensions."""

import math
from fractions import Fraction
from pathlib import Path

import av
from torch import Tensor

from ...errors import InputError
from .clock import read_timestamp

MAX_RATE_DENOMINATOR = 1001  # as in the NTSC frame rates


def write_lossless_video(
    path: Path, images: Tensor, frame_rate: Fraction | float, audio: tuple[Tensor, int] | None = None
) -> None:
    """Write B×H×W×3 or B×H×W×4 `images` in [0, 1]. Equal arguments give equal bytes, so that a job can resume.

    `audio` is a channels×samples waveform and its sample rate. It is truncated to the duration of `images`.
    """
    if images.ndim != 4 or images.shape[3] not in (3, 4) or not images.numel():
        raise InputError(
            f"The video's images have shape {tuple(images.shape)}. Connect at least one RGB or RGBA image."
        )
    rate = Fraction(frame_rate).limit_denominator(MAX_RATE_DENOMINATOR)
    frame_count, height, width, channel_count = images.shape
    array_format, stream_format = ("rgb24", "bgr0") if channel_count == 3 else ("rgba", "bgra")
    with av.open(str(path.absolute()), "w", "nut", options={"fflags": "+bitexact"}) as file:
        video_stream = file.add_stream("ffv1", rate, width=width, height=height, pix_fmt=stream_format)
        audio_packets = []
        if audio is not None and audio[0].numel():
            waveform, sample_rate = audio
            audio_packets = _encode_audio(file, waveform[:, : math.ceil(frame_count / rate * sample_rate)], sample_rate)
        for index, image in enumerate(images):
            pixels = image.detach().float().clamp(0, 1).mul(255).round_().byte().contiguous().cpu().numpy()
            frame = av.VideoFrame.from_ndarray(pixels, array_format)
            frame.pts, frame.time_base = index, 1 / rate
            file.mux(video_stream.encode(frame))
            while audio_packets and read_timestamp(audio_packets[0]) <= index / rate:
                file.mux(audio_packets.pop(0))
        file.mux([*video_stream.encode(None), *audio_packets])


def _encode_audio(file: av.container.OutputContainer, waveform: Tensor, sample_rate: int) -> list[av.Packet]:
    """Add a PCM stream to `file`, and return its packets of one second each."""
    layout = f"{len(waveform)}c"  # FFmpeg's default layout for this channel count
    stream = file.add_stream("pcm_f32le", sample_rate, layout=layout)
    packets = []
    for index, chunk in enumerate(waveform.detach().float().cpu().split(sample_rate, 1)):
        frame = av.AudioFrame.from_ndarray(chunk.contiguous().numpy(), "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = sample_rate, index * sample_rate, Fraction(1, sample_rate)
        packets += stream.encode(frame)
    return packets + stream.encode(None)
