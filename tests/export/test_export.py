"""The export verb on a trained model: precisions, DeepStream's files, engines and faults."""

import json
import os
import resource
import shlex
import signal
import struct

import numpy as np
import onnx
import pytest
import torch
import torchvision
import yaml
from exported import (
    all_values,
    assert_same_results,
    cut_out,
    load_checked,
    nvinfer_input,
    printed_difference,
    read_checkpoint,
    read_config,
    run_onnx,
    shapes_of,
    write_checkpoint,
)
from PIL import Image
from pycocotools import mask as coco_mask

DETECTIONS, MASKS = "generate_detections", "mask_fcn_logits/BiasAdd"


@pytest.fixture(scope="module")
def checkpoint(trained_model, shapes, tmp_path_factory):
    """The trained model, with a spec that names this session's data."""
    weights, metadata = read_checkpoint(trained_model)
    spec = yaml.safe_load(metadata["spec"])
    for split in ("train", "val"):
        spec["data"][split] = {
            "annotations": str(shapes / f"{split}.json"),
            "images": str(shapes / "images"),
        }
    metadata["spec"] = yaml.safe_dump(spec)
    file = tmp_path_factory.mktemp("checkpoint") / "model.safetensors"
    return write_checkpoint(file, weights, metadata)


@pytest.fixture(scope="module")
def exported(maskwright, checkpoint, tmp_path_factory):
    """Its FP32 export for batches of two, beside DeepStream's files."""
    file = tmp_path_factory.mktemp("fp32") / "model.onnx"
    maskwright("export", "-m", checkpoint, "-o", file, "--batch_size", 2, "--gen_ds_config")
    return file


@pytest.fixture(scope="module")
def pictures(shapes):
    """One with objects and one without, at the network's size."""
    picture = Image.open(shapes / "images/val/0401.png").resize((64, 64))
    return [picture, Image.new("RGB", (64, 64), (128, 128, 128))]


@pytest.fixture(scope="module")
def batch(exported, pictures):
    return {"Input": nvinfer_input(read_config(exported.parent / "nvinfer_config.txt"), pictures)}


def score(maskwright, model, folder):
    maskwright("evaluate", "-m", model, "--json", folder / "scores.json")
    return json.loads((folder / "scores.json").read_text())


def with_change(checkpoint, folder, change):
    weights, metadata = read_checkpoint(checkpoint)
    change(weights, metadata)
    return write_checkpoint(folder / "changed.safetensors", weights, metadata)


def test_the_export_finds_what_the_checkpoint_finds(maskwright, checkpoint, exported, tmp_path):
    maskwright("evaluate", "-m", checkpoint, "--results", tmp_path / "expected.json")
    maskwright("evaluate", "-m", exported, "--results", tmp_path / "actual.json")
    assert_same_results(tmp_path / "expected.json", tmp_path / "actual.json")


def test_what_deepstream_would_read(maskwright, checkpoint, exported, pictures, batch, tmp_path):
    """Follows the config and the stock parser, and compares with the checkpoint's inference."""
    config = read_config(exported.parent / "nvinfer_config.txt")
    assert config["onnx-file"] == "model.onnx"
    assert config["output-blob-names"] == f"{DETECTIONS};{MASKS}"
    assert (config["infer-dims"], config["batch-size"]) == ("3;64;64", "2")
    assert (config["maintain-aspect-ratio"], config["symmetric-padding"]) == ("1", "0")
    assert config["model-engine-file"] == "model.onnx_b2_gpu0_fp32.engine"
    assert config["custom-lib-path"].endswith("/libnvds_infercustomparser.so")
    assert config["scaling-filter"] == "1" and "workspace-size" not in config
    assert float(config["segmentation-threshold"]) == 0
    assert float(config["net-scale-factor"]) == pytest.approx(0.017507, abs=1e-6)  # As TAO's.
    labels = (exported.parent / config["labelfile-path"]).read_text().splitlines()
    assert labels == ["BG", "circle", "square", "triangle"]
    outputs = run_onnx(load_checked(exported), batch)
    assert outputs[MASKS].shape[2] == int(config["num-detected-classes"])

    (tmp_path / "images").mkdir()
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / f"images/{index}.png")
    maskwright("inference", "-m", checkpoint, "-i", tmp_path / "images", "-o", tmp_path / "found")
    expected = json.loads((tmp_path / "found/results.json").read_text())
    assert len(expected) > 0 and len({result["image_id"] for result in expected}) == 1
    assert not outputs[DETECTIONS][1].any()  # No detections: every slot is zero.
    for result, row, planes in zip(
        expected, outputs[DETECTIONS][0], outputs[MASKS][0], strict=False
    ):
        y1, x1, y2, x2, label, confidence = row
        np.testing.assert_allclose([x1, y1, x2 - x1, y2 - y1], result["bbox"], atol=0.02)
        assert (label, confidence) == pytest.approx((result["category_id"], result["score"]), 1e-3)
        covered = (planes[int(label)] > 0).mean() * (x2 - x1) * (y2 - y1)
        assert covered == pytest.approx(coco_mask.area(result["segmentation"]), rel=0.15)


