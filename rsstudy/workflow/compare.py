"""`compare`: the study's contest, on a user's chips."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from pathlib import Path

from rsstudy import paths
from rsstudy.analysis.intervals import accuracy
from rsstudy.data.splits import Split
from rsstudy.errors import StudyError, require_booleans, unknown
from rsstudy.files import replacing, write_text
from rsstudy.methods import method_named, method_names
from rsstudy.methods.presets import ALIGNED, along, epochs_for
from rsstudy.report import leaderboard
from rsstudy.report.board import Board
from rsstudy.report.figures import Picture
from rsstudy.report.prose import Reading
from rsstudy.report.single_page import single_page
from rsstudy.report.tables import Table
from rsstudy.runs import contests
from rsstudy.runs.job import Job, with_first_stages
from rsstudy.runs.profiles import CPU
from rsstudy.runs.study import Study
from rsstudy.training.model import check_model
from rsstudy.workflow.axis_choice import choose_axis
from rsstudy.workflow.recipe import Changes, dataset_name, read_changes
from rsstudy.workflow.targets import check_folder_target
from rsstudy.workflow.train import open_chips

_CHIPS_SEEN = 9_000  # as in the study's own contest
_TRIAL_SHARE = 1 / 9  # likewise
_PAGE, _TABLES = "index.html", ("leaderboard", "gains", "treatment")
_OWN_FILES = {_PAGE, *(f"{name}.{kind}" for name in _TABLES for kind in ("csv", "md", "tex"))}


@dataclass(frozen=True, repr=False)
class Compared:
    report: Path
    reading: Reading
    leaderboard: Table
    parts: list[Reading | Table | Picture]  # all that the report shows

    def __repr__(self) -> str:
        rows = [row for row in self.leaderboard.rows if row["Top-1"]]
        lines = [f"{row['Top-1']!s:>22}  {row['Method']}" for row in rows]
        top = "Top-1 percent on held-out chips, with 95% intervals:"
        return "\n".join([top, *lines, *self.reading.paragraphs, f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        return "".join(part._repr_html_() for part in self.parts)


def compare(
    path: str | PathLike[str],
    out: str | PathLike[str],
    methods: str | Iterable[str] | None = None,
    seeds: int = 1,
    settings: Changes = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    scheduler: str | None = None,
) -> Compared:
    """Train `methods` and their backbones on one split, and write a report to `out`."""
    require_booleans(overwrite=overwrite, skip_unreadable=skip_unreadable)
    if not isinstance(seeds, Integral) or seeds < 1:
        raise StudyError(f"seeds must be a whole number from 1, not {seeds!r}.")
    root, target = paths.absolute(Path(path)), paths.absolute(Path(out))
    check_folder_target(target, overwrite, "compare", _is_report)
    names, changes = _names(methods), read_changes(settings)
    if fixed := sorted(changes.keys() & {"seed", "protocol"}):
        raise StudyError(f"{fixed[0]} cannot be set: all methods share one split, and --seeds N.")
    rules = _rules(changes.pop("backbone", None))
    study = Study(
        CPU.name, out=paths.user_cache() / "compare", settings=changes, scheduler=scheduler
    )
    dataset = dataset_name(root.name)
    for job in study.jobs(lambda _: _jobs(names, dataset, rules, 1)):
        if not job.optional:
            check_model(job.settings)

    study.add(replace(open_chips(root, skip_unreadable), name=dataset))
    split = study.split(dataset)
    assert split is not None
    epochs = int(changes.get("epochs") or epochs_for(len(split.train), _CHIPS_SEEN, fewest=3))
    jobs = _jobs(names, dataset, _with_epochs(rules, epochs), seeds)
    if ALIGNED in names and "axis" not in changes:
        jobs = _with_chosen_axis(study, jobs, split)
    board = Board.of(study, jobs, {})

    reading = Reading([*leaderboard.findings(board), *_split_notes(board, split)])
    makers = (leaderboard.standings, leaderboard.gains, leaderboard.treatment)
    tables = [
        t for make, name in zip(makers, _TABLES, strict=True) if (t := make(board, name)).rows
    ]
    parts = [reading, tables[0], leaderboard.cost_chart(board), *tables[1:]]
    compared = Compared(target / _PAGE, reading, tables[0], parts)
    check_folder_target(target, overwrite, "compare", _is_report)  # minutes have passed
    with replacing(target) as scratch:
        write_text(scratch / _PAGE, single_page(f"Methods on {root.name}", compared._repr_html_()))
        for table in tables:
            table.save(scratch)
    # The records stay, and serve a later comparison.
    for job in with_first_stages(map(study.tuned, study.jobs(lambda _: jobs))):
        study.store.weights_path(job.run_id(split.digest)).unlink(missing_ok=True)
    return compared


def _split_notes(board: Board, split: Split) -> list[str]:
    if split.chips.official is None:
        return []
    leaked = split.leaked()
    if not leaked.any():
        return ["The test part is the one supplied."]
    rest = (
        {}
        if leaked.all()
        else {arm: accuracy(board.runs[arm], among=~leaked) for arm in board.top1}
    )
    scores = ", ".join(f"{arm} {score.mean:.1f}" for arm, score in rest.items())
    return [
        f"The test part is the one supplied, and it leaks: {leaked.sum():,} of its {len(leaked):,} "
        "chips have a near-copy or a chip of their scene outside it."
        + (scores and f" Top-1 on the others: {scores}.")
    ]


def _names(methods: str | Iterable[str] | None) -> list[str]:
    """The methods asked for, after the plain backbones that they are measured against."""
    asked = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    names = list(contests.OWN if asked is None else asked)
    if names == ["all"]:
        return method_names()
    if not names:
        raise unknown("method", "", method_names())
    on_vit = [name for name in names if method_named(name).needs == "vit"]
    return list(dict.fromkeys(["plain", *(["vit"] if on_vit else []), *names]))


def _rules(backbone: str | None) -> contests.Rules:
    rules = contests.RULES[CPU.name]
    return replace(rules, cnn={"backbone": backbone}) if backbone else rules


def _with_epochs(rules: contests.Rules, epochs: int) -> contests.Rules:
    locating = {**rules.by_entry["three_level"], "locator_epochs": epochs}
    return replace(
        rules,
        shared={**rules.shared, "epochs": epochs},
        by_entry={**rules.by_entry, "three_level": locating},
        search=rules.search and replace(rules.search, epochs=max(1, round(_TRIAL_SHARE * epochs))),
    )


def _jobs(names: list[str], dataset: str, rules: contests.Rules, seeds: int) -> list[Job]:
    return [contests.entry(name, dataset, rules, seed) for seed in range(seeds) for name in names]


def _with_chosen_axis(study: Study, jobs: list[Job], split: Split) -> list[Job]:
    own = [job for job in jobs if job.settings.method == ALIGNED]
    axis = choose_axis(study.jobs(lambda _: own)[0].settings, split)
    return [
        replace(job, settings=job.settings.changed(**along(axis))) if job in own else job
        for job in jobs
    ]


def _is_report(names: set[str]) -> bool:
    return {_PAGE, "leaderboard.csv"} <= names <= _OWN_FILES
