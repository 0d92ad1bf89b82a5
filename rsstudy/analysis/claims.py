"""The rules that turn comparisons into a verdict on a claim."""

from collections.abc import Sequence
from typing import NamedTuple

from rsstudy.analysis.intervals import Estimate

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "unresolved"
NOT_TESTABLE = "not testable here"
# What a table's own verdict on a row means for a claim that the row should be better.
_MEANING = {"better": SUPPORTED, "worse": CONTRADICTED}
_WORST_FIRST = (CONTRADICTED, UNRESOLVED, SUPPORTED)


class Outcome(NamedTuple):
    """One row of a table."""

    subject: str
    effect: Estimate
    published: float | None
    table_verdict: str
    is_cost: bool = False  # so that more is less favourable

    @property
    def verdict(self) -> str:
        return _MEANING.get(self.table_verdict, self.table_verdict)


def deciding(outcomes: Sequence[Outcome]) -> Outcome:
    """A claim needs all of its comparisons to hold, so the least favourable one decides."""

    def favour(each: Outcome) -> tuple[int, float]:
        return _WORST_FIRST.index(each.verdict), each.effect.mean * (-1 if each.is_cost else 1)

    return min(outcomes, key=favour)


def under_limit(value: Estimate, limit: float) -> str:
    """The verdict on a claim that a value stays under a limit."""
    return SUPPORTED if value.high < limit else CONTRADICTED if value.low > limit else UNRESOLVED
