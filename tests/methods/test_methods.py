import copy
import dataclasses
import math

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from rsstudy import Study, StudyError, make_settings
from rsstudy.methods.base import Clock
from rsstudy.nn import NACAM
from rsstudy.training.device import choose_hardware
from rsstudy.training.loop import Trainer
from rsstudy.training.model import build_model


def configured(**values):
    return make_settings(**{"dataset": "toy", "weights": "random"} | values)


PAPER = Study("paper", records_only=True)
ARMS = {
    f"{backbone} {arm}": {"backbone": backbone}
    | {k: v for k, v in values.items() if k != "tuned_as"}
    for backbone, arms in [
        ("resnet18", PAPER.plan("03").arms),
        ("mobilenetv2_100", PAPER.plan("03").arms),
        ("test_resnet", PAPER.plan("04").arms | PAPER.plan("05").arms),
    ]
    for arm, values in arms.items()
}


@pytest.mark.parametrize("arm", ARMS)
def test_every_arm_keeps_the_contract(arm):
    model = build_model(configured(stride=16, **ARMS[arm]), 5)
    chips = torch.rand(3, 3, 32, 48)
    sum(model.losses(model.views(chips), torch.tensor([0, 1, 4])).values()).backward()
    for name, parameter in model.named_parameters():
        if name.startswith("first_stage"):
            assert parameter.grad is None
        else:
            assert parameter.grad.isfinite().all()
    with torch.no_grad():
        logits = model.eval()(chips)
        assert logits.shape == (3, 5)
        assert model.backbone(chips).shape[2:] == (2, 3)
        assert_close(model(chips[:1]), logits[:1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("backbone", "blocks"), [("resnet18", 8), ("resnet50", 16), ("mobilenetv2_100", 17)]
)
def test_attention_in_every_block_leaves_the_starting_model_unchanged(backbone, blocks):
    plain = build_model(configured(backbone=backbone), 3)
    attended = build_model(configured(backbone=backbone, method="ncc_net", ccam=False), 3)
    called = []
    for module in attended.modules():
        if isinstance(module, NACAM):
            module.register_forward_hook(lambda *_: called.append(1))
    chips = torch.rand(2, 3, 64, 64)
    with torch.no_grad():
        assert_close(attended(chips), plain(chips), rtol=1e-3, atol=1e-3)
    assert len(called) == blocks


def paper_configurations():
    """Each distinct computation. The first of each paper's method has its full size."""
    jobs = PAPER.planned()
    same = {"dataset": "toy", "protocol": "grouped", "fit": "pad", "seed": 0, "imbalance": 0}
    same |= {"weights": "random", "sampling": "natural", "epochs": 1, "class_floor": 0}
    same |= {"shots": 0, "wrong_labels": 0, "classes_left_out": 0}
    distinct = {str(job.settings.changed(**same)): job for job in jobs if not job.settings.trial}
    unseen = {"plain", "ncc_net", "lvam_gcn", "three_level"}
    for job in distinct.values():
        size = job.settings.size if job.settings.method in unseen else 96
        unseen.discard(job.settings.method)
        yield dataclasses.replace(job, settings=job.settings.changed(**same, size=size))


@pytest.mark.slow
@pytest.mark.parametrize("job", list(paper_configurations()), ids=str)
def test_every_paper_configuration_takes_a_step(job):
    trainer = Trainer(
        build_model(job.settings, 20, np.arange(5, 25)), job.settings, choose_hardware()
    )
    trainer.model.clock = Clock(50, 100)
    # A head that starts at zero passes no gradient in its first step.
    moving = trainer.model.head if job.settings.method == "aligned" else trainer.model
    first = next(moving.parameters())
    before = first.detach().clone()
    chips = torch.rand(2, 3, job.settings.size, job.settings.size)
    losses = trainer.step(trainer.model.views(chips), torch.tensor([0, 19]))
    assert all(map(math.isfinite, losses.values()))
    assert first.isfinite().all()
    assert not torch.equal(first, before)


def test_local_weights_load_from_a_file_or_a_folder(tmp_path):
    source = timm.create_model("test_resnet")
    save_file(source.state_dict(), tmp_path / "test_resnet.safetensors")
    torch.save(source.state_dict(), tmp_path / "weights.pth")
    for weights in (tmp_path, tmp_path / "weights.pth"):
        model = build_model(configured(backbone="test_resnet", weights=str(weights), seed=5), 2)
        assert torch.equal(model.backbone.net.conv1[0].weight, source.conv1[0].weight)


def test_weights_of_another_network_are_refused(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), path := tmp_path / "other.safetensors")
    with pytest.raises(StudyError, match=r"other\.safetensors does not hold"):
        build_model(configured(weights=str(path)), 2)


