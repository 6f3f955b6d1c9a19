"""Helpers for `pytest.mark.parametrize`."""

import pytest


def mark_yardstick(*cases):
    """Return `cases` as parameter sets that run only with `-m yardstick`. A tuple holds several parameters."""
    return [pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.yardstick) for case in cases]
