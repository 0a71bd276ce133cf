#!/usr/bin/env python3
"""Writes a scoring job the size of COCO's validation set, from real shapes and a seed.

Each image takes the size and layout of an image in the given COCO files, moved and rescaled. Its
100 detections are what a detector gives: a close one for most objects, looser repeats, some of the
wrong class, and a low-scoring rest on the background. The folder gets truth.json, boxes.json and
masks.json (boxes and RLE).
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

Record = dict[str, Any]
Shape = list[NDArray[np.float64]]  # Polygons of [points, 2].

OBJECTS_PER_IMAGE = 7.4
DETECTIONS_PER_IMAGE = 100


def read_scenes(files: list[Path]) -> tuple[list[Record], list[Record]]:
    """The images, each with its `objects`, and the categories."""
    scenes, categories = [], {}
    for file in files:
        coco = json.loads(file.read_text())
        categories.update({category["id"]: category for category in coco["categories"]})
        objects = defaultdict(list)
        for one in coco["annotations"]:
            if not one["iscrowd"]:
                one["shape"] = [np.reshape(part, (-1, 2)) for part in one["segmentation"]]
            objects[one["image_id"]].append(one)
        scenes += [{**image, "objects": objects[image["id"]]} for image in coco["images"]]
    return scenes, list(categories.values())


def bounds(shape: Shape) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    points = np.concatenate(shape)
    return points.min(0), np.ptp(points, axis=0) + 1e-3


def disturb(shape: Shape, amount: float, rng: np.random.Generator) -> Shape:
    corner, size = bounds(shape)
    centre = corner + size / 2
    scale, shift = np.exp(rng.normal(0, amount, 2)), rng.normal(0, amount / 2, 2) * size
    return [(part - centre) * scale + centre + shift for part in shape]


def encode(shape: Shape, scene: Record) -> Any:
    parts = [part.ravel().tolist() for part in shape]
    rles = coco_mask.frPyObjects(parts, scene["height"], scene["width"])
    return rles[0] if len(rles) == 1 else coco_mask.merge(rles)


def box_of(shape: Shape, digits: int) -> list[float]:
    return [round(value, digits) for pair in bounds(shape) for value in pair.tolist()]


def make_object(source: Record, scene: Record, rng: np.random.Generator) -> Record:
    made = {key: source[key] for key in ("category_id", "iscrowd", "segmentation", "bbox", "area")}
    if not source["iscrowd"]:
        size = (scene["width"], scene["height"])
        shape = [part.clip(0, size).round(2) for part in disturb(source["shape"], 0.1, rng)]
        made["segmentation"] = [part.ravel().tolist() for part in shape]
        made["area"] = float(coco_mask.area(encode(shape, scene)))
        made.update(bbox=box_of(shape, 2), shape=shape)
    return made


def detect(
    objects: list[Record], pool: list[Record], scene: Record, rng: np.random.Generator
) -> Iterator[tuple[float, int, Shape]]:
    """Scores, categories and shapes, without end."""
    objects = [one for one in objects if not one["iscrowd"]]
    for one in objects:
        if rng.random() < 0.85:
            amount = rng.uniform(0.01, 0.2)
            score = rng.uniform(0.3, 1 - 2 * amount)
            yield score, one["category_id"], disturb(one["shape"], amount, rng)
    while True:
        score, other = 0.001 + 0.9 * rng.beta(0.6, 6), pool[rng.integers(len(pool))]
        near = objects[rng.integers(len(objects))] if objects else other
        category = (near if rng.random() < 0.6 else other)["category_id"]
        if objects and rng.random() < 0.5:
            yield score, category, disturb(near["shape"], rng.uniform(0.1, 0.5), rng)
        else:
            corner, size = bounds(other["shape"])
            place = rng.random(2) * ((scene["width"], scene["height"]) - size)
            yield score, category, [part - corner + place for part in other["shape"]]


def write_list(file: Path, records: Iterable[Record]) -> None:
    with file.open("w") as out:
        out.write("[")
        for index, record in enumerate(records):
            out.write((", " if index else "") + json.dumps(record))
        out.write("]")


def write_job(folder: Path, truth: Record, results: list[Record], copies: int) -> None:
    """Further copies have their own ids, and scores that differ in the last digits."""
    step = len(truth["images"])

    def repeated(records: list[Record], id_key: str) -> Iterator[Record]:
        for copy in range(copies):
            for record in records:
                moved = {**record, id_key: record[id_key] + copy * step}
                if "score" in record:
                    moved["score"] = round(record["score"] + copy * 1e-6, 6)
                yield moved

    objects = repeated(truth["annotations"], "image_id")
    whole = {
        **truth,
        "images": list(repeated(truth["images"], "id")),
        "annotations": [{**one, "id": index} for index, one in enumerate(objects, 1)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    boxes = [{key: one[key] for key in one if key != "segmentation"} for one in results]
    write_list(folder / "boxes.json", repeated(boxes, "image_id"))
    write_list(folder / "masks.json", repeated(results, "image_id"))
    (folder / "truth.json").write_text(json.dumps(whole))


def make_job(files: list[Path], count: int, seed: int) -> tuple[Record, list[Record]]:
    rng = np.random.default_rng(seed)
    scenes, categories = read_scenes(files)
    pool = [one for scene in scenes for one in scene["objects"] if not one["iscrowd"]]
    keep = OBJECTS_PER_IMAGE * len(scenes) / sum(len(scene["objects"]) for scene in scenes)
    truth: Record = {"info": {}, "images": [], "annotations": [], "categories": categories}
    results = []
    for image_id in range(1, count + 1):
        scene = scenes[image_id % len(scenes)]
        size = {"height": scene["height"], "width": scene["width"]}
        truth["images"].append({"id": image_id, "file_name": f"{image_id:012}.jpg", **size})
        objects = [make_object(one, scene, rng) for one in scene["objects"] if rng.random() < keep]
        detections = detect(objects, pool, scene, rng)
        found = [next(detections) for _ in range(DETECTIONS_PER_IMAGE)]
        for score, category, shape in sorted(found, key=lambda one: -one[0]):
            rle = encode(shape, scene)
            results.append(
                {
                    "image_id": image_id,
                    "category_id": category,
                    "bbox": box_of(shape, 3),
                    "score": round(score, 5),
                    "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
                }
            )
        for one in objects:
            one.pop("shape", None)
            truth["annotations"].append({**one, "image_id": image_id})
    return truth, results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path, nargs="+", help="COCO files with polygons")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--copies", type=int, nargs="+", default=[1], help="each makes OUTPUT/xN")
    arguments = parser.parse_args()
    truth, results = make_job(arguments.shapes, arguments.images, arguments.seed)
    for copies in arguments.copies:
        write_job(arguments.output / f"x{copies}", truth, results, copies)
    print(f"{len(truth['annotations'])} objects and {len(results)} detections in each copy")


if __name__ == "__main__":
    main()
