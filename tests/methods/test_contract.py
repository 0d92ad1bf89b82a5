"""What every registered method must do. A new method is tested here as soon as it registers."""

import copy
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from torch.testing import assert_close

import rsstudy
from rsstudy import StudyError, make_settings
from rsstudy.analysis.familiarity import features_of
from rsstudy.methods import METHODS, catalog
from rsstudy.methods.base import Clock
from rsstudy.methods.networks import NETWORKS
from rsstudy.training.device import Hardware
from rsstudy.training.loop import Examples, Trainer
from rsstudy.training.model import build_model, check_model
from rsstudy.training.views import views_of

CLASSES = 5
LABELS = torch.tensor([0, 1, 4, 0, 4, 1])


def tiny(name, **changes):
    backbone = "test_vit" if METHODS[name].needs == "vit" else "test_resnet"
    values = {"dataset": "toy", "weights": "random", "backbone": backbone, "batch_size": 3}
    return make_settings(**values | {"method": name, "epochs": 1} | changes)


def briefly_trained(settings, precision="float32"):
    """Past the first steps, in which layers that start at zero pass no gradient."""
    model = build_model(settings, CLASSES)
    noise = np.random.default_rng(0).integers(256, size=(6, 64, 64, 3), dtype=np.uint8)
    examples = Examples(np.stack(list(views_of(model, noise))), np.arange(6), LABELS.numpy())
    Trainer(model, settings, Hardware(torch.device("cpu"), precision)).train_epoch(examples, 0)
    return model


