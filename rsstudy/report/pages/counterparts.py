"""Notebook 00: where each table and figure of the three papers has its counterpart."""

from typing import Any, NamedTuple

from rsstudy import paths
from rsstudy.report.anchors import anchor_of
from rsstudy.report.claims.judging import Findings
from rsstudy.report.tables import Link, Table


class Counterpart(NamedTuple):
    item: str
    subject: str
    shown_by: str | None  # a notebook's number and one of its calls, without the study
    note: str = ""  # how it differs, or why there is none


_OURS = "Our own drawing."
_MTARSI = "On MTARSI, from which MTARSI2 derives."
_FGSC = "On FGSC-23, since we lack ORSC-15."
_FGSCR = "Shown there too where FGSCR-42 is present. No run on it is shipped."

_ENTRIES: dict[str, tuple[tuple[Any, ...], ...]] = {
    "NCC-Net": (
        ("Table 1", "The datasets", "01 datasets.overview", "Quoted beside ours."),
        ("Table 2", "The ablation", "03 ncc_net.ablation", _MTARSI),
        ("Table 2", "Parameters and operations", "03 ncc_net.paper_scale_cost"),
        ("Table 3", "Other methods", "07 baselines.ncc_net_table", _MTARSI),
        ("Figure 1", "The network", "00 architectures.ncc_net", _OURS),
        ("Figure 2", "NACAM", "00 architectures.ncc_net", _OURS),
        ("Figure 3", "NACAM's place in a block", "00 architectures.ncc_net", "In the caption."),
        ("Figure 4", "The causal graph", "00 architectures.ncc_net", "X, A and Y in the drawing."),
        ("Figure 5", "CCAM", "00 architectures.ncc_net", _OURS),
        (
            "Figure 6",
            "Class counts",
            "01 datasets.class_counts(aircraft)",
            "Of MTARSI, not ARSI120.",
        ),
        ("Figure 7", "Sample chips", "01 datasets.samples(aircraft)", "Of MTARSI, not ARSI120."),
        ("Figure 8", "The ablation on ResNet, charted", "03 ncc_net.accuracy_chart", _MTARSI),
        ("Figure 9", "The same on MobileNetV2", "03 ncc_net.accuracy_chart", _MTARSI),
        ("Figure 10", "Grad-CAM", "08 explanations.grad_cam(aircraft)", _MTARSI),
        ("Figure 11", "t-SNE on FAIR1M", None, "No profile trains on FAIR1M."),
        ("Figure 12", "t-SNE on MTARSI2", "08 feature_spaces.t_sne(aircraft)", _MTARSI),
        ("Figure 13", "t-SNE on ARSI120", None, "ARSI120 is not released."),
    ),
    "LVAM": (
        ("Table 1", "Other methods", "07 baselines.lvam_table", "On FGSC-23 only."),
        ("Table 2", "Class recall on FGSC-23", "04 lvam.recall"),
        ("Table 3", "Class recall on FGSCR-42", "04 lvam.recall", _FGSCR),
        ("Table 4", "The ablation", "04 lvam.ablation"),
        ("Table 4", "Test time", "04 lvam.cost"),
        ("Figure 1", "The network", "00 architectures.lvam", _OURS),
        ("Figure 2", "The graph of regions", "08 attention_heads.lvam_graph", "On test chips."),
        ("Figure 3", "Confusion on FGSC-23", "04 lvam.confusion"),
        ("Figure 4", "Confusion on FGSCR-42", "04 lvam.confusion", _FGSCR),
        ("Figure 5", "Attention channels on FGSC-23", "04 lvam.attention"),
        ("Figure 6", "Attention channels on FGSCR-42", "04 lvam.attention", _FGSCR),
    ),
    "Three-level": (
        ("Table 1", "Sample chips", "01 datasets.samples(ships)", _FGSC),
        ("Table 2", "Class counts", "01 datasets.class_counts(ships)", _FGSC),
        ("Table 3", "Class recall", "05 three_level.recall", _FGSC),
        ("Table 4", "Pooling rates", "05 three_level.pooling_rates", _FGSC),
        ("Table 5", "The ablation", "05 three_level.ablation", _FGSC),
        ("Table 6", "Imbalance factors", "06 imbalance.factors", "For the plain backbone."),
        ("Table 7", "Other methods on ORSC-15", "07 baselines.three_level_table", _FGSC),
        (
            "Table 8",
            "The same on FGSC-23",
            "07 baselines.three_level_table",
            "With all 23 classes.",
        ),
        ("Table 9", "The same on FGSCR-42", None, "The other methods are not run on FGSCR-42."),
        (
            "Figure 1",
            "Ships that look alike",
            None,
            "Its chips were picked by eye; ours never are.",
        ),
        ("Figure 2", "The middles of ships", "05 locator.levels", "The last column."),
        ("Figure 3", "The network", "00 architectures.three_level", _OURS),
        ("Figure 4", "A heat map over its chip", "05 locator.levels"),
        ("Figure 5", "How Grad-CAM works", None, "It draws a known method, and holds no result."),
        ("Figure 6", "From mask to crop", "05 locator.levels"),
        ("Figure 7", "Self-calibrated convolution", "00 architectures.three_level", _OURS),
        ("Figure 8", "The effective number", "06 imbalance.effective_numbers", "As curves."),
        ("Figure 9", "Class counts, charted", "01 datasets.class_counts(ships)", _FGSC),
        ("Figure 10", "Padding and stretching", "05 three_level.padding", "Scored, not pictured."),
        ("Figure 11", "Grad-CAM", "08 explanations.grad_cam(ships)", _FGSC),
        ("Figure 12", "Confusion", "05 three_level.confusion", _FGSC),
        ("Figure 13", "Right and wrong predictions", "05 three_level.predictions", _FGSC),
        ("Figure 14", "Accuracy by beta", "06 imbalance.beta_chart", "For the plain backbone."),
        ("Figure 15", "Class counts by factor", "06 imbalance.subset_counts", _FGSC),
    ),
}
COUNTERPARTS = {paper: [Counterpart(*entry) for entry in own] for paper, own in _ENTRIES.items()}


def table(found: Findings, paper: str) -> Table:
    rows = [
        {"In the paper": each.item, "Subject": each.subject}
        | {"Here": _link(each.shown_by) if each.shown_by else "none", "Note": each.note}
        for each in COUNTERPARTS[paper]
    ]
    caption = f"{paper}: the paper's tables and figures, and the notebook and call that match each."
    return found.saved(Table(f"00-map-{paper.lower()}", caption, rows))


def _link(shown_by: str) -> Link:
    number, call = shown_by.split()
    (notebook,) = paths.NOTEBOOKS.glob(f"{number}_*.ipynb")
    return Link(shown_by, f"{notebook.name}#{anchor_of(call)}")
