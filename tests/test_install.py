"""Installed outside any checkout, the package still has its notebooks and records."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import command

ROOT = Path(__file__).parents[1]


def pip(action, *arguments):
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", action, *offline, *arguments], check=True)


@pytest.mark.slow
def test_an_install_from_git_holds_every_committed_notebook_and_record(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    pip("install", "--no-compile", "--target", tmp_path, f"git+{ROOT.as_uri()}")
    folders = ["notebooks", "results/runs", "results/datasets", "results/measurements"]
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", *folders, "results/tables/cpu"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    shipped = tmp_path / "rsstudy" / "shipped"
    assert len(names) > 500
    assert [name for name in names if not (shipped / name).exists()] == []


@pytest.mark.slow
def test_a_wheel_installed_elsewhere_reproduces(tmp_path):
    pip("wheel", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    pip("install", "--no-compile", "--target", site := tmp_path / "site", wheel)
    # Only the installed copy gets this title, so the page shows whose notebook ran.
    notebook = site / "rsstudy" / "shipped" / "notebooks" / "01_datasets.ipynb"
    notebook.write_text(notebook.read_text().replace("# 01 Datasets", "# 01 Installed"))

    result = command("reproduce", "--profile", "cpu", "--only", "01", env={"PYTHONPATH": str(site)})
    assert result.returncode == 0, result.stderr
    report = tmp_path / "results" / "reports" / "cpu"
    assert "01 Installed" in (report / "01_datasets.html").read_text()
    assert "NACAM+CCAM against backbone" in (report / "index.html").read_text()
