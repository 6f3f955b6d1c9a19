from mstyle_core.ops.filters import gaussian_blur

MIN_VISIBLE_DIFFERENCE = 0.02  # of `compute_blurred_difference`; outputs of different seeds must exceed it


def compute_mean_colour(image, mask=None):
    return image.mean((0, 2, 3)) if mask is None else (image * mask).sum((0, 2, 3)) / mask.sum()


def compute_blurred_difference(a, b, sigma=12):
    """Return the mean absolute difference of two B×C×H×W images after a Gaussian blur of `sigma` pixels."""
    return gaussian_blur(a - b, sigma).abs().mean().item()


def assert_device_outputs_agree(actual, expected):
    assert compute_blurred_difference(actual, expected) < MIN_VISIBLE_DIFFERENCE / 2
    assert compute_blurred_difference(actual, expected, sigma=6) < 0.03
