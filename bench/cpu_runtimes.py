"""Scores and times files with plain outputs in OpenVINO and ONNX Runtime, on one CPU thread.

    python bench/cpu_runtimes.py DATA MODEL.onnx...

DATA holds images/ and val.json. Nothing of Maskwright runs: Pillow fits and pastes, and pycocotools
scores. Both runtimes compute INT8 in their integer kernels.
"""

import contextlib
import io
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

OUTPUTS = ["boxes", "scores", "labels", "masks"]
Run = Callable[[Any], list[Any]]


def paste(cells: Any, box: Any, size: tuple[int, int]) -> Any:
    u, v = len(cells) / (box[2] - box[0]), len(cells) / (box[3] - box[1])
    place = (u, 0, 1 - u * box[0], 0, v, 1 - v * box[1])
    padded = Image.fromarray(np.pad(cells, 1))
    chances = padded.transform(size, Image.Transform.AFFINE, place, Image.Resampling.BILINEAR)
    return coco_mask.encode(np.asfortranarray(np.array(chances) > 0.5))


def measure(run: Run, shape: list[int], ids: list[int], data: Path) -> tuple[float, float]:
    """Mask AP, and the median seconds an image."""
    truth, results, seconds = COCO(data / "val.json"), [], []
    _, height, width, _ = shape
    for record in truth.imgs.values():
        photo = Image.open(data / "images" / record["file_name"]).convert("RGB")
        scale = min(width / photo.width, height / photo.height)
        w, h = round(photo.width * scale), round(photo.height * scale)
        image = np.zeros((1, height, width, 3), np.uint8)
        whole = (0, 0, *photo.size)
        image[0, :h, :w] = np.asarray(
            photo.transform((w, h), Image.Transform.EXTENT, whole, Image.Resampling.BILINEAR)
        )
        start = time.perf_counter()
        outputs = run(image)
        seconds.append(time.perf_counter() - start)
        for box, score, label, cells in zip(*(output[0] for output in outputs), strict=True):
            if label > 0 and (box[2:] > box[:2]).all():
                mask = paste(cells, box * ([photo.width / w, photo.height / h] * 2), photo.size)
                names = {"image_id": record["id"], "category_id": ids[label - 1]}
                results.append(names | {"score": float(score), "segmentation": mask})
    scoring = COCOeval(truth, truth.loadRes(results), "segm")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0], statistics.median(seconds)


def report(file: Path, data: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["maskwright.classes"])
    ids = [one["id"] for one in classes]
    shape = [1, *session.get_inputs()[0].shape[1:]]
    model = openvino.Core().read_model(file)
    model.reshape(shape)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    runs: dict[str, Run] = {
        "OpenVINO": lambda image: list(map(compiled(image).__getitem__, OUTPUTS)),
        "ONNX Runtime": lambda image: session.run(OUTPUTS, {"image": image}),
    }
    for name, run in runs.items():
        with contextlib.redirect_stdout(io.StringIO()):
            precision, seconds = measure(run, shape, ids, data)
        size = f"{file.stat().st_size / 1e6:.1f} MB"
        print(
            f"{file.name}, {size}, {name}: mask AP {100 * precision:.2f}, {1000 * seconds:.0f} ms"
        )


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        report(Path(argument), Path(sys.argv[1]))
