"""Detection of interlaced frames, including those that a re-encoding has flagged as progressive.

Combing and fine horizontal detail look alike in one frame. Only combing disappears when one field is shifted along
the optical flow to an adjacent frame.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from .colour import convert_to_array
from .graphs import Filter
from .source import pair_with_next

MIN_FRAME_SIDE = 32  # pixels; the optical flow needs several patches
COMB_THRESHOLD = 8  # 8-bit luma levels between adjacent rows, and between adjacent frames
MIN_COMB_PIXELS, MIN_COMB_FRACTION = 32, 1e-4
MAX_RESIDUAL_FRACTION = 0.4  # of the comb energy, which may remain after motion compensation
# The time from the top field to the bottom field, in frames.
INTERLACED_DELAYS, TELECINE_DELAYS = (0.5, -0.5), (1.0, -1.0)
MAX_REPEATED_FIELD_CHANGE = 0.5  # relative to the other field's change
HOLD_FRAMES = 5  # after a detection, combed frames are deinterlaced even where the flow is unreliable
MIN_ROW_SHIFT = 0.75  # field rows; rounding a smaller shift up would merge thin horizontal lines
MAX_FLOW_SIDE = 480


def detect_field_parity(frames: Iterator[Any]) -> Iterator[tuple[Any, str | None]]:
    """Yield each frame with its `parity` for `create_deinterlace_filters`, or None if it is progressive."""
    previous_luma, parity, remaining_hold = None, None, 0
    for (frame, luma), following in pair_with_next((frame, _extract_luma(frame)) for frame in frames):
        neighbours = {
            offset: neighbour
            for offset, neighbour in ((1, following and following[1]), (-1, previous_luma))
            if neighbour is not None and neighbour.shape == luma.shape
        }
        previous_luma, remaining_hold = luma, remaining_hold - 1
        if frame.interlaced_frame:
            yield frame, "auto"
        elif (comb_mask := _find_moving_combs(luma, list(neighbours.values()))) is None:
            yield frame, None
        else:
            is_telecine = any(_has_repeated_field(luma, neighbour) for neighbour in neighbours.values())
            delays = [*INTERLACED_DELAYS, *(TELECINE_DELAYS if is_telecine else ())]
            velocities = (offset * _estimate_flow(luma, neighbour) for offset, neighbour in neighbours.items())
            estimates = (_estimate_parity(luma, comb_mask, velocity, delays) for velocity in velocities)
            if estimate := next(filter(None, estimates), None):
                parity, remaining_hold = parity if remaining_hold > 0 else estimate, HOLD_FRAMES
            yield frame, parity if remaining_hold > 0 else None


def create_deinterlace_filters(parity: str | None, is_single_frame: bool) -> list[Filter]:
    """bwdif treats a frame without neighbours as static and leaves it combed; estdif is purely spatial."""
    name, mode = ("estdif", "frame") if is_single_frame else ("bwdif", "send_frame")
    return [(name, f"mode={mode}:parity={parity}")] if parity else []


def _extract_luma(frame: Any) -> np.ndarray:
    """The horizontal blur removes dithering and noise, but not combing."""
    return cv2.blur(convert_to_array(frame, "gray"), (4, 1))


def _find_moving_combs(luma: np.ndarray, neighbours: list[np.ndarray]) -> np.ndarray | None:
    """Return a mask of the changing pixels at which 5 rows alternate, or None if there are too few."""
    if not neighbours or min(luma.shape) < MIN_FRAME_SIDE:
        return None
    rises = cv2.subtract(luma[1:], luma[:-1]) > COMB_THRESHOLD
    falls = cv2.subtract(luma[:-1], luma[1:]) > COMB_THRESHOLD
    peaks, troughs = rises[:-1] & falls[1:], falls[:-1] & rises[1:]
    alternates = np.pad((peaks[:-2] & peaks[2:]) | (troughs[:-2] & troughs[2:]), ((2, 2), (0, 0)))
    mask = alternates & np.logical_or.reduce([cv2.absdiff(luma, other) > COMB_THRESHOLD for other in neighbours])
    return mask if np.count_nonzero(mask) >= max(MIN_COMB_PIXELS, MIN_COMB_FRACTION * mask.size) else None


def _estimate_parity(luma: np.ndarray, comb_mask: np.ndarray, velocity: np.ndarray, delays: list[float]) -> str | None:
    """Return the field order that explains the combing. `velocity` is in pixels per frame."""
    energy = _compute_comb_energy(luma)
    residuals = ((_compute_comb_energy(_align_fields(luma, delay * velocity)), delay) for delay in delays)
    residual, delay = min(residuals, key=lambda pair: pair[0].sum())
    # Combs must vanish where they are, and must not reappear elsewhere.
    local_mask = cv2.dilate(comb_mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    added_energy = max(residual[~local_mask].sum() - energy[~local_mask].sum(), 0)
    if residual[local_mask].sum() + added_energy > MAX_RESIDUAL_FRACTION * energy[local_mask].sum():
        return None
    return "tff" if delay > 0 else "bff"


def _has_repeated_field(luma: np.ndarray, neighbour: np.ndarray) -> bool:
    changes = [cv2.absdiff(luma[row::2], neighbour[row::2]).mean() for row in (0, 1)]
    return bool(min(changes) < MAX_REPEATED_FIELD_CHANGE * max(changes))


def _estimate_flow(luma: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """Return H×W×2 displacements in pixels. The blur blends the fields, so that rows cannot alias into motion."""
    size = np.array(luma.shape[::-1])
    flow_size = np.maximum(size * min(MAX_FLOW_SIDE / size.max(), 1), MIN_FRAME_SIDE).astype(int)
    first, second = (
        cv2.resize(cv2.GaussianBlur(image, (5, 5), 0), flow_size.tolist(), interpolation=cv2.INTER_AREA)
        for image in (luma, neighbour)
    )
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, np.empty(0))
    return cv2.resize(flow * (size / flow_size).astype(np.float32), size.tolist())


def _align_fields(luma: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    """Move the bottom field back by `displacement`. Interpolation is nearest, as a blur would also remove energy."""
    field = luma[1::2]
    rows, columns = np.indices(field.shape, np.float32)
    aligned = luma.copy()
    x_shift, y_shift = displacement[1::2, :, 0], displacement[1::2, :, 1] / 2
    x, y = columns + x_shift, rows + y_shift * (np.abs(y_shift) > MIN_ROW_SHIFT)
    aligned[1::2] = cv2.remap(field, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return aligned


def _compute_comb_energy(luma: np.ndarray) -> np.ndarray:
    """Return how far each pixel lies outside the range of the pixels above and below it, less `COMB_THRESHOLD`."""
    above, below = luma[:-2], luma[2:]
    excess = cv2.absdiff(luma[1:-1], np.clip(luma[1:-1], np.minimum(above, below), np.maximum(above, below)))
    return np.pad(np.maximum(excess.astype(np.int16) - COMB_THRESHOLD, 0), ((1, 1), (0, 0)))
