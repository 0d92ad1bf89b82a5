"""`reproduce`: from datasets, or stored records, to the report."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsstudy.errors import StudyError, require_booleans
from rsstudy.progress import progress
from rsstudy.report.access import summary_of, tables_folder
from rsstudy.report.notebooks import find_notebooks, notebook_runner
from rsstudy.report.run_list import write_run_list
from rsstudy.report.site import site_folder, write_site
from rsstudy.runs.estimate import estimate_seconds
from rsstudy.runs.explained import pictured_models
from rsstudy.runs.job import Job
from rsstudy.runs.plan import ALL, BY_NOTEBOOK, EXPLAINED, FINDINGS, PICTURED, WALKTHROUGH
from rsstudy.runs.profiles import DEMO
from rsstudy.runs.study import Study


@dataclass(frozen=True)
class Reproduction:
    report: Path | None  # the front page; None after a dry run
    absent: list[str]  # datasets that were not found
    missing: list[Job]  # runs that are still to be trained
    seconds: list[float]  # after a dry run, an estimate for each of those


def reproduce(
    profile: str = "demo",
    data: str | Path | None = None,
    only: str | Iterable[str | int] | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    settings: Mapping[str, Any] | None = None,
    skip_unreadable: bool = False,
    scheduler: str | None = None,
) -> Reproduction:
    """Train the runs that are missing, run the notebooks and write the report."""
    require_booleans(fresh=fresh, dry_run=dry_run)
    notebooks = find_notebooks(only) | find_notebooks(FINDINGS)
    notebooks[FINDINGS] = notebooks.pop(FINDINGS)  # last, as it reads what the others measure
    study = Study(profile, data, out, settings, skip_unreadable, scheduler=scheduler)
    if only is None and study.profile is not DEMO:
        del notebooks[WALKTHROUGH]
    site_folder(study)
    study.jobs(*ALL)  # the front page needs them all, so a change that one refuses must fail now
    absent = [dataset for dataset in study.datasets if study.chips(dataset) is None]
    # An empty folder asks for the stored tables; one with other folders is likely a mistake.
    expects_data = fresh or (data and any(path.is_dir() for path in study.data.glob("[!.]*")))
    studies = [study, *study.more_ships()]
    has_data = any(each.chips(dataset) for each in studies for dataset in each.datasets)
    if expects_data and not has_data:
        raise StudyError(f"{study.data} holds no folder named {' or '.join(absent)}.")
    jobs = study.planned(
        *(experiment for number in notebooks for experiment in BY_NOTEBOOK[number])
    )
    if dry_run:
        due = [job for job in jobs if fresh or study.is_due(job)]
        sized = [(job.settings, summary_of(study, job.settings.dataset)) for job in due]
        splits = [(s, of.splits.get(s.protocol, of.splits["grouped"])) for s, of in sized]
        seconds = estimate_seconds(splits)
        return Reproduction(None, absent, due, seconds)

    # Training here, not in the notebooks, shows its progress and retrains a shared run only once.
    study.run(jobs, fresh)
    for job in _pictured(studies, notebooks):
        if study.chips(job.settings.dataset) and study.stored(job):
            study.model(job)
    write_run_list(study)
    for number in notebooks:  # a table that these settings cannot give must not stay behind
        for table in tables_folder(study).glob(f"{number}-*"):
            table.unlink()
    parameters = {
        "profile": profile,
        "data": str(study.data) if study.data.is_dir() else None,
        "out": str(study.out),
        "settings": study.overrides,
        "skip_unreadable": skip_unreadable,
    }
    # Without data, notebooks only read records. With it they may time models, which needs quiet.
    with notebook_runner() as run_notebook, ThreadPoolExecutor(1 if has_data else 2) as pool:
        results = pool.map(lambda path: run_notebook(path, parameters), notebooks.values())
        stems = [path.stem for path in notebooks.values()]
        executed = dict(
            zip(stems, progress(results, title="Notebooks", total=len(stems)), strict=True)
        )
    report = write_site(study, executed)
    return Reproduction(report, absent, [job for job in jobs if not study.stored(job)], [])


def _pictured(studies: list[Study], notebooks: Collection[str]) -> list[Job]:
    """The jobs whose weights the notebooks' pictures need."""
    firsts = [study.jobs(PICTURED[n])[0] for study in studies for n in notebooks if n in PICTURED]
    explained = studies[0].jobs(pictured_models) if EXPLAINED in notebooks else []
    return [*(job.first_stage() or job for job in firsts), *explained]
