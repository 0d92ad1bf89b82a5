"""How many wrong labels `rsstudy audit --labels` puts in the top tenth of its list, and how soon.

A twentieth of the labels are changed at random, and the whole audit is timed in a process of its
own from an empty cache, imports included. The features of that run then serve other draws, and a
harder kind: each changed chip takes the class that is most like its own.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

import rsstudy
from rsstudy.analysis.label_doubt import label_doubts
from rsstudy.data.folders import list_chips
from rsstudy.data.folds import deal
from rsstudy.files import write_text

CHANGED, TOP, SEEDS = 0.05, 0.1, (101, 102, 103)


def changed(truth: np.ndarray, seed: int, alike: np.ndarray | None = None) -> np.ndarray:
    rng, labels, count = np.random.default_rng(seed), truth.copy(), truth.max() + 1
    rows = rng.choice(len(truth), round(CHANGED * len(truth)), replace=False)
    others = (truth[rows] + rng.integers(1, count, len(rows))) % count
    labels[rows] = others if alike is None else alike[truth[rows]]
    return labels


def recall(wrong: np.ndarray) -> float:
    """`wrong` is in the list's order."""
    return round(float(100 * wrong[: int(TOP * len(wrong))].sum() / wrong.sum()), 1)


def measure(table: Path, truths: dict[str, int], launched: float) -> dict[str, Any]:
    from rsstudy.training.device import choose_hardware, peak_memory_mb
    from rsstudy.workflow import label_list

    kept, chip_features = [], label_list.chip_features

    def keeping(chips: Any) -> np.ndarray:
        kept.extend([chips, chip_features(chips)])
        return kept[1]

    with patch.object(label_list, "chip_features", keeping):
        listed = rsstudy.audit(table, labels=True, out=table.with_name("list.csv")).labels
    assert listed is not None
    report = {
        "hardware": choose_hardware().describe(),
        "chips": len(listed.rows),
        "seconds": round(time.time() - launched, 1),
        "cpu_seconds": round(time.process_time(), 1),
        "peak_memory_mb": peak_memory_mb(),
        "disputed": listed.disputed,
        "recall": recall(np.array([int(r["label"]) != truths[r["path"]] for r in listed.rows])),
    }

    chips, features = kept
    truth = np.array([truths[path.as_posix()] for path in chips.paths])
    means = pd.DataFrame(StandardScaler().fit_transform(features)).groupby(truth).mean()
    for kind, alike in {"random": None, "similar": cdist(means, means).argsort()[:, 1]}.items():
        found = []
        for labels in (changed(truth, seed, alike) for seed in SEEDS):
            folds = deal(labels, chips.groups, list(chips.hashes))
            found.append(
                recall((labels != truth)[np.argsort(-label_doubts(features, labels, folds)[1])])
            )
        report[f"recall_of_{kind}_changes"] = found
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=Path, help="class folders, such as FGSC-23")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/wrong_labels.json"))
    arguments = parser.parse_args()
    files = list_chips(arguments.chips.resolve())
    paths = [file.path.as_posix() for file in files]
    truth = np.unique([file.label for file in files], return_inverse=True)[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        os.environ.update(RSSTUDY_DEVICE="cpu", RSSTUDY_CACHE=str(Path(folder, "cache")))
        table = Path(folder, "chips.csv")
        splits = ["" if file.part is None else file.part.name for file in files]
        columns = {"path": paths, "label": changed(truth, seed=100), "split": splits}
        pd.DataFrame(columns).to_csv(table, index=False)
        truths = dict(zip(paths, truth, strict=True))
        report = pool.submit(measure, table, truths, time.time()).result()
    write_text(
        arguments.out, json.dumps({"dataset": arguments.chips.name} | report, indent=1) + "\n"
    )
    print(arguments.out.read_text())


if __name__ == "__main__":
    main()
