"""What a page needs from a study, or the reason it cannot be had."""

from pathlib import Path

from rsstudy.data.splits import Protocol, Split
from rsstudy.data.summary import DatasetSummary
from rsstudy.report.prose import Unavailable, where_to_get
from rsstudy.report.tables import Table
from rsstudy.runs.experiments import Experiment
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study


def all_runs(study: Study, experiment: Experiment) -> list[Run]:
    """Every run of an experiment. A table never shows some seeds or arms as if they were all."""
    jobs = study.jobs(experiment)
    runs = study.run(jobs)
    if len(runs) < len(jobs):
        dataset = jobs[0].settings.dataset
        advice = "" if study.records_only else where_to_get(dataset)
        raise Unavailable(
            f"{len(jobs) - len(runs)} of the {len(jobs)} runs behind this result are not stored. "
            f"Their notebook trains them on {dataset}. {advice}"
        )
    return runs


def split_of(study: Study, dataset: str, protocol: Protocol = "grouped") -> Split:
    if (split := study.split(dataset, protocol)) is None:
        raise Unavailable(f"This picture shows chips of {dataset}. {where_to_get(dataset)}")
    return split


def summary_of(study: Study, dataset: str) -> DatasetSummary:
    if (summary := study.summary(dataset)) is None:
        raise Unavailable(f"{dataset} has not been read. {where_to_get(dataset)}")
    return summary


def tables_folder(study: Study) -> Path:
    return study.out / "tables" / study.profile.name


def saved(study: Study, table: Table) -> Table:
    """Write a table beside the profile's others, unless the study only reads records."""
    return table if study.records_only else table.save(tables_folder(study))
