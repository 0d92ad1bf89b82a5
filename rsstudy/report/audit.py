"""What an audit found, as a dictionary, as text and as HTML."""

import html
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from rsstudy.analysis.shortcuts import GIVEN_AWAY, Shortcut
from rsstudy.report.label_list import LabelList, printable

_EXAMPLES = 6


class Pair(TypedDict):
    files: list[str]
    classes: list[str]
    identical: bool


class Leak(TypedDict):
    file: str
    split: str
    other: str  # a chip of its group on the other side
    near_copy: bool


@dataclass(frozen=True, repr=False)
class Audit:
    """Files are named relative to the audited folder, or to the CSV's."""

    path: str
    chips: int  # the readable ones
    classes: dict[str, int]
    splits: dict[str, dict[str, int]]  # the supplied ones, by class
    groups: int
    largest_group: int
    unreadable: dict[str, str]  # with the cause
    wrong_extensions: dict[str, str]  # with the true format
    odd_names: list[str]
    names_hold_class: bool
    greyscale_files: list[str]  # stored with one band
    colourless: dict[str, int]  # by class, however they are stored
    identical: list[list[str]]  # sets with equal pixels
    near_copies: list[list[str]]  # pairs that are not identical
    conflicts: list[Pair]
    leaks: list[Leak]
    numbered_runs: dict[str, bool]  # by class: whether splits keep its runs together
    tiny_classes: list[str]
    shortcuts: list[Shortcut]
    notes: list[str]
    labels: LabelList | None = None  # on request

    def to_dict(self) -> dict[str, Any]:
        labels = self.labels.to_dict() if self.labels else None
        return {"format_version": 1, **asdict(replace(self, labels=None)), "labels": labels}

    def __repr__(self) -> str:
        parts = [printable(self._headline())]
        parts += [table.to_string(index=False) for table in self._tables()]
        for sentence, examples in self._findings():
            lines = textwrap.wrap(sentence, 100, break_long_words=False, break_on_hyphens=False)
            parts.append("\n".join([*lines, *(f"  {example}" for example in examples)]))
        return "\n\n".join([*parts, repr(self.labels)] if self.labels else parts)

    def _repr_html_(self) -> str:
        parts = [f"<p>{html.escape(printable(self._headline()))}</p>"]
        parts += [table.to_html(index=False, border=0) for table in self._tables()]
        for sentence, examples in self._findings():
            items = "".join(f"<li>{html.escape(example)}</li>" for example in examples)
            parts.append(f"<p>{html.escape(sentence)}</p>" + (items and f"<ul>{items}</ul>"))
        return "\n".join([*parts, self.labels._repr_html_()] if self.labels else parts)

    def _headline(self) -> str:
        sizes = ", ".join(
            f"{sum(counts.values()):,} {name}" for name, counts in self.splits.items()
        )
        return (
            f"{Path(self.path).name}: {self.chips:,} chips in {len(self.classes):,} classes and "
            f"{self.groups:,} groups of up to {self.largest_group:,}; "
            f"{sizes or 'no split is supplied'}."
        )

    def _tables(self) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame(
            {"Class": printable(name), "Chips": count}
            | {split.title(): counts[name] for split, counts in self.splits.items()}
            for name, count in self.classes.items()
        )
        if self.shortcuts:
            yield pd.DataFrame(
                {
                    "Cue alone": shortcut.cue,
                    "Accuracy (%)": shortcut.accuracy,
                    "Largest class (%)": shortcut.majority,
                    "Classes given away": len(shortcut.gives_away),
                }
                for shortcut in self.shortcuts
            )

    def _findings(self) -> list[tuple[str, list[str]]]:
        found = [(printable(note), list[str]()) for note in self.notes]
        for title, meaning, items in self._lists():
            if every := list(items):
                more = [f"and {len(every) - _EXAMPLES:,} more"] if every[_EXAMPLES:] else []
                examples = [*map(printable, every[:_EXAMPLES]), *more]
                found.append((f"{title}: {len(every):,}. {meaning}".strip(), examples))
        if self.names_hold_class:
            found.append(("File names start with their class. No rsstudy model sees them.", []))
        found += [(printable(text), []) for text in map(_verdict, self.shortcuts) if text]
        if not self.shortcuts:
            found.append(("There are too few classes or groups to test for shortcuts.", []))
        return found or [("Nothing was found amiss.", [])]

    def _lists(self) -> Iterator[tuple[str, str, Iterable[str]]]:
        yield (
            "Unreadable files",
            "They are not counted, and training needs --skip-unreadable.",
            (f"{file}: {cause}" for file, cause in self.unreadable.items()),
        )
        for split in self.splits:
            yield (
                f"Leaked {split} chips",
                "Each has a near-copy or a chip of its group on the training side.",
                (f"{at['file']} and {at['other']}" for at in self.leaks if at["split"] == split),
            )
        yield "Copies with conflicting labels", "", map(_conflict, self.conflicts)
        yield "Sets of identical files", "Their pixels are equal.", map(" = ".join, self.identical)
        yield (
            "Other pairs of near-copies",
            "They match after flips, quarter turns, resizing or re-encoding.",
            map(" and ".join, self.near_copies),
        )
        for grouped, meaning in (
            (True, "A drawn split keeps their runs together."),
            (False, "A split may cut their runs; to prevent it, give groups in a CSV."),
        ):
            yield (
                "Classes whose neighbouring file numbers look alike",
                meaning,
                (name for name, kept in self.numbered_runs.items() if kept == grouped),
            )
        yield (
            "Tiny classes",
            "Their recall, and so mean per-class accuracy, is noisy.",
            map(self._counts_of, self.tiny_classes),
        )
        yield (
            "Files with a missing or wrong extension",
            "rsstudy reads them; other tools may not.",
            (f"{file} is {kind}" for file, kind in self.wrong_extensions.items()),
        )
        yield "Names that break the pattern of the rest", "", self.odd_names
        yield "Greyscale files", "", self.greyscale_files
        yield (
            "Classes with colourless chips",
            "These include grey pictures stored as RGB.",
            (f"{name}: {n:,} of {self.classes[name]:,}" for name, n in self.colourless.items()),
        )

    def _counts_of(self, name: str) -> str:
        sizes = ", ".join(f"{counts[name]} {split}" for split, counts in self.splits.items())
        return f"{name}: {sizes or self.classes[name]}"


def _conflict(pair: Pair) -> str:
    both = (f"{file} ({name})" for file, name in zip(pair["files"], pair["classes"], strict=True))
    return (" = " if pair["identical"] else " and ").join(both)


def _verdict(shortcut: Shortcut) -> str:
    """Empty for a cue that tells nothing."""
    cue, sentences = shortcut.cue.title(), []
    if shortcut.beats_majority:
        sentences.append(
            f"{cue} alone names the class of {shortcut.accuracy}% of chips, "
            f"where the largest class holds {shortcut.majority}%."
        )
    if shortcut.gives_away:
        names = ", ".join(f"{name} ({area:.2f})" for name, area in shortcut.gives_away.items())
        sentences.append(f"{cue} gives away, at a ROC area of {GIVEN_AWAY} or more: {names}.")
    return " ".join(sentences)
