"""Notebook 05: what the three-level method's locator finds."""

from functools import partial
from typing import cast

import numpy as np
from PIL import Image, ImageDraw

from rsstudy.analysis.headings import heading_errors, located
from rsstudy.analysis.intervals import estimate
from rsstudy.data.catalog import source_of
from rsstudy.methods import crops
from rsstudy.methods.plain import Plain
from rsstudy.report.access import all_runs, measured, shown_test_chips, split_of
from rsstudy.report.figures import Picture, heated, sheet
from rsstudy.report.per_dataset import on_each_dataset, saved_table
from rsstudy.report.prose import Unavailable, conditions, footing, or_notice
from rsstudy.report.tables import Table
from rsstudy.runs.job import Job
from rsstudy.runs.ship_experiments import three_level_full
from rsstudy.runs.study import Study

_TIGHTER = 0.6  # a threshold to look at; no run trains on it


@on_each_dataset
def levels(study: Study) -> Picture:
    return _levels(study, None)


@on_each_dataset
def tighter_levels(study: Study) -> Picture:
    return _levels(study, _TIGHTER)


@or_notice
def headings(study: Study) -> Table:
    dataset, job = study.profile.ships, study.jobs(three_level_full)[0]
    nothing = Unavailable(f"The file names of {dataset} give no headings to score against.")
    if (heading_of := source_of(dataset).heading) is None:
        raise nothing

    def take(threshold: float) -> dict[str, list[float]]:
        split = split_of(study, dataset, job.settings.protocol)
        settings = job.settings.changed(threshold=threshold)
        return heading_errors(_locator(study, job), settings, split, heading_of)

    runs, cases = all_runs(study, three_level_full)[:1], []
    for threshold in (runs[0].values["threshold"], _TIGHTER):
        values = measured(study, f"headings-{threshold}", runs, partial(take, threshold)).values
        cases.append(
            (f"the rectangle at threshold {threshold}", values["locator"], values["share"])
        )
    if not (groups := np.array(values["group"])).size:
        raise nothing
    cases.append(("the chip's long side, without a locator", values["chip"], [1]))
    rows = [
        {
            "Axis": axis,
            "Mask (% of chip)": 100 * float(np.median(shares)),
            "Error (degrees)": float(np.median(errors)),
        }
        | {f"Within {n} degrees": estimate(np.array([errors]) <= n, groups) for n in (10, 20)}
        for axis, errors, shares in cases
    ]
    caption = (
        f"Percent of {len(groups)} test ships whose axis is near the heading in their file name, "
        f"with the median mask and error. {footing(study, runs)}"
    )
    return saved_table(study, "05-headings", caption, rows)


def _levels(study: Study, threshold: float | None) -> Picture:
    job = study.jobs(three_level_full)[0]
    split = split_of(study, job.settings.dataset, job.settings.protocol)
    rows, (run,) = shown_test_chips(split), study.run([job])
    side = round(run.values["level_scale"] * job.settings.size)
    threshold = threshold or run.values["threshold"]
    found = located(_locator(study, job), job.settings.changed(threshold=threshold), split, rows)
    tiles: list[tuple[str, np.ndarray]] = []
    for row, (chip, at) in zip(rows, found, strict=True):
        whole = crops.upright_rectangle(crops.picture_area(chip.numpy()))
        boxes = [whole, at.rectangle, at.rectangle.middle_third()]
        cuts = crops.cut(chip.expand(3, -1, -1, -1), boxes, side, run.values["level_fit"])
        pixels = chip.mul(255).round().byte().permute(1, 2, 0).numpy()
        outlined = Image.fromarray(pixels)
        for box, colour in ((boxes[2], "cyan"), (boxes[1], "yellow")):
            ImageDraw.Draw(outlined).polygon(
                box.corners().ravel().tolist(), outline=colour, width=2
            )
        tiles += [
            (split.chips.classes[split.chips.labels[row]], pixels),
            ("heat map", heated(pixels, at.heat)),
            ("mask", at.mask[:, :, None] * np.full(3, 0.8)),
            ("rectangle", np.asarray(outlined)),
        ]
        for number, level in enumerate(cuts.clamp(0, 1).permute(0, 2, 3, 1).numpy(), start=1):
            tiles.append((f"level {number}", level))
    caption = (
        f"From chip to levels at a threshold of {threshold}, on test chips drawn by "
        f"a fixed seed. {conditions(study, [run])}"
    )
    return sheet(caption, tiles, 7)


def _locator(study: Study, job: Job) -> Plain:
    return cast(Plain, study.model(cast(Job, job.first_stage())))
