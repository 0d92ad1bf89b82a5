"""Finds the numbered notebooks and runs them through papermill."""

import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode

from rsstudy import paths
from rsstudy.errors import StudyError, unknown
from rsstudy.progress import QUIET


def find_notebooks(only: str | Iterable[str | int] | None = None) -> dict[str, Path]:
    """Notebooks by number, in order. `only` is a list of numbers, or text such as "02,03"."""
    shipped = {path.name[:2]: path for path in sorted(paths.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}
    if only is None:
        return shipped
    items = only.replace(",", " ").split() if isinstance(only, str) else only
    numbers = [str(item).zfill(2) for item in items]
    for number in numbers or [""]:
        if number not in shipped:
            raise unknown("notebook", number, shipped)
    return {number: path for number, path in shipped.items() if number in numbers}


class _CallersKernel(AsyncKernelManager):
    """Runs in this interpreter, whatever kernels are installed or a notebook names."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if sys.platform != "win32":  # sockets in a private folder, so that no port is opened
            self._sockets = tempfile.TemporaryDirectory()
            self.transport, self.ip = "ipc", str(Path(self._sockets.name, "kernel"))

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # The caller has already shown progress, and a report should not hold it.
        environment = {QUIET: "1"}
        return KernelSpec(argv=command, language="python", env=environment)


def run_notebook(path: Path, parameters: Mapping[str, Any]) -> NotebookNode:
    try:
        return papermill.execute_notebook(
            path,
            None,
            dict(parameters),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            kernel_manager_class=_CallersKernel,
        )
    except papermill.PapermillExecutionError as error:
        raise StudyError(
            f"{path.name} failed in cell {error.exec_count}: {error.ename}: {error.evalue}"
        ) from error
