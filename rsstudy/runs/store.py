"""The folder of results. It reads through to the records that ship with the package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from rsstudy.data.summary import DatasetSummary
from rsstudy.files import replacing, write_text
from rsstudy.runs.record import PREDICTIONS, RECORD, Predictions, Record, Run, read_stored


class Store:
    def __init__(self, root: Path, shipped: Path | None = None) -> None:
        self.root = root
        self.cache = root / "cache"
        self._roots = [root] if shipped is None else [root, shipped]

    def find(self, run_id: str) -> Run | None:
        record = self._first(Path("runs", run_id, RECORD))
        return Run.load(record.parent) if record else None

    def save(self, record: Record, predictions: Predictions | None) -> Run:
        folder = self.root / "runs" / record.run_id
        with replacing(folder) as scratch:
            write_text(scratch / RECORD, record.model_dump_json(indent=1) + "\n")
            if predictions is not None:
                predictions.save(scratch / PREDICTIONS)
        return Run(folder, record)

    def runs(self) -> list[Run]:
        """Every run written to this folder, current or not."""
        records = sorted(self.root.glob(f"runs/[!.]*/{RECORD}"))
        return [Run.load(record.parent) for record in records]

    @contextmanager
    def claim(self, run_id: str) -> Iterator[None]:
        """Wait until no other process works on this run. The claim dies with its process."""
        (self.cache / "locks").mkdir(parents=True, exist_ok=True)
        with FileLock(self.cache / "locks" / run_id):
            yield

    def checkpoint_path(self, run_id: str) -> Path:
        return self.root / "weights" / f"{run_id}.checkpoint"

    def weights_path(self, run_id: str) -> Path:
        return self.root / "weights" / f"{run_id}.safetensors"

    def summary(self, dataset: str) -> DatasetSummary | None:
        """The dataset as it was last read."""
        path = self._first(Path("datasets", f"{dataset}.json"))
        return read_stored(DatasetSummary, path) if path else None

    def save_summary(self, summary: DatasetSummary) -> None:
        path = self.root / "datasets" / f"{summary.name}.json"
        write_text(path, summary.model_dump_json(indent=1) + "\n")

    def _first(self, relative: Path) -> Path | None:
        return next((root / relative for root in self._roots if (root / relative).exists()), None)
