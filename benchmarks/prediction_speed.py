"""Chips a second from FGSC-23's test files to labels, with the `default` preset's model.

Every contestant has the same weights and its own process, and loads the model within its time.
They take turns, and each ratio is the median over rounds.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from plain_data import ChipFiles
from torch.utils.data import DataLoader

from rsstudy import export, load_model, predict, train
from rsstudy.data.folders import images_under
from rsstudy.files import write_text
from rsstudy.training.device import choose_hardware

DATASET = "FGSC-23"
Turn = tuple[float, list[str]]  # seconds, and a class for each file


@torch.no_grad()
def plain_loop(model: Path, files: list[Path], **options: float) -> Turn:
    started = time.perf_counter()
    saved = load_model(model)
    saved.network.options = saved.network.options.model_copy(update=options)
    loader = DataLoader(ChipFiles(files, [0] * len(files), saved.preprocessing.size), 32)
    labels = torch.cat([saved.network(images).argmax(dim=1) for images, _ in loader])
    return time.perf_counter() - started, [saved.classes[label] for label in labels]


def our_command(model: Path, folder: Path, files: list[Path]) -> Turn:
    started = time.perf_counter()
    said = predict(model, folder, model.with_name("said.csv"), overwrite=True)
    seconds = time.perf_counter() - started
    return seconds, said.frame().set_index("path").label[list(map(str, files))].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with FGSC-23")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--out", type=Path, default=Path("results/benchmarks/prediction_speed.json")
    )
    arguments = parser.parse_args()
    os.environ["RSSTUDY_DEVICE"] = "cpu"
    hardware = choose_hardware().describe()  # before the contestants make the machine look busy
    folder = arguments.data.resolve() / DATASET / "test"
    files = list(images_under(folder))
    truth = np.array([file.parent.name for file in files])

    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        train(folder.parent, work / "model")
        export(work / "model", work / "float.onnx")
        export(work / "model", work / "int8.onnx", int8=True)
        contestants = {
            "plain loop": partial(plain_loop, work / "model"),
            "plain loop, flipping every chip": partial(plain_loop, work / "model", sure_above=1),
            "predict": partial(our_command, work / "model", folder),
            "predict, ONNX": partial(our_command, work / "float.onnx", folder),
            "predict, ONNX int8": partial(our_command, work / "int8.onnx", folder),
        }
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in contestants]
        pairs = list(zip(pools, contestants.values(), strict=True))
        rounds = [
            [pool.submit(turn, files).result() for pool, turn in pairs]
            for _ in range(arguments.rounds)
        ]
    seconds = np.array([[taken for taken, _ in turns] for turns in rounds]).T
    report = {
        "hardware": hardware,
        "rounds": arguments.rounds,
        "chips": len(files),
        "contestants": {
            name: {
                "chips_per_second": round(float(np.median(len(files) / own)), 1),
                "times_plain_loop": round(float(np.median(seconds[0] / own)), 2),
                "top1": round(100 * float((truth == labels).mean()), 2),
            }
            for name, own, (_, labels) in zip(contestants, seconds, rounds[0], strict=True)
        },
    }
    write_text(arguments.out, json.dumps(report, indent=1) + "\n")
    print(arguments.out.read_text())


if __name__ == "__main__":
    main()
