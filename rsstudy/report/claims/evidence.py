"""A claim, and the table that tests it: a notebook's own if that has verdicts, else a new one."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rsstudy.analysis.claims import Outcome
from rsstudy.analysis.intervals import Estimate, holm, paired_difference, verdict_on
from rsstudy.methods import method_named
from rsstudy.methods.networks import NETWORKS
from rsstudy.report.leaderboard import shown_name
from rsstudy.report.pages import baselines
from rsstudy.report.prose import Unavailable, backbone_name, footing
from rsstudy.report.tables import Table
from rsstudy.runs import contests
from rsstudy.runs.profiles import PAPER
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

TOP_1, PER_CLASS = "top-1 points", "mean per-class points"
KEPT = "top-1 points kept under stress"
HOLM = "Verdicts use p < 0.05 after Holm's adjustment for this table's rows."
ADDED = "Added (%)"  # the column of a cost
LITTLE = 25  # the percent of extra cost under which we grant that a paper's model costs little

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Evidence:
    table: Table  # with a column of verdicts
    runs: Sequence[Run]
    measure: str = TOP_1
    quoted_on: str = ""  # the data or network behind the paper's figures
    subject: str = "{Arm} against {Against}"  # says what a row compares
    effect: str = "Gain"  # the column

    def outcome(self, row: Row) -> Outcome:
        subject = self.subject.format_map(row)
        is_cost = self.effect == ADDED
        return Outcome(subject, row[self.effect], row.get("Paper gain"), row["Verdict"], is_cost)

    def runs_behind(self, row: Row) -> list[Run]:
        """In a table of several backbones, only those of the row's own."""
        own = [r for r in self.runs if backbone_name(r.values["backbone"]) == row.get("Backbone")]
        return own or list(self.runs)


Source = Callable[[Study], Evidence]


@dataclass(frozen=True)
class Claim:
    text: str
    source: Source
    rows: Callable[[Row], bool] = lambda _: True
    published: tuple[float, str] | None = None  # and its data, in place of the table's figure
    note: str = ""


def steps(*pairs: tuple[str, str], backbone: str = "") -> Callable[[Row], bool]:
    return lambda row: (row["Arm"], row["Against"]) in pairs and backbone in row.get("Backbone", "")


def where(**cells: object) -> Callable[[Row], bool]:
    return lambda row: cells.items() <= row.items()


def least_lead(method: str, quoted: Mapping[str, float], data: str) -> tuple[float, str]:
    """A paper's margin over the best rival in its own table."""
    rival = max(methods_among(quoted), key=quoted.__getitem__)
    return quoted[method] - quoted[rival], f"{data}, over {method_named(rival).title}"


def on_fgscr(source: Source) -> Source:
    def there(study: Study) -> Evidence:
        if not (studies := study.more_ships()):
            raise Unavailable("No runs on FGSCR-42 are stored.")
        return source(studies[0])

    return there


def untestable(reason: str) -> Source:
    def nothing(study: Study) -> Evidence:
        raise Unavailable(reason)

    return nothing


def methods_among(names: Iterable[str]) -> list[str]:
    own = (*NETWORKS, *contests.OWN, contests.UNWEIGHTED_THREE_LEVEL)
    return [name for name in names if name not in own]


def against_rivals(
    study: Study,
    name: str,
    kind: str,
    method: str,
    rivals: Sequence[str],
    quoted: Mapping[str, float],
) -> Evidence:
    """Below the papers' scale, only rivals on the method's own backbone make a fair match."""
    board = baselines.board_of(study, kind)
    shown = {arm: shown_name(board, arm) for arm in board.runs}
    runs = {shown[arm]: own for arm, own in board.runs.items()}
    arm = contests.arm_of(method)
    own = runs[arm][0].values
    titles = {each: contests.arm_of(each, own["dataset"]) for each in (method, *rivals)}
    arms = {each: shown.get(title, title) for each, title in titles.items()}
    fair = [
        arms[rival]
        for rival in rivals
        if arms[rival] in runs
        if study.profile is PAPER or runs[arms[rival]][0].values["backbone"] == own["backbone"]
    ]
    if not fair:
        raise Unavailable("At small scale, the method's network is cut down and theirs are not.")
    left = ", ".join(arms[rival] for rival in rivals if arms[rival] not in fair)
    scores = {arms[each]: quoted[each] for each in arms if each in quoted}
    pairs = [(arm, rival) for rival in fair]
    note = f"Left out, as they have another backbone or no run: {left}." if left else ""
    return paired(study, name, runs, pairs, quoted=scores, note=note)


def paired(
    study: Study,
    name: str,
    arms: Mapping[str, Sequence[Run]],
    pairs: Sequence[tuple[str, str]],
    measure: str = TOP_1,
    quoted: Mapping[str, float] | None = None,
    note: str = "",
) -> Evidence:
    gains = [
        paired_difference(arms[arm], arms[other], measure == PER_CLASS) for arm, other in pairs
    ]
    rows = judged(pairs, gains, quoted)
    runs = [run for arm in dict.fromkeys(sum(pairs, ())) for run in arms[arm]]
    caption = f"Paired gains in {measure}. {HOLM} {footing(study, runs)} "
    caption += "The paper's figures are quoted, for other data and scale. " if quoted else ""
    table = Table(name, f"{caption}{note}".strip(), rows)
    return Evidence(table, runs, measure, "ORSC-15" if quoted else "")


def judged(
    pairs: Sequence[tuple[str, str]],
    gains: Sequence[Estimate],
    quoted: Mapping[str, float] | None = None,
) -> list[dict[str, Any]]:
    """Rows with verdicts, by the rule of the notebooks' tables."""
    adjusted = holm([gain.p_value for gain in gains])
    return [
        {"Arm": arm, "Against": other, "Gain": gain}
        | (
            {"Paper gain": quoted[arm] - quoted[other] if other in quoted else None}
            if quoted
            else {}
        )
        | {"Adjusted p": p, "Verdict": verdict_on(gain, p)}
        for (arm, other), gain, p in zip(pairs, gains, adjusted, strict=True)
    ]


def table_of(show: Callable[..., Any], study: Study, *arguments: str) -> Table:
    """A page's table itself: where it cannot be had, this raises in place of a notice."""
    return inspect.unwrap(show)(study, *arguments)
