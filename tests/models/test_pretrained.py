"""Published backbone weights are taken whole, or the difference is named."""

import pytest
import torch
import torchvision
from safetensors.torch import save_file


@pytest.fixture
def start_from(maskwright, tiny_spec, tmp_path):
    def start(weights, backbone, status=0):
        file = tmp_path / "weights.safetensors"
        save_file({name: tensor.contiguous() for name, tensor in weights.items()}, file)
        settings = [f"model.pretrained={file}", f"model.backbone={backbone}", "train.steps=1"]
        words = ["-e", tiny_spec, "-d", tmp_path / "run", "evaluate.max_images=1", *settings]
        return maskwright("train", *words, status=status).stderr

    return start


@pytest.mark.parametrize(("theirs", "ours"), [("resnet101", "resnet50"), ("resnet34", "resnet18")])
def test_a_deeper_resnet_is_not_cut_short(start_from, theirs, ours):
    weights = torchvision.models.get_model(theirs).state_dict()
    assert f"weights for {theirs}, but model.backbone is {ours}" in start_from(weights, ours, 2)


def test_unused_tensors_of_any_type_are_named_and_used_ones_checked(start_from):
    weights = torchvision.models.resnet18().state_dict()
    types = (torch.bool, torch.int8, torch.int16, torch.float8_e4m3fn)
    weights |= {f"extra{i}": torch.ones(3).to(dtype) for i, dtype in enumerate(types)}
    stem = weights["conv1.weight"]
    narrow, spoilt = ({**weights, "conv1.weight": x} for x in (stem.to(torch.int8), stem / 0))
    assert "conv1.weight has the type I8" in start_from(narrow, "resnet18", 2)
    assert "not finite (in conv1.weight)" in start_from(spoilt, "resnet18", 2)
    printed = start_from(weights, "resnet18")
    assert "ignores these pretrained tensors: fc.bias, fc.weight, extra0, extra1" in printed