def test_a_short_batch_runs_once_deepstream_has_freed_its_size(exported, batch):
    model = onnx.load(exported)
    whole = run_onnx(model, batch)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    assert whole[DETECTIONS][0, 0, 5] > 0.5
    for name, short in run_onnx(model, {"Input": batch["Input"][:1]}).items():
        np.testing.assert_allclose(short, whole[name][:1], atol=1e-3)


def test_ranges_are_written_at_any_precision(maskwright, checkpoint, tmp_path):
    flags = ["--cal_images=2", "--cal_json_file", tmp_path / "cal.json", "--no_verify"]
    maskwright("export", "-m", checkpoint, "-o", tmp_path / "model.onnx", *flags)
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    ranges = json.loads((tmp_path / "cal.json").read_text())["tensor_scales"]
    assert all(ranges[node.input[0]] > 0 for node in nodes if node.op_type == "Conv")
    assert "QuantizeLinear" not in {node.op_type for node in nodes}


def test_the_metadata_describes_the_model(exported):
    metadata = {entry.key: entry.value for entry in onnx.load(exported).metadata_props}
    assert metadata["maskwright.version"] == "1"
    assert json.loads(metadata["maskwright.classes"])[1] == {"label": 2, "id": 2, "name": "square"}
    preprocessing = json.loads(metadata["maskwright.preprocessing"])
    assert preprocessing["offsets"] == pytest.approx([123.675, 116.28, 103.53])
    assert (preprocessing["channels"], preprocessing["fit"]) == ("rgb", "pad_corner")


# Among so few objects, one proposal that gives way to its near twin can move AP by 0.004.
@pytest.mark.parametrize(("data_type", "tolerance"), [("fp16", 0.01), ("int8", 0.02)])
def test_fewer_bits_score_the_same(maskwright, checkpoint, batch, tmp_path, data_type, tolerance):
    file = tmp_path / "model.onnx"
    maskwright("export", "-m", checkpoint, "-o", file, "--data_type", data_type, "--batch_size", 2)
    expected, actual = score(maskwright, checkpoint, tmp_path), score(maskwright, file, tmp_path)
    for metric in ("AP", "mask_AP"):
        assert expected[metric] > 0.5
        assert actual[metric] == pytest.approx(expected[metric], abs=tolerance)

    model = load_checked(file)
    values = all_values(model, batch)
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    if data_type == "fp16":
        assert all(values[node.output[0]].dtype == np.float16 for node in layers)
    else:
        quantized = [n for n in layers if makers.get(n.input[0]) == "DequantizeLinear"]
        assert len(quantized) > len(layers) / 2
    for node in model.graph.node:
        if node.op_type in ("Exp", "Softmax", "RoiAlign", "TopK"):
            assert values[node.output[0]].dtype == np.float32


def test_fp16_leaves_large_values_in_fp32(maskwright, checkpoint, batch, tmp_path):
    def inflate(weights, _):  # The same function, since ReLU lets a factor through.
        weights["box_head.fc0.weight"] *= 2**16
        weights["box_head.fc0.bias"] *= 2**16
        weights["box_head.fc1.weight"] /= 2**16

    file = tmp_path / "model.onnx"
    inflated = with_change(checkpoint, tmp_path, inflate)
    done = maskwright("export", "-m", inflated, "-o", file, "--data_type=fp16", "--batch_size=2")
    assert "2 layers stay in FP32" in done.stderr
    assert printed_difference(done.stderr)["score"] < 0.02
    values = all_values(load_checked(file), batch).values()
    assert max(value.max() for value in values if value.dtype == np.float32) > 65504
    assert all(np.isfinite(value).all() for value in values if value.dtype == np.float16)


