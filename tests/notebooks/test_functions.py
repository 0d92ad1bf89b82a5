"""The maths that lives in the notebooks, on cases whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn

from rsstudy import Study, make_settings
from rsstudy.analysis.inputs import Inputs, inputs_of, picture_heats, resized
from rsstudy.analysis.intervals import Estimate, estimate
from rsstudy.analysis.verdicts import HURTS, OPEN, REPRODUCED, SMALLER, Claim
from rsstudy.data import drawn
from rsstudy.nn import CCAM, SelfCalibratedConv2d
from rsstudy.training.model import build_model
from tests.helpers import save, write_classes
from tests.models import TINY
from tests.notebooks.cells import functions_of

LVAM, CROPS, HEAT, STRESS = map(functions_of, ("04", "05", "08", "09"))
seeds = st.integers(0, 1000)


def tiny(**changes):
    model = build_model(make_settings(dataset="toy", **TINY | changes), 3)
    return model.eval().requires_grad_(False)


def seeing_colours(model):
    """Its map is the mean colours of cells of 4 px."""
    model.backbone.forward = lambda chips: F.avg_pool2d(chips, 4)
    model.backbone.pool = lambda features: features.mean(dim=(2, 3))
    return model


def colour_model(weights):
    model = seeing_colours(tiny())
    model.head = nn.Linear(3, 3, bias=False).requires_grad_(False)
    model.head.weight.copy_(weights)
    return model


def random_chip(width, height, seed=0):
    rng = np.random.default_rng(seed)
    return Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))


def test_fixation_tells_a_channel_that_stays_from_one_that_moves():
    weights = torch.zeros(4, 2, 4)
    weights[:, 0, 3] = 1
    weights[:, 1] = 0.2 + 0.2 * torch.eye(4)[[0, 0, 1, 2]]
    found = LVAM.fixation(weights)
    assert found["peak"].tolist() == pytest.approx([0.7] * 4)
    assert found["usual"].tolist() == [1, 1, 0.5, 0.5]


def test_only_channels_that_turn_with_the_hull_favour_their_own():
    weights = torch.zeros(2, 1, 8, 8)
    weights[0, 0, 7, 7] = weights[1, 0, 7, 1] = 1  # down to the right, and down to the left
    turning = LVAM.along_hulls(weights.flatten(2), [45.0, 135.0])
    assert (turning["own"].tolist(), turning["others"].tolist()) == ([1, 1], [0.5, 0.5])
    staying = LVAM.along_hulls(weights[[0, 0]].flatten(2), [45.0, 135.0])
    assert (staying["own"] - staying["others"]).tolist() == [0.5, -0.5]


def test_a_locator_that_sees_the_hull_has_no_heading_error(data, tiny_job):
    write_classes(data / "FGSC-23" / "train", {"1": 8, "2": 8})
    y, x = np.indices((128, 128)) - 63.5
    for label, heading in ((1, 30), (2, 115)):
        cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
        hull = (np.abs(x * cos + y * sin) < 50) & (np.abs(y * cos - x * sin) < 10)
        chip = Image.fromarray(np.where(hull, 255, 40).astype(np.uint8))
        save(chip, data / "FGSC-23" / "test" / str(label) / f"{label}_3_{heading}_1.png")
    locator, study = colour_model(torch.eye(3)), Study("demo", data)
    locator.backbone.forward = lambda chips: (chips > 0.5).float()
    study.model = lambda _: locator
    job = tiny_job(dataset="FGSC-23", method="three_level", size=128)
    errors = functions_of("05", study).heading_errors(
        SimpleNamespace(job=job, values=job.values), 0.2
    )
    assert errors["locator"] == pytest.approx([0, 0], abs=1.5)
    assert sorted(errors["chip"]) == [30, 65]


def test_the_probes_control_is_the_warm_start_without_its_gate():
    conv, x = nn.Conv2d(8, 8, 3, padding=1, bias=False), torch.rand(2, 8, 6, 6)
    calibrated = SelfCalibratedConv2d.from_conv(conv, norm=False)(x)
    gate = torch.cat([torch.ones(2, 4, 6, 6), x[:, 4:].sigmoid()], dim=1)
    torch.testing.assert_close(calibrated, CROPS.diagonal_blocks(conv)(x) * gate)


def test_grad_cam_beats_its_controls_where_one_patch_decides():
    chips = torch.full((24, 3, 32, 32), 0.1)
    chips[:, 0, :8, :8] = 1  # the evidence for class 0, off the centre
    chips[:, 1, -8:, -8:] = 0.3  # what the other model looks at
    model, other = colour_model(200 * torch.eye(3)), colour_model(torch.eye(3).roll(1, 1))
    losses = HEAT.deletion_losses(model, other, Inputs(chips, [np.s_[:, :]] * 24), picture_heats)
    lost = {name: each.mean() for name, each in losses.items()}
    assert lost["own map"] > 0.6
    assert 0 < lost["random map"] < lost["own map"] / 2
    assert max(lost["randomised weights"], lost["centre"]) < 0.01


def test_deletion_takes_a_fifth_of_the_picture_and_none_of_its_padding():
    inputs = inputs_of([random_chip(40, 20)], 40, "pad")
    assert inputs.places == [np.s_[10:30, 0:40]]
    rising = np.tile(np.linspace(0, 1, 40), (20, 1))
    changed = (HEAT.without_top_pixels(inputs, [rising]) != inputs.chips).any(dim=1)[0]
    assert changed.sum() == 160 and changed[10:30, 32:].all()


def test_a_random_map_is_as_smooth_and_favours_no_place():
    rng = np.random.default_rng(0)
    heat = resized(np.pad([[1.0]], [(1, 2), (2, 1)]), (32, 32))
    maps = np.array([HEAT.displaced(heat, rng) for _ in range(3000)])
    roughness = [np.abs(np.diff(each, axis=-1)).mean() for each in (maps, heat)]
    assert roughness[0] == pytest.approx(roughness[1], rel=0.1)
    assert np.abs(maps.mean(axis=0) / heat.mean() - 1).max() < 0.25


def test_the_share_of_heat_on_a_mask():
    mask = np.zeros((8, 8), bool)
    mask[:4, :4] = True
    heats = [mask, ~mask, np.ones((2, 2)), np.zeros((2, 2)), 1 + 2 * mask]
    assert [HEAT.share_on(mask, heat) for heat in heats] == pytest.approx([1, 0, 0.25, 0.25, 0.5])


def test_part_masks_match_their_files_and_twins(tmp_path):
    masks, files = HEAT.masks_of(drawn.SHIPS), drawn.write_dataset(drawn.SHIPS, tmp_path)
    for path in [*files.rglob("*5.png"), *files.rglob("*-twin.jpg")]:
        (parts, whole), grey = masks[path.stem], np.asarray(Image.open(path).convert("L"))
        assert grey[parts].mean() < 80 < 150 < grey[whole & ~parts].mean()


def test_ccams_counterfactual_is_the_models_own():
    model, chips = tiny(method="ncc_net"), torch.rand(2, 3, 64, 64)
    output, (_, odds) = model.head(model.backbone(chips)), HEAT.counterfactuals(model, chips)
    assert odds["learned"] == pytest.approx(output.logits.softmax(1).numpy(), abs=1e-5)
    assert odds["uniform"] == pytest.approx(
        (output.logits - output.effect).softmax(1).numpy(), abs=1e-5
    )
    _, one_cell = HEAT.counterfactuals(model, chips[:, :, :32, :32])
    assert one_cell["levelled"] == pytest.approx(one_cell["learned"], abs=1e-5)


def test_ccams_attention_lies_on_the_only_feature():
    chips = torch.zeros(1, 3, 32, 32)
    chips[0, 0, 8:12, 20:24] = 1
    model = seeing_colours(tiny(method="ncc_net", attention="none"))
    model.head = CCAM(3, 3, maps=1).requires_grad_(False)
    model.head.attend[0].weight.fill_(1)
    (heat,) = HEAT.attention_heats(model, Inputs(chips, [np.s_[:, :]]), None)
    centre = np.average(np.indices(heat.shape).reshape(2, -1), 1, heat.ravel())
    assert centre == pytest.approx((9.5, 21.5), abs=0.1)


@given(st.integers(1, 90), st.integers(1, 90), seeds)
def test_corruptions_repeat_and_keep_the_shape(width, height, seed):
    chip = random_chip(width, height, seed)
    versions = STRESS.corrupted(chip, seed)
    assert versions == STRESS.corrupted(chip, seed)
    assert list(versions) == STRESS.CORRUPTIONS
    assert {image.mode for image in versions.values()} == {"RGB"}
    assert {image.size for name, image in versions.items() if name != "rotation"} == {chip.size}


@pytest.mark.parametrize("side", [64, 256])
def test_corruptions_of_a_flat_chip_at_any_size(side):
    flat = Image.new("RGB", (side, side), (120, 70, 170))
    versions = {name: np.asarray(image, int) for name, image in STRESS.corrupted(flat, 0).items()}
    for name in ("blur", "lower resolution", "rotation"):
        assert (versions[name] == (120, 70, 170)).all()
    assert np.abs(versions["haze"] - (160, 130, 190)).max() <= 1
    assert (versions["greyscale"] == 96).all()
    assert len(versions["rotation"]) == pytest.approx(side * (0.5 + 0.75**0.5), abs=2)
    cells = versions["noise"].reshape(64, side // 64, 64, side // 64, 3).mean(axis=(1, 3))
    assert cells.std(axis=(0, 1)) == pytest.approx([12] * 3, abs=0.5)


def test_blur_and_lower_resolution_remove_fine_detail():
    versions = STRESS.corrupted(random_chip(128, 128), 0)
    for name in ("blur", "lower resolution"):
        assert np.asarray(versions[name]).std() < 20  # of 74


def test_a_swap_changes_the_background_alone():
    ship = next(drawn.draw_chips(drawn.SHIPS))
    for image in STRESS.swapped(ship, 0).values():
        changed = (np.asarray(image) != np.asarray(ship.image)).any(axis=2)
        assert not changed[ship.object_mask].any()
        assert changed[~ship.object_mask].mean() > 0.95


def test_a_model_scores_unchanged_chips_as_its_run_did(study, tiny_job):
    (run,) = study.run([tiny_job(precision="float32")])
    found = functions_of("09", study).on_test_chips(run)
    assert found["unchanged"].tolist() == run.predictions.hits().tolist()
    assert found["confidence"] == pytest.approx(run.predictions.confidence, abs=2e-3)


@pytest.mark.parametrize(("marked", "right"), [(np.s_[:], 1), (np.s_[3:-3], 0.5)])
def test_the_border_classifier_reads_only_the_border(marked, right):
    labels, pixels = np.arange(40) % 2, np.zeros((40, 64, 64, 3), np.uint8)
    pixels[labels == 1, marked, marked] = 200
    chips = SimpleNamespace(labels=labels, pixels=lambda *_: pixels)
    split = SimpleNamespace(chips=chips, train=np.arange(30), test=np.arange(30, 40))
    notebook = functions_of("09", SimpleNamespace(split_of=lambda _: split))
    assert (notebook.border_guesses(None)["classes"] == labels[30:]).mean() == right


@given(seeds)
def test_auroc_and_its_variance_are_delongs(seed):
    confidence, unseen = np.random.default_rng(seed).random(40).round(1), np.arange(40) < 15
    area = estimate(STRESS.auroc_terms(confidence, unseen), np.arange(40), unseen)
    assert area.mean == pytest.approx(100 * roc_auc_score(unseen, -confidence))
    pairs = (np.sign(confidence[~unseen] - confidence[unseen, None]) + 1) / 2
    variance = pairs.mean(axis=1).var(ddof=1) / 15 + pairs.mean(axis=0).var(ddof=1) / 25
    assert area.error == pytest.approx(100 * variance**0.5)


def test_calibration_error_of_an_overconfident_model():
    error, *resampled = STRESS.resampled_errors(
        np.full(400, 0.9), np.arange(400) % 2, np.arange(400)
    )
    assert error == pytest.approx(40)
    assert np.std(resampled) == pytest.approx(100 * (0.25 / 400) ** 0.5, rel=0.1)


def test_losing_less_is_not_leading(study):
    def levels(*percents):
        return {str(k): (np.arange(100) < right) * 1.0 for k, right in enumerate(percents)}

    hits = {"backbone": levels(90, 70, 50), "weak": levels(40, 40, 30)}
    gains = functions_of("09", study).show_stress("x", "x", hits, np.arange(100), [])
    weak = gains.loc["weak"]
    assert gains.Loss["backbone"].mean == pytest.approx(30)
    assert (weak["Loses less by"].mean, weak["Verdict"]) == (pytest.approx(25), "better")
    assert (weak["Lead under stress"].mean, weak["Lead: Verdict"]) == (pytest.approx(-25), "worse")


def test_the_front_page_tells_the_parts_that_help_from_those_that_hurt():
    def claim(text, gain, verdict):
        ours = Estimate(gain, (), True)
        return Claim(paper="P", text=text, basis="", gain=ours, verdict=verdict, cost="is slow")

    whole, answer = claim("It wins", 0.1, SMALLER), functions_of("00").answer
    helps, hurts = claim("Crops help", 2, REPRODUCED), claim("The loss helps", -3, HURTS)
    text = answer("P", whole, helps, hurts, claim("Gates help", 1, OPEN))
    assert 'Crops help, by +2.0. Against "The loss helps", we find a loss: -3.0.' in text
    assert "Gates help" not in text and "Open claims on its parts: 1 of 3." in text
    assert "None of its parts is shown to help." in answer("P", whole, hurts)
    assert "+2.0" not in answer("P", whole.model_copy(update={"pilot": True}), helps)
