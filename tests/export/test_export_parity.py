"""Whatever trains also exports, and the export finds what the checkpoint finds."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from exported import (
    all_values,
    assert_same_results,
    load_checked,
    nvinfer_input,
    printed_difference,
    read_checkpoint,
    read_config,
    shapes_of,
    write_checkpoint,
)
from PIL import Image

NONE, SOME, ALL = "[]", "[0,1]", "[0,1,2,3,4]"
FIRST = "train/0001.png"
DEVIATIONS = {
    "rpn.objectness": 2,
    "rpn.deltas": 0.2,
    "box_head.classes": 2,
    "box_head.deltas": 1,
    "mask_head.logits": 2,
}

# Every pair of values from two columns is in some row.
PAIRWISE = [
    (28, NONE, True, "resnet10"),
    (28, SOME, False, "resnet50"),
    (28, ALL, False, "resnet10"),
    (56, NONE, False, "resnet50"),
    (56, SOME, True, "resnet10"),
    (56, ALL, True, "resnet10"),
    (64, NONE, False, "resnet10"),
    (64, SOME, False, "resnet10"),
    (64, ALL, True, "resnet50"),
    (112, NONE, True, "resnet50"),
    (112, SOME, False, "resnet10"),
    (112, ALL, False, "resnet10"),
]

OTHER_OPTIONS = {
    "norms": "fpn.norm=batch mask_head.norm=batch box_head.convs=2 box_head.conv_channels=16 "
    "box_head.norm=batch box_head.fcs=1 rpn.convs=2",
    "levels_3_to_7": "fpn.min_level=3 fpn.max_level=7 anchors.scale=2 anchors.scales_per_octave=2",
    "levels_2_to_4": "fpn.max_level=4 roi_align.max_level=4 roi_align.sampling_ratio=1",
    "like_torchvision": "roi_align.aligned=false anchors.offset=0 anchors.round=true",
    "no_masks": "include_mask=false",
    "grey": "input_channels=1",
    "bgr": "export_bgr=true pixel_std=[40,60,80]",
}


def sharpen(maskwright, checkpoint):
    """Rescales a barely trained model's last layers, so that its scores and masks are decisive."""
    weights, metadata = read_checkpoint(checkpoint)
    random = np.random.default_rng(1)
    for name, tensor in weights.items():
        if ".norm." in name:  # Frozen BatchNorm would otherwise be the identity.
            tensor += random.uniform(-0.1, 0.1, tensor.shape) * (tensor.mean() or 1)
    sharp = write_checkpoint(checkpoint.with_name("sharp.safetensors"), weights, metadata)

    file = sharp.with_suffix(".onnx")
    maskwright("export", "-m", sharp, "-o", file, "--no_verify", "--gen_ds_config")
    picture = Image.open(Path(yaml.safe_load(metadata["spec"])["data"]["val"]["images"], FIRST))
    batch = nvinfer_input(
        read_config(file.with_name("nvinfer_config.txt")), [picture.resize((64, 64))]
    )
    values = all_values(onnx.load(file), {"Input": batch})
    for layer, deviation in DEVIATIONS.items():
        outputs = [value for name, value in values.items() if name.startswith(layer)]
        if outputs:
            rows = np.moveaxis(outputs[0], 1, -1).reshape(-1, outputs[0].shape[1])
            factor = deviation / rows.std(0).mean()
            weights[f"{layer}.weight"] *= factor
            weights[f"{layer}.bias"] = factor * (weights[f"{layer}.bias"] - rows.mean(0))
    return write_checkpoint(sharp, weights, metadata)


def check_parity(maskwright, checkpoint, folder, *flags):
    file = folder / "model.onnx"
    exported = maskwright("export", "-m", checkpoint, "-o", file, "--batch_size", 2, *flags)
    model = load_checked(file)
    difference = printed_difference(exported.stderr)
    assert difference["detections"] > 0 and difference["unmatched"] == 0
    assert difference["box"] < 0.01 and difference["score"] < 1e-3 and difference["mask"] < 0.01
    for name, source in (("expected", checkpoint), ("actual", file)):
        results = folder / f"{name}.json"
        maskwright("evaluate", "-m", source, "--results", results, "evaluate.max_images=3")
    assert_same_results(folder / "expected.json", folder / "actual.json")
    return model


def train(maskwright, spec, folder, overrides):
    maskwright("train", "-e", spec, "-d", folder / "run", "evaluate.max_images=2", *overrides)
    return sharpen(maskwright, folder / "run/last.safetensors")


@pytest.mark.parametrize(("resolution", "blocks", "freeze_bn", "backbone"), PAIRWISE)
def test_freezing_mask_sizes_and_backbones(
    maskwright, tiny_spec, tmp_path, resolution, blocks, freeze_bn, backbone
):
    overrides = [
        f"model.mask_resolution={resolution}",
        f"model.freeze_blocks={blocks}",
        f"model.freeze_bn={json.dumps(freeze_bn)}",
        f"model.backbone={backbone}",
        "model.mask_head.channels=8",
    ]
    model = check_parity(maskwright, train(maskwright, tiny_spec, tmp_path, overrides), tmp_path)
    assert shapes_of(model.graph.input) == {"Input": [2, 3, 64, 64]}
    assert shapes_of(model.graph.output) == {
        "generate_detections": [2, 10, 6],
        "mask_fcn_logits/BiasAdd": [2, 10, 4, resolution, resolution],
    }


@pytest.mark.parametrize("name", OTHER_OPTIONS)
def test_other_options(maskwright, tiny_spec, tmp_path, name):
    overrides = [f"model.{option}" for option in OTHER_OPTIONS[name].split()]
    checkpoint = train(maskwright, tiny_spec, tmp_path, overrides)
    for graph in ("standard", "static"):
        check_parity(maskwright, checkpoint, tmp_path, "--graph", graph)
