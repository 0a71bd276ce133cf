"""The names and ids of a model's classes, which neither library saves with its weights."""

import json
from dataclasses import dataclass
from pathlib import Path

from scripts.importer.files import InputError, shared_table

COCO_NAMES = dict(enumerate(shared_table("kCocoClasses").replace("\n", "").split(","), 1))
COCO_UNUSED_IDS = tuple(i for i, name in COCO_NAMES.items() if not name)


@dataclass
class Category:
    id: int | str
    name: str


def coco_classes() -> list[Category]:
    return [Category(i, name) for i, name in COCO_NAMES.items() if name]


def read_classes(file: Path) -> list[Category]:
    """From a COCO file, in the order of the ids; or from a text file with a name on each line."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix.lower() != ".json":
            names = [line.strip() for line in text.splitlines() if line.strip()]
            return [Category(i + 1, name) for i, name in enumerate(names)]
        classes = [Category(c["id"], str(c["name"])) for c in json.loads(text)["categories"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read class names from {file}: {error!r}") from error
    return sorted(classes, key=lambda c: (number(c) is None, number(c) or 0, str(c.id)))


def number(category: Category) -> int | None:
    return int(category.id) if str(category.id).isdecimal() else None


def match_labels(
    classes: list[Category], count: int, labels_may_be_ids: bool
) -> list[tuple[int, Category]]:
    """Pairs the classes with a model's labels, which run from 1 to `count`."""
    # torchvision's recipes use the ids as labels: gaps stay unused, and 0 is the background.
    by_id = [(number(c) or 0, c) for c in classes if number(c) != 0]
    if labels_may_be_ids and by_id and by_id[-1][0] == count:
        return by_id
    if len(classes) == count:
        return list(enumerate(classes, start=1))
    raise InputError(
        f"the model has {count} classes beside the background, but there are {len(classes)} names; "
        "give --classes the COCO file that it was trained on, or a file with a name on each line"
    )
