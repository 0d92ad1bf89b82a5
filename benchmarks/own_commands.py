"""Seconds and peak memory of each command for a user's own data, on 100 and on 10,000 chips.

The chips are crops of a dataset's, and the scenes are GeoTIFF mosaics of 100 of them. Each command
runs in a process of its own, from an empty cache, with the `fast` preset. Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

from rsstudy.data.folders import ChipFile, list_chips
from rsstudy.files import write_text
from rsstudy.training.device import choose_hardware

COMMANDS = (
    "train chips --preset fast --out model",
    "train chips --preset fast --folds 5 --out folded",
    "train chips --from model --out tuned",
    "audit chips --labels",
    "evaluate model chips --out scores",
    "predict model chips --out plain.csv",
    "predict model chips --out reviewed.csv --report",
    "predict model scenes --boxes boxes.csv --out layer.gpkg --report",
    "chips layer.gpkg cut",
)
CELL, ACROSS = 256, 10


def write_inputs(files: list[ChipFile], count: int, folder: Path) -> None:
    rng, rows = np.random.default_rng(0), ["image,xmin,ymin,xmax,ymax,score"]
    order, side = np.resize(rng.permutation(len(files)), count), CELL * ACROSS
    (folder / "scenes").mkdir()
    for number, some in enumerate(order.reshape(-1, ACROSS**2)):
        scene = Image.new("RGB", (side, side), "navy")
        for place, file in enumerate(files[index] for index in some):
            image = Image.open(file.path).convert("RGB")
            left, top, right, bottom = rng.uniform(0, 0.1, 4) * (2 * image.size)
            chip = image.crop((left, top, image.width - right, image.height - bottom))
            (home := folder / "chips" / file.label).mkdir(parents=True, exist_ok=True)
            chip.save(home / f"{rng.bytes(8).hex()}.jpg", quality=90)
            chip.thumbnail((CELL, CELL))
            x, y = CELL * (place % ACROSS), CELL * (place // ACROSS)
            scene.paste(chip, (x, y))
            rows.append(f"s{number}.tif,{x},{y},{x + chip.width},{y + chip.height},0.9")
        transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000 + 2000 * number)
        path = folder / "scenes" / f"s{number}.tif"
        with rasterio.open(
            path, "w", "GTiff", side, side, 3, "EPSG:32631", transform, "uint8", tiled=True
        ) as tiff:
            tiff.write(np.asarray(scene).transpose(2, 0, 1))
    write_text(folder / "boxes.csv", "\n".join(rows))


def measure(command: str, folder: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "rsstudy", *command.split()],
            cwd=folder,
            env=os.environ | {"RSSTUDY_CACHE": cache, "RSSTUDY_QUIET": "1"},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"rsstudy {command} failed.")
    peak = usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": round(seconds, 1), "peak_memory_mb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="class folders, such as FGSC-23")
    parser.add_argument(
        "--chips", type=int, nargs="+", default=[100, 10_000], help="each a multiple of 100"
    )
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/own_commands.json"))
    arguments = parser.parse_args()
    files, found = list_chips(arguments.dataset), {}
    for count in arguments.chips:
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(files, count, Path(folder))
            found[count] = {command: measure(command, Path(folder)) for command in COMMANDS}
    report = {"dataset": arguments.dataset.name, "hardware": choose_hardware().describe()}
    write_text(arguments.out, json.dumps(report | {"chips": found}, indent=1) + "\n")
    print(arguments.out.read_text())


if __name__ == "__main__":
    main()
