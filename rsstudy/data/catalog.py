"""The datasets that the study knows by name. Any other name is read as plain class folders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rsstudy.data import drawn
from rsstudy.data.chips import ChipSet, load_chips

FGSC_23_CLASSES = (
    "non-ship",
    "aircraft carrier",
    "destroyer",
    "landing craft",
    "frigate",
    "amphibious transport dock",
    "cruiser",
    "Tarawa class",
    "amphibious assault ship",
    "command ship",
    "submarine",
    "medical ship",
    "combat boat",
    "auxiliary ship",
    "container ship",
    "car carrier",
    "hovercraft",
    "bulk carrier",
    "oil tanker",
    "fishing boat",
    "passenger ship",
    "liquefied gas ship",
    "barge",
)


@dataclass(frozen=True)
class Source:
    credit: str = "Your own chips."
    terms: str = ""
    class_names: Mapping[str, str] = field(default_factory=dict)
    numbered_runs: bool = False
    full_median_side: int = 0  # of the publisher's files; a smaller median marks a reduced copy


_DRAWN = "Drawn by rsstudy; not real imagery."
SOURCES = {
    "FGSC-23": Source(
        credit="Zhang, Lv, Yao, Xiong and Fu, IEEE JSTARS 13:1271, 2020; partly from HRSC2016 "
        "(Liu et al. 2017).",
        terms="Research use only.",
        class_names={str(number): name for number, name in enumerate(FGSC_23_CLASSES)},
    ),
    "MTARSI": Source(
        credit="Wu 2019, doi 10.5281/zenodo.3464319.",
        terms="Licence not verified.",
        numbered_runs=True,
        full_median_side=222,
    ),
    drawn.AIRCRAFT: Source(credit=_DRAWN, numbered_runs=True),
    drawn.SHIPS: Source(credit=_DRAWN),
}


def source_of(name: str) -> Source:
    return SOURCES.get(name, Source())


def open_dataset(
    name: str, data: Path, cache: Path, skip_unreadable: bool = False
) -> ChipSet | None:
    """Read `data/<name>`, or give None if it is absent. Drawn datasets are made on demand."""
    root = drawn.write_dataset(name, cache) if name in drawn.DATASETS else data / name
    if not root.exists():
        return None
    source = source_of(name)
    return load_chips(
        root,
        cache,
        name=name,
        class_names=source.class_names,
        numbered_runs=source.numbered_runs,
        skip_unreadable=skip_unreadable,
    )
