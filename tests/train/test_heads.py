"""The further heads and the newer backbones learn, prune, export and score the same."""

import json

import pytest

HEADS = "model.heads={cascade: {}, cascade2: {}, fine_masks: {channels: 16}, mask_scoring: {}}"
LEARN = ["train.batch_size=4", "train.learning_rate=0.002"]


@pytest.fixture
def scored(maskwright, tmp_path):
    def score(model, *more):
        maskwright("evaluate", "-m", model, "--json", tmp_path / "figures.json", *more)
        return json.loads((tmp_path / "figures.json").read_text())

    return score


def test_all_heads(maskwright, scored, trained_model, tiny_spec, tmp_path):
    settings = [HEADS, f"model.pretrained={trained_model}", "train.steps=250", *LEARN]
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", *settings)
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    first, *_, last = (line for line in lines if "loss" in line)
    for loss in ("cascade_class", "cascade_box", "cascade2_class", "mask_iou"):
        assert last[loss] < first[loss]
    assert last["fine_mask"] < 0.97 * last["mask"]
    figures = scored(tmp_path / "run", "--boundary")
    assert figures["mask_AP"] > scored(trained_model)["mask_AP"]
    assert 0.2 < figures["boundary_AP"] < figures["mask_AP"]

    for flags, allowed in (
        ([], 0.002),
        (["--data_type=fp16", "--graph=static", "--outputs=plain"], 0.02),
        (["--data_type=int8", "--graph=static"], 0.06),
    ):
        file = tmp_path / "model.onnx"
        maskwright("export", "-m", tmp_path / "run", "-o", file, *flags)
        assert scored(file, "-e", tiny_spec)["mask_AP"] == pytest.approx(
            figures["mask_AP"], abs=allowed
        )

    pruned = tmp_path / "pruned.safetensors"
    table = maskwright("prune", "-m", tmp_path / "run", "-o", pruned, "--keep", 0.5).stdout
    assert all(f"{head}." in table for head in ("cascade", "fine_masks", "mask_scoring"))
    settings = [
        f"model.pretrained={pruned}",
        f"train.distill.teacher={tmp_path}/run/last.safetensors",
    ]
    done = maskwright("train", "-e", tiny_spec, "-d", tmp_path / "again", *settings)
    assert "afresh" not in done.stderr
    maskwright("export", "-m", tmp_path / "again", "-o", tmp_path / "b.onnx", "--batch_size", 2)


@pytest.mark.parametrize("task", ["mask_rcnn", "unet"])
@pytest.mark.parametrize("backbone", ["convnext_atto", "dinov2_small"])
def test_backbones(maskwright, scored, tiny_spec, tmp_path, backbone, task):
    model = [f"task={task}", f"model.backbone={backbone}", "train.layer_decay=0.9"]
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", *model, "evaluate.max_images=2")
    pruned = tmp_path / "pruned.safetensors"
    maskwright("prune", "-m", tmp_path / "run", "-o", pruned, "--keep", 0.5)
    assert pruned.stat().st_size < 0.85 * (tmp_path / "run/best.safetensors").stat().st_size
    done = maskwright("export", "-m", pruned, "-o", tmp_path / "a.onnx", "--graph=static")
    assert "largest difference" in done.stderr and "neither finds" not in done.stderr


def test_a_head_of_masks_needs_masks(maskwright, tiny_spec, tmp_path):
    settings = ["model.heads.fine_masks={}", "model.include_mask=false"]
    done = maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", *settings, status=2)
    assert "include_mask" in done.stderr
