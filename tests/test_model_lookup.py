"""Reading workflows and extra_model_paths.yaml."""

import json

import pytest

from mstyle_core.cli.models import models
from mstyle_core.errors import InputError
from mstyle_core.models import download
from mstyle_core.models.lookup import list_model_directories, list_required_models
from mstyle_core.models.manifest import MODELS

CHECKPOINT = "v1-5-pruned-emaonly-fp16.safetensors"


def write_workflow(directory, workflow):
    (path := directory / "workflow.json").write_text(json.dumps(workflow))
    return path


def build_editor_workflow(widget_values, node_type="CheckpointLoaderSimple"):
    return {"nodes": [{"type": node_type, "widgets_values": widget_values}]}


API_WORKFLOW = {
    "1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": CHECKPOINT}},
    "2": {"class_type": "MStylePaint", "inputs": {"photo": ["3", 0]}},
}


@pytest.mark.parametrize(
    ("workflow", "expected"),
    [
        (build_editor_workflow([f"SD15\\{CHECKPOINT}"]), [f"SD15/{CHECKPOINT}"]),
        (build_editor_workflow([f"a/b/{CHECKPOINT}"]), [f"a/b/{CHECKPOINT}"]),
        (build_editor_workflow([f"D:\\models\\{CHECKPOINT}", f"../{CHECKPOINT}", f"/{CHECKPOINT}"]), [CHECKPOINT]),
        (build_editor_workflow({"ckpt_name": CHECKPOINT}), [CHECKPOINT]),
        (build_editor_workflow([{"content": CHECKPOINT}, None, 3]), [CHECKPOINT]),
        (build_editor_workflow([f"other-{CHECKPOINT}"]), []),
        (build_editor_workflow([f"Save it as checkpoints/{CHECKPOINT}"], "Note"), []),
        (build_editor_workflow(None) | {"definitions": None}, []),
        (API_WORKFLOW, [CHECKPOINT, "dinov2-small.safetensors"]),
        ({"prompt": API_WORKFLOW, "client_id": "a"}, [CHECKPOINT, "dinov2-small.safetensors"]),
    ],
)
def test_list_required_models_finds_models(tmp_path, workflow, expected):
    assert [model.name for model in list_required_models(write_workflow(tmp_path, workflow))] == expected


@pytest.mark.parametrize("content", [[], None, {"name": "a"}, {"nodes": [{}]}, {"nodes": None}])
def test_list_required_models_rejects_other_json(tmp_path, content):
    with pytest.raises(InputError, match="cannot be read as a workflow"):
        list_required_models(write_workflow(tmp_path, content))


def test_models_command_downloads_into_subdirectory_of_workflow(tmp_path, monkeypatch, capsys):
    (fetched := tmp_path / "fetched").write_text("weights")
    monkeypatch.setattr(download, "_download_from_hub", lambda *arguments, **options: fetched)
    monkeypatch.setattr(download, "compute_sha256", lambda path: MODELS[CHECKPOINT].sha256)
    workflow = write_workflow(tmp_path, build_editor_workflow([f"SD15\\{CHECKPOINT}"]))
    for expected_state in ("missing", "present"):
        models(workflow, tmp_path, download=True)
        assert capsys.readouterr().out.startswith(f"{expected_state}  checkpoints/SD15/{CHECKPOINT}")
    assert (tmp_path / "models" / "checkpoints" / "SD15" / CHECKPOINT).read_text() == "weights"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("shared:\n  base_path: /models\n  dinov2:\n", []),
        ("empty:\nshared:\n  base_path:\n  dinov2: a\n", ["a"]),
        ("shared:\r\n  base_path: b\r\n  dinov2: |\r\n    c\r\n\r\n    d\r\n", ["b/c", "b/d"]),
        ("# only a comment\n", []),
    ],
)
def test_list_model_directories_ignores_empty_yaml_values(tmp_path, content, expected):
    (tmp_path / "extra_model_paths.yaml").write_bytes(content.encode())
    assert list_model_directories(tmp_path, "dinov2") == [tmp_path / name for name in ("models/dinov2", *expected)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("base_path: /models\ndinov2: a\n", "Indent the lines"),
        ("shared:\n  dinov2:a\n", "a space after each colon"),
        ("- shared\n", "named sections"),
        ("shared:\n  dinov2: [a, b]\n", r"shared\.dinov2 is \['a', 'b'\]"),
        ("shared:\n  base_path: 2024\n", r"shared\.base_path is 2024"),
        ("shared:\n\tdinov2: a\n", "not valid YAML"),
    ],
)
def test_list_model_directories_explains_invalid_yaml(tmp_path, content, message):
    (tmp_path / "extra_model_paths.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        list_model_directories(tmp_path, "dinov2")