@pytest.fixture(scope="module", params=list(METHODS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return briefly_trained(tiny(name))


@pytest.fixture
def chips():
    return torch.rand(6, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def test_features_describe_each_chip_alone_and_leave_the_logits(model, chips):
    found = features_of(model, chips, 6)
    assert_close(found.logits, model(chips))
    for together, alone in zip(found, features_of(model, chips, 1), strict=True):
        assert_close(together, alone, atol=1e-3, rtol=1e-3)
    assert_close(features_of(model, chips, 6, flips=False).last, found.last)


def test_each_trainable_parameter_gets_a_gradient_in_some_stage(model, chips):
    model, moved = copy.deepcopy(model).train(), set()
    for step in (0, 1):
        model.clock = Clock(step, 2)
        losses = model.losses(model.views(chips), LABELS)
        assert all(loss.ndim == 0 and loss.isfinite() for loss in losses.values())
        learning = [p for part in model.learners() for p in part.parameters() if p.requires_grad]
        gradients = torch.autograd.grad(sum(losses.values()), learning)
        assert all(gradient.isfinite().all() for gradient in gradients)
        moved |= {p for p, gradient in zip(learning, gradients, strict=True) if gradient.any()}
    trainable = {key: p for key, p in model.named_parameters() if p.requires_grad}
    assert [key for key, parameter in trainable.items() if parameter not in moved] == []


@torch.no_grad()
def test_a_prediction_depends_on_its_own_chip_alone(model, chips):
    logits = model.eval()(chips)
    assert logits.shape == (6, CLASSES)
    assert not torch.equal(logits[0], logits[1])
    assert_close(model(chips[:1]), logits[:1], rtol=1e-3, atol=1e-4)
    assert_close(model(chips.flip(0)).flip(0), logits, rtol=1e-3, atol=1e-4)


def test_a_batch_of_one_has_finite_losses(model, chips):
    model.eval()  # the loop never trains on one chip, which batch norm may refuse
    assert all(
        loss.isfinite() for loss in model.losses(model.views(chips[:1]), LABELS[:1]).values()
    )


@torch.no_grad()
def test_saved_weights_give_the_same_logits(name, model, chips):
    stored = save({key: value.contiguous() for key, value in model.state_dict().items()})
    other = build_model(tiny(name, seed=1), CLASSES)
    other.load_state_dict(load(stored))
    assert_close(other.eval()(chips), model.eval()(chips), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("optimizer", "precision"), [("adamw", "bfloat16"), ("sgd", "float32")])
def test_it_trains_under_each_optimiser_and_keeps_its_frozen_statistics(name, optimizer, precision):
    model = briefly_trained(tiny(name, optimizer=optimizer, frozen_stages=1), precision)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    assert not any(norm.running_mean.any() for norm in norms if not norm.weight.requires_grad)


@pytest.mark.parametrize(
    ("control", "arm"),
    [
        ({"method": "plain"}, {"method": "ncc_net", "attention": "cam", "ccam": False}),
        ({"method": "plain"}, {"method": "ncc_net", "attention": "nacam", "ccam": False}),
        ({"method": "ncc_net", "attention": "none"}, {"method": "ncc_net"}),
        ({"method": "three_level", "self_calibration": False}, {"method": "three_level"}),
    ],
)
def test_an_arm_starts_as_its_control_s_function(control, arm, chips):
    def first_loss(changes):
        model = build_model(tiny(changes["method"], **changes), CLASSES).train()
        model.start(views := model.views(chips))
        return model.losses(views, LABELS)["ce"]

    assert_close(first_loss(arm), first_loss(control))


@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        (name, backbone)
        for name in ("herbs", "amefrn")
        for backbone in ("test_vit", "test_efficientnet")
    ],
)
def test_a_pyramid_comes_from_any_family(name, backbone, chips):
    assert briefly_trained(tiny(name, backbone=backbone))(chips).shape == (6, CLASSES)


@pytest.mark.parametrize(
    ("name", "backbone", "choice"),
    [
        *(
            (name, "test_vit", "resnet18")
            for name in METHODS
            if METHODS[name].needs in ("cnn", "resnet")
        ),
        *((name, "test_resnet", "vit_tiny") for name in METHODS if METHODS[name].needs == "vit"),
    ],
)
def test_an_unfit_backbone_gets_the_choices(name, backbone, choice):
    with pytest.raises(StudyError, match=f"cannot use the backbone '{backbone}'.*{choice}"):
        check_model(tiny(name, backbone=backbone))


def test_an_unknown_method_gets_the_choices():
    with pytest.raises(
        StudyError, match=r"Did you mean 'ws_dan'\? Choose from: aligned, amefrn, .*vgg16"
    ):
        make_settings(dataset="toy", method="wsdan")


def test_every_method_is_listed_with_its_paper():
    listed = {method.name: method for method in rsstudy.methods()}
    assert listed.keys() == {*METHODS, *NETWORKS}
    assert all(listed[name].paper for name in listed if name != "plain")
    assert listed["dcl"].options["grid"] == 7
    assert math.isclose(listed["iicl_cnn"].options["centre_weight"], 0.01)


@pytest.mark.parametrize("method", METHODS)
def test_any_method_takes_the_class_balanced_loss(tiny_job, method):
    def loss(beta):
        backbone = "test_vit" if METHODS[method].needs == "vit" else "test_resnet"
        settings = tiny_job(method=method, backbone=backbone, class_balance=beta).settings
        model = build_model(settings, 3, np.array([100, 10, 0]))
        losses = model.losses(model.views(torch.rand(2, 3, 64, 64)), torch.tensor([0, 0]))
        return next(iter(losses.values())).item()  # the cross-entropy comes first

    assert loss(0.999) / loss(0) == pytest.approx(0.1893, abs=1e-4)


def test_an_installed_package_adds_its_method(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rsstudy.methods]\nmine = my_methods\n")
    (tmp_path / "my_methods.py").write_text(
        "from rsstudy.methods import plain, register\nregister('mine')(plain.Plain)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    catalog._load_plugins.cache_clear()
    try:
        assert rsstudy.make_settings(dataset="toy", method="mine").method == "mine"
    finally:
        METHODS.pop("mine", None)
