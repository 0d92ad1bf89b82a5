"""Repeats a result, and names its table, for each ship dataset at hand."""

import functools
import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rsstudy.report.access import saved
from rsstudy.report.prose import or_notice
from rsstudy.report.tables import Table
from rsstudy.runs.profiles import PROFILES
from rsstudy.runs.study import Study

_FORMATS = {
    "Rate": "g",
    "Rate used": "g",
    "Params (M)": ".2f",
    "GFLOPs": ".2f",
    "ms per chip": ".1f",
}


@dataclass(frozen=True)
class PerDataset:
    shown: dict[str, Any]

    def _repr_html_(self) -> str:
        return "".join(
            (f"<h3>{html.escape(dataset)}</h3>" if len(self.shown) > 1 else "") + item._repr_html_()
            for dataset, item in self.shown.items()
        )


def on_each_dataset(show: Callable[[Study], Any]) -> Callable[[Study], PerDataset]:
    """Show a result for the profile's ships, then for each other ship dataset at hand."""

    @functools.wraps(show)
    def each(study: Study) -> PerDataset:
        studies = [study, *study.more_ships()]
        return PerDataset({one.profile.ships: or_notice(show)(one) for one in studies})

    return each


def saved_table(
    study: Study, name: str, caption: str, rows: Sequence[dict[str, Any]], **formats: str
) -> Table:
    """A saved table. One on an optional dataset has that dataset in its name."""
    ships = study.profile.ships
    suffix = "" if ships == PROFILES[study.profile.name].ships else f"-{ships}"
    return saved(study, Table(name + suffix, caption, rows, _FORMATS | formats))
