import json
import shutil

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from rsstudy import Study, StudyError, paths, reproduce
from rsstudy.report.notebooks import find_notebooks
from rsstudy.report.pages import datasets, ncc_net
from rsstudy.report.site import write_site
from rsstudy.runs import execute
from rsstudy.runs.experiments import BY_NOTEBOOK, ncc_ablation
from tests.helpers import command, write_classes

PAGES = ["index.html", *(f"{path.stem}.html" for path in find_notebooks().values())]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Builds a profile's report once, by a relative path, where the `python3` kernel is broken."""
    home = tmp_path_factory.mktemp("user")
    (kernel := home / "kernels" / "python3").mkdir(parents=True)
    broken = {"argv": ["false"], "display_name": "", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(broken))

    def build(profile):
        if not (home / profile).exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(home)
                arguments = ["--profile", profile, "--out", profile]
                result = command("reproduce", *arguments, env={"JUPYTER_PATH": str(home)})
            assert result.returncode == 0, result.stderr
        return home / profile

    return build


def test_notebooks_are_stripped_and_have_one_parameters_cell():
    assert find_notebooks().keys() == BY_NOTEBOOK.keys()
    for path in find_notebooks().values():
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") for cell in cells)
        assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1


@pytest.mark.parametrize("only", ["03,02", "2 3", " 02, 03,", [2, 3], ["03", "02"]])
def test_a_list_of_notebooks_may_be_text(only):
    assert list(find_notebooks(only)) == ["02", "03"]


def test_a_boolean_given_as_text_is_refused():
    with pytest.raises(StudyError, match="True or False"):
        Study(skip_unreadable="False")
    with pytest.raises(StudyError, match="True or False"):
        reproduce(fresh="False")


def test_committed_tables_rebuild_without_data_or_weights(built):
    def tables(root):
        files = [root / "tables" / "runs.csv", *(root / "tables" / "cpu").iterdir()]
        return {path.name: path.read_text() for path in files}

    assert tables(built("cpu")) == tables(paths.SHIPPED_RESULTS)
    assert not (built("cpu") / "runs").exists()


def test_drawn_results_say_so_and_stay_off_the_front_page(built):
    out = built("demo")
    front = (out / "reports" / "demo" / "index.html").read_text()
    assert "MTARSI" in front
    assert "drawn-" not in front
    assert "drawn chips, not real" in (out / "tables" / "demo" / "03-ablation.tex").read_text()
    runs = pd.read_csv(out / "tables" / "runs.csv").query("profile == 'demo'")
    assert sorted(runs.run_id) == sorted(path.name for path in (out / "runs").iterdir())
    assert len(runs) == 15


def test_new_settings_never_show_old_results(tmp_path):
    shutil.copytree(paths.SHIPPED_RESULTS / "tables", tmp_path / "out" / "tables")
    assert list(tmp_path.glob("out/tables/cpu/02-protocols.*"))
    result = reproduce("cpu", only="02", out="out", settings={"epochs": 1})
    assert {job.settings.epochs for job in result.missing} == {1}
    assert not list(tmp_path.glob("out/tables/cpu/02-protocols.*"))
    assert not (tmp_path / "out" / "tables" / "runs.csv").exists()
    study = Study("cpu", out="out", settings={"epochs": 1})
    assert "runs behind this result are not stored" in ncc_net.ablation(study)._repr_html_()
    assert "--data" in datasets.samples(study, "MTARSI")._repr_html_()


def test_the_front_page_follows_the_data_at_hand_and_trains_nothing(data, monkeypatch):
    write_classes(data / "MTARSI", {"a": 70, "b": 70})
    monkeypatch.delattr(execute, "_train")
    front = write_site(Study("cpu", data), {})
    assert "runs behind this result are not stored" in front.read_text()


def test_the_demo_learns_well_above_chance(built):
    runs = Study("demo", out=built("demo"), records_only=True).run(ncc_ablation)
    assert len(runs) == 12
    for run in runs:
        assert run.record.metrics["aa"] > 2 * 100 / len(run.record.classes)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize("profile", ["demo", "cpu"])
def test_every_page_reads_offline_in_a_browser(built, profile):
    site = built(profile) / "reports" / profile
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        for name in PAGES:
            page.goto((site / name).as_uri())
            links = page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
            assert set(links) == set(PAGES)
            assert page.locator("table").count() >= 1
            assert page.evaluate("document.images.length") >= 1
            assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.alt)")
            assert page.locator("pre:visible").count() == 0  # no code, warning or traceback
            assert str(site.parents[2]) not in page.content()
        page.locator("summary").first.click()
        assert "profile =" in page.locator("pre:visible").inner_text()
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