def test_the_calibration_cache_fits_the_fp32_model(maskwright, checkpoint, exported, tmp_path):
    file = tmp_path / "model.onnx"
    flags = ["--cal_images=4", "--cal_json_file", tmp_path / "cal.json", "--gen_ds_config"]
    maskwright("export", "-m", checkpoint, "-o", file, "--data_type=int8", *flags)
    config = read_config(tmp_path / "nvinfer_config.txt")
    assert (config["strongly-typed"], config["network-mode"]) == ("1", "0")
    header, *lines = (tmp_path / config["int8-calib-file"]).read_text().splitlines()
    assert header == "TRT-8502-EntropyCalibration2"
    scales = {
        name: struct.unpack(">f", bytes.fromhex(bits))[0]
        for name, bits in (line.split(": ") for line in lines)
    }
    ranges = json.loads((tmp_path / "cal.json").read_text())["tensor_scales"]
    assert ranges == pytest.approx({name: scale * 127 for name, scale in scales.items()})
    graph = onnx.load(exported).graph
    assert scales.keys() <= {name for node in graph.node for name in node.output}
    assert scales.keys() >= {node.input[0] for node in graph.node if node.op_type == "Conv"}


def test_qat_exports_the_ranges_that_it_learned(maskwright, checkpoint, tiny_spec, tmp_path):
    overrides = [f"model.pretrained={checkpoint}", "model.enable_qat=true", "train.steps=6"]
    maskwright("train", "-e", tiny_spec, "-d", tmp_path, "train.learning_rate=1e-5", *overrides)
    qat, file = tmp_path / "last.safetensors", tmp_path / "model.onnx"
    done = maskwright("export", "-m", qat, "-o", file, "--data_type=int8")
    assert "calibrating" not in done.stderr
    graph = load_checked(file).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    scales = {
        node.name.rsplit("_", 1)[0]: constants[node.input[1]].item()
        for node in graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] not in constants
    }
    learned = {
        name.removesuffix(".input_range"): value.item() / 127
        for name, value in read_checkpoint(qat)[0].items()
        if name.endswith(".input_range")
    }
    assert len(learned) > 10 and scales == pytest.approx(learned)
    expected, actual = score(maskwright, qat, tmp_path), score(maskwright, file, tmp_path)
    assert expected["mask_AP"] > 0.5
    assert actual["mask_AP"] == pytest.approx(expected["mask_AP"], abs=0.01)

    flags = ["--data_type=int8", "--force_ptq", "--cal_images=2"]
    assert "calibrating on 2" in maskwright("export", "-m", qat, "-o", file, *flags).stderr


@pytest.mark.parametrize("size", [["64,64"], ["64", "64"], ["64"]])
def test_an_override_may_follow_the_size(maskwright, checkpoint, tmp_path, size):
    file = tmp_path / "model.onnx"
    flags = ["--no_verify", "--image_size", *size, "model.detection.max_detections=7"]
    maskwright("export", "-m", checkpoint, "-o", file, *flags)
    model = load_checked(file)
    assert shapes_of(model.graph.input) == {"Input": [1, 3, 64, 64]}
    assert shapes_of(model.graph.output)[DETECTIONS] == [1, 7, 6]


def test_pruned_widths_another_size_and_opset_16(maskwright, checkpoint, tmp_path):
    pruned, file = tmp_path / "pruned.safetensors", tmp_path / "model.onnx"
    maskwright("prune", "-m", checkpoint, "-o", pruned, "--keep", 0.8)
    flags = ["--image_size", 96, 160, "--opset", 16, "model.detection.max_detections=7"]
    done = maskwright("export", "-m", pruned, "-o", file, *flags)
    model = load_checked(file)
    assert model.opset_import[0].version == 16
    assert shapes_of(model.graph.input) == {"Input": [1, 3, 96, 160]}
    assert shapes_of(model.graph.output)[DETECTIONS] == [1, 7, 6]
    assert file.stat().st_size < 0.9 * sum(
        w.nbytes for w in read_checkpoint(checkpoint)[0].values()
    )
    difference = printed_difference(done.stderr)
    assert difference["detections"] > 0 and difference["unmatched"] == 0
    assert difference["box"] < 0.01 and difference["mask"] < 0.01


