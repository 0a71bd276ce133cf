"""Every checkpoint, run, shard and export of a release opens and gives what it gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

VAL = ("data.val.annotations=val.json", "data.val.images=images")
UNET_VAL = ("data.val.images=images/val", "data.val.masks=masks/val")
DETECTORS = {
    "mask_rcnn": "mask_rcnn.safetensors",
    "pruned": "pruned.safetensors",
    "qat": "qat.safetensors",
    "onnx": "export/model.onnx",
}


def load(file):
    return json.loads(Path(file).read_text())


def assert_same_figures(file, name, tolerance=0.01):
    expected = load(f"predictions/{name}/figures.json")
    numbers = {key: value for key, value in expected.items() if isinstance(value, float)}
    assert max(numbers.values()) > 0.8
    assert {key: load(file)[key] for key in numbers} == pytest.approx(numbers, abs=tolerance)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_predicts_what_it_predicted(maskwright, stored, name):
    maskwright("inference", "-m", DETECTORS[name], "-i", "images/val", "-o", "now")
    then, now = (
        [one for one in load(f"{folder}/results.json") if one["score"] > 0.5]
        for folder in (f"predictions/{name}", "now")
    )
    assert len(now) == len(then) >= 6
    # On another processor, INT8 rounding may tip the other way.
    pixels, score, overlap = (0.5, 0.02, 0.95) if name == "qat" else (0.02, 1e-4, 0.99)
    for one in then:
        other = min(
            (x for x in now if x["file_name"] == one["file_name"]),
            key=lambda x: np.abs(np.subtract(x["bbox"], one["bbox"])).max(),
        )
        assert other["category_id"] == one["category_id"]
        assert other["bbox"] == pytest.approx(one["bbox"], abs=pixels)
        assert other["score"] == pytest.approx(one["score"], abs=score)
        assert rle.iou([other["segmentation"]], [one["segmentation"]], [0])[0, 0] > overlap
    maskwright("evaluate", "-m", DETECTORS[name], "--json", "now.json", *VAL)
    assert_same_figures("now.json", name, 0.06 if name == "qat" else 0.01)


def test_unet_predicts_what_it_predicted(maskwright, stored):
    maskwright("inference", "-m", "unet.safetensors", "-i", "images/val", "-o", "now")
    masks = sorted(Path("predictions/unet/masks").iterdir())
    assert len(masks) == 4
    for mask in masks:
        then, now = (np.array(Image.open(file)) for file in (mask, f"now/masks/{mask.name}"))
        assert then.any() and (then != now).sum() <= 2
    maskwright("evaluate", "-m", "unet.safetensors", "--json", "now.json", *UNET_VAL)
    assert_same_figures("now.json", "unet")


def test_a_shard_holds_its_data_set(maskwright, stored):
    maskwright("evaluate", "-m", "pruned.safetensors", "--json", "now", "data.val.shards=shards")
    assert_same_figures("now", "pruned")


def test_a_run_goes_on_as_it_would_have(maskwright, stored):
    data = ("data.train.annotations=train.json", "data.train.images=images", *VAL)
    printed = maskwright("train", "-e", "run/spec.yaml", "-d", "run", *data).stderr
    assert "resuming from step 6" in printed and "warning" not in printed
    then, now = (
        [json.loads(line) for line in Path(file).read_text().splitlines()]
        for file in ("whole-run.jsonl", "run/metrics.jsonl")
    )
    assert [line["step"] for line in now] == [line["step"] for line in then]
    for key in ("loss", "val_loss", "learning_rate"):
        expected = [line[key] for line in then if key in line]
        assert [line[key] for line in now if key in line] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("model", "spec", "data_type"),
    [("pruned", "spec", "fp16"), ("qat", "spec", "int8"), ("unet", "unet", "fp32")],
)
def test_a_checkpoint_still_retrains_prunes_and_exports(maskwright, stored, model, spec, data_type):
    file = f"{model}.safetensors"
    done = maskwright("train", "-e", f"{spec}.yaml", "-d", "again", f"model.pretrained={file}")
    assert "afresh" not in done.stderr
    maskwright("prune", "-m", file, "-o", "smaller.safetensors", "--keep", 0.9, "--nf", 8)
    maskwright("export", "-m", file, "-o", "again.onnx", "--data_type", data_type)
