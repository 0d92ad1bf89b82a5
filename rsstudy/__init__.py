"""A reproducible study of fine-grained aircraft and ship classification in overhead images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsstudy import methods
    from rsstudy.errors import StudyError
    from rsstudy.runs.job import Job
    from rsstudy.runs.study import Study
    from rsstudy.training.settings import make_settings
    from rsstudy.workflow.audit import audit
    from rsstudy.workflow.chips import chips
    from rsstudy.workflow.compare import compare
    from rsstudy.workflow.evaluate import evaluate
    from rsstudy.workflow.export import export
    from rsstudy.workflow.predict import predict
    from rsstudy.workflow.reproduce import reproduce
    from rsstudy.workflow.saved_model import load_model
    from rsstudy.workflow.train import train

__all__ = [
    "Job",
    "Study",
    "StudyError",
    "audit",
    "chips",
    "compare",
    "evaluate",
    "export",
    "load_model",
    "make_settings",
    "methods",
    "predict",
    "reproduce",
    "train",
]

# Loaded on first use, so that `rsstudy.nn` and `rsstudy --help` do not load the whole study.
_HOMES = {
    "Job": "runs.job",
    "Study": "runs.study",
    "StudyError": "errors",
    "load_model": "workflow.saved_model",
    "make_settings": "training.settings",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rsstudy' has no attribute {name!r}")
    if name == "methods":
        return import_module("rsstudy.methods")
    return getattr(import_module("rsstudy." + _HOMES.get(name, f"workflow.{name}")), name)
