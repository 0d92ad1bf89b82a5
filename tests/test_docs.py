import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rsstudy.methods import METHODS
from tests import scenes
from tests.helpers import blobs, write_classes
from tests.models import TINY, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]

# The commands of each page, in order. `make` is what runs this test.
COMMANDS = {
    page.name: commands
    for page in PAGES
    for script in ["".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))]
    if (commands := re.findall(r"^((?:rsstudy|papermill) .*)", script, re.MULTILINE))
}
_TINY = [f"--set={key}={value}" for key, value in (TINY | {"epochs": 1}).items()]
QUICKER = {
    "train": [*_TINY, "--overwrite"],
    "compare": [*_TINY, "--set=lr=1e-3", "--set=stages=4"],
    "predict": ["--overwrite"],
    "reproduce": ["--dry-run", "--only=01"],  # whole reports have tests of their own
}


@pytest.mark.parametrize("page", COMMANDS)
def test_shell_examples_run(page, tmp_path):
    for folder in ("PATH", "new-chips", *(["chips"] if page != "README.md" else [])):
        write_classes(tmp_path / folder, {"tug": 8, "barge": 8})
    if folder := {"README.md": "scenes", "scenes.md": "data/FAIR1M"}.get(page):
        for number in range(8):
            scenes.fair1m(tmp_path / folder, labels=("A220", "A321", "Boeing737"), stem=str(number))
            blobs(number, scenes.SIZE).save(next(tmp_path.glob(f"{folder}/**/{number}.tif")))
    Path("data").mkdir(exist_ok=True)
    Path("notebooks").symlink_to(ROOT / "notebooks")
    for line in COMMANDS[page]:
        program, *arguments = shlex.split(line, comments=True)
        if program == "papermill":
            subprocess.run([sys.executable, "-m", program, *arguments], check=True)
        else:
            assert run(*arguments, *QUICKER.get(arguments[0], ())), line


def test_the_documented_benchmarks_are_those_that_exist():
    named = re.findall(r"python benchmarks/(\w+)\.py", "".join(p.read_text("utf-8") for p in PAGES))
    assert set(named) == {path.stem for path in ROOT.glob("results/benchmarks/*.json")}
    assert all((ROOT / "benchmarks" / f"{name}.py").exists() for name in named)


@pytest.mark.parametrize("code", EXAMPLES)
def test_python_examples_run(code, tmp_path, request):
    ours = dict(METHODS)  # an example may register its own
    request.addfinalizer(lambda: (METHODS.clear(), METHODS.update(ours)))
    write_classes(tmp_path / "data" / "harbour", {"tug": 4, "barge": 4})
    exec(code, {})


def test_links_point_at_files():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
