"""Gives an exported model to TensorRT for RTX, which parses and builds without a GPU.

    pip install tensorrt-rtx onnx onnxruntime
    python bench/tensorrt_check.py MODEL.onnx...

It creates RoiAlign only on a GPU and has no NMS kernel, so those nodes are cut out first: what they
read becomes outputs, and what they make becomes inputs. No engine is run.
"""

import sys

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx as trt


def cut_out(file: str, kinds: set[str]) -> bytes:
    """The model without the nodes of these kinds. One run on zeros tells their shapes."""
    model = onnx.load(file)
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type in kinds]
    constants = {tensor.name for tensor in graph.initializer}
    names = {name for node in nodes for name in (*node.input, *node.output)} - constants
    if not names:
        return model.SerializeToString()
    probe = onnx.load(file)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString())
    image = session.get_inputs()[0]
    arrays = session.run(list(names), {image.name: np.zeros(image.shape, np.float32)})
    made = {name for node in nodes for name in node.output}
    for name, array in zip(names, arrays, strict=True):
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        info = onnx.helper.make_tensor_value_info(name, kind, [max(n, 1) for n in array.shape])
        (graph.input if name in made else graph.output).append(info)
    for node in nodes:
        graph.node.remove(node)
    return model.SerializeToString()


def check(model: bytes, build: bool) -> bool:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)  # It owns the weights until the build is done.
    parsed: bool = parser.parse(model)
    if not parsed or not build:
        return parsed
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    return builder.build_serialized_network(network, config) is not None


def main() -> int:
    passed = True
    for file in sys.argv[1:]:
        parses = check(cut_out(file, {"RoiAlign"}), build=False)
        builds = check(cut_out(file, {"RoiAlign", "NonMaxSuppression"}), build=True)
        print(f"{file}: parses {parses}, builds {builds} (TensorRT for RTX {trt.__version__})")
        passed = passed and parses and builds
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
