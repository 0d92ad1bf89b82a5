"""Keeps text in a CSV from running as a formula, and from being taken for a number or a date."""

import re

_FORMULA = r" *[=+\-@\t\r]"
# Names that a spreadsheet would save in another spelling, such as 007, 1-2, 1E5 and MAR20.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_RESPELT = re.compile(
    r"true|false|[\d.,]+e[+-]?\d+|[\d:]+ [ap]m?|"
    rf"(?!(0|[1-9]\d{{0,10}})$)(?=.*\d)[\d\W]*({_MONTH}[\d\W]*)?",
    re.IGNORECASE,
)


def guard(cell: str) -> str:
    return f"'{cell}" if re.match(_FORMULA, cell) else cell


def unguard(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def guard_name(name: str) -> str:
    """For a table that users correct in a spreadsheet and hand back."""
    return f"'{name}" if _RESPELT.fullmatch(name) else guard(name)


def unguard_name(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _RESPELT.fullmatch(cell[1:]) else unguard(cell)
