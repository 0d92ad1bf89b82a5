"""Notebook 08: Grad-CAM pictures, their deletion scores and the notebook's reading."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis.attention import attention_heats
from rsstudy.analysis.heat_scores import (
    CENTRE,
    CONTROLS,
    OWN,
    RANDOM_MAP,
    RANDOM_WEIGHTS,
    REMOVED,
    Draw,
    deletion_losses,
)
from rsstudy.analysis.inputs import inputs_of, picture_heats, probabilities, resized
from rsstudy.analysis.intervals import Estimate, holm, verdict_on
from rsstudy.methods.weights import RANDOM
from rsstudy.report.access import saved
from rsstudy.report.explained import (
    SHOWN,
    Explained,
    Scores,
    Subject,
    models_from,
    models_of,
    shown_by,
)
from rsstudy.report.figures import COLOURS, Picture, heated, picture
from rsstudy.report.mosaic import Tile, mosaic
from rsstudy.report.pages.feature_spaces import NEIGHBOUR, SILHOUETTE, ncc_net_separation
from rsstudy.report.prose import Reading, conditions, dataset_name, footing, or_notice, scale_caveat
from rsstudy.report.tables import Table
from rsstudy.runs.explained import pictured_models
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study
from rsstudy.training.model import build_model

_CHIPS, _SIDE = 150, 128
_NAMES = {RANDOM_MAP: "a random map", RANDOM_WEIGHTS: "randomised weights", CENTRE: "the centre"}


@dataclass(frozen=True)
class Deletion:
    """Points of confidence that one model loses with the top pixels of a map."""

    dataset: str
    arm: str  # "backbone", "ViT", "NCC-Net", "LVAM+GCN" or "Three-level"
    losses: dict[str, Estimate]  # for OWN and each of CONTROLS
    gains: dict[str, Estimate]  # OWN's loss less each control's, chip by chip
    chips: int
    run: Run


def deletion_gains(study: Study) -> list[Deletion]:
    """Grad-CAM of each model, the aircraft's first. Raises `Unavailable` if one is missing."""
    return [
        _deletion(each, "deletion", picture_heats) for each in models_from(study, pictured_models)
    ]


def attention_gains(study: Study) -> list[Deletion]:
    return [
        _deletion(each, "attention-deletion", attention_heats)
        for each in models_from(study, pictured_models)
        if each.run.values["method"] == "lvam_gcn" or each.run.values.get("ccam")
    ]


@or_notice
def reading(study: Study) -> Reading:
    found = deletion_gains(study)
    cases = [(each, control) for control in CONTROLS for each in found]
    adjusted = holm([each.gains[control].p_value for each, control in cases])
    resolved: dict[str, list[str]] = {}
    for (each, control), p in zip(cases, adjusted, strict=True):
        if (verdict := verdict_on(each.gains[control], p)) != "unresolved":
            names = resolved.setdefault(f"{verdict} than {_NAMES[control]}", [])
            names.append(f"{each.arm} on {each.dataset}")
    paragraphs = [
        f"Grad-CAM's top pixels are set against three controls for {len(found)} models. Allowing "
        f"for their number, {sum(map(len, resolved.values()))} of the {len(cases)} comparisons "
        "are resolved.",
        *(f"Grad-CAM does {how} for: {', '.join(names)}." for how, names in resolved.items()),
    ]
    gains = {(each.dataset, each.score): each.gain for each in ncc_net_separation(study)}
    paragraphs += [
        f"On {dataset_name(study, dataset)}, NCC-Net changes the backbone's silhouette by "
        f"{gains[dataset, SILHOUETTE]} and its nearest-neighbour accuracy by "
        f"{gains[dataset, NEIGHBOUR]} points."
        for dataset in study.datasets
    ]
    return Reading([*paragraphs, *scale_caveat(study, [each.run for each in found])])


