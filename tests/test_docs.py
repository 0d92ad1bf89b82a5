"""The manual's `sh` and `python` examples run, and its links resolve. `py` marks a sketch."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rsstudy.methods import METHODS
from rsstudy.training.settings import Settings
from tests import scenes
from tests.helpers import blobs, write_classes
from tests.models import TINY, run

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for pattern in ("README.md", "CHANGELOG.md", "data/README.md", "docs/*.md")
    for page in sorted(ROOT.glob(pattern))
}
_TINY = [f"--set={key}={value}" for key, value in (TINY | {"epochs": 1}).items()]
QUICKER = {
    "train": _TINY,
    "compare": [*_TINY, "--set=lr=1e-3", "--set=stages=4"],
    "reproduce": ["--dry-run", "--only=01"],  # whole reports have tests of their own
}


def examples(language):
    return [
        (page.name, code)
        for page, text in PAGES.items()
        for code in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    ]


def case(name, code, heavy):
    return pytest.param(code, id=name, marks=[pytest.mark.slow] if re.search(heavy, code) else [])


def scripts():
    """Each page's commands, in order. `make` runs this test, and Dask has tests of its own."""
    found = {}
    for name, code in examples("sh"):
        for line in re.findall(r"^(?:rsstudy|papermill) .*\n", code, re.MULTILINE):
            found[name] = found.get(name, "") + line
    return [case(name, code, "papermill|reproduce|compare|train") for name, code in found.items()]


def anchors(text):
    """As a code host derives them from the headings."""
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore:The presets have their own networks")
@pytest.mark.parametrize("script", scripts())
def test_shell_examples_run(script, tmp_path):
    write_classes(tmp_path / "new-chips", {"tug": 8, "barge": 8})
    if "rsstudy chips" in script:
        for number in range(8):
            scenes.fair1m(Path("scenes"), labels=("A220", "A321", "Boeing737"), stem=str(number))
            blobs(number, scenes.SIZE).save(next(tmp_path.glob(f"scenes/**/{number}.tif")))
    else:
        write_classes(tmp_path / "chips", {"tug": 8, "barge": 8})
    Path("data").mkdir()
    Path("notebooks").symlink_to(ROOT / "notebooks")
    for line in script.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "papermill":
            subprocess.run([sys.executable, "-m", program, *arguments], check=True)
        else:
            assert run(*arguments, *QUICKER.get(arguments[0], ())), line


@pytest.mark.parametrize("code", [case(*each, r"\.run\(|compare\(") for each in examples("python")])
def test_python_examples_run(code, tmp_path, request):
    ours = dict(METHODS)  # an example may register its own
    request.addfinalizer(lambda: (METHODS.clear(), METHODS.update(ours)))
    write_classes(tmp_path / "data" / "harbour", {"tug": 4, "barge": 4})
    exec(code, {"__name__": "__main__"})


def test_links_resolve():
    links = [
        (page, (page.parent / path).resolve() if path else page.resolve(), anchor)
        for page, text in PAGES.items()
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text)
    ]
    assert any(anchor for *_, anchor in links)
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8")))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[ROOT / "README.md"], re.MULTILINE)
    assert {ROOT / path for path in listed} == set(ROOT.glob("docs/*.md"))


def test_the_reference_names_every_setting():
    named = re.findall(r"`(\w+)[`=]", PAGES[ROOT / "docs" / "reference.md"])
    assert Settings.model_fields.keys() - set(named) == {"options"}


def test_the_documented_benchmarks_are_those_that_exist():
    named = re.findall(r"python benchmarks/(\w+)\.py", "".join(PAGES.values()))
    assert set(named) == {path.stem for path in ROOT.glob("results/benchmarks/*.json")}
    assert all((ROOT / "benchmarks" / f"{name}.py").exists() for name in named)


@pytest.mark.slow
def test_the_benchmarks_import_and_find_their_jobs():
    modules = ", ".join(path.stem for path in ROOT.glob("benchmarks/*.py"))
    code = f"import {modules}\nassert len(training_speed.cases()) == 3"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "benchmarks", check=True)
