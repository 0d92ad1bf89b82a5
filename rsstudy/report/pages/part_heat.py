"""Notebook 08: how much heat falls on the parts that define a drawn chip's class."""

import functools

import numpy as np

from rsstudy.analysis.heat_scores import share_on
from rsstudy.analysis.inputs import picture_heats
from rsstudy.data import drawn
from rsstudy.report.access import saved
from rsstudy.report.explained import Explained, Scores, models_from
from rsstudy.report.prose import footing, or_notice
from rsstudy.report.tables import Table
from rsstudy.runs.explained import masked_models
from rsstudy.runs.stress_experiments import base_arm
from rsstudy.runs.study import Study

_CHIPS = 600


@or_notice
def shares(study: Study) -> Table:
    models, rows = models_from(study, masked_models), []
    for each in models:
        scores = each.scores("part-heat", _CHIPS, functools.partial(_shares, each))
        row: dict[str, object] = {
            "Data": each.job.settings.dataset,
            "Model": base_arm(each.job.arm),
        }
        for name in ("parts", "object"):
            heat, area = scores[f"heat on {name}"], scores[f"area of {name}"]
            row[f"Area of {name}"] = 100 * float(area.mean())
            row[f"Heat on {name}"] = 100 * float(heat.mean())
            row[f"Excess on {name}"] = each.mean(heat - area, scores["chip"], signed=True)
        rows.append(row)
    caption = (
        "On drawn test chips, whose masks are exact: the percent of the predicted class's Grad-CAM "
        "heat on the parts that define the true class, and on the whole object. A map that knew "
        "nothing would match their share of the area; the excess over it is in points. "
        f"{footing(study, [each.run for each in models])}"
    )
    return saved(study, Table("08-parts", caption, rows))


def _shares(each: Explained, chips: np.ndarray) -> Scores:
    split, predicted = each.split, each.run.predictions.ranked[chips, 0]
    heats = picture_heats(each.model(), each.inputs(chips), predicted)
    masks = np.array(
        [_masks(split.chips.name)[split.chips.paths[r].stem] for r in split.test[chips]]
    )
    scores = {}
    for name, own in zip(("parts", "object"), masks.swapaxes(0, 1), strict=True):
        scores[f"area of {name}"] = own.mean(axis=(1, 2))
        scores[f"heat on {name}"] = np.array(list(map(share_on, own, heats)))
    return scores


@functools.cache
def _masks(dataset: str) -> dict[str, np.ndarray]:
    """The part and object masks (2, SIDE, SIDE) by file name. A twin is its original, mirrored."""
    chips = enumerate(drawn.draw_chips(dataset))
    masks = {str(number): np.stack([chip.part_mask, chip.object_mask]) for number, chip in chips}
    return masks | {f"{name}-twin": mask[:, :, ::-1] for name, mask in masks.items()}
