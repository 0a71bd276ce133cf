"""Helpers for the tests of export."""

import configparser
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from PIL import Image
from pycocotools import mask as coco_mask
from safetensors import safe_open
from safetensors.numpy import save_file

FORBIDDEN = {"If", "Loop", "Scan", "NonZero", "BatchNormalization", "Shape", "Range", "Unique"}


def load_checked(file: Path) -> onnx.ModelProto:
    """Loads an export, and holds it to ONNX's checker and to TensorRT's limits."""
    model = onnx.load(file)
    onnx.checker.check_model(model, full_check=True)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        assert node.op_type not in FORBIDDEN
        assert node.domain == "" or node.op_type == "EfficientNMS_TRT"
        if node.op_type == "TopK":
            assert onnx.numpy_helper.to_array(constants[node.input[1]]).item() < 3840
        if node.op_type == "RoiAlign":
            assert onnx.helper.get_node_attr_value(node, "sampling_ratio") > 0
    return model


def shapes_of(values: Any) -> dict[str, list[int]]:
    return {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}


def run_onnx(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Runs a model with ONNX Runtime's own defaults."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def cut_out(model: onnx.ModelProto, node: onnx.NodeProto, results: list[np.ndarray]) -> None:
    """Removes a node. What it read becomes outputs, and what it made inputs like `results`."""
    graph = model.graph
    made = {name for other in graph.node for name in other.output}
    made -= {output.name for output in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.input if name in made)
    for name, result in zip(node.output, results, strict=True):
        kind = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, kind, result.shape))
    graph.node.remove(node)


def all_values(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every tensor that a model computes."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    known = {output.name for output in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name not in known]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return run_onnx(model, inputs)


def read_config(file: Path) -> dict[str, str]:
    """The [property] group of an nvinfer config."""
    parser = configparser.ConfigParser(interpolation=None, delimiters="=")
    parser.read(file)
    return dict(parser["property"])


def nvinfer_input(config: dict[str, str], pictures: list[Image.Image]) -> np.ndarray:
    """What nvinfer makes of pictures that already have the network's size."""
    mode = "L" if config["model-color-format"] == "2" else "RGB"
    pixels = np.stack([np.atleast_3d(picture.convert(mode)) for picture in pictures])
    if config["model-color-format"] == "1":
        pixels = pixels[..., ::-1]
    offsets = np.array(config["offsets"].split(";"), float)
    scaled = float(config["net-scale-factor"]) * (pixels - offsets)
    return scaled.transpose(0, 3, 1, 2).astype(np.float32)


def read_checkpoint(file: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    with safe_open(file, "numpy") as contents:
        names = contents.keys()
        return {name: contents.get_tensor(name) for name in names}, contents.metadata()


def write_checkpoint(file: Path, weights: dict[str, np.ndarray], metadata: dict[str, str]) -> Path:
    save_file(weights, file, {key: value for key, value in metadata.items() if key != "checksum"})
    return file


def printed_difference(stderr: str) -> dict[str, float]:
    """What export says of its own run beside the checkpoint."""
    found = re.search(
        r"boxes (?P<box>\S+) px, scores (?P<score>\S+), mask logits (?P<mask>\S+); "
        r"(?P<detections>\d+) detections, (?P<unmatched>\d+) without",
        stderr,
    )
    assert found, stderr
    return {name: float(number) for name, number in found.groupdict().items()}


def assert_same_results(expected_file: Path, actual_file: Path) -> None:
    """Two COCO results files hold the same detections, and some are confident."""
    expected = json.loads(expected_file.read_text())
    actual = json.loads(actual_file.read_text())
    assert sum(result["score"] > 0.5 for result in expected) >= 3
    assert len(actual) == len(expected)
    for result in expected:
        key = (result["image_id"], result["category_id"])
        partner = min(
            (other for other in actual if (other["image_id"], other["category_id"]) == key),
            key=lambda other: np.abs(np.subtract(other["bbox"], result["bbox"])).max(),
        )
        np.testing.assert_allclose(partner["bbox"], result["bbox"], atol=0.02)
        np.testing.assert_allclose(partner["score"], result["score"], atol=1e-3)
        assert ("segmentation" in partner) == ("segmentation" in result)
        if "segmentation" in result:
            masks = [partner["segmentation"], result["segmentation"]]
            union, shared = (coco_mask.area(coco_mask.merge(masks, both)) for both in (0, 1))
            assert union - shared <= 2
