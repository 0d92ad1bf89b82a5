import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import rsstudy
from rsstudy.data.images import fit_square
from rsstudy.errors import StudyError
from rsstudy.methods.plain import Plain
from rsstudy.workflow import export
from rsstudy.workflow.onnx_model import load_onnx
from rsstudy.workflow.saved_model import load_model
from tests.helpers import blobs, write_classes
from tests.methods.test_aligned import AIRCRAFT, SMALL, drawing
from tests.models import ODD_CLASSES, run, untrained

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(
    scope="module",
    params=["plain", *(pytest.param(m, marks=pytest.mark.slow) for m in ("ncc_net", "lvam_gcn"))],
)
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    model = untrained(folder / "model", method=request.param, size=64, stages=3)
    run("export", model, "--out", folder / "model.onnx")
    assert sorted(path.name for path in folder.iterdir()) == ["model", "model.onnx"]
    return model, folder / "model.onnx"


@pytest.fixture
def model(tmp_path):
    return untrained(tmp_path / "model")


def session_of(path):
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def test_onnxruntime_agrees_with_torch_at_any_batch_size(exported):
    network, session = load_model(exported[0]).network, session_of(exported[1])
    for batch in (1, 2, 3, 17):
        chips = torch.rand(batch, 3, 64, 64, generator=torch.Generator().manual_seed(batch))
        (logits,) = session.run(["logits"], {"chips": chips.numpy()})
        assert np.abs(logits - network(chips).numpy()).max() < 1e-3


def test_the_file_alone_repeats_predict(exported):
    session = session_of(exported[1])
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert about["classes"] == ODD_CLASSES
    steps = about["preprocessing"]
    chip = blobs(0, (steps["size"], steps["size"]))
    pixels = np.asarray(chip, np.float32).transpose(2, 0, 1)[None] / steps["divide_by"]
    (probabilities,) = session.run(None, {"chips": pixels})[0]
    chip.save("chip.png")
    said = rsstudy.predict(exported[0], "chip.png", "said.csv").frame()
    assert said.label[0] == about["classes"][probabilities.argmax()]
    assert said.probability[0] == pytest.approx(probabilities.max(), abs=1e-3)
    assert str(Path(torch.__file__).parent).encode() not in exported[1].read_bytes()


def test_a_method_that_cannot_be_exported_is_named(tmp_path):
    crops = untrained(tmp_path / "model", method="three_level", self_calibration=False)
    with pytest.raises(StudyError, match=r"three_level .* cannot be exported"):
        rsstudy.export(crops, "model.onnx")
    assert not Path("model.onnx").exists()


def test_a_failed_conversion_is_one_message(model, monkeypatch, capfd):
    monkeypatch.setattr(Plain, "forward", lambda _, x: x[:, 0, 0] if x.sum() > 0 else x[:, 1, 0])
    with pytest.raises(StudyError, match=r"plain .* conversion fails"):
        rsstudy.export(model, "model.onnx")
    assert capfd.readouterr() == ("", "") and not Path("model.onnx").exists()


def test_a_file_is_replaced_only_on_request_and_only_by_one_that_agrees(model, monkeypatch):
    Path("notes.onnx").write_text("my own notes")
    onnx.save(onnx.ModelProto(producer_name="pytorch"), "theirs.onnx")
    for name in ("notes.onnx", "theirs.onnx", "model"):
        with pytest.raises(StudyError, match="never replaced"):
            rsstudy.export(model, name, overwrite=True)

    onnx.save(onnx.ModelProto(producer_name="rsstudy"), "earlier.onnx")
    before = Path("earlier.onnx").read_bytes()
    with pytest.raises(StudyError, match="--overwrite"):
        rsstudy.export(model, "earlier.onnx")

    class Wrong(torch.nn.Module):
        familiarity = None

        def forward(self, chips):
            return chips[:, 0, 0, :4], chips[:, 1, 0, :4]

    traced = export._traced
    monkeypatch.setattr(export, "_traced", lambda _, size: traced(Wrong().eval(), size))
    with pytest.raises(StudyError, match=r"plain .* differ from torch's"):
        rsstudy.export(model, "earlier.onnx", overwrite=True)
    assert Path("earlier.onnx").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["hull", "mirror"])
def test_an_exported_graph_finds_the_same_axis(axis, tmp_path):
    model = untrained(tmp_path / "model", method="aligned", axis=axis, flips=4, **SMALL)
    assert rsstudy.export(model, "model.onnx").difference < 1e-4
    drawings = [drawing(AIRCRAFT, degrees, offset=0.1) for degrees in (20, 75, 130)]
    squares = np.stack([fit_square(image, 64, "pad") for image in drawings])
    expected = rsstudy.load_model(model).probabilities(squares)
    said = load_onnx(Path("model.onnx")).answers(squares)
    assert said.probabilities == pytest.approx(expected, abs=1e-4)


def test_an_exported_file_predicts_as_its_model_and_nearly_so_in_int8(tmp_path):
    changes = {"backbone": "test_convnext3", "stages": 3, "flips": 2, "sure_above": 0.9}
    model = untrained(tmp_path / "model", method="aligned", **SMALL | changes)
    saved = rsstudy.load_model(model)
    layers = [layer for layer in saved.network.backbone.modules() if type(layer) is torch.nn.Linear]
    for name, parameter in saved.network.named_parameters():
        if name.endswith("gamma"):  # near zero at first, which would hide each block
            parameter.fill_(0.3)
    saved.save(model)
    chips = write_classes(tmp_path / "chips", {"a": 5})
    assert "8 bits" in run("export", model, "--out", "model.onnx", "--int8")
    proto = onnx.load("model.onnx")
    assert [node.op_type for node in proto.graph.node].count("MatMulInteger") == 2 * len(layers)
    ours, rounded = (
        rsstudy.predict(each, chips, "said.csv", overwrite=True).frame()
        for each in (model, "model.onnx")
    )
    assert list(rounded.probability) == pytest.approx(list(ours.probability), abs=0.05)
    with pytest.raises(StudyError, match="Heat maps need the folder"):
        rsstudy.predict("model.onnx", chips, "other.csv", heat_maps="heat")
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:999])
    onnx.save(proto, "parts.onnx", save_as_external_data=True, location="weights.bin")
    for name in ("cut.onnx", "parts.onnx"):
        with pytest.raises(StudyError, match=f"{name} is damaged"):
            rsstudy.predict(name, chips, "other.csv")
    with pytest.raises(StudyError, match="test_resnet has none"):
        rsstudy.export(untrained(tmp_path / "resnet"), "resnet.onnx", int8=True)
