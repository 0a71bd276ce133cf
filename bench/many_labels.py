#!/usr/bin/env python3
"""Writes FOLDER/labelme and FOLDER/yolo: many images, each with 7 polygons of 24 points."""

import argparse
import json
import math
import random
from pathlib import Path

from PIL import Image

SIDE = 640


def polygon() -> list[list[float]]:
    x, y, radius = random.uniform(80, 560), random.uniform(80, 560), random.uniform(10, 80)
    angles = [2 * math.pi * k / 24 for k in range(24)]
    return [[x + radius * math.cos(angle), y + radius * math.sin(angle)] for angle in angles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    root: Path = arguments.folder
    for name in ("labelme", "yolo/images", "yolo/labels"):
        (root / name).mkdir(parents=True)
    random.seed(0)
    polygons = [polygon() for _ in range(1000)]
    shapes = [json.dumps({"label": "a", "points": points}) for points in polygons]
    rows = [" ".join(["0", *(f"{v / SIDE:.6f}" for p in points for v in p)]) for points in polygons]
    for i in range(arguments.images):
        if i % 10_000 == 0:  # A file can have only so many links.
            image = root / f"{i}.jpg"
            Image.effect_noise((SIDE, SIDE), 20).save(image)
        picks = random.sample(range(len(polygons)), 7)
        for name in ("labelme", "yolo/images"):
            (root / name / f"{i}.jpg").hardlink_to(image)
        (root / f"labelme/{i}.json").write_text(
            f'{{"shapes": [{", ".join(shapes[k] for k in picks)}], "imagePath": "{i}.jpg", '
            f'"imageHeight": {SIDE}, "imageWidth": {SIDE}}}'
        )
        (root / f"yolo/labels/{i}.txt").write_text("\n".join(rows[k] for k in picks))


if __name__ == "__main__":
    main()
