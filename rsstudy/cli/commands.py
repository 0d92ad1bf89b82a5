"""The commands' arguments. Each imports its work when called, so that --help is quick."""

import json
import sys
import textwrap
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
]
SkipUnreadable = Annotated[
    bool, typer.Option("--skip-unreadable", help="Leave out images that cannot be read.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDR", help="Spread the runs over this Dask cluster.")
]
Bands = Annotated[
    str | None,
    typer.Option(metavar="R,G,B", help="Bands to show, from 1, in place of the files' colours."),
]
Angles = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT",
        help="Of box angles, where the labels leave it open: degrees, radians, "
        "degrees-anticlockwise, radians-anticlockwise or none.",
    ),
]
Boxes = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE_OR_FOLDER",
        help="Use these boxes: a detector's, or corrected ones. YOLO, COCO, DOTA, CSV or a layer.",
    ),
]
Model = Annotated[Path, typer.Argument(help="What `rsstudy train` or `export` wrote.")]
Chips = Annotated[Path, typer.Argument(help="Class folders, or a CSV of paths and labels.")]

_NEEDS = {
    "any": "any backbone",
    "cnn": "any convolutional backbone",
    "pyramid": "a backbone with stages, or a ViT",
    "resnet": "a ResNet",
    "vit": "a ViT",
}


def reproduce(
    profile: Annotated[
        str, typer.Option(help="demo (drawn chips), cpu, converged or paper.")
    ] = "demo",
    data: Annotated[Path | None, typer.Option(help="The folder that holds the datasets.")] = None,
    only: Annotated[str | None, typer.Option(help="Notebook numbers, such as 02,03.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where runs, tables and reports go.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Retrain stored runs.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List missing runs with a time estimate.")
    ] = False,
    assignments: Assignments = None,
    skip_unreadable: SkipUnreadable = False,
    scheduler: Scheduler = None,
) -> None:
    """Train what is missing, run the notebooks and write the HTML report."""
    from rsstudy.training.settings import parse_assignments
    from rsstudy.workflow import reproduce as work

    settings = parse_assignments(assignments or [])
    result = work.reproduce(
        profile, data, only, out, fresh, dry_run, settings, skip_unreadable, scheduler
    )
    for dataset in result.absent:
        print(f"No folder {dataset} in the data folder; using its stored records.", file=sys.stderr)
    if dry_run:
        for job, seconds in zip(result.missing, result.seconds, strict=True):
            print(f"{_clock(seconds)}  {job}")
        total = f", about {_clock(sum(result.seconds))} on this machine" if result.missing else ""
        print(f"{len(result.missing)} runs missing{total}.")
        return
    if result.missing:
        print(f"{len(result.missing)} runs are not stored and need that data.", file=sys.stderr)
    print(f"Report: {result.report}")


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


def methods() -> None:
    """List the methods, with paper, backbone and options."""
    from rsstudy.methods import describe, method_names

    for method in map(describe, method_names()):
        print(f"{method.name:<13} {method.title}" + (f" ({method.paper})" if method.paper else ""))
        options = " ".join(f"{name}={default}" for name, default in method.options.items())
        details = f"On {_NEEDS.get(method.backbone, method.backbone)}. {options}"
        print(textwrap.indent(textwrap.fill(details, 84), 14 * " "))


def chips(
    scenes: Annotated[
        Path,
        typer.Argument(help="Images with labels: DOTA, FAIR1M, VOC, YOLO, COCO, map layers, ..."),
    ],
    out: Annotated[Path, typer.Argument(help="A new folder, for class folders and a manifest.")],
    boxes: Boxes = None,
    classes: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Cut only these classes.")
    ] = None,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Turn each box so that its long side is level.")
    ] = False,
    margin: Annotated[
        float, typer.Option(help="Added at each end, as a fraction of the box's side.")
    ] = 0.1,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also write a contact sheet.")
    ] = None,
    angles: Angles = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Cut labelled scenes into class folders, one chip for each object."""
    from rsstudy.workflow.chips import chips

    names = ",".join(classes) if classes else None
    options = aligned, margin, overwrite, skip_unreadable, sheet
    print(chips(scenes, out, names, *options, bands=bands, angles=angles, boxes=boxes))


def audit(
    path: Annotated[Path, typer.Argument(help="Class folders, cut chips or a CSV of chips.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    bands: Bands = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Also list doubtful labels, in a CSV to correct.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="That list; by default, labels-to-check.csv."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Count chips, and find unreadable files, duplicates, leaks, shortcuts and wrong labels."""
    from rsstudy.workflow.audit import audit

    result = audit(path, bands, labels, out, overwrite)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def train(
    path: Chips,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to save the model as.")],
    preset: Annotated[
        str | None, typer.Option(help="fast, default (ten minutes on two cores) or best.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="A name from `rsstudy methods`, in place of a preset.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="Score every chip in K folds, then train on all of them."),
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Start from this saved model.")
    ] = None,
    assignments: Assignments = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    skip_unreadable: SkipUnreadable = False,
    scheduler: Scheduler = None,
) -> None:
    """Train on your own chips, report held-out accuracy and save the model."""
    from rsstudy.training.settings import parse_assignments
    from rsstudy.workflow import train as work

    settings = parse_assignments(assignments or [])
    options = settings, overwrite, skip_unreadable, scheduler, preset, bands
    print(work.train(path, out, method, *options, folds=folds, start_from=start_from))


