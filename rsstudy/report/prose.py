"""Computed readings, and the captions that say what a result rests on."""

import functools
import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

from rsstudy.data import drawn
from rsstudy.data.catalog import source_of
from rsstudy.errors import StudyError
from rsstudy.runs.profiles import PAPER
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

_BACKBONES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "resnet101": "ResNet-101",
    "mobilenetv2_100": "MobileNetV2",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "inception_v3": "Inception-v3",
    "resnext50_32x4d": "ResNeXt-50",
    "densenet121": "DenseNet-121",
    "densenet161": "DenseNet-161",
    "xception41": "Xception-41",
    "vit_tiny_patch16_224": "ViT-tiny",
    "convnext_tiny": "ConvNeXt-T",
    "vit_small_patch14_dinov2": "DINOv2-S",
    "vit_base_patch16_224": "ViT-B",
}


@dataclass(frozen=True)
class Reading:
    paragraphs: Sequence[str]
    kind: str = "reading"

    def _repr_html_(self) -> str:
        body = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in self.paragraphs)
        return f'<div class="{self.kind}">{body}</div>'


class Unavailable(StudyError):
    """What was to be shown needs data or runs that are not here."""


_Arguments = ParamSpec("_Arguments")
_Shown = TypeVar("_Shown")


def or_notice(show: Callable[_Arguments, _Shown]) -> Callable[_Arguments, _Shown | Reading]:
    """Say what is missing in place of failing, so that the rest of a notebook still runs."""

    @functools.wraps(show)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Shown | Reading:
        try:
            return show(*args, **kwargs)
        except Unavailable as reason:
            return Reading([str(reason)], kind="notice")

    return guarded


def where_to_get(dataset: str) -> str:
    credit = source_of(dataset).credit
    return f"Put it in a folder named {dataset}, and pass its parent as --data. Source: {credit}"


def backbone_name(backbone: str) -> str:
    return _BACKBONES.get(backbone.partition(".")[0], backbone)


def dataset_name(study: Study, dataset: str) -> str:
    """The name, with what a reader must know to weigh a result on it."""
    if dataset in drawn.DATASETS:
        return f"{dataset} (drawn chips, not real imagery)"
    summary = study.summary(dataset)
    if summary and summary.median_long_side < 0.9 * source_of(dataset).full_median_side:
        return f"{dataset} (a reduced copy, median long side {summary.median_long_side} px)"
    return dataset


def shown_changes(study: Study) -> dict[str, object]:
    """The user's changes to the profile, but for the weights, whose path is private."""
    return {name: value for name, value in study.overrides.items() if name != "weights"}


def listed_for(
    runs: Sequence[Run], word: Callable[[dict[str, Any]], object], between: str = ", "
) -> str:
    """A word for each run's settings, without repeats."""
    return between.join(dict.fromkeys(str(word(run.values)) for run in runs))


def seed_count(runs: Sequence[Run]) -> int:
    return len({run.record.settings["seed"] for run in runs})


def conditions(study: Study, runs: Sequence[Run]) -> str:
    """Data, profile, protocol, backbones, scale and seeds of some runs, as a sentence."""
    listed = functools.partial(listed_for, runs)

    def changed(name: str) -> str:
        used = dict.fromkeys(str(run.values[name]) for run in runs if name in run.values)
        return f", {name}={' or '.join(used)}" if used else ""

    start = listed(lambda values: "local" if ":" in values["weights"] else values["weights"])
    epochs, seeds = listed(itemgetter("epochs")), listed(itemgetter("seed"))
    changes = "" if runs[0].values["trial"] else "".join(map(changed, shown_changes(study)))
    return (
        f"{listed(lambda values: dataset_name(study, values['dataset']))}; "
        f"{listed(itemgetter('protocol'), ' and ')} split; {study.profile.name} profile{changes}; "
        f"{listed(network_name)} from {start} weights; {listed(input_name, ', or ')}; "
        f"{epochs} epoch{'' if epochs == '1' else 's'}; seed{'s' if ',' in seeds else ''} {seeds}."
    )


def network_name(values: dict[str, Any]) -> str:
    stages, frozen = values["stages"], values["frozen_stages"]
    shape = f" ({stages} stages, {frozen} frozen)" if stages < 4 or frozen else ""
    return backbone_name(values["backbone"]) + shape


def input_name(values: dict[str, Any]) -> str:
    size = values["size"]
    if "level_scale" in values:
        return f"levels of {round(values['level_scale'] * size)} px cut from {size} px"
    if "side" in values:
        return f"views of {values['side']} px squared"
    return f"{size} px"


def interval_note(runs: Sequence[Run]) -> str:
    if seed_count(runs) > 1:
        return "Brackets are 95% intervals over seeds and groups of test chips."
    return "Brackets are 95% intervals over groups of test chips; one seed cannot show its spread."


def footing(study: Study, runs: Sequence[Run]) -> str:
    return f"{conditions(study, runs)} {interval_note(runs)}"


def is_small(study: Study) -> bool:
    """A changed `paper` profile may be as small as any."""
    return study.profile is not PAPER or bool(shown_changes(study))


def scale_caveat(study: Study, runs: Sequence[Run]) -> list[str]:
    if not is_small(study):
        return []
    epochs, size = max(run.values["epochs"] for run in runs), runs[0].values["size"]
    at_most = "up to " * any(run.values["epochs"] < epochs for run in runs)
    return [
        f"These runs have {at_most}{epochs} epoch{'s' * (epochs > 1)} at {size} px. A small scale "
        "favours whatever learns fastest, and neither confirms nor refutes a published gain."
    ]