def test_attention_names_the_backbones_it_can_use():
    with pytest.raises(StudyError, match="Choose a ResNet"):
        build_model(configured(backbone="test_convnext", method="ncc_net"), 2)


@pytest.mark.parametrize("values", [{"method": "three_level"}, {"stages": 3}], ids=str)
def test_what_needs_a_resnet_says_so(values):
    with pytest.raises(StudyError, match="Choose a ResNet"):
        build_model(configured(backbone="mobilenetv2_100", **values), 2)


@pytest.mark.parametrize(
    ("backbone", "last_frozen", "first_free"),
    [
        ("mobilenetv2_100", "blocks.1.1.bn3", "blocks.2.0.conv_pw"),
        ("densenet121", "features.denseblock1.denselayer6.conv2", "features.transition1.norm"),
    ],
)
def test_any_cnn_freezes_down_to_the_stride_of_a_resnets_stage(backbone, last_frozen, first_free):
    net = build_model(configured(backbone=backbone, frozen_stages=1), 2).backbone.net
    assert not net.get_submodule(last_frozen).weight.requires_grad
    assert net.get_submodule(first_free).weight.requires_grad


def test_frozen_stages_keep_their_weights_and_statistics():
    settings = configured(backbone="test_resnet", stages=3, frozen_stages=1, method="three_level")
    trainer = Trainer(build_model(settings, 2), settings, choose_hardware())
    before = copy.deepcopy(trainer.model.state_dict())
    views = trainer.model.views(torch.rand(4, 3, 64, 64))
    trainer.model.start(views)
    trainer.step(views, torch.tensor([0, 1, 0, 1]))
    after = trainer.model.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert {name.split(".")[0] for name in changed} == {"backbone", "other_branches", "head"}
    stages = {name.split(".")[2] for name in changed if name.startswith("backbone")}
    assert stages == {"layer2", "layer3", "layer4"}
    assert trainer.model.backbone(views[:, :3]).shape[2:] == (4, 4)


@pytest.mark.parametrize("term", ["attention", "decorrelation"])
def test_the_attention_channels_learn_from_each_part_of_their_loss(term):
    small = {"backbone": "test_resnet", "weights": "random", "context_width": 8}
    model = build_model(make_settings(dataset="toy", method="lvam_gcn", **small), 2)
    model.losses(torch.rand(2, 3, 96, 96), torch.tensor([0, 1]))[term].backward()
    assert model.lvam.attend.weight.grad.flatten(1).any(dim=1).all()


@pytest.mark.parametrize("graph", ["none", "distance"])
def test_each_of_lvams_channels_must_classify(graph):
    small = {"backbone": "test_resnet", "weights": "random", "context_width": 1, "regions": 2}
    model = build_model(make_settings(dataset="toy", method="lvam_gcn", graph=graph, **small), 3)
    model.head = torch.nn.Identity()
    found = model.attend(chips := torch.rand(2, 3, 64, 64))
    # In each chip, one channel is sure of the label and the other says nothing.
    parts = torch.tensor([[[50.0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 50, 0]]])
    model.attend = lambda _: found._replace(parts=parts)
    model.criterion = torch.nn.CrossEntropyLoss()
    loss = model.losses(chips, torch.tensor([0, 1]))["attention"]
    assert loss.item() == pytest.approx(math.log(3) / 2)
