"""A reproducible study of fine-grained aircraft and ship classification in overhead images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsstudy.errors import StudyError
    from rsstudy.reproduction import reproduce
    from rsstudy.runs.job import Job
    from rsstudy.runs.study import Study
    from rsstudy.training.settings import make_settings

__all__ = ["Job", "Study", "StudyError", "make_settings", "reproduce"]

# Loaded on first use, so that `rsstudy.nn` and `rsstudy --help` do not load the whole study.
_HOMES = {
    "Job": "runs.job",
    "Study": "runs.study",
    "StudyError": "errors",
    "make_settings": "training.settings",
    "reproduce": "reproduction",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rsstudy' has no attribute {name!r}")
    return getattr(import_module(f"rsstudy.{_HOMES[name]}"), name)
