"""Time and memory to index, check for near-copies, split and cache, at one and ten times a size.

The larger set holds ten different crops of each of the dataset's chips, and the smaller set holds
one. Each is measured in a fresh process. Linux or macOS.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from rsstudy.data.chips import load_chips
from rsstudy.data.folders import ChipFile, list_chips
from rsstudy.data.splits import make_split
from rsstudy.files import write_text

TIMES = 10
SIZE = 64


def write_crops(number: int, file: ChipFile, scratch: Path) -> None:
    rng = np.random.default_rng(number)
    with Image.open(file.path) as source:
        image = source.convert("RGB")
    width, height = image.size
    for copy in range(TIMES):
        left, top, right, bottom = rng.uniform(0, 0.15, 4) * (width, height, width, height)
        crop = image.crop((left, top, width - right, height - bottom))
        for name in ("large", "small") if copy == 0 else ("large",):
            folder = scratch / name / file.label
            folder.mkdir(parents=True, exist_ok=True)
            crop.save(folder / f"{copy * 1_000_000 + number}.jpg", quality=90)


def measure(root: Path) -> dict[str, float]:
    started = time.perf_counter()
    chips = load_chips(root, root.with_suffix(".cache"), numbered_runs=True)
    groups = chips.groups.max() + 1
    make_split(chips, "published")  # the crops chain into too few groups for a grouped one
    pixels = chips.pixels(SIZE)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "chips": len(chips),
        "groups": int(groups),
        "seconds": round(seconds, 1),
        "cache_mb": pixels.nbytes // 2**20,
        "peak_memory_mb": peak // (2**20 if sys.platform == "darwin" else 2**10),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="class folders, such as MTARSI")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/data_scaling.json"))
    arguments = parser.parse_args()

    files = list_chips(arguments.dataset)
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with spawn.Pool() as pool:
            pool.starmap(write_crops, [(n, file, scratch) for n, file in enumerate(files)])
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
            small, large = fresh.map(measure, [scratch / "small", scratch / "large"])
    ratio = round(large["seconds"] / small["seconds"], 1)
    report = {"dataset": arguments.dataset.name, "small": small, "large": large, "ratio": ratio}
    write_text(arguments.out, json.dumps(report, indent=1) + "\n")
    print(arguments.out.read_text())


if __name__ == "__main__":
    main()