@or_notice
def grad_cam(study: Study, subject: Subject) -> Picture:
    models = models_of(study, subject)
    chips = shown_by(models)
    shown = inputs_of(models[0].pictures(chips), _SIDE, "pad")
    squares = 255 * shown.chips.permute(0, 2, 3, 1).numpy()
    rows: list[list[Tile]] = [
        [(square / 255, models[0].true_class(chip))]
        for chip, square in zip(chips, squares, strict=True)
    ]
    for each in models:
        model, inputs = each.model(), each.inputs(chips)
        predicted = probabilities(model, inputs.chips).argmax(axis=1)
        for n, heat in enumerate(picture_heats(model, inputs, predicted)):
            placed, place = np.zeros((_SIDE, _SIDE)), shown.places[n]
            placed[place] = resized(heat, placed[place].shape)
            said = each.run.record.classes[predicted[n]]
            outcome = "right" if said == each.true_class(chips[n]) else f"wrong: {said}"
            rows[n].append((heated(squares[n], placed), outcome))
    caption = (
        "Grad-CAM for each model's predicted class, from dark to bright and scaled to its own "
        f"peak. A map that is all dark has no positive evidence. {SHOWN} "
        f"{conditions(study, [each.run for each in models])}"
    )
    return mosaic(caption, ["Chip", *(each.job.arm for each in models)], rows)


@or_notice
def deletion(study: Study) -> Table:
    return _table(study, "08-deletion", "Grad-CAM", deletion_gains(study))


@or_notice
def attention_deletion(study: Study) -> Table:
    heat = "the mean of the model's attention maps"
    return _table(study, "08-attention-deletion", heat, attention_gains(study))


@or_notice
def deletion_chart(study: Study) -> Picture:
    found = deletion_gains(study)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for n, (name, marker) in enumerate(zip((OWN, *CONTROLS), "osD^", strict=True)):
            losses, rows = [each.losses[name] for each in found], np.arange(len(found)) + n / 6
            axes.hlines(rows, [e.low for e in losses], [e.high for e in losses], color=COLOURS[n])
            axes.plot([e.mean for e in losses], rows, marker, color=COLOURS[n], label=name)
        axes.set_yticks(np.arange(len(found)) + 0.25, [f"{e.arm}, {e.dataset}" for e in found])
        axes.invert_yaxis()
        axes.set_xlabel(f"Confidence lost with the top {REMOVED:.0%} of pixels (points)")
        figure.legend(loc="outside lower center", ncols=4, frameon=False)

    caption = (
        "What the top pixels of a model's own Grad-CAM map carry, and those of each control, "
        "with 95% intervals over groups of test chips. "
        f"{conditions(study, [each.run for each in found])}"
    )
    return picture(caption, (8.5, 1.1 + 0.55 * len(found)), draw)


def _deletion(each: Explained, subject: str, draw: Draw) -> Deletion:
    def take(chips: np.ndarray) -> Scores:
        settings, classes = each.job.settings.changed(weights=RANDOM), each.run.record.classes
        untrained = build_model(settings, len(classes)).eval()
        return deletion_losses(each.model(), untrained, each.inputs(chips), draw)

    scores = each.scores(subject, _CHIPS, take)
    mean = partial(each.mean, chips=scores["chip"], signed=True)
    return Deletion(
        dataset=each.job.settings.dataset,
        arm=each.job.arm,
        losses={name: mean(scores[name]) for name in (OWN, *CONTROLS)},
        gains={name: mean(scores[OWN] - scores[name]) for name in CONTROLS},
        chips=len(scores["chip"]),
        run=each.run,
    )


def _table(study: Study, name: str, heat: str, found: list[Deletion]) -> Table:
    rows = [
        {"Data": each.dataset, "Model": each.arm, "Chips": each.chips, "Loss": each.losses[OWN]}
        | {f"Over {_NAMES[control]}": each.gains[control] for control in CONTROLS}
        for each in found
    ]
    caption = (
        f"Points of probability that the predicted class loses when the hottest {REMOVED:.0%} of a "
        f"test chip, under {heat}, is painted in the chip's mean colour. The other columns are the "
        "paired excess over each control: above zero, the map finds the evidence better. "
        f"{footing(study, [each.run for each in found])}"
    )
    return saved(study, Table(name, caption, rows))
