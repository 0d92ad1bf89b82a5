"""Notebook 08: inside CCAM and LVAM."""

from itertools import combinations
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsstudy.analysis.attention import counterfactuals, regions_and_edges
from rsstudy.analysis.inputs import resized
from rsstudy.data.images import fit_square
from rsstudy.methods.lvam_gcn import LVAMGraph
from rsstudy.methods.ncc_net import NCCNet
from rsstudy.report.access import saved
from rsstudy.report.explained import (
    SHOWN,
    SUBJECTS,
    Explained,
    Scores,
    Subject,
    models_of,
    shown_by,
    with_method,
)
from rsstudy.report.figures import COLOURS, Picture, heated, picture
from rsstudy.report.mosaic import Tile, mosaic
from rsstudy.report.pages.lvam import channel_sheet
from rsstudy.report.prose import conditions, footing, or_notice
from rsstudy.report.tables import Table
from rsstudy.runs.study import Study

_CHIPS, _SHOWN_MAPS, _SIDE = 600, 5, 128
_ATTENTIONS = ("learned", "uniform", "levelled")


@or_notice
def ccam_maps(study: Study, subject: Subject) -> Picture:
    models = models_of(study, subject)
    each, chips = with_method(models, "ncc_net"), shown_by(models)
    pictures = each.pictures(chips)
    found = counterfactuals(cast(NCCNet, each.model()), each.inputs(chips).chips)
    strongest = found.attention.mean(dim=(0, 2, 3)).argsort(descending=True)[:_SHOWN_MAPS].tolist()
    rows: list[list[Tile]] = []
    for n, (chip, maps) in enumerate(zip(chips, found.attention.numpy(), strict=True)):
        square = fit_square(pictures[n], _SIDE, each.job.settings.fit)
        label = each.run.predictions.labels[chip]
        odds = f"{found.learned[n, label]:.0%}, uniform {found.uniform[n, label]:.0%}"
        mean, *own = (
            heated(square, resized(heat, square.shape))
            for heat in (maps.mean(axis=0), *maps[strongest])
        )
        rows.append([(square, each.true_class(chip)), (mean, odds), *((one, "") for one in own)])
    _, count, height, width = found.attention.shape
    caption = (
        f"CCAM's attention on its {height} by {width} map: the mean of all {count} maps, then the "
        "strongest on these chips, each scaled to its own peak. Below the mean is the true "
        "class's probability under the learned attention and under its uniform counterfactual. "
        f"{SHOWN} {conditions(study, [each.run])}"
    )
    return mosaic(caption, ["Chip", "Mean", *(f"Map {m + 1}" for m in strongest)], rows)


@or_notice
def counterfactual_effect(study: Study) -> Table:
    models = [with_method(models_of(study, subject), "ncc_net") for subject in SUBJECTS]
    rows = [
        {
            "Data": each.job.settings.dataset,
            "Chips": len(chips),
            "Attention": name,
            "Top-1": each.mean(scores[name], chips),
            "Effect of the learned maps": None
            if name == "learned"
            else each.mean(scores["learned"] - scores[name], chips, signed=True),
        }
        for each in models
        for scores in [_hits(each)]
        for chips in [scores["chip"]]
        for name in _ATTENTIONS
    ]
    caption = (
        "NCC-Net's test accuracy in percent when its attention is replaced, and the paired loss in "
        "points. Uniform maps are the paper's counterfactual, which training teaches the model to "
        "do badly with. A levelled map has its own mean everywhere, so it loses only where it "
        f"looked. {footing(study, [each.run for each in models])}"
    )
    return saved(study, Table("08-counterfactual", caption, rows))


@or_notice
def lvam_channels(study: Study) -> Picture:
    models = models_of(study, "ships")
    each = with_method(models, "lvam_gcn")
    return channel_sheet(study, each.job, each.split, each.split.test[shown_by(models)])


@or_notice
def lvam_graph(study: Study) -> Picture:
    models = models_of(study, "ships")
    each, chips = with_method(models, "lvam_gcn"), shown_by(models)
    squares = [fit_square(p, _SIDE, each.job.settings.fit) for p in each.pictures(chips)]
    regions, edges = regions_and_edges(cast(LVAMGraph, each.model()), each.inputs(chips).chips)

    def draw(figure: Figure) -> None:
        grid = figure.subplots(4, len(chips), squeeze=False)
        nodes = edges.shape[1]
        for n, (plain, divided, graph, matrix) in enumerate(grid.T):
            for axes in (plain, divided, graph):
                axes.imshow(squares[n], extent=(0, 1, 1, 0))
                axes.set(xticks=[], yticks=[])
            plain.set_title(each.true_class(chips[n]), fontsize=8)
            _draw_regions(divided, regions[n])
            _draw_graph(graph, regions[n], edges[n] / edges.max())
            span = (0.5, nodes + 0.5, nodes + 0.5, 0.5)
            weights = matrix.imshow(edges[n], "cividis", vmin=0, vmax=edges.max(), extent=span)
            ticks = range(1, nodes + 1, -(-nodes // 8))
            matrix.set(xticks=ticks, yticks=ticks)
            matrix.tick_params(labelsize=7, pad=0)
            matrix.grid(False)
        for axes, name in zip(grid[:, 0], ("Chip", "Regions", "Graph", "Edges"), strict=True):
            axes.set_ylabel(name)
        figure.colorbar(weights, ax=grid[3], location="bottom", label="Edge weight", shrink=0.4)

    caption = (
        "Each cell of LVAM's map goes to its highest channel, and each such region is a node, "
        "drawn at its centre. Wider lines are heavier edges. A channel that wins no cell is still "
        f"a node, shown only in the matrix. {SHOWN} {conditions(study, [each.run])}"
    )
    return picture(caption, (1.5 * len(chips), 7), draw)


def _draw_regions(axes: Axes, regions: np.ndarray) -> None:
    axes.imshow(np.array(COLOURS)[regions % len(COLOURS)], alpha=0.6, extent=(0, 1, 1, 0))
    for cell, region in np.ndenumerate(regions):
        y, x = (np.array(cell) + 0.5) / regions.shape
        axes.text(x, y, str(region + 1), color="white", fontsize=8, ha="center", va="center")


def _draw_graph(axes: Axes, regions: np.ndarray, edges: np.ndarray) -> None:
    centres = {
        int(region): ((np.argwhere(regions == region).mean(axis=0) + 0.5) / regions.shape)[::-1]
        for region in np.unique(regions)
    }
    for first, second in combinations(centres, 2):
        ends = np.array([centres[first], centres[second]])
        axes.plot(*ends.T, color="white", linewidth=4 * edges[first, second])
    for region, (x, y) in centres.items():
        disc = {"boxstyle": "circle,pad=0.2", "fc": COLOURS[region % len(COLOURS)], "ec": "white"}
        axes.text(x, y, str(region + 1), c="black", size=8, ha="center", va="center", bbox=disc)


def _hits(each: Explained) -> Scores:
    def take(chips: np.ndarray) -> Scores:
        found = counterfactuals(cast(NCCNet, each.model()), each.inputs(chips).chips)._asdict()
        labels = each.run.predictions.labels[chips]
        return {name: found[name].numpy().argmax(axis=1) == labels for name in _ATTENTIONS}

    return each.scores("counterfactual", _CHIPS, take)
