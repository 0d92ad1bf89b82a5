"""A file that `export` wrote, as a model that `predict` can run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError, Message

from rsstudy.errors import StudyError
from rsstudy.workflow.answers import Answers
from rsstudy.workflow.saved_model import Preprocessing

INPUT, OUTPUTS = "chips", ("probabilities", "logits", "unfamiliarity")  # 0.1 wrote two
PRODUCER = "rsstudy"


@dataclass(frozen=True)
class OnnxModel:
    classes: list[str]
    preprocessing: Preprocessing
    session: Any

    @property
    def tells_unfamiliar(self) -> bool:
        return len(self.session.get_outputs()) == len(OUTPUTS)

    def answers(self, squares: np.ndarray) -> Answers:
        chips = np.divide(squares.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C")
        probabilities, _, *unfamiliarity = self.session.run(None, {INPUT: chips})
        return Answers(probabilities, *unfamiliarity)


def load_onnx(path: Path) -> OnnxModel:
    if not _is_ours(content := path.read_bytes()):
        raise StudyError(f"{path} is damaged, or is no model folder and no file of `export`.")
    try:
        session = open_session(content)
        about = session.get_modelmeta().custom_metadata_map
        steps = Preprocessing.model_validate_json(about["preprocessing"])
        model = OnnxModel(list(map(str, json.loads(about["classes"]))), steps, session)
        blank = np.zeros((1, steps.size, steps.size, 3), np.uint8)
        model.answers(blank).probabilities.reshape(len(model.classes))
    except Exception as error:  # onnxruntime's errors share no base class
        raise StudyError(f"{path} is damaged ({type(error).__name__}). Export it again.") from error
    return model


def is_exported(path: Path) -> bool:
    return path.is_file() and _is_ours(path.read_bytes())


def runtime() -> Any:
    # onnxruntime reports its use to its maker unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(content: bytes) -> Any:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3  # errors only
    return runtime().InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _is_ours(content: bytes) -> bool:
    try:
        proto = onnx.load_from_string(content)
    except DecodeError:
        return False
    return proto.producer_name == PRODUCER and not _reads_other_files(proto)


def _reads_other_files(part: Any) -> bool:
    """A tensor at any depth may name a file to read. `export` keeps every weight inside."""
    if isinstance(part, onnx.TensorProto):
        return part.data_location == onnx.TensorProto.EXTERNAL
    return any(
        _reads_other_files(inner)
        for field, value in part.ListFields()
        if field.message_type
        for inner in ([value] if isinstance(value, Message) else value)
    )
