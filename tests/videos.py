"""Writing of small test videos, and decoding of their frames, duration and audio."""

from fractions import Fraction

import av
import numpy as np

RED = 200, 30, 60


def create_corner_pixels(size):
    """Return H×W×3 uint8 grey pixels whose top left quadrant is RED."""
    pixels = np.full((*size, 3), 90, np.uint8)
    pixels[: size[0] // 2, : size[1] // 2] = RED
    return pixels


def write_video(path, times=range(0, 1000, 100), size=(48, 64), codec="libx264", sounds=(), **options):
    """Write a video and return `path`. `times` are in milliseconds, and `sounds` holds (codec, layout) pairs.

    `options` may hold `create_frame(index)` and `prepare(*streams)`. All other options go to the container.
    """
    create_frame = options.pop(
        "create_frame", lambda index: av.VideoFrame.from_ndarray(create_corner_pixels(size), "rgb24")
    )
    prepare = options.pop("prepare", lambda *streams: None)
    with av.open(str(path), "w", options=options) as file:
        video = file.add_stream(codec, 25, height=size[0], width=size[1])
        if codec != "mpeg2video":
            video.codec_context.time_base = Fraction(1, 1000)
        tracks = [file.add_stream(name, 48000, layout=layout) for name, layout in sounds]
        prepare(video, *tracks)
        packets = []
        for index, time in enumerate(times):
            frame = create_frame(index)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            packets += video.encode(frame)
        packets += video.encode(None)
        for track, (_, layout) in zip(tracks, sounds, strict=True):
            tone = np.sin(np.arange(48 * (times[-1] - times[0]), dtype="f4") / 9) / 2
            frame = av.AudioFrame.from_ndarray(np.tile(tone, (av.AudioLayout(layout).nb_channels, 1)), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = 48000, 48 * times[0], Fraction(1, 48000)
            packets += [*track.encode(frame), *track.encode(None)]
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def read_frames(path):
    with av.open(str(path)) as file:
        return list(file.decode(video=0))


def read_pixels(path):
    return np.stack([frame.to_ndarray(format="rgb24") for frame in read_frames(path)]).astype(int)


def read_duration(path):
    with av.open(str(path)) as file:
        return file.duration / av.time_base


def measure_audio(path):
    """Return the audio's end time in seconds, and the standard deviation of 0.25 s of samples near its end."""
    with av.open(str(path)) as file:
        frames = list(file.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return frames[0].time + len(samples) / frames[0].sample_rate, samples[-14000:-2000].std()
