"""Detection of letterbox and pillarbox bars."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..scene.box import Box

FULL_FRAME_BOX = Box(0.5, 0.5, 1, 1)
MAX_BLACK_LEVEL = 0.07  # the maximum brightness of a bar
MIN_NOISE, MAX_NOISE = 0.012, 0.04  # the brightness that compression adds to a bar's pixels
RINGING_LINES = 8  # adjacent to the active area; they need not be black
MIN_BAR_WIDTH = 3  # lines
MAX_LINE_SAMPLES = 256
MIN_EDGE_STEP = 0.015  # the brightness difference between a bar and the active area
MAX_ASYMMETRY = 0.02  # the difference between the bars' widths, as a fraction of the frame's side
NEW_BAR_TOLERANCE, EXISTING_BAR_TOLERANCE = 0.02, 0.1  # the fraction of a line that may be non-black
MAX_SUBTITLE_COVERAGE = 0.3  # fraction of a bar
# Windows and letters also line up, but in short runs. Both values are fractions of a line's length.
MIN_EDGE_RUN, MIN_EDGE_COVERAGE = 0.06, 0.1
MAX_RINGING_RATIO = 0.15  # of the mean step; compression ringing must not join the runs


def detect_active_area(frame: Tensor, previous_box: Box) -> Box:
    """Return the box between the bars of a 1×3×H×W frame.

    A dark scene hides the bars' edges, so the bars of `previous_box` are kept while they remain black.
    """
    rows, columns = (torch.arange(-MIN_BAR_WIDTH, MIN_BAR_WIDTH) % side for side in frame.shape[2:])
    corners = frame[0][:, rows][:, :, columns].mean(0)
    black_threshold = corners.median().clamp(max=MAX_BLACK_LEVEL) + (4 * corners.std()).clamp(MIN_NOISE, MAX_NOISE)
    x, width = _find_active_range(_sample_brightness(frame.mT) - black_threshold, previous_box.x, previous_box.width)
    y, height = _find_active_range(_sample_brightness(frame) - black_threshold, previous_box.y, previous_box.height)
    return Box(x, y, width, height)


def _sample_brightness(frame: Tensor) -> Tensor:
    """Return the H×N channel means of at most `MAX_LINE_SAMPLES` evenly spaced pixels per row."""
    return frame[0, :, :, :: frame.shape[3] // MAX_LINE_SAMPLES + 1].contiguous().mean(0)


def _find_active_range(lines: Tensor, centre: float, extent: float) -> tuple[float, float]:
    """Return the centre and extent of the active area across `lines`, as fractions of their count.

    `lines` is positive where it is not black. `centre` and `extent` are those of the previous frame.
    """
    line_count, non_black_fractions = len(lines), (lines > 0).float().mean(1)
    bar_widths = round((centre - extent / 2) * line_count), round((1 - centre - extent / 2) * line_count)
    if not _are_bars_black(non_black_fractions, bar_widths, EXISTING_BAR_TOLERANCE):
        bar_widths = 0, 0
    detected_widths = _find_bar_edge(lines), _find_bar_edge(lines.flip(0))
    if abs(detected_widths[0] - detected_widths[1]) > MAX_ASYMMETRY * line_count:
        # The active area itself may be black along one edge.
        width = min(filter(None, detected_widths))
        detected_widths = (
            (width, width)
            if max(bar.max() for bar in _slice_bars(non_black_fractions, (width, width))) < NEW_BAR_TOLERANCE
            else (0, 0)
        )
    is_wider = min(detected_widths) >= max(bar_widths) + RINGING_LINES * any(bar_widths)
    if is_wider and _are_bars_black(non_black_fractions, detected_widths, NEW_BAR_TOLERANCE):
        bar_widths = detected_widths
    return (line_count + bar_widths[0] - bar_widths[1]) / 2 / line_count, 1 - sum(bar_widths) / line_count


def _find_bar_edge(lines: Tensor) -> int:
    """Return the index of the first active line if a sharp, straight edge precedes it, else 0.

    A dark background has no such edge.
    """
    non_black_fractions = (lines > 0).float().mean(1)
    start = max(int((non_black_fractions >= non_black_fractions.max() / 2).byte().argmax()) - 2, 0)
    edge_lines = lines[start : start + RINGING_LINES]
    if len(edge_lines) < RINGING_LINES:
        return 0
    steps = edge_lines.mean(1).diff()
    edge = int(steps.argmax()) + 1
    edge_steps = edge_lines[min(edge + 1, RINGING_LINES - 1)] - edge_lines[max(edge - 2, 0)]
    coverage = _measure_run_coverage(edge_steps > max(MIN_EDGE_STEP, MAX_RINGING_RATIO * float(edge_steps.mean())))
    edge_fraction = (edge_steps > MIN_EDGE_STEP).float().mean()
    is_straight = edge_fraction > non_black_fractions.max() / 2 and coverage > MIN_EDGE_COVERAGE
    return start + edge if is_straight and steps.max() > MIN_EDGE_STEP else 0


def _measure_run_coverage(mask: Tensor) -> float:
    """Return the fraction of a 1-D boolean `mask` at which a true run of at least `MIN_EDGE_RUN` starts."""
    return float((F.max_pool1d((~mask).float()[None], max(round(MIN_EDGE_RUN * len(mask)), 1), 1) == 0).float().mean())


def _are_bars_black(non_black_fractions: Tensor, widths: tuple[int, int], tolerance: float) -> bool:
    """Return whether `widths` lines at each end are black. One of the two bars may contain subtitles."""
    bars = _slice_bars(non_black_fractions, widths)
    is_black = all(bar.mean() < MAX_SUBTITLE_COVERAGE for bar in bars) and any(bar.max() < tolerance for bar in bars)
    return is_black and min(widths) >= MIN_BAR_WIDTH and sum(widths) < len(non_black_fractions)


def _slice_bars(non_black_fractions: Tensor, widths: tuple[int, int]) -> list[Tensor]:
    """Return the values of the two bars, excluding their `RINGING_LINES`."""
    return [
        lines[: max(width - RINGING_LINES, 1)]
        for lines, width in zip((non_black_fractions, non_black_fractions.flip(0)), widths, strict=True)
    ]
