"""Times ONNX files on one CPU thread in ONNX Runtime, beside YOLO11s-seg at 640×640.

    pip install ultralytics
    python bench/yolo_time.py MODEL.onnx...

YOLO has random weights, and its time leaves out NMS and making masks, which are not in its file.
"""

import importlib
import statistics
import sys
import tempfile
import timeit
from contextlib import chdir

import numpy as np
import onnxruntime


def milliseconds(file: str) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    (image,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in image.shape]
    feed = {image.name: np.random.default_rng(0).random(shape, np.float32)}
    return 1000 * statistics.median(
        timeit.repeat(lambda: session.run(None, feed), repeat=15, number=1)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        peer = importlib.import_module("ultralytics").YOLO("yolo11s-seg.yaml")
        reference = milliseconds(peer.export(format="onnx", imgsz=640, simplify=False))
    print(f"YOLO11s-seg: {reference:.0f} ms")
    for name in sys.argv[1:]:
        own = milliseconds(name)
        print(f"{name}: {own:.0f} ms, {own / reference:.2f} times as long")
