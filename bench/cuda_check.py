"""Runs exported files in ONNX Runtime's CUDA provider, and tells where their nodes ran.

    pip install onnxruntime-gpu
    python bench/cuda_check.py MODEL.onnx...

The exit status is 1 if a node ran on the CPU. `maskwright bench` times a file.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime


def nodes_of(file: str, folder: Path) -> list[dict[str, object]]:
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = onnxruntime.InferenceSession(file, options, providers=["CUDAExecutionProvider"])
    (image,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in image.shape]
    pixels = np.random.default_rng(0).uniform(0, 2, shape)
    session.run(None, {image.name: pixels.astype("uint8" if "uint8" in image.type else "float32")})
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"] for event in events if "provider" in event.get("args", {})]


def main() -> int:
    status = 0
    for file in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            nodes = nodes_of(file, Path(folder))
        on_cpu = Counter(node["op_name"] for node in nodes if "CPU" in str(node["provider"]))
        convolutions = [node for node in nodes if "Conv" in str(node["op_name"])]
        half = sum("float16" in str(node["output_type_shape"]) for node in convolutions)
        print(f"{file}: {len(nodes)} nodes, on the CPU: {dict(on_cpu) or 'none'}", end="; ")
        print(f"{half} of {len(convolutions)} convolutions in FP16")
        status |= bool(on_cpu)
    return status


if __name__ == "__main__":
    sys.exit(main())
