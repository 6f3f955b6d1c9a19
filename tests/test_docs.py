"""The docs' commands, run as written on small images. The redraw's are in comfyui/test_docs_redraw.py."""

import re
import shlex
import shutil
from pathlib import Path

import av
import pytest
from documented import PAGES, ROOT, extract_commands, find_code_blocks, run_command
from PIL import Image
from typer.main import get_command

import mstyle_core as ms
from mstyle_core.cli import app

DOCS = ROOT / "docs"
FAST_OPTIONS = "--stroke-size=4", "--quality=draft"
STUB_COMMAND = "python scripts/sync_api_stub.py"
DEVELOPER_PAGES = DOCS / "benchmarks.md", DOCS / "architecture.md"
BENCHMARK_COMMANDS = [line for page in DEVELOPER_PAGES for line in extract_commands(page) if line != STUB_COMMAND]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("read_once")]


@pytest.fixture(autouse=True)
def checkout(tmp_path, examples, monkeypatch, few_levels):
    """Create small example files. The astronaut image keeps its size, since the commands give coordinates in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mstyle_core.models.dino.load_dino_or_none", lambda load: None)
    (directory := Path(examples.name)).mkdir()
    for path in examples.glob("*.jpg"):
        Image.open(path).reduce(1 if path.stem == "astronaut" else 4).save(directory / path.name)
    with av.open(examples / "coffee-pan.mp4") as clip, av.open(directory / "coffee-pan.mp4", "w") as short_clip:
        stream = short_clip.add_stream("libx264", 12, width=96, height=64)
        for frame, _ in zip(clip.decode(video=0), range(2), strict=False):
            short_clip.mux(stream.encode(av.VideoFrame.from_image(frame.to_image())))
        short_clip.mux(stream.encode(None))


def test_every_page_with_commands_is_tested():
    tested_here, tested_with_redraw = (
        {"README", "guide", "install", "scores", "training", "usage"},
        {"lora", "models", "paper"},
    )
    assert BENCHMARK_COMMANDS
    actual = {page.stem for page in PAGES if page not in DEVELOPER_PAGES and any(extract_commands(page))}
    assert actual == tested_here | tested_with_redraw


@pytest.mark.parametrize("page", ["usage", "guide", "scores"])
def test_page_commands_run_in_order(page, launch_two_processes):
    for line in extract_commands(DOCS / f"{page}.md"):
        paths_before = set(Path().iterdir())
        if line.startswith("accelerate launch --multi_gpu --num_processes 2 -m mstyle_core"):
            launch_two_processes(*shlex.split(line)[7:], "--no-by-meaning")
        elif line.startswith("mstyle paint"):
            run_command(line, *FAST_OPTIONS, "--enlarge-to=200", "--dpi=10")
        else:
            run_command(line, *FAST_OPTIONS * line.startswith("mstyle video"))
        assert set(Path().iterdir()) > paths_before, line


def test_python_example_prints_scores(capsys):
    (code,) = find_code_blocks(DOCS / "usage.md", "python")
    exec(code, {})  # noqa: S102
    assert "Gram loss" in capsys.readouterr().out


def test_training_commands_write_models(random_vgg):
    for directory in ("PAINTINGS", "COCO_FOLDER", "WIKIART_FOLDER"):
        Path(directory).symlink_to("example_pictures")
    Path("HELD_OUT").write_text("cat.jpg")
    for line in extract_commands(DOCS / "training.md"):
        run_command(line, "--steps=1", *["--batch=1", "--crop=64"] * ("critic" not in line))
    assert len(list(Path().glob("runs/*/model.safetensors"))) == 6


def test_install_commands_resolve(tmp_path, monkeypatch):
    """A dry run against the installed packages leaves the environment unchanged."""
    shutil.copytree(ROOT, "mstyle", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.safetensors"))
    Path("mstyle/custom_nodes").symlink_to(tmp_path)
    monkeypatch.chdir("mstyle")
    lines = dict.fromkeys([*extract_commands(ROOT / "README.md"), *extract_commands(DOCS / "install.md")])
    del lines["mstyle check"]
    for line in lines:
        dry_run_options = ["--dry-run", "--no-index", "--no-build-isolation"] * ("pip install" in line)
        assert "does not provide the extra" not in run_command(line, *dry_run_options)


def test_stub_command_writes_stub():
    """The script runs in a copy, so that it does not overwrite the repository's stub."""
    shutil.copytree(ROOT / "scripts", "scripts")
    shutil.copy(ROOT / "pyproject.toml", ".")
    (stub_path := Path("mstyle_core", "__init__.pyi")).parent.mkdir()
    run_command(STUB_COMMAND)
    assert stub_path.read_bytes() == (ROOT / stub_path).read_bytes()


@pytest.mark.yardstick
@pytest.mark.parametrize("line", BENCHMARK_COMMANDS)
def test_benchmark_commands_print_figures(line, disc, request):
    for directory in ("benchmarks", "tests"):
        Path(directory).symlink_to(ROOT / directory)
    for directory in ("PHOTOS", "PAINTINGS", "WALLPAPERS", "PHOTO_FOLDER"):
        Path(directory).symlink_to("example_pictures")
    for name in ("ECSSD_FOLDER/a", "ECSSD_FOLDER/b"):
        ms.write_picture(f"{name}.png", disc(512, 512, 70, (110, 225)))
        shutil.copy("example_pictures/astronaut.jpg", f"{name}.jpg")
    Path("PAIRS_TSV").write_text("example_pictures/cat.jpg\texample_pictures/starry-night.jpg")
    if "LOOKS_SCRIPT" in line:
        line = line.replace("LOOKS_SCRIPT", str(request.getfixturevalue("shared") / "judge" / "looks.py"))
    line += " --frames 5" * ("video.py" in line)
    assert re.search(r"\d\.\d", run_command(line.replace("example_pictures", str(ROOT / "example_pictures"))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]


def list_commands(group, *path):
    for name, command in group.commands.items():
        yield from list_commands(command, *path, name) if hasattr(command, "commands") else [((*path, name), command)]


def test_help_describes_each_option_without_truncation(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    for path, command in list_commands(get_command(app)):
        app([*path, "--help"], standalone_mode=False)
        text = capsys.readouterr().out
        assert not re.search(r"<(bool|str|int|float)|list\[|Path|…|<=", text), path
        for option in (parameter for parameter in command.params if parameter.param_type_name == "option"):
            assert option.help, (path, option.name)
            assert all(name in text for name in (*option.opts, *option.secondary_opts))
