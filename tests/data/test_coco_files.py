"""COCO files as tools really write them, held against pycocotools and against the clean file."""

import copy
import json
import random

import pytest
from PIL import Image
from pycocotools import mask as coco_mask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CLEAN = {
    "info": {},
    "licenses": [],
    "images": [
        {"id": 1, "file_name": "a.png", "height": 20, "width": 30},
        {"id": 2, "file_name": "sub/b.png", "height": 20, "width": 30},
    ],
    "annotations": [
        {
            "id": 10 + i,
            "image_id": 1 + i,
            "category_id": category,
            "bbox": [2, 3, 10, 5],
            "area": 50,
            "iscrowd": 0,
            "segmentation": [[2, 3, 12, 3, 12, 8, 2, 8]],
        }
        for i, category in enumerate([7, 0])
    ],
    "categories": [{"id": 0, "name": "cat"}, {"id": 7, "name": "dog"}],
}
RUNS = [43] + [5, 15] * 9 + [5, 372]
COMPRESSED = coco_mask.frPyObjects(CLEAN["annotations"][0]["segmentation"], 20, 30)[0]["counts"]
ABSENT = object()


@pytest.fixture
def read(run, bin_dir, tmp_path):
    (tmp_path / "images/sub").mkdir(parents=True)
    for image in CLEAN["images"]:
        Image.new("RGB", (30, 20)).save(tmp_path / "images" / image["file_name"])

    def read_text(coco, status=0):
        file = tmp_path / "set.json"
        file.write_bytes((coco if isinstance(coco, str) else json.dumps(coco)).encode())
        return run(
            bin_dir / "test-dump", file, tmp_path / "images", tmp_path / "out", status=status
        )

    return read_text


def changed(section, index=0, **fields):
    coco = copy.deepcopy(CLEAN)
    record = coco[section][index] if section else coco
    for key, value in fields.items():
        if value is ABSENT:
            del record[key]
        else:
            record[key] = value
    return coco


def annotation(**fields):
    return changed("annotations", **fields)


def with_stray(**fields):
    stray = {"id": 99, "image_id": 1, "category_id": 7, **fields}
    return changed(None, annotations=[*CLEAN["annotations"], stray])


SAME = {
    "categories in another order": changed(None, categories=CLEAN["categories"][::-1]),
    "lists in another order": dict(reversed(CLEAN.items())),
    "annotations in another order": changed(None, annotations=CLEAN["annotations"][::-1]),
    "ids as strings and floats": annotation(image_id="1", category_id=7.0, id="x"),
    "annotation id 0": annotation(id=0),
    "no annotation id": annotation(id=ABSENT),
    "no info, null licenses, extra keys": changed(None, info=ABSENT, licenses=None, v='a"}', n=1),
    "extra annotation keys": annotation(attributes={"bbox": [1]}),
    "no iscrowd": annotation(iscrowd=ABSENT),
    "iscrowd false": annotation(iscrowd=False),
    "no area or bbox": annotation(area=ABSENT, bbox=ABSENT),
    "numbers as strings": annotation(bbox=["2", "3.0", "1e1", 5], area="50"),
    "sizes as floats and strings": changed("images", width=30.0, height="20"),
    "flat polygon": annotation(segmentation=[2, 3, 12, 3, "12", 8, 2, 8]),
    "plain RLE": annotation(segmentation={"size": [20, 30], "counts": RUNS}),
    "compressed RLE": annotation(
        segmentation={"counts": COMPRESSED.decode(), "size": [20, 30]}, bbox=ABSENT
    ),
    "BOM and CRLF": "\ufeff" + json.dumps(CLEAN, indent=1).replace("\n", "\r\n"),
    "backslashes": changed("images", 1, file_name="sub\\b.png"),
    "the folder's name in front": changed("images", file_name="images\\a.png"),
    "another machine's path": changed("images", file_name="C:\\work\\images\\a.png"),
    "no size": changed("images", width=ABSENT, height=ABSENT),
    "size -1": changed("images", width=-1, height=-1),
}

WARNED = {
    "id 11 is repeated": annotation(id=11),
    "under 3 points": annotation(segmentation=[[1, 1, 2, 2], [2, 3, 12, 3, 12, 8, 2, 8]]),
    "annotation 99 has a polygon of under 3": with_stray(segmentation=[[1, 1]]),
    "annotation 99 has a box of no size": with_stray(bbox=[4, 4, 0, 0], segmentation=[[4, 4] * 3]),
    "annotation 10 has a box of no size": annotation(bbox=[0, 0, 0, 0]),
}

