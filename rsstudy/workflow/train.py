"""`train`: from a user's chips to a saved model, and its accuracy on chips that it never saw."""

import html
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from rsstudy import paths
from rsstudy.data.catalog import source_of
from rsstudy.data.chips import ChipSet, load_chips
from rsstudy.data.folders import Part
from rsstudy.data.folds import cross_validation, split_name
from rsstudy.data.radiometry import BandChoice
from rsstudy.data.scenes import Cutting
from rsstudy.data.scenes.formats import refuse_scenes
from rsstudy.data.scenes.tree import CUTTING_FILE
from rsstudy.data.splits import Protocol, Split
from rsstudy.errors import require_booleans
from rsstudy.files import replacing, write_text
from rsstudy.progress import note
from rsstudy.report import markup, tables
from rsstudy.runs.job import Job
from rsstudy.runs.record import read_stored
from rsstudy.runs.runner import Runner
from rsstudy.training.model import check_model
from rsstudy.training.settings import Settings, make_settings
from rsstudy.workflow.held_out import REPORT, TABLES, HeldOut
from rsstudy.workflow.pictured import Pictured
from rsstudy.workflow.recent_runs import cached_runner, empty_runner, prune
from rsstudy.workflow.recipe import (
    Changes,
    dataset_name,
    fitted,
    for_folds,
    read_changes,
    starting_settings,
)
from rsstudy.workflow.saved_model import CARD, WEIGHTS, Card, Preprocessing, SavedModel
from rsstudy.workflow.scoring import (
    calibrate,
    examine,
    familiarity_of,
    held_out_of,
    new_to_start,
    pooled,
    temperature_of,
)
from rsstudy.workflow.start_model import StartModel, open_start
from rsstudy.workflow.targets import check_folder_target, seal
from rsstudy.workflow.training_chips import TRAINING_CHIPS

KEPT_RUNS = 4
_WIDE_INTERVAL = 15  # points of accuracy; about 100 test chips give that
_SPLIT = "split.csv"
_OWN_FILES = {CARD, WEIGHTS, TRAINING_CHIPS, REPORT, _SPLIT, *TABLES}


@dataclass(frozen=True, repr=False)
class Trained:
    """What `train` returns. It serves as the model's path in `predict` and `export`."""

    path: Path
    card: Card
    held_out: HeldOut

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        saved = (
            f"Saved the model as {self.path}. Its {REPORT} shows the chips that need a look. To "
            f"pass it on without pictures of your chips, copy only {CARD} and {WEIGHTS}."
        )
        return f"{self._conditions()}\n{self.held_out!r}\n\n{saved}{self._advice()}"

    def _repr_html_(self) -> str:
        above = html.escape(self._conditions() + self._advice())
        return f"<p>{above}</p>{self.held_out._repr_html_()}"

    def _conditions(self) -> str:
        card = self.card
        settings, sizes = make_settings(**card.settings), card.split_sizes
        start = "" if card.started_from is None else f", from the model of run {card.started_from}"
        chips = (
            f"{sizes['train']:,} training chips, scored in {card.folds} folds"
            if card.folds
            else f"{sizes['train']:,} training, {sizes['validation']:,} validation and "
            f"{sizes['test']:,} test chips"
        )
        return (
            f"{settings.method} on {settings.backbone}{start}; "
            f"{settings.method_options().input_name(settings.size, settings.fit)}; "
            f"epochs={settings.epochs}; {settings.dataset}, with {chips}."
        )

    def _advice(self) -> str:
        accuracy = self.held_out.accuracy
        if self.card.folds or accuracy.high - accuracy.low <= _WIDE_INTERVAL:
            return ""
        return " The accuracy's interval is wide: --folds 5 would score every chip."


