"""The scores in docs/benchmarks.md. They take minutes, so they run only with `-m yardstick`."""

import runpy

import pytest

import mstyle_core as ms

pytestmark = pytest.mark.yardstick

MIN_SCORES = {
    "marks": dict(painted=0.58, colour_separation=0.82),
    "things": dict(shapes=0.64),
    "media": dict(painted=0.5, shapes=0.55),  # the target for `painted` is 0.63
    "people": dict(shapes=0.64, face_painted=0.32),
}
MAX_SCORES = {
    "marks": dict(edge_error=19, skin_speckle=0.33, style_left=0.17),
    "things": {},
    "media": dict(style_left=0.06),
    "people": dict(skin=14, worst_skin=24, stranger=0.30),
}


@pytest.mark.parametrize("set_name", MIN_SCORES)
def test_default_outputs_meet_score_thresholds(set_name, shared, monkeypatch, capsys):
    monkeypatch.syspath_prepend(shared / "judge")
    scorer = runpy.run_path(str(shared / "judge" / ("marks.py" if set_name == "marks" else "looks.py")))
    pairs = scorer["load_pairs"]() if set_name == "marks" else scorer["open_sets"]()[set_name]
    options = dict(people=True) if set_name == "people" else {}
    scores = scorer["score"](pairs, [ms.paint(*pair) for pair in pairs], **options)
    with capsys.disabled():
        print(set_name, scores)
    assert all(scores[key] >= minimum for key, minimum in MIN_SCORES[set_name].items()), scores
    assert all(scores[key] <= maximum for key, maximum in MAX_SCORES[set_name].items()), scores
