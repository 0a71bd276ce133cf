"""scripts/import-weights on files as users bring them."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from torchvision.models import detection, resnet18
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from scripts.importer.__main__ import main
from scripts.importer.classes import coco_classes


@pytest.fixture(scope="module")
def weights():
    backbone = BackboneWithFPN(
        resnet18(), {f"layer{i + 1}": str(i) for i in range(4)}, [64, 128, 256, 512], 8
    )
    return detection.MaskRCNN(backbone, num_classes=4).state_dict()


@pytest.fixture
def attempt(tmp_path, monkeypatch, capsys):
    """Imports a file into `out`, and gives the exit status and the message."""
    monkeypatch.chdir(tmp_path)
    Path("names.txt").write_bytes("\ufeffcat\r\nbig dog\r\n\r\nnaïve\r\n".encode())
    return lambda *arguments: (main([*arguments, "-o", "out"]), capsys.readouterr().err)


def classes_written():
    return [(c["id"], c["name"]) for c in json.loads(safe_open("out", "pt").metadata()["classes"])]


def test_coco_classes_are_those_of_torchvision():
    names = detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    wanted = [(i, name) for i, name in enumerate(names) if i > 0 and name != "N/A"]
    assert [(c.id, c.name) for c in coco_classes()] == wanted


def test_wrapped_half_precision_weights_and_windows_names(attempt, weights):
    torch.save(
        {"state_dict": {f"model.module.{k}": v.half() for k, v in weights.items()}}, "a.ckpt"
    )
    assert attempt("a.ckpt", "--classes", "names.txt")[0] == 0
    assert classes_written() == [("1", "cat"), ("2", "big dog"), ("3", "naïve")]


def test_labels_that_are_ids(attempt, weights):
    """With a gap at 2, and the unused parent category that Roboflow adds."""
    torch.save(weights, "a.pth")
    categories = [{"id": 3, "name": "c"}, {"id": 0, "name": "all"}, {"id": 1, "name": "a"}]
    Path("a.json").write_text(json.dumps({"categories": categories}))
    assert attempt("a.pth", "--classes", "a.json")[0] == 0
    assert classes_written() == [("1", "a"), ("3", "c")]
    kept = safe_open("out", "pt").get_tensor("box_head.classes.weight")
    assert torch.equal(kept, weights["roi_heads.box_predictor.cls_score.weight"][[0, 1, 3]])


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("name", ["a.pkl", "a.pth"])
def test_code_in_a_pickle_does_not_run(attempt, name):
    with open(name, "wb") as file:
        (pickle.dump if name == "a.pkl" else torch.save)({"model": Trap()}, file)
    status, message = attempt(name)
    assert status == 2 and "open" in message and not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"roi_heads.keypoint_head.0.weight": torch.ones(1)}, "keypoint_head.0.weight is no part"),
        ({"rpn.head.cls_logits.weight": torch.ones(5, 8, 1, 1)}, "5 anchors"),
        ({"rpn.head.cls_logits.bias": torch.tensor([torch.nan])}, "not finite"),
        ({"backbone.body.layer1.0.conv2.weight": torch.ones(64, 2, 3, 3)}, "no plain ResNet"),
        ({"backbone.body.bn1.running_var": None}, "not of a BatchNorm"),
        ({"roi_heads.box_predictor.cls_score.weight": None}, "no whole model"),
        ({"backbone.body.conv1.weight": None}, "holds no Mask R-CNN"),
    ],
)
def test_other_models_are_refused(attempt, weights, change, said):
    torch.save(weights | change, "a.pth")
    status, message = attempt("a.pth", "--classes", "names.txt")
    assert status == 2 and said in message and "a.pth" in message and not Path("out").exists()


def test_slips_are_refused(attempt, weights):
    torch.save(weights, "a.pth")
    Path("cut.pth").write_bytes(Path("a.pth").read_bytes()[:5000])
    for arguments, said in [
        (["a.pth"], "has 3 classes beside the background, but there are 80 names"),
        (["a.pth", "--classes", "absent.txt"], "absent.txt"),
        (["a.pth", "oops"], "not key=value"),
        (["cut.pth"], "damaged"),
        (["absent.pth"], "no such file"),
    ]:
        status, message = attempt(*arguments)
        assert status == 2 and said in message