def efficient_nms(node, boxes, scores):
    """What TensorRT documents of EfficientNMS_TRT, by torchvision."""
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    shape = (len(boxes), attributes["max_output_boxes"])
    count, classes = np.zeros((len(boxes), 1), np.int32), np.zeros(shape, np.int32)
    best_boxes, best_scores = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.float32)
    for row in range(len(boxes)):
        box, label = np.nonzero(scores[row] >= attributes["score_threshold"])
        found = (boxes[row, box], scores[row, box, label], label)
        kept = torchvision.ops.batched_nms(*map(torch.tensor, found), attributes["iou_threshold"])
        kept = kept.numpy()[: shape[1]]
        count[row] = len(kept)
        for output, values in zip((best_boxes, best_scores, classes), found, strict=True):
            output[row, : len(kept)] = values[kept]
    return [count, best_boxes, best_scores, classes]


def test_efficient_nms_gives_the_same(maskwright, checkpoint, exported, batch, tmp_path):
    file = tmp_path / "model.onnx"
    maskwright("export", "-m", checkpoint, "-o", file, "--nms=efficient", "--batch_size=2")
    assert "--nms standard" in maskwright("evaluate", "-m", file, status=2).stderr
    model = load_checked(file)
    assert "NonMaxSuppression" not in {node.op_type for node in model.graph.node}
    plugins = [node for node in model.graph.node if node.op_type == "EfficientNMS_TRT"]
    inputs = dict(batch)
    for node, rows in zip(plugins, (2 * 5, 2), strict=True):
        nothing = efficient_nms(node, np.zeros((rows, 1, 4), "f"), np.zeros((rows, 1, 1), "f"))
        inputs.update(zip(node.output, nothing, strict=True))
        cut_out(model, node, nothing)
    for node in plugins:  # Each run gets one plugin further.
        outputs = run_onnx(model, inputs)
        results = efficient_nms(node, *(outputs[name] for name in node.input))
        inputs.update(zip(node.output, results, strict=True))
    actual = run_onnx(model, inputs)
    for name, expected in run_onnx(onnx.load(exported), batch).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-4)


def test_names_cannot_break_the_labels_or_the_config(maskwright, checkpoint, tmp_path):
    names = ['a;b "c"', "d\r\n[property]\nonnx-file=e", ""]

    def rename(_, metadata):
        classes = json.loads(metadata["classes"])
        metadata["classes"] = json.dumps(
            [c | {"name": n} for c, n in zip(classes, names, strict=True)]
        )

    file = tmp_path / "my\nmodel;.onnx"
    renamed = with_change(checkpoint, tmp_path, rename)
    maskwright("export", "-m", renamed, "-o", file, "--gen_ds_config")
    labels = (tmp_path / "labels.txt").read_bytes().decode()
    assert labels == 'BG\na,b "c"\nd  [property] onnx-file=e\nclass 3\n'
    config = read_config(tmp_path / "nvinfer_config.txt")
    assert (config["onnx-file"], config["num-detected-classes"]) == (r"my\nmodel;.onnx", "4")
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert [c["name"] for c in json.loads(metadata["maskwright.classes"])] == names


def test_a_full_disk_leaves_the_old_file(maskwright, checkpoint, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    file = tmp_path / "model.onnx"
    file.write_text("the last export")
    flags = ["-o", file, "--gen_ds_config"]
    done = maskwright("export", "-m", checkpoint, *flags, status=1, preexec_fn=limit_files)
    assert "model.onnx" in done.stderr
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "the last export"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batch_size=0"], "--batch_size"),
        (["--batch_size=2000000000"], "--batch_size"),
        (["--opset=11"], "16 or 17"),
        (["--graph=static", "--nms=efficient"], "no plugin"),
        (["--outputs=plain", "--gen_ds_config"], "TAO's tensors"),
        (["--image_size", "0", "64"], "image_size"),
        (["--image_size", "70", "90"], "multiples of 32"),
        (["--image_size", "64000000", "64000000"], "image_size"),
        (["--data_type=int8", "--cal_image_dir=."], "no images"),
        (["--data_type=int8", "--cal_image_dir=absent"], "not a folder"),
        (["--data_type=int8", "--cal_cache_file=model.onnx"], "two outputs"),
    ],
)
def test_a_refused_export_writes_nothing(maskwright, checkpoint, tmp_path, flags, message):
    done = maskwright(
        "export", "-m", checkpoint, "-o", "model.onnx", *flags, status=2, cwd=tmp_path
    )
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_diverged_weights_are_refused(maskwright, checkpoint, tmp_path):
    diverged = with_change(checkpoint, tmp_path, lambda w, _: w["rpn.deltas.bias"].fill(np.nan))
    done = maskwright("export", "-m", diverged, "-o", tmp_path / "model.onnx", status=2)
    assert "rpn.deltas" in done.stderr and list(tmp_path.iterdir()) == [diverged]


