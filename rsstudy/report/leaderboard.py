"""The tables, chart and reading of a contest, for notebook 07 and for `compare`."""

from typing import Any

from matplotlib.figure import Figure

from rsstudy.analysis.intervals import accuracy
from rsstudy.analysis.latency import BATCH
from rsstudy.methods import method_named
from rsstudy.report.board import Board
from rsstudy.report.figures import Picture, picture
from rsstudy.report.frontier_plot import draw_points, label_points
from rsstudy.report.prose import backbone_name, conditions, footing
from rsstudy.report.tables import Table

_FORMATS = {"GFLOPs": ".2f", "Training (s)": ",.0f", "Rate used": "g"}
_COST_AXES = {"Training (s)": "Training time (s)", "ms per chip": "Inference time (ms a chip)"}


def shown_name(board: Board, arm: str) -> str:
    paper = method_named(board.runs[arm][0].values["method"]).paper
    return f"{arm} (after the description)" if paper.startswith("After the description") else arm


def standings(board: Board, name: str) -> Table:
    rows: list[dict[str, Any]] = [
        {
            "Method": shown_name(board, arm),
            "Backbone": backbone_name(board.runs[arm][0].values["backbone"]),
            "Top-1": score,
            "Mean per class": accuracy(board.runs[arm], per_class=True),
            "Best place": board.ranking.places[arm][0],
            "Worst place": board.ranking.places[arm][1],
            **board.costs(arm),
        }
        for arm, score in board.top1.items()
    ]
    rows += [
        dict.fromkeys(rows[0]) | {"Method": arm, "Backbone": "not run"} for arm in board.not_run
    ]
    hardware = board.measurement.hardware
    caption = (
        "Test accuracy in percent. The places span every position that the data cannot rule out, "
        f"after Holm's adjustment for all {board.ranking.pairs} pairs. Parameters include heads "
        "used only in training; GFLOPs are multiply-adds at inference. Training time is each run's "
        "own, with any locator but without the rate search, and drifts with the machine. "
        f"Inference is timed in turns, in batches of {BATCH}, on {hardware['name']} with a thread "
        f"count of {hardware['threads']}. {rules_sentence(board)} {not_run_sentence(board)}"
    )
    return Table(name, caption.strip(), rows, _FORMATS)


def gains(board: Board, name: str) -> Table:
    rows = [
        {
            "Method": shown_name(board, arm),
            "Against": gain.against,
            "Top-1 gain": gain.points,
            "Adjusted p": gain.adjusted_p,
            "Verdict": gain.verdict,
        }
        for arm, gain in board.gains.items()
    ]
    caption = (
        "Each method against the plain run of its own backbone, in paired points. Verdicts use "
        f"p < 0.05 after Holm's adjustment for all {len(rows)} rows. {rules_sentence(board)}"
    )
    return Table(name, caption, rows, _FORMATS)


def treatment(board: Board, name: str) -> Table:
    trials = {arm: board.study.run(jobs[0].trials()) for arm, jobs in board.jobs.items()}
    rows = [
        {"Method": arm}
        | {f"Rate {run.values['lr']:g}": run.record.metrics["validation_oa"] for run in own}
        | {"Rate used": board.runs[arm][0].values["lr"]}
        | {
            "Exceptions and options": ", ".join(
                f"{k}={v}" for k, v in board.exceptions(arm).items()
            )
        }
        for arm, own in trials.items()
    ]
    search = "The rates are fixed, not searched."
    if tried := next(iter(trials.values())):
        sizes, epochs = tried[0].record.split_sizes, tried[0].values["epochs"]
        search = (
            f"Every method tried the same rates, in trials of epochs={epochs} on "
            f"{sizes['train']:,} training chips. Cells are top-1 in percent on the "
            f"{sizes['validation']:,} validation chips. A rate at either end of the grid may not "
            "be that method's best."
        )
    caption = f"{search} The shared rules: {conditions(board.study, board.first)}"
    return Table(name, caption, rows, _FORMATS)


def cost_chart(board: Board) -> Picture:
    def draw(figure: Figure) -> None:
        panels = dict(zip(_COST_AXES, figure.subplots(2, 1), strict=True))
        points = {
            cost: {
                arm: (board.costs(arm)[cost], round(score.mean, 6))
                for arm, score in board.top1.items()
            }
            for cost in panels
        }
        for cost, axes in panels.items():
            draw_points(axes, board.runs, points[cost])
            axes.set(xlabel=_COST_AXES[cost], ylabel="Top-1 (%)")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.draw_without_rendering()  # labels are placed by their size on the page
        for cost, axes in panels.items():
            label_points(axes, points[cost])

    caption = (
        "Accuracy against cost, with 95% intervals. Nothing cheaper scores more than a point on "
        f"the frontier, though noise alone can put one there. {rules_sentence(board)}"
    )
    return picture(caption, (9, 10 if len(board.runs) > 10 else 6.5), draw)


def findings(board: Board) -> list[str]:
    (leader, score), ranking = next(iter(board.top1.items())), board.ranking
    level = [arm for arm in board.top1 if arm != leader and ranking.places[arm][0] == 1]
    paragraphs = [
        f"{leader} leads the {len(board.runs)} entries, with {score} percent. "
        f"{ranking.resolved} of the {ranking.pairs} pairs are resolved. "
        + (
            f"Any of these could also be first: {', '.join(level)}."
            if level
            else "It alone can be first."
        )
    ]
    verdicts = {"better": "Better than", "worse": "Worse than", "unresolved": "Not told apart from"}
    for verdict, words in verdicts.items():
        own = [
            f"{arm} {g.points.mean:+z.1f}" for arm, g in board.gains.items() if g.verdict == verdict
        ]
        if own:
            paragraphs.append(f"{words} the method's own backbone, in points: {', '.join(own)}.")
    rates = {arm: runs[0].values["lr"] for arm, runs in board.runs.items()}
    if apart := [arm for arm, gain in board.gains.items() if rates[arm] != rates[gain.against]]:
        paragraphs.append(
            "Short trials chose each rate, and a poor choice can cost several points. These ran at "
            f"another rate than their backbone: {', '.join(apart)}."
        )
    return paragraphs


def rules_sentence(board: Board) -> str:
    return (
        f"Shared rules, with exceptions in the table of rates: {footing(board.study, board.first)}"
    )


def not_run_sentence(board: Board) -> str:
    by_reason: dict[str, list[str]] = {}
    for arm, reason in board.not_run.items():
        by_reason.setdefault(reason, []).append(arm)
    return " ".join(f"Not run: {', '.join(arms)} ({why})." for why, arms in by_reason.items())
