"""maskwright-score against pycocotools, and on results files as users bring them."""

import contextlib
import copy
import io
import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

NAMES = [
    "AP",
    "AP50",
    "AP75",
    "APs",
    "APm",
    "APl",
    "ARmax1",
    "ARmax10",
    "ARmax100",
    "ARs",
    "ARm",
    "ARl",
]
PREFIXES = {"bbox": "", "segm": "mask_"}
HEIGHT, WIDTH = 160, 200


@pytest.fixture
def score(run, bin_dir, tmp_path):
    """score(truth, results, *flags): the figures, or with a status the message. Text goes as is."""

    def call(truth, results, *flags, status=0):
        for name, content in (("truth.json", truth), ("results.json", results)):
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_bytes(text.encode())
        files = ["--truth", "truth.json", "--results", "results.json", "--json", "out.json"]
        done = run(bin_dir / "maskwright-score", *files, *flags, status=status, cwd=tmp_path)
        call.stderr = done.stderr
        return done.stderr if status else json.loads((tmp_path / "out.json").read_text())

    return call


def reference(truth, results, kind, max_detections=100):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth)
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), kind)
        evaluator.params.maxDets[-1] = max_detections
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    precision = evaluator.eval["precision"][:, :, :, 0, -1]
    stats = list(evaluator.stats)
    stats[0] = precision[precision > -1].mean()  # pycocotools looks this one up under 100.
    return stats, precision.mean(axis=(0, 1))


def assert_same(figures, truth, results, kinds=("bbox", "segm"), max_detections=100):
    for kind in kinds:
        stats, per_class = reference(truth, results, kind, max_detections)
        prefix = PREFIXES[kind]
        assert [figures[prefix + name] for name in NAMES] == pytest.approx(stats, abs=1e-12)
        ours = [one[prefix + "AP"] for one in figures["per_class"].values()]
        assert ours == pytest.approx(list(per_class), abs=1e-12)


def outline(box, rng):
    """A rectangle, whose IoUs land exactly on the steps, or a ragged polygon."""
    x, y, width, height = box
    points = np.array([[x, y], [x, y + height], [x + width, y + height], [x + width, y]], float)
    if rng.random() < 0.4:
        points += rng.normal(0, 2, points.shape).round(2)
    return [points.ravel().tolist()]


def encode(polygons):
    rle = coco_mask.merge(coco_mask.frPyObjects(polygons, HEIGHT, WIDTH))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def make_job(seed, images=8, strays=6):
    """Coarse boxes and scores give ties of IoU and of score, and areas on the borders."""
    rng = np.random.default_rng(seed)

    def some_box():
        corner = rng.integers(0, 10, 2) * 8
        return [*corner.tolist(), *rng.choice([8, 20, 32, 32, 40, 96, 96, 100], 2).tolist()]

    ids = rng.permutation(1000)[:images].tolist()
    categories = [
        {"id": k, "name": f"class {k}"} for k in (0, 2, 5, 11)
    ]  # 5: no truth; 11: nothing.
    truth = {"info": {}, "categories": categories, "annotations": []}
    truth["images"] = [{"id": i, "height": HEIGHT, "width": WIDTH} for i in ids]
    results = []

    def add_result(image, category, box):
        results.append(
            {
                "image_id": image,
                "category_id": category,
                "bbox": box,
                "score": int(rng.integers(1, 12)) / 11,
                "segmentation": encode(outline(box, rng)),
            }
        )

    for image in ids[1:]:
        box = some_box()
        for _ in range(rng.integers(0, 12)):
            box = (
                some_box()
                if rng.random() < 0.7
                else [box[0] + int(rng.choice([0, 4, 8])), *box[1:]]
            )
            category, crowd = int(rng.choice([0, 2])), int(rng.random() < 0.15)
            polygons = outline(box, rng)
            truth["annotations"].append(
                {
                    "id": len(truth["annotations"]) + 1,
                    "image_id": image,
                    "category_id": category,
                    "bbox": box,
                    "area": int(rng.choice([box[2] * box[3], 1024, 9216], p=[0.8, 0.1, 0.1])),
                    "iscrowd": crowd,
                    "segmentation": encode(polygons) if crowd else polygons,
                }
            )
            for _ in range(rng.integers(0, 4)):
                add_result(image, category, (box + rng.choice([0, 0, 0, 2, 4, -4], 4)).tolist())
    for image in ids[:-1]:
        for _ in range(strays):
            add_result(image, int(rng.choice([0, 0, 2, 5])), some_box())
    return truth, [results[i] for i in rng.permutation(len(results))]


def without(records, key):
    return [{name: value for name, value in one.items() if name != key} for one in records]


