"""Each preset, with its own network, through `train`, `export` and `predict`."""

from pathlib import Path

import pytest

import rsstudy
from rsstudy.methods.presets import PRESETS
from tests.helpers import save
from tests.methods.test_aligned import AIRCRAFT, HULL, drawing
from tests.models import run

CASES = [*(dict.fromkeys(PRESETS, "hull") | {"default": "mirror"}).items(), ("fast", "none")]


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "axis"), CASES)
def test_a_preset_trains_exports_and_predicts(preset, axis):
    for number in range(20):
        outline = [(x, y * (0.6 + number / 40)) for x, y in (HULL, AIRCRAFT)[number % 2]]
        save(drawing(outline, 17 * number + 4), Path("chips", "ab"[number % 2], f"{number}x.png"))
    # The hub may be out of reach, and the weights' values change no graph.
    settings = [
        "--set=weights=random",
        "--set=epochs=1",
        "--set=batch_size=4",
        f"--set=axis={axis}",
    ]
    run("train", "chips", "--out=model", f"--preset={preset}", *settings)
    used = rsstudy.load_model("model").card.settings
    assert all(PRESETS[preset][k] == (used | used["options"])[k] for k in ("backbone", "side"))

    run("export", "model", "--out=model.onnx")
    ours, theirs = (
        rsstudy.predict(model, "chips", f"{model}.csv").frame() for model in ("model", "model.onnx")
    )
    assert len(ours) == 20 and ours.probability.std() > 1e-3
    assert list(theirs.probability) == pytest.approx(list(ours.probability), abs=2e-4)
    assert list(theirs.label) == list(ours.label)
