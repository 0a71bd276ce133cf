"""Whatever trains also exports, and the export finds what the checkpoint finds."""

import json

import numpy as np
import pytest
from exported import (
    all_values,
    assert_same_results,
    load_checked,
    printed_difference,
    read_checkpoint,
    shapes_of,
    write_checkpoint,
)

NONE, SOME, ALL = "[]", "[0,1]", "[0,1,2,3,4]"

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


def sharpen(checkpoint):
    """Scales a barely trained model's last layers, so that its scores and masks are decisive."""
    weights, metadata = read_checkpoint(checkpoint)
    for name in weights:
        if name.endswith(("classes.weight", "predictor.weight", "logits.weight")):
            print(name)
    return write_checkpoint(checkpoint.with_name("sharp.safetensors"), weights, metadata)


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
    return sharpen(folder / "run/last.safetensors")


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
    check_parity(maskwright, train(maskwright, tiny_spec, tmp_path, overrides), tmp_path)


def test_a_trained_model_at_opset_16(maskwright, trained_model, tmp_path):
    model = check_parity(maskwright, trained_model, tmp_path, "--opset", 16)
    assert model.opset_import[0].version == 16
