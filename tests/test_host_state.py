"""The library neither modifies nor depends on the caller's global torch state."""

import subprocess
import sys

import pytest
import torch

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic

JOBS = {
    "paint": lambda x, style: ms.paint(x, style, stroke_size=4, alpha=x[:, :1]),
    "stages": lambda x, style: ms.brushwork(ms.fuse(ms.coarse_transfer(x, style), x), style, stroke_size=4),
    "one look": lambda x, style: ms.paint(x, ms.one_look(style, x), brushwork=0),
    "video": lambda x, style: [*ms.paint_video([x, x.roll(2, 3)], style, stroke_size=4)][-1],
    "redraw": lambda x, style: ms.redraw(x, ms.edge_band(x[:, :1]), painter=lambda crops, *_: crops**2),
    "score": lambda x, style: torch.tensor(ms.score(x, x / 2, style)),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.usefixtures("few_levels")
def test_autocast_does_not_affect_output(job, photo, painting):
    inputs = resize_bicubic(photo, (64, 64)).clamp(0, 1), painting[..., :99, :99]
    with torch.autocast("cpu"):
        result = JOBS[job](*inputs)
        assert torch.is_autocast_enabled("cpu")
    assert torch.equal(result, JOBS[job](*inputs))


def test_suspended_video_generator_leaves_gradients_enabled(photo):
    frames = ms.paint_video([photo, photo], photo, strength=0)
    next(frames)
    assert torch.is_grad_enabled()


def test_first_call_preserves_rng_state_and_allocator_settings():
    """Uses a subprocess, since models load once. With its default settings, glibc allocates a large block by mmap."""
    code = """
import ctypes, platform, torch
state = torch.get_rng_state()
import mstyle_core as ms
ms.paint
if platform.libc_ver()[0] == "glibc":
    fields = [(f"field{index}", ctypes.c_int) for index in range(10)]
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": fields})
    mapped = mallinfo().field4
    block = torch.empty(30 << 20, dtype=torch.uint8)
    assert mallinfo().field4 - mapped >= block.nbytes, "allocator"
ms.load_transfer("photorealistic")
ms.paint(torch.ones(1, 3, 32, 32), torch.ones(1, 3, 32, 32), stroke_size=4, quality="draft")
assert torch.equal(torch.get_rng_state(), state), "generator"
"""
    subprocess.run([sys.executable, "-c", code], check=True)
