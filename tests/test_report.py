import re
import shutil

import nbformat
import pytest

from rsstudy import Study, StudyError, paths, reproduce
from rsstudy.report.claims.judging import gather
from rsstudy.report.notebooks import find_notebooks, notebook_runner
from rsstudy.report.pages import datasets, findings, ncc_net
from rsstudy.runs import execute
from rsstudy.runs.plan import BY_NOTEBOOK, WALKTHROUGH
from tests.helpers import write_classes
from tests.reports import assert_reads_offline, build


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("user"), "cpu")


def test_notebooks_are_stripped_and_have_one_parameters_cell():
    assert find_notebooks().keys() == BY_NOTEBOOK.keys()
    for path in find_notebooks().values():
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") for cell in cells)
        assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1


@pytest.mark.parametrize("only", ["03,02", "2 3", " 02, 03,", [2, 3], ["03", "02"]])
def test_a_list_of_notebooks_may_be_text(only):
    assert list(find_notebooks(only)) == ["02", "03"]


def test_notebooks_of_one_runner_share_no_state_and_may_fail_alone(tmp_path):
    def run(code):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        nbformat.write(notebook, tmp_path / "mine.ipynb")
        return run_notebook(tmp_path / "mine.ipynb", {}).cells[-1].outputs

    plot = (
        "import os, matplotlib.pyplot as plt; print(hasattr(os, 'mark'), os.getcwd()); plt.plot();"
    )
    with notebook_runner() as run_notebook:
        with pytest.raises(StudyError, match=r"mine\.ipynb failed in cell 1: ZeroDivisionError"):
            run("import os; os.mark = 1; 1 / 0")
        with pytest.raises(StudyError, match=r"kernel of mine\.ipynb died"):
            run("import os; os._exit(1)")
        printed, picture = run(plot)
    assert printed.text == f"False {tmp_path}\n"
    assert "image/png" in picture.data


def test_a_boolean_given_as_text_is_refused():
    with pytest.raises(StudyError, match="True or False"):
        Study(skip_unreadable="False")
    with pytest.raises(StudyError, match="True or False"):
        reproduce(fresh="False")


def test_committed_tables_rebuild_without_data_or_weights(built):
    def tables(root):
        files = [root / "tables" / "runs.csv", *(root / "tables" / "cpu").iterdir()]
        return {path.name: path.read_text() for path in files}

    assert tables(built) == tables(paths.SHIPPED_RESULTS)
    assert not (built / "runs").exists()


def test_new_settings_never_show_old_results(tmp_path):
    shutil.copytree(paths.SHIPPED_RESULTS / "tables", tmp_path / "out" / "tables")
    assert list(tmp_path.glob("out/tables/cpu/02-protocols.*"))
    result = reproduce("cpu", only="02", out="out", settings={"epochs": 5})
    assert {job.settings.epochs for job in result.missing} == {5}
    front = result.report.read_text()
    assert 'href="02_leaks.html"' in front
    assert "03 ncc_net.ablation" in front
    assert 'href="03_' not in front  # this report has no such page
    assert not list(tmp_path.glob("out/tables/cpu/02-protocols.*"))
    listed = (tmp_path / "out" / "tables" / "runs.csv").read_text().splitlines()[1:]
    assert len({row.rpartition(",")[2] for row in listed}) == len(listed)
    listed = [row for row in listed if row.startswith("cpu,")]  # `paper` is unchanged
    # These arms pin their own epochs, or have five anyway.
    own = r"twice the epochs|chips a class|labels|left out|drawn ships|locator,.*,128,[13],"
    own += r"|Aligned, default|,5,\d,"
    assert listed and all(re.search(own, row) for row in listed)
    study = Study("cpu", out="out", settings={"epochs": 5})
    assert "runs behind this result are not stored" in ncc_net.ablation(study)._repr_html_()
    assert "--data" in datasets.samples(study, "MTARSI")._repr_html_()


def test_the_front_page_follows_the_data_at_hand_and_trains_nothing(data, monkeypatch):
    write_classes(data / "MTARSI", {"a": 70, "b": 70})
    monkeypatch.delattr(execute, "_train")
    found = gather(Study("cpu", data))
    main = findings.claims(found, "NCC-Net").rows[0]
    assert main["Verdict"] == "not testable here"
    assert "runs behind this result are not stored" in main["Rests on"]
    assert "MTARSI" not in findings.tables(found)._repr_html_()


def test_every_page_reads_offline_in_a_browser(built):
    assert_reads_offline(built / "reports" / "cpu", BY_NOTEBOOK.keys() - {WALKTHROUGH})
