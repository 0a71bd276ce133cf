"""Damaged weights are refused by every verb, and an export that differs is not written."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from exported import read_checkpoint
from PIL import Image
from safetensors.numpy import save_file

VERBS = [
    "evaluate -m {}",
    "inference -m {} -i images/val -o out",
    "prune -m {} -o out --keep 0.9",
    "export -m {} -o out.onnx",
    "spec {}",
    "check -e spec.yaml model.pretrained={}",
    "train -e spec.yaml -d out model.pretrained={}",
    "train -e spec.yaml -d out train.distill.teacher={}",
    "mask_rcnn prune -m {} -o out",
]


@pytest.fixture
def new_model(maskwright, home):
    maskwright("prune", "-m", "pruned.safetensors", "-o", "new.safetensors", "--pth", 0)
    return Path("new.safetensors")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_refuses_damaged_and_non_finite_weights(maskwright, new_model, verb):
    data = new_model.read_bytes()
    weights, metadata = read_checkpoint(new_model)
    new_model.write_bytes(flipped(data, len(data) - 100))
    assert "fails its checksum" in maskwright(*verb.format(new_model).split(), status=2).stderr
    del metadata["checksum"]
    weights["rpn.conv0.bias"][0] = np.inf
    save_file(weights, new_model, metadata)
    assert "(in rpn.conv0.bias)" in maskwright(*verb.format(new_model).split(), status=2).stderr


def test_damage_to_the_header_or_the_length_is_refused(maskwright, new_model):
    data = new_model.read_bytes()
    for damaged in (flipped(data, data.index(b"123.675")), data + b"\r", data[:-1]):
        new_model.write_bytes(damaged)
        assert "copy" in maskwright("evaluate", "-m", new_model, status=2).stderr


def test_a_checkpoint_edited_in_python_opens_and_its_extra_tensors_are_named(maskwright, new_model):
    weights, metadata = read_checkpoint(new_model)
    save_file(weights | {"spare": np.ones(2, "f"), "flags": np.ones(2, bool)}, new_model, metadata)
    printed = maskwright("evaluate", "-m", new_model).stderr
    assert "another program has changed it" in printed
    assert "which are ignored: spare" in printed and "flags is ignored" in printed


def test_a_damaged_export_is_refused(maskwright, home):
    maskwright("export", "-m", "pruned.safetensors", "-o", "new.onnx")
    data = Path("new.onnx").read_bytes()
    model = onnx.load("new.onnx")
    largest = max(model.graph.initializer, key=lambda t: len(t.raw_data) * (t.data_type == 1))
    Path("new.onnx").write_bytes(flipped(data, data.index(largest.raw_data)))
    assert "fails its checksum" in maskwright("evaluate", "-m", "new.onnx", status=2).stderr

    model.doc_string = "through another tool"
    onnx.save(model, "new.onnx")
    maskwright("evaluate", "-m", "new.onnx")
    largest.raw_data = np.float32("nan").tobytes() + largest.raw_data[4:]
    onnx.save(model, "new.onnx")
    assert "not finite" in maskwright("evaluate", "-m", "new.onnx", status=2).stderr


@pytest.mark.parametrize("model", ["pruned", "unet"])
def test_an_export_that_differs_fails_and_leaves_no_file(maskwright, home, model):
    Path("grey").mkdir()
    Image.new("RGB", (64, 64), (124, 116, 104)).save("grey/flat.png")
    # Real images now excite it far more than grey does, so INT8 cuts them off.
    weights, metadata = read_checkpoint(Path(f"{model}.safetensors"))
    weights["backbone.stem.weight"] *= 30
    save_file(weights, "loud.safetensors", metadata)
    words = ["export", "-o", "out/a.onnx", "--gen_ds_config", "--data_type", "int8", "-m"]
    printed = maskwright(*words, "loud.safetensors", "--cal_image_dir", "grey", status=1).stderr
    assert "does not give what the checkpoint gives" in printed
    assert not Path("out").exists()
    assert "largest difference" in maskwright(*words, f"{model}.safetensors").stderr
