"""Gives whole exported files to TensorRT for RTX, which parses and builds without a GPU.

    pip install tensorrt-rtx
    python bench/tensorrt_check.py MODEL.onnx...

It has no kernel for NMS, so export Mask R-CNN with --graph static. The batch size is left free
from 1 to 4, as DeepStream leaves it. No engine is run.
"""

import sys
from pathlib import Path

import tensorrt_rtx as trt

LARGEST_BATCH = 4


def check(file: Path) -> str:
    """What went wrong, or nothing."""
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)  # It owns the weights until the build is done.
    if not parser.parse(file.read_bytes()):
        return "does not parse"
    image = network.get_input(0)
    sizes = tuple(image.shape)[1:]
    image.shape = (-1, *sizes)
    profile = builder.create_optimization_profile()
    profile.set_shape(image.name, (1, *sizes), (LARGEST_BATCH, *sizes), (LARGEST_BATCH, *sizes))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    return "does not build" if builder.build_serialized_network(network, config) is None else ""


def main() -> int:
    faults = [check(Path(file)) for file in sys.argv[1:]]
    for file, fault in zip(sys.argv[1:], faults, strict=True):
        print(f"{file}: {fault or 'parses and builds'} (TensorRT for RTX {trt.__version__})")
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