def train(
    path: str | PathLike[str],
    out: str | PathLike[str],
    method: str | None = None,
    settings: Changes = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    scheduler: str | None = None,
    preset: str | None = None,
    bands: BandChoice = None,
    folds: int | None = None,
    start_from: str | PathLike[str] | None = None,
) -> Trained:
    """Train on the chips at `path` and save the model as the folder `out`.

    With `folds`, that many other models score every chip, and the saved one trains on all.
    `start_from` is a saved model to go on from, whose classes are matched by name.
    """
    require_booleans(overwrite=overwrite, skip_unreadable=skip_unreadable)
    root, target = paths.absolute(Path(path)), paths.absolute(Path(out))
    check_folder_target(target, overwrite, "train", _is_model)
    changes = read_changes(settings)
    start = None if start_from is None else open_start(start_from)
    asked = (start.settings if start else starting_settings)(method, preset, changes)
    if folds is not None:
        asked = for_folds(asked, folds, changes)
    check_model(asked)

    read = partial(open_chips, root, skip_unreadable)
    chips = start.read(read, bands) if start else read(bands)
    runner, split, fold_splits = _splits(chips, asked.protocol, folds, scheduler)
    chips, suited = split.chips, fitted(asked, split, changes, keep_view=bool(start))
    preprocessing = _preprocessing(suited, split, start)
    # Scored below, with a temperature and as `predict` computes.
    job = Job(asked.method, suited, scored=False, start=start.weights if start else None)
    jobs = [*(replace(job, settings=suited.changed(fold=k)) for k in range(len(fold_splits))), job]
    while len(runs := runner.run(jobs)) < len(jobs):  # each fold needs its own model below
        note("Another command has cleared finished runs from the cache, so they train again.")
    network, record = runner.model(runs[-1]), runs[-1].record

    tested = fold_splits or [split]
    known, parts = familiarity_of(network, split, preprocessing), []
    for run, own in zip(runs, tested, strict=False):
        model = runner.model(run) if folds else network
        its_chips = familiarity_of(model, own, preprocessing) if folds else known
        parts.append(examine(model, own, preprocessing, its_chips))
    prune(runner, runs, keep=2 * len(runs) if folds else KEPT_RUNS)
    earlier = start.chips if start else None
    copies = earlier.copied_by(chips.survey.signatures) if earlier else np.full(len(chips), -1)
    learnt = np.isin(copies, np.flatnonzero(earlier.learnt) if earlier else [])
    calibrate(known, unseen := new_to_start(pooled(parts), learnt), start)
    held_out = held_out_of(unseen, tested, copies >= 0, known, start)
    card = Card(
        classes=list(chips.classes),
        preprocessing=preprocessing,
        temperature=temperature_of(unseen, chips.labels, start),
        settings=record.settings,
        run_id=record.run_id,
        split_sizes=record.split_sizes,
        held_out=held_out.scores(),
        versions=record.versions,
        folds=folds,
        started_from=start.card.run_id if start else None,
    )
    trained = Trained(target, card, held_out)
    check_folder_target(target, overwrite, "train", _is_model)  # minutes have passed
    pictured = Pictured(chips, root if root.is_dir() else root.parent, preprocessing)
    page = trained._repr_html_() + pictured.review(unseen[unseen.tested], held_out).html()
    with replacing(target) as scratch:
        scratch.mkdir()
        checksum = SavedModel(card, network, known).save(scratch).weights_sha256
        pictured.training_chips(split, earlier, learnt).save(scratch, checksum)
        parts_table = _split_table(split, held_out.folds, pictured.names)
        write_text(scratch / _SPLIT, tables.to_csv(parts_table))
        held_out.save(scratch)
        write_text(scratch / REPORT, markup.single_page("Held-out results", page))
        seal(scratch)
    return trained


def open_chips(root: Path, skip_unreadable: bool = False, bands: BandChoice = None) -> ChipSet:
    """Classes keep the user's own names, so that predictions match their labels."""
    refuse_scenes(root)
    return load_chips(
        root,
        paths.user_cache(),
        name=dataset_name(root.stem if root.is_file() else root.name),
        numbered_runs=source_of(root.name).numbered_runs or None,
        skip_unreadable=skip_unreadable,
        bands=bands,
    )


def _is_model(names: set[str]) -> bool:
    return {CARD, _SPLIT} <= names <= _OWN_FILES


def _splits(
    chips: ChipSet, protocol: Protocol, folds: int | None, scheduler: str | None
) -> tuple[Runner, Split, list[Split]]:
    """A runner that knows the saved model's split and those of the folds, with these splits."""
    if folds is None:
        runner = cached_runner("train", chips, protocol, scheduler)
        split = runner.split(chips.name, protocol)
        assert split is not None
        return runner, split, []
    fold_splits = cross_validation(chips, folds)
    whole = Split(fold_splits[0].chips, np.full(len(chips), Part.TRAIN))
    # A store of their own, so that single runs never push out the folds of an interrupted command.
    runner = empty_runner("folds", scheduler)
    named = {split_name(protocol, fold): each for fold, each in enumerate(fold_splits)}
    runner.add_splits(whole.chips, named | {protocol: whole})
    note(
        f"This trains {folds + 1} models: one to score each of {folds} folds, then the one to "
        f"save, on all {len(chips):,} chips."
    )
    return runner, whole, fold_splits


def _preprocessing(settings: Settings, split: Split, start: StartModel | None) -> Preprocessing:
    chips = split.chips
    file = chips.paths[split.train[0]].parent.parent / CUTTING_FILE
    cutting = read_stored(Cutting, file) if file.is_file() else None
    of_chips = start.radiometry(chips) if start else chips.survey.model_radiometry
    # Cut chips have 8 bits already, so it is their scenes that needed scaling.
    radiometry = (cutting.radiometry if cutting else None) or of_chips
    sides = np.percentile(chips.survey.sizes.max(axis=1), [0, 50, 100]).round()
    return Preprocessing(
        size=settings.size,
        fit=settings.fit,
        radiometry=radiometry,
        cutting=cutting,
        chip_sides=tuple(sides),
    )


def _split_table(split: Split, folds: np.ndarray | None, names: list[str]) -> pd.DataFrame:
    """`part` is a chip's part for the saved model, so with folds it is always train."""
    chips = split.chips
    table = pd.DataFrame(
        {
            "path": names,
            "part": [Part(part).name.lower() for part in split.parts],
            "label": [chips.classes[label] for label in chips.labels],
        }
    )
    if folds is not None:  # this table supplies no split, so one drawn from it needs the groups
        table = table.assign(fold=folds, group=chips.groups)
    return table.sort_values("path", ignore_index=True)
