"""Notebook 07: every comparison baseline, under one protocol."""

from collections.abc import Iterator
from typing import Any

from rsstudy.analysis import published
from rsstudy.analysis.intervals import accuracy, estimate
from rsstudy.report import leaderboard
from rsstudy.report.access import all_runs, saved
from rsstudy.report.board import Board
from rsstudy.report.figures import Picture
from rsstudy.report.prose import (
    Reading,
    backbone_name,
    conditions,
    dataset_name,
    or_notice,
    scale_caveat,
)
from rsstudy.report.tables import Table
from rsstudy.runs import contests
from rsstudy.runs.controls import controls
from rsstudy.runs.record import Run, select
from rsstudy.runs.study import Study

SHIPS, AIRCRAFT = "ships", "aircraft"
_WIDE_GAP = 3  # points under its own backbone


def board_of(study: Study, kind: str) -> Board:
    names, contest = {
        SHIPS: (contests.ON_SHIPS, contests.ship_contest),
        AIRCRAFT: (contests.ON_AIRCRAFT, contests.aircraft_contest),
    }[kind]
    skipped = contests.RULES[study.profile.name].not_run
    not_run = {contests.arm_of(name): skipped[name] for name in names if name in skipped}
    return Board.of(study, contest(study.profile), not_run)


@or_notice
def reading(study: Study, kind: str = SHIPS) -> Reading:
    board = board_of(study, kind)
    first, *rest = leaderboard.findings(board)
    where = dataset_name(study, board.first[0].values["dataset"])
    return Reading([f"On {where}: {first}", *rest, *scale_caveat(study, board.first)])


@or_notice
def standings(study: Study, kind: str = SHIPS) -> Table:
    return saved(study, leaderboard.standings(board_of(study, kind), f"07-leaderboard-{kind}"))


@or_notice
def gains(study: Study, kind: str = SHIPS) -> Table:
    return saved(study, leaderboard.gains(board_of(study, kind), f"07-gains-{kind}"))


@or_notice
def treatment(study: Study, kind: str = SHIPS) -> Table:
    return saved(study, leaderboard.treatment(board_of(study, kind), f"07-treatment-{kind}"))


@or_notice
def cost_chart(study: Study, kind: str = SHIPS) -> Picture:
    return leaderboard.cost_chart(board_of(study, kind))


@or_notice
def ncc_net_table(study: Study) -> Table:
    board = board_of(study, AIRCRAFT)
    rows = [
        _ours(board, name) | _quoted(published.NCC_COMPARISON_DATASETS, figures)
        for name, figures in published.NCC_COMPARISON.items()
    ]
    note = (
        "The NCC-Net paper's Table 3, in top-1 percent. Its figures are quoted, and rest on other "
        "data, larger backbones (ResNet-101 for the last two rows) and a random split."
    )
    return _paper_table(board, "07-paper-ncc-net", note, rows)


@or_notice
def lvam_table(study: Study) -> Table:
    board = board_of(study, SHIPS)
    rows = [
        _ours(board, name) | {"Paper": "not available"} for name in published.LVAM_COMPARISON_ROWS
    ]
    note = (
        "The rows of the LVAM paper's Table 1, in percent. Our copy of the paper lacks its figures."
    )
    return _paper_table(board, "07-paper-lvam", note, rows)


@or_notice
def three_level_table(study: Study) -> Table:
    board = board_of(study, SHIPS)
    rows = [
        _ours(board, name) | _quoted(published.THREE_LEVEL_COMPARISON_DATASETS, figures)
        for name, figures in published.THREE_LEVEL_COMPARISON.items()
    ]
    note = (
        "The three-level paper's Tables 7 to 9, in top-1 percent. Its figures are quoted. They "
        "rest on larger models and on its own versions of the datasets, with 22 and 17 classes and "
        "augmented copies, so only the order of the rows compares with ours."
    )
    return _paper_table(board, "07-paper-three-level", note, rows)


@or_notice
def causes(study: Study) -> Table | Reading:
    """For each method well under its backbone, runs that change one suspect."""
    boards = [board_of(study, kind) for kind in (SHIPS, AIRCRAFT)]
    runs = all_runs(study, controls)
    rows = [row for board in boards for arm in board.runs for row in _cause_rows(board, arm, runs)]
    if not rows:
        return Reading([f"No method is more than {_WIDE_GAP} points under its own backbone."])
    caption = (
        "What changing one suspect does, in top-1 points with 95% intervals over test chips. Every "
        f"method more than {_WIDE_GAP} points under its backbone is here. Controls were chosen "
        "after seeing the results, change no entry, and are not adjusted for their number. "
        + " ".join(conditions(study, board.first) for board in boards)
    )
    return saved(study, Table("07-causes", caption, rows))


def _cause_rows(board: Board, arm: str, runs: list[Run]) -> Iterator[dict[str, Any]]:
    entry, gain = board.runs[arm][0], board.gains.get(arm)
    row = {
        "Data": entry.values["dataset"],
        "Method": arm,
        "Against its backbone": gain and gain.points,
    }
    same_data = select(runs, dataset=entry.values["dataset"])
    own = [run for run in same_data if run.record.arm.startswith(f"{arm}: ")]
    for control in own:
        change = control.predictions.hits().astype(int) - entry.predictions.hits()
        yield row | {
            "Control": control.record.arm.removeprefix(f"{arm}: "),
            "Change with the control": estimate(
                change[None], entry.predictions.groups, is_difference=True
            ),
        }
    if not own and gain and gain.points.mean < -_WIDE_GAP:
        yield row | {"Control": "none run", "Change with the control": None}


def _ours(board: Board, name: str) -> dict[str, Any]:
    arm = contests.arm_of(name, board.first[0].values["dataset"])
    runs = board.runs.get(arm)
    return {
        "Method": leaderboard.shown_name(board, arm) if runs else arm,
        "Our backbone": backbone_name(runs[0].values["backbone"]) if runs else "not run",
        "Top-1": board.top1.get(arm),
        "Mean per class": accuracy(runs, per_class=True) if runs else None,
    }


def _quoted(datasets: tuple[str, ...], figures: tuple[float, ...]) -> dict[str, float]:
    return {f"Paper, {dataset}": figure for dataset, figure in zip(datasets, figures, strict=True)}


def _paper_table(board: Board, name: str, note: str, rows: list[dict[str, Any]]) -> Table:
    unrun = any(row["Top-1"] is None for row in rows)
    caption = f"{note} {leaderboard.rules_sentence(board)}"
    caption += f" {leaderboard.not_run_sentence(board)}" if unrun else ""
    return saved(board.study, Table(name, caption, rows))
