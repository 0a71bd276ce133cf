"""The prune verb on Mask R-CNN, with ONNX as the outside count of what is left."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file


@pytest.fixture(scope="module")
def model(maskwright, tiny_spec, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    maskwright("train", "-e", tiny_spec, "-d", run)
    return run / "last.safetensors"


def totals(table):
    """Parameters before and after, then MFLOPs before and after."""
    row = next(line for line in table.splitlines() if line.startswith("total"))
    return [float(number) for number in re.findall(r"[\d.]+", row)]


def exported_flops(maskwright, model):
    maskwright("export", "-m", model, "-o", model.with_suffix(".onnx"))
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(model.with_suffix(".onnx")), data_prop=True
    ).graph
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in [*graph.value_info, *graph.output]
    } | {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    flops = 0
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose", "Gemm"):
            swept = shapes[node.input[0] if node.op_type == "ConvTranspose" else node.output[0]]
            flops += 2 * np.prod(shapes[node.input[1]]) * np.prod(swept) / swept[1]
    return flops


def test_keep_halves_the_arithmetic_of_the_exported_model(maskwright, model, tmp_path):
    pruned = tmp_path / "pruned.safetensors"
    table = maskwright("prune", "-m", model, "-o", pruned, "--keep", 0.5).stdout
    _, parameters, before, after = totals(table)
    tensors = load_file(pruned)
    assert parameters == sum(t.size for name, t in tensors.items() if "running_" not in name)
    assert before == pytest.approx(exported_flops(maskwright, model) / 1e6, abs=0.1)
    assert after == pytest.approx(exported_flops(maskwright, pruned) / 1e6, abs=0.1)
    assert 0.45 < after / before <= 0.5


def test_an_absurd_threshold_trains_evaluates_and_exports(maskwright, model, tiny_spec, tmp_path):
    pruned = tmp_path / "pruned.safetensors"
    controls = ["-pth", 1e9, "-nf", 1, "-pg", 1, "-n", "L2", "-eq", "geometric_mean"]
    maskwright("prune", "-m", model, "-o", pruned, *controls, "-el", "fc6", "conv1")
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", f"model.pretrained={pruned}")
    retrained = tmp_path / "run/last.safetensors"
    tensors = load_file(retrained)
    assert tensors["box_head.fc0.weight"].shape == (64, 1, 7, 7)
    assert tensors["box_head.fc1.weight"].shape == (1, 64)
    maskwright("evaluate", "-m", retrained)
    maskwright("export", "-m", retrained, "-o", tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)


@pytest.mark.parametrize("backbone", ["vgg16", "efficientnet_b0", "shufflenet"])
def test_other_encoders_serve_mask_rcnn(maskwright, tiny_spec, tmp_path, backbone):
    maskwright("train", "-e", tiny_spec, "-d", tmp_path, f"model.backbone={backbone}")
    pruned = tmp_path / "pruned.safetensors"
    table = maskwright("prune", "-m", tmp_path / "last.safetensors", "-o", pruned, "--keep", 0.5)
    assert totals(table.stdout)[3] == pytest.approx(
        exported_flops(maskwright, pruned) / 1e6, abs=0.1
    )


def test_retraining_wins_back_what_pruning_lost(maskwright, trained_model, tiny_spec, tmp_path):
    def mask_ap50(model):
        maskwright("evaluate", "-m", model, "-e", tiny_spec, "--json", tmp_path / "scores.json")
        return json.loads((tmp_path / "scores.json").read_text())["mask_AP50"]

    pruned = tmp_path / "pruned.safetensors"
    maskwright("prune", "-m", trained_model, "-o", pruned, "--keep", 0.5)
    options = [f"model.pretrained={pruned}", f"train.distill.teacher={trained_model}"]
    options += ["train.steps=100", "train.batch_size=4"]
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", *options)
    assert mask_ap50(tmp_path / "run/last.safetensors") > 0.85 * mask_ap50(trained_model) > 0.55


def test_a_speedup_out_of_reach_cuts_all_and_tells_how_to_retrain(
    maskwright, model, tiny_spec, tmp_path
):
    flags = ["-o", "it's cut.safetensors", "--speedup", 90, "--device=cpu"]
    done = maskwright("prune", "-m", model, *flags, cwd=tmp_path)
    assert "all that pruning reaches" in done.stderr and "times as fast" in done.stdout
    assert totals(done.stdout)[3] < totals(done.stdout)[2] / 3
    (command,) = [line for line in done.stderr.splitlines() if "maskwright train DATA" in line]
    maskwright("train", "-e", tiny_spec, *shlex.split(command)[3:], cwd=tmp_path)
    assert (tmp_path / "retrained/best.safetensors").stat().st_size < model.stat().st_size / 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--keep"),
        (["--keep", 0.5, "-pth", 0.3], "--keep"),
        (["--keep", 50], "share of the FLOPs"),
        (["--speedup", 0.5], "--speedup"),
        (["-pth", 0.3, "-eq", "mean"], "geometric_mean"),
        (["-pth", 0.3, "-el", "fc9"], "fc9"),
    ],
)
def test_faulty_flags_are_refused(maskwright, model, tmp_path, flags, cause):
    output = tmp_path / "pruned.safetensors"
    assert cause in maskwright("prune", "-m", model, "-o", output, *flags, status=2).stderr
    assert not output.exists()


def test_the_unpruned_model_is_not_overwritten(maskwright, model):
    refusal = maskwright("prune", "-m", model, "-o", model, "--keep", 0.5, status=2)
    assert "another" in refusal.stderr
