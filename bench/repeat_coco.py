"""Repeats a COCO file's images and objects under new ids, to time reading a large one."""

import argparse
import itertools
import json
from pathlib import Path
from typing import Any


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--objects", type=int, default=860_000)
    flags = parser.parse_args()

    coco = json.loads(flags.source.read_text())
    place = {image["id"]: i for i, image in enumerate(coco["images"])}
    copies = max(flags.images // len(place), 1)

    def tail(record: dict[str, Any]) -> str:
        rest = {key: value for key, value in record.items() if key not in ("id", "image_id")}
        return json.dumps(rest, separators=(",", ":"))[1:]

    images = itertools.cycle([tail(image) for image in coco["images"]])
    objects = itertools.cycle([(place[a["image_id"]], tail(a)) for a in coco["annotations"]])
    with flags.output.open("w") as file:
        file.write('{"images":[')
        for i, text in zip(range(max(flags.images, len(place))), images, strict=False):
            file.write(f'{"," if i else ""}{{"id":{i},{text}')
        file.write('],"annotations":[')
        for i, (image, text) in zip(range(flags.objects), objects, strict=False):
            image_id = image + len(place) * (i % copies)
            file.write(f'{"," if i else ""}{{"id":{i},"image_id":{image_id},{text}')
        file.write(f'],"categories":{json.dumps(coco["categories"])}}}')


if __name__ == "__main__":
    main()