def compare(
    path: Chips,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the report to.")],
    methods: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Names, or all. By default, the three papers' models."),
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            "--arm", metavar="NAME:KEY=VALUE,...", help="A variant of a method; may be repeated."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each method.")] = 1,
    assignments: Assignments = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    skip_unreadable: SkipUnreadable = False,
    scheduler: Scheduler = None,
) -> None:
    """Compare methods on your own chips, and write an HTML report."""
    from rsstudy.training.settings import parse_assignments
    from rsstudy.workflow import compare as work

    settings = parse_assignments(assignments or [])
    own = {name.strip(): text for name, _, text in (arm.partition(":") for arm in arms or [])}
    if len(own) < len(arms or []):
        raise typer.BadParameter("Two arms have one name.", param_hint="--arm")
    options = settings, overwrite, skip_unreadable, scheduler
    print(work.compare(path, out, methods, seeds, *options, arms=own, bands=bands))


def evaluate(
    model: Model,
    path: Annotated[Path, typer.Argument(help="Labelled chips or scenes.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the report to.")],
    angles: Angles = None,
    overwrite: Overwrite = False,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Score a saved model on labelled chips or scenes, and write a page to review."""
    from rsstudy.workflow.evaluate import evaluate

    print(evaluate(model, path, out, overwrite, skip_unreadable, angles))


def predict(
    model: Model,
    path: Annotated[Path, typer.Argument(help="Chips, or scenes with boxes: a file or a folder.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A table (.csv) or a map layer (.geojson, .gpkg).")
    ],
    boxes: Boxes = None,
    report: Annotated[
        bool, typer.Option("--report", help="Also write a page to review, beside FILE as .html.")
    ] = False,
    top_k: Annotated[int, typer.Option(help="How many classes to list for each chip.")] = 1,
    heat_maps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a Grad-CAM picture of each chip.")
    ] = None,
    heat_class: Annotated[
        str | None, typer.Option(metavar="NAME", help="Map this class, not the predicted one.")
    ] = None,
    aligned: Annotated[
        bool | None,
        typer.Option("--aligned/--upright", help="How to cut scenes; by default, as in training."),
    ] = None,
    margin: Annotated[
        float | None, typer.Option(help="The margin around a box; by default, as in training.")
    ] = None,
    angles: Angles = None,
    as_chips: Annotated[
        bool, typer.Option("--as-chips", help="Take each image for one chip, whatever its size.")
    ] = False,
    overwrite: Overwrite = False,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Write each chip's class and calibrated probability to a table or a map layer."""
    from rsstudy.workflow import predict as work

    print(
        work.predict(
            model,
            path,
            out,
            top_k=top_k,
            heat_maps=heat_maps,
            heat_class=heat_class,
            aligned=aligned,
            margin=margin,
            overwrite=overwrite,
            skip_unreadable=skip_unreadable,
            as_chips=as_chips,
            angles=angles,
            boxes=boxes,
            report=report,
        )
    )


def export(
    model: Annotated[Path, typer.Argument(help="A folder that `rsstudy train` wrote.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    overwrite: Overwrite = False,
    int8: Annotated[bool, typer.Option("--int8", help="Round to 8 bits, for a CPU.")] = False,
) -> None:
    """Write a model as one ONNX file, with its classes and preprocessing."""
    from rsstudy.workflow import export as work

    print(work.export(model, out, overwrite, int8))