@pytest.mark.parametrize(
    "name", ["labelme-detectron2", "val2014-fakebbox100", "val2014-fakesegm100"]
)
def test_real_files(score, shared, name):
    folder = shared / "data/scoring" / name
    figures = score((folder / "truth.json").read_text(), (folder / "results.json").read_text())
    expected = json.loads((folder / "expected.json").read_text())
    assert ("mask_AP" in figures) == ("segm" in expected)
    for kind, stats in expected.items():
        assert [figures[PREFIXES[kind] + name] for name in NAMES] == pytest.approx(stats, abs=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_pycocotools(score, seed):
    truth, results = make_job(seed)
    if seed % 4 == 1:
        results = without(results, "bbox")
    if seed % 4 == 2:
        results = results[:9] + without(results[9:], "segmentation")
    assert_same(score(truth, results), truth, results)


@pytest.mark.parametrize("limit", [100, 130, 1000])
def test_dense_scenes(score, limit):
    truth, results = make_job(100, images=4, strays=320)  # Also longer than one parsed piece.
    figures = score(truth, results, "--max_detections", limit)
    assert ("do not count" in score.stderr) == (limit < 1000)
    assert_same(figures, truth, results, max_detections=limit)


def test_scores_of_any_sign_size_and_nearness(score):
    truth, results = make_job(7, images=20)
    scores = [0.0, -0.0, 5e-324, -1e300, 1e300, -2.5, -2.5 - 1e-12, 0.5, 0.5 + 1e-12, 0.500001, 37]
    results = [{**one, "score": scores[i % len(scores)]} for i, one in enumerate(results)]
    assert_same(score(truth, results), truth, results)


def test_plain_records_and_others_give_the_same(score):
    truth, results = make_job(3, images=150)
    plain = score(truth, results)
    assert plain == score(truth, [{**one, "note": 1} for one in results])
    assert plain == score(truth, [*results[:-1], {**results[-1], "note": 1}])
    assert plain == score(truth, json.dumps(results, indent=1, sort_keys=True))


def test_starts_without_opencv(run, bin_dir):
    assert "opencv" not in run("ldd", bin_dir / "maskwright-score").stdout


def test_boxes_alone(score):
    truth, results = make_job(1)
    boxes = without(results, "segmentation")
    figures = score(truth, boxes)
    assert list(figures) == [*NAMES, "per_class"]
    assert_same(figures, truth, boxes, kinds=["bbox"])
    assert score(truth, [{**one, "segmentation": []} for one in boxes]) == figures
    assert (
        score({**truth, "annotations": without(truth["annotations"], "segmentation")}, results)
        == figures
    )
    assert "only the boxes" in score.stderr


def test_no_results_score_zero(score):
    figures = score(make_job(2)[0], [])
    assert [figures[prefix + name] for prefix in PREFIXES.values() for name in NAMES] == [0] * 24


def test_other_spellings_give_the_same(score):
    truth, results = make_job(3)
    clean = score(truth, results)
    quoted = [
        {**one, "bbox": [str(x) for x in one["bbox"]], "extra": {"a": [None]}}
        | {key: str(one[key]) for key in ("image_id", "category_id", "score")}
        for one in results
    ]
    assert score(truth, quoted) == clean
    assert score(truth, [{**one, "image_id": float(one["image_id"])} for one in results]) == clean
    assert score(truth, "\ufeff" + json.dumps(results, indent=1).replace("\n", "\r\n")) == clean
    assert (
        score({**truth, "images": without(without(truth["images"], "width"), "height")}, results)
        == clean
    )
    assert (
        score({**truth, "annotations": [{**one, "id": 0} for one in truth["annotations"]]}, results)
        == clean
    )
    assert score(truth, [*results, {**results[0], "category_id": 77}]) == clean
    assert "category_id: 77" in score.stderr


def test_polygon_results(score):
    truth, _ = make_job(4)
    exact = [{**one, "score": 1} for one in truth["annotations"] if not one["iscrowd"]]
    assert score(truth, without(exact, "bbox"))["mask_AP"] == pytest.approx(1)


def test_object_without_a_mask_does_not_count_for_masks(score):
    truth, _ = make_job(4)
    objects = [one for one in truth["annotations"] if not one["iscrowd"]]
    exact = [{**one, "score": 1} for one in objects]
    objects[0]["segmentation"] = []
    figures = score(truth, exact)
    assert (figures["AP"], figures["mask_AP"]) == pytest.approx((1, 1))


def test_class_names_stay_text(score):
    truth, results = make_job(5)
    for category, name in zip(truth["categories"], ['a"\n{}', "twin", "twin", "猫"], strict=True):
        category["name"] = name
    assert list(score(truth, results)["per_class"]) == ['a"\n{}', "twin", "twin (5)", "猫"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 123456}, "image_id 123456"),
        ({"image_id": None}, "no image_id"),
        ({"category_id": None}, "no category_id"),
        ({"score": None}, "no score"),
        ({"score": float("nan")}, "NaN as its score"),
        ({"score": "nan"}, "no finite number"),
        ({"bbox": [1, 2, 3]}, "not four numbers"),
        ({"bbox": None, "segmentation": None}, "neither"),
        ({"segmentation": {"size": [2, 2], "counts": [4]}}, "size [2, 2]"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "04"}}, "do not fill"),
    ],
)
def test_faulty_result_is_named(score, change, cause):
    truth, results = make_job(6)
    results[6].update(change)
    message = score(truth, results, status=2)
    assert "results.json" in message
    assert " 7 " in message
    assert cause in message


def test_faulty_files_are_named(score):
    truth, results = make_job(6)
    assert "swapped" in score(results, truth, status=2)
    assert "swapped" in score(truth, truth, status=2)
    assert "cut off" in score(truth, json.dumps(results)[:-40], status=2)
