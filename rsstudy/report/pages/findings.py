"""Notebook 00: the verdicts on the claims, as a reading, a chart and tables."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rsstudy.analysis.claims import CONTRADICTED, NOT_TESTABLE, SUPPORTED, UNRESOLVED
from rsstudy.report.claims import CAVEATS, CLAIMS
from rsstudy.report.claims.evidence import KEPT, PER_CLASS, TOP_1, Claim
from rsstudy.report.claims.judging import Finding, Findings, gather
from rsstudy.report.figures import COLOURS, Picture, picture
from rsstudy.report.prose import (
    Reading,
    dataset_name,
    input_name,
    is_small,
    listed_for,
    network_name,
    seed_count,
)
from rsstudy.report.tables import Link, Table
from rsstudy.runs.profiles import DEMO
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

_MARKS = {SUPPORTED: (COLOURS[0], ">"), CONTRADICTED: (COLOURS[3], "<"), UNRESOLVED: ("0.45", "o")}


@dataclass(frozen=True)
class Sections:
    parts: Sequence[str]  # of HTML

    def _repr_html_(self) -> str:
        return "".join(self.parts)


def reading(found: Findings) -> Reading:
    tested = found.tested.values()
    counts = Counter(each.outcome.verdict for each in tested)
    mains = [found.tested[claims[0]] for claims in CLAIMS.values() if claims[0] in found.tested]
    paragraphs = [
        f"Of {len(tested) + len(found.untested)} claims, {counts[SUPPORTED]} are supported, "
        f"{counts[CONTRADICTED]} contradicted, {counts[UNRESOLVED]} unresolved and "
        f"{len(found.untested)} not testable here.",
        " ".join(
            f"That {_clause(each.claim)} is {each.verdict}: {each.outcome.effect} points"
            + (f", against a published {each.published:+.1f}." if each.published else ".")
            for each in mains
        ),
    ]
    by_verdict: dict[str, list[str]] = {}
    for each in tested:
        by_verdict.setdefault(each.verdict, []).append(_clause(each.claim) + each.caution)
    paragraphs += [
        f"{verdict.capitalize()}: that {'; that '.join(by_verdict[verdict])}."
        for verdict in sorted(by_verdict.keys() - {UNRESOLVED}, reverse=True)
    ]
    paragraphs += CAVEATS.values()
    if is_small(found.study):
        paragraphs.append(
            "Small scale means smaller networks, smaller inputs and far fewer epochs than the "
            "papers', which favours whatever learns fastest. A verdict at small scale neither "
            "confirms nor refutes the published result."
        )
    return Reading([paragraph for paragraph in paragraphs if paragraph])


def chart(found: Findings) -> Picture | None:
    shown = {
        paper: own
        for paper in CLAIMS
        if (
            own := [
                each
                for each in found.tested.values()
                if each.paper == paper and each.evidence.measure in (TOP_1, PER_CLASS, KEPT)
            ]
        )
    }
    if not shown:
        return None
    sizes = [len(own) for own in shown.values()]
    small = " at small scale" * is_small(found.study)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(shown), sharex=True, height_ratios=sizes, squeeze=False)[:, 0]
        for axes, (paper, own) in zip(panels, shown.items(), strict=True):
            axes.axvline(0, color="0.3", linewidth=1)
            for row, each in enumerate(own):
                effect, (colour, marker) = each.outcome.effect, _MARKS[each.outcome.verdict]
                axes.hlines(row, effect.low, effect.high, color=colour, linewidth=2)
                axes.plot(effect.mean, row, marker, color=colour, markersize=7)
                if each.published is not None:
                    axes.plot(each.published, row, "D", mec="black", mfc="white", mew=1, ms=5)
            axes.set_yticks(range(len(own)), [each.claim.text + each.caution for each in own])
            axes.set_ylim(len(own) - 0.4, -0.6)
            axes.set_title(
                paper + ", reconstructed" * (paper in CAVEATS), loc="left", fontweight="bold"
            )
        axes.set_xlabel("Gain in accuracy (points); ours with its 95% interval")
        for verdict, (colour, marker) in _MARKS.items():
            label = verdict + small * (verdict != UNRESOLVED)
            axes.plot([], [], marker + "-", color=colour, label=label)
        axes.plot([], [], "D", mec="black", mfc="white", mew=1, ms=5, label="quoted from the paper")
        figure.legend(loc="outside upper center", ncols=4, frameon=False)

    caption = (
        f"Each claim about accuracy: the published gain, and ours under the "
        f"{found.study.profile.name} profile. Gains are in top-1, or for class recall in its mean; "
        "to resist a stress is to lose less than the backbone. "
        "Verdicts allow for the number of comparisons and the intervals do not, so an interval "
        "that misses zero can still be unresolved."
    )
    return picture(caption, (9, 1.6 + 0.195 * sum(sizes)), draw)


def write_chart(path: str | Path) -> None:
    """The README's chart, from the shipped records."""
    if shown := chart(gather(Study(DEMO.name))):
        shown.save(path)