def test_files_that_are_not_our_exports_are_refused(maskwright, exported, tmp_path):
    file = tmp_path / "other.onnx"
    file.write_bytes(exported.read_bytes()[:100_000])
    assert "other.onnx" in maskwright("evaluate", "-m", file, status=2).stderr
    model = onnx.load(exported)
    for metadata, message in (
        ({}, "maskwright export"),
        ({"maskwright.version": "9"}, "version 9"),
    ):
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, file)
        assert message in maskwright("evaluate", "-m", file, status=2).stderr


def test_export_needs_neither_the_data_nor_onnx_runtime(maskwright, checkpoint, shapes, tmp_path):
    def move_data(_, metadata):
        metadata["spec"] = metadata["spec"].replace(str(shapes), str(tmp_path / "gone"))

    moved, file = with_change(checkpoint, tmp_path, move_data), tmp_path / "model.onnx"
    assert "a generated picture" in maskwright("export", "-m", moved, "-o", file).stderr
    done = maskwright("export", "-m", moved, "-o", file, "--data_type=int8", status=2)
    assert "--cal_image_dir" in done.stderr
    env = os.environ | {"MASKWRIGHT_ONNXRUNTIME": str(tmp_path / "absent.so")}
    assert "not compared" in maskwright("export", "-m", moved, "-o", file, env=env).stderr
    assert "MASKWRIGHT_ONNXRUNTIME" in maskwright("evaluate", "-m", file, env=env, status=2).stderr


MOCK_TRTEXEC = """#!/bin/sh
[ "$1" = --help ] && echo "$HELP" && exit
printf '%s\\n' "$@" > "${2#--saveEngine=}"
exit "$STATUS"
"""


@pytest.mark.parametrize(
    ("help_text", "status", "expected"),
    [("--stronglyTyped", 0, "--stronglyTyped"), ("", 0, "--fp16"), ("", 1, None)],
)
def test_an_engine_is_built_by_trtexec(
    maskwright, checkpoint, tmp_path, help_text, status, expected
):
    (tmp_path / "trtexec").write_text(MOCK_TRTEXEC)
    (tmp_path / "trtexec").chmod(0o755)
    env = os.environ | {"PATH": str(tmp_path), "HELP": help_text, "STATUS": str(status)}
    file, engine = tmp_path / "it's $HOME.onnx", tmp_path / "engines/model.engine"
    flags = ["--engine_file", engine, "--workspace=512", "--data_type=fp16", "--no_verify"]
    maskwright("export", "-m", checkpoint, "-o", file, *flags, env=env, status=status)
    assert list(engine.parent.iterdir()) == ([engine] if expected else [])
    if expected:
        arguments = set(engine.read_text().splitlines())
        assert arguments >= {f"--onnx={file}", "--memPoolSize=workspace:512", expected}


def test_tensorrt_8_may_use_fp16_beside_int8(maskwright, checkpoint, tmp_path):
    (tmp_path / "trtexec").write_text(MOCK_TRTEXEC)
    (tmp_path / "trtexec").chmod(0o755)
    env = os.environ | {"PATH": str(tmp_path), "HELP": "", "STATUS": "0"}
    flags = ["--engine_file", tmp_path / "e", "--data_type=int8", "--cal_images=4", "--no_verify"]
    maskwright("export", "-m", checkpoint, "-o", tmp_path / "a.onnx", *flags, env=env)
    *_, int8, fp16, _, layers = (tmp_path / "e").read_text().splitlines()
    assert [int8, fp16] == ["--int8", "--fp16"]
    assert ":fp32" in layers and "backbone" not in layers


@pytest.mark.skipif(os.path.exists("/usr/src/tensorrt/bin/trtexec"), reason="trtexec is installed")
def test_without_trtexec_the_command_is_printed(maskwright, checkpoint, tmp_path):
    file, env = tmp_path / "it's $HOME.onnx", os.environ | {"PATH": str(tmp_path)}
    done = maskwright(
        "export", "-m", checkpoint, "-o", file, "--engine_file", tmp_path / "e", env=env
    )
    (command,) = [line for line in done.stderr.splitlines() if line.startswith("  trtexec")]
    assert shlex.split(command)[1::2] == [f"--onnx={file}", "--memPoolSize=workspace:2048"]
