"""Gives each claim its verdict, from stored runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rsstudy import paths
from rsstudy.analysis.claims import UNRESOLVED, Outcome, deciding
from rsstudy.report.access import tables_folder
from rsstudy.report.claims import CLAIMS
from rsstudy.report.claims.evidence import Claim, Evidence, Source
from rsstudy.report.prose import Unavailable, is_small, seed_count
from rsstudy.report.tables import Table
from rsstudy.runs.profiles import CPU, DEMO
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study


@dataclass(frozen=True)
class Finding:
    paper: str
    claim: Claim
    evidence: Evidence
    outcome: Outcome  # the comparison that decides
    runs: Sequence[Run]  # behind it
    comparisons: int
    small_scale: bool

    @property
    def published(self) -> float | None:
        return self.claim.published[0] if self.claim.published else self.outcome.published

    @property
    def verdict(self) -> str:
        narrowed = self.small_scale and self.outcome.verdict != UNRESOLVED
        return self.outcome.verdict + " at small scale" * narrowed

    @property
    def caution(self) -> str:
        """One seed leaves the luck of training out of an interval."""
        resolved = self.outcome.verdict != UNRESOLVED
        return " (one seed)" * (resolved and seed_count(self.runs) == 1)


@dataclass(frozen=True)
class Findings:
    study: Study  # on real chips; it trains and writes nothing
    tested: dict[Claim, Finding]
    untested: dict[Claim, str]  # with the reason
    folder: Path | None  # for the tables

    def saved(self, table: Table) -> Table:
        return table.save(self.folder) if self.folder else table


def gather(study: Study) -> Findings:
    """Findings come from stored runs on real chips: under `demo`, from those that are shipped."""
    if study.profile is DEMO:
        study = Study(CPU.name, out=paths.SHIPPED_RESULTS, records_only=True)
    folder = None if study.records_only else tables_folder(study)
    stored = study.without_training()

    @cache
    def read(source: Source) -> Evidence:
        return source(stored)

    found = Findings(stored, {}, {}, folder)
    for paper, claims in CLAIMS.items():
        for claim in claims:
            try:
                found.tested[claim] = _judge(stored, paper, claim, read(claim.source))
            except Unavailable as reason:
                found.untested[claim] = str(reason).strip()
    return found


def _judge(study: Study, paper: str, claim: Claim, evidence: Evidence) -> Finding:
    rows = list(filter(claim.rows, evidence.table.rows))
    if not rows:
        raise Unavailable("These settings leave no run that tests it.")
    outcomes = list(map(evidence.outcome, rows))
    outcome = deciding(outcomes)
    runs = evidence.runs_behind(rows[outcomes.index(outcome)])
    return Finding(paper, claim, evidence, outcome, runs, len(rows), bool(runs) and is_small(study))