def claims(found: Findings, paper: str) -> Table:
    rows = [
        _row(found.study, found.tested[claim]) if claim in found.tested else _untested(claim, found)
        for claim in CLAIMS[paper]
    ]
    caption = (
        f"{paper}: the paper's claims, under the {found.study.profile.name} profile. Published "
        "effects rest on the paper's own data and scale. Brackets are 95% intervals. "
        f"{CAVEATS.get(paper, '')}"
    )
    return found.saved(Table(f"00-claims-{paper.lower()}", caption.strip(), rows))


def tables(found: Findings) -> Sections:
    """Each table that a claim links to, with the ids of its runs."""
    parts = []
    for name, evidence in {
        f.evidence.table.name: f.evidence for f in found.tested.values()
    }.items():
        table = found.saved(evidence.table) if name.startswith("00") else evidence.table
        parts += [f"<h3>{html.escape(name)}</h3>", table._repr_html_()]
        if evidence.runs:
            ids = html.escape(" ".join(run.record.run_id for run in evidence.runs))
            parts.append(f"<details><summary>Its runs</summary><small>{ids}</small></details>")
    return Sections(parts)


def _clause(claim: Claim) -> str:
    """Its first letter is lowered, unless the first word is a name."""
    first = claim.text.split()[0]
    return (
        claim.text if first[1:] != first[1:].lower() else first.lower() + claim.text[len(first) :]
    )


def _row(study: Study, finding: Finding) -> dict[str, Any]:
    evidence, outcome, name = finding.evidence, finding.outcome, finding.evidence.table.name
    among = f", the least favourable of {finding.comparisons}" * (finding.comparisons > 1)
    basis = f"In {evidence.measure}: {outcome.subject}{among}. {_scale(study, finding.runs)}"
    return {
        "Claim": finding.claim.text,
        "Published (quoted)": _quoted(
            *finding.claim.published or (outcome.published, evidence.quoted_on)
        ),
        "Ours": outcome.effect,
        "Verdict": finding.verdict + finding.caution,
        "Rests on": f"{basis} {finding.claim.note}".strip(),
        "Table": Link(name, f"#{name}"),
    }


def _untested(claim: Claim, found: Findings) -> dict[str, Any]:
    return {
        "Claim": claim.text,
        "Published (quoted)": claim.published and _quoted(*claim.published),
        "Ours": None,
        "Verdict": NOT_TESTABLE,
        "Rests on": found.untested[claim],
        "Table": None,
    }


def _quoted(figure: float | None, data: str) -> str:
    return "none to quote" if figure is None else f"{figure:+.1f} on {data}"


def _scale(study: Study, runs: Sequence[Run]) -> str:
    if not runs:
        return "Counted, not trained."
    listed = partial(listed_for, runs, between=" and ")
    epochs, seeds = listed(itemgetter("epochs")), seed_count(runs)
    return (
        f"{listed(lambda values: dataset_name(study, values['dataset']))}; {listed(network_name)}; "
        f"{listed(input_name)}; {epochs} epoch{'s' * (epochs != '1')}; "
        f"{seeds} seed{'s' * (seeds > 1)}."
    )