REFUSED = {
    "two images have the id 1": changed("images", 1, id="1"),
    "two categories have the id 7": changed("categories", id=7),
    "annotation 10 has image_id 3": annotation(image_id=3),
    "annotation 10 names no image": annotation(image_id=None),
    "annotation 10 has category_id 5, which is not among its categories (0, 7)": annotation(
        category_id=5
    ),
    "annotation 10 names no category": annotation(category_id=None),
    "annotation 10 has neither": annotation(bbox=ABSENT, segmentation=[]),
    "annotation 10 has the bbox [1,2,3]": annotation(bbox=[1, 2, 3]),
    '"wide"': annotation(bbox=[1, 2, "wide", 4]),
    "NaN as its area": annotation(area=float("nan")),
    "not pairs": annotation(segmentation=[[1] * 7]),
    "in a polygon": annotation(segmentation=[[1e30] * 6]),
    "limit of 1000000 polygon points": annotation(segmentation=[[1] * 1_200_000] * 2),
    "do not fill": annotation(segmentation={"size": [20, 30], "counts": RUNS[:-1]}),
    "has an RLE of size [30, 20]": annotation(segmentation={"size": [30, 20], "counts": RUNS}),
    "images/c.png": changed("images", file_name="c.png"),
    "labelled as 60x20": changed("images", width=60),
    "pixels": changed("images", width=900_000, height=900_000),
    "cut off": json.dumps(CLEAN)[:-40],
    "swapped": [{"image_id": 1, "category_id": 7, "bbox": [1, 1, 2, 2], "score": 1}],
    "no list of images": changed(None, images=ABSENT),
}


@pytest.mark.parametrize("case", SAME)
def test_gives_what_the_clean_file_gives(read, case):
    done = read(SAME[case])
    assert (done.stdout, done.stderr) == (read(CLEAN).stdout, "")


@pytest.mark.parametrize("warning", WARNED)
def test_warns_and_gives_what_the_clean_file_gives(read, warning):
    done = read(WARNED[warning])
    assert done.stdout == read(CLEAN).stdout
    assert warning in done.stderr


@pytest.mark.parametrize("cause", REFUSED)
def test_refuses_and_names_the_cause(read, cause):
    message = read(REFUSED[cause], status=2).stderr
    assert "set.json" in message
    assert cause in message


def test_keeps_large_ids_and_repeated_names(read):
    coco = changed("categories", name="dog")
    coco["images"][0]["id"] = coco["annotations"][0]["image_id"] = 2**64 - 1
    done = read(coco)
    found = json.loads(done.stdout)
    assert found["classes"] == [["0", "dog"], ["7", "dog"]]
    assert found["images"][0]["id"] == str(2**64 - 1)
    assert "repeats the name" in done.stderr


def test_area_comes_from_the_box_without_a_mask(read):
    found = json.loads(read(annotation(area=ABSENT, segmentation=[], bbox=[1, 1, 2.5, 4])).stdout)
    assert found["images"][0]["objects"][0]["area"] == 10


def assert_matches_pycocotools(coco, run, bin_dir, tmp_path):
    sizes = {image["id"]: (image["height"], image["width"]) for image in coco["images"]}
    wanted = {str(image_id): [] for image_id in sizes}
    for record in coco["annotations"]:
        rle = coco_mask.frPyObjects(record["segmentation"], *sizes[record["image_id"]])
        rle = coco_mask.merge(rle) if isinstance(rle, list) else rle
        record["area"] = record["bbox"] = None
        if coco_mask.area(rle) > 0:
            wanted[str(record["image_id"])].append(
                (rle["counts"].decode(), coco_mask.area(rle), coco_mask.toBbox(rle).tolist())
            )
    (tmp_path / "set.json").write_text(json.dumps(coco))
    for image in json.loads(run(bin_dir / "test-dump", tmp_path / "set.json").stdout)["images"]:
        assert [(o["counts"], o["area"], o["bbox"]) for o in image["objects"]] == wanted[
            image["id"]
        ]


def test_random_polygons_get_the_pixels_of_pycocotools(run, bin_dir, tmp_path):
    draw = random.Random(1)

    def polygon(side):
        # Tenths fall on the very borders at which coordinates are rounded.
        digits = draw.choice([0, 1, 1, 2, 12])
        count = 2 * draw.randint(3, 9)
        return [round(draw.uniform(-0.3, 1.3) * side, digits) for _ in range(count)]

    images = [
        {"id": i, "height": draw.randint(1, side), "width": draw.randint(1, side)}
        for i, side in enumerate([4, 20, 100, 700] * 25)
    ]
    annotations = [
        {
            "image_id": image["id"],
            "category_id": 7,
            "segmentation": [polygon(image["width"]) for _ in range(draw.choice([1, 1, 2, 5]))],
        }
        for image in images * 40
    ]
    assert_matches_pycocotools(
        {**CLEAN, "images": images, "annotations": annotations}, run, bin_dir, tmp_path
    )


@pytest.mark.parametrize("file", ["coco-mini/train.json", "scoring/labelme-detectron2/truth.json"])
def test_real_masks_get_the_pixels_of_pycocotools(run, bin_dir, tmp_path, shared, file):
    coco = json.loads((shared / "data" / file).read_text())
    assert_matches_pycocotools(coco, run, bin_dir, tmp_path)
