"""evaluate and inference, on a model that has learned something."""

import contextlib
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def read(file):
    return json.loads(file.read_text())


@pytest.fixture(scope="module")
def model(maskwright, trained_model, tiny_spec):
    """The flags that name the model. Its own data.val may be an earlier session's."""
    return ["-m", trained_model, "-e", tiny_spec]


@pytest.fixture(scope="module")
def evaluated(maskwright, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    files = ["--json", "figures.json", "--results", "results.json", "--report"]
    done = maskwright("evaluate", *model, *files, "device=cpu", cwd=folder)
    assert "images/s" in done.stderr
    assert "ARmax100" in done.stdout
    return folder


def test_figures_are_those_of_its_results_file(maskwright, evaluated, shapes):
    figures = read(evaluated / "figures.json")
    assert figures["mask_AP50"] > 0.65
    files = ["--truth", shapes / "val.json", "--results", "results.json", "--json", "again.json"]
    maskwright("score", *files, cwd=evaluated)
    assert read(evaluated / "again.json") == figures
    assert (evaluated / "report.html").stat().st_size > 0

    for kind, ours in (("bbox", slice(0, 12)), ("segm", slice(12, 24))):
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO(shapes / "val.json")
            evaluator = COCOeval(truth, truth.loadRes(str(evaluated / "results.json")), kind)
            evaluator.evaluate()
            evaluator.accumulate()
            evaluator.summarize()
        assert list(figures.values())[ours] == pytest.approx(list(evaluator.stats), abs=1e-12)


def test_a_checkpoint_knows_its_data(maskwright, run, bin_dir, tiny_spec, tmp_path):
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", "evaluate.max_images=3")
    done = run(bin_dir / "maskwright-evaluate", "-m", tmp_path / "run")
    assert "scored 3 images" in done.stderr
    whole = maskwright("evaluate", "-m", tmp_path / "run", "-e", tiny_spec)
    assert "leaves out" in done.stderr and "leaves out" not in whole.stderr


def test_a_spec_can_put_a_setting_back_to_its_default(maskwright, tiny_spec, tmp_path):
    few = ["model.detection.max_detections=1", "model.detection.score_threshold=0"]
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "run", *few)
    (tmp_path / "spec.yaml").write_text("model: {detection: {max_detections: 100}}")
    done = maskwright("evaluate", "-m", "run", "-e", "spec.yaml", "--results", "out", cwd=tmp_path)
    assert "max_detections from 1 to 100" in done.stderr
    images = [one["image_id"] for one in read(tmp_path / "out")]
    assert len(images) > len(set(images))


def test_a_spec_gives_data_and_settings_but_no_architecture(
    maskwright, trained_model, evaluated, shapes, tmp_path
):
    truth = read(shapes / "val.json")
    for record, key in [(one, "id") for one in truth["categories"]] + [
        (one, "category_id") for one in truth["annotations"]
    ]:
        record[key] = 50 - record[key]
    (tmp_path / "val.json").write_text(json.dumps(truth))
    source = {"annotations": "val.json", "images": str(shapes / "images")}
    spec = {"device": "cpu", "data": {"val": source}, "model": {"backbone": "resnet101"}}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    flags = ["-m", trained_model, "-e", "spec.yaml", "--json", "out.json", "--results", "out"]

    maskwright("evaluate", *flags, "evaluate.batch_size=7", cwd=tmp_path)
    wanted = read(evaluated / "figures.json")["mask_AP"]
    assert read(tmp_path / "out.json")["mask_AP"] == pytest.approx(wanted, abs=1e-3)
    assert {one["category_id"] for one in read(tmp_path / "out")} == {47, 48, 49}

    maskwright("evaluate", *flags, "model.detection.max_detections=1", cwd=tmp_path)
    assert 0 < len(read(tmp_path / "out")) <= len(truth["images"])


def test_an_override_replaces_another_kind_of_source(maskwright, trained_model, shapes, tmp_path):
    (tmp_path / "spec.yaml").write_text("data: {val: {shards: absent}}\nevaluate: {max_images: 2}")
    source = [f"data.val.annotations={shapes / 'val.json'}", f"data.val.images={shapes / 'images'}"]
    done = maskwright("evaluate", "-m", trained_model, "-e", "spec.yaml", *source, cwd=tmp_path)
    assert "scored 2 images" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["model.mask_resolution=28"], "model.mask_resolution = 16"),
        (["data.val.annotations=absent.json"], "absent.json"),
        (["evaluate.batch=2"], "evaluate.batch_size"),
    ],
)
def test_faults_are_named(maskwright, model, flags, cause):
    assert cause in maskwright("evaluate", *model, *flags, status=2).stderr


def test_inference_finds_what_evaluate_finds(maskwright, model, evaluated, shapes, tmp_path):
    first = read(shapes / "val.json")["images"][0]
    (tmp_path / "in").mkdir()
    shutil.copy(shapes / "images" / first["file_name"], tmp_path / "in/a.png")
    (tmp_path / "in/b.png").write_text("no image")
    flags = ["-o", "out", "--annotations", "-t", "0.3", "-i", "in/*.png", "device=cpu"]
    assert "b.png" in maskwright("inference", *model, *flags, cwd=tmp_path).stderr

    wanted = [one for one in read(evaluated / "results.json") if one["image_id"] == first["id"]]
    found = read(tmp_path / "out/results.json")
    assert len(found) == len(wanted) > 0
    for one, other in zip(found, wanted, strict=True):
        assert one["bbox"] == pytest.approx(other["bbox"], abs=0.05)
        assert (one["category_id"], one["file_name"]) == (other["category_id"], "a.png")
    assert Image.open(tmp_path / "out/overlays/a.png").size == (first["width"], first["height"])
    labelled = COCO(tmp_path / "out/annotations.json")
    assert len(labelled.anns) == sum(one["score"] >= 0.3 for one in found) > 0
    for one in labelled.anns.values():
        assert int(labelled.annToMask(one).sum()) == pytest.approx(one["area"], rel=0.1)


def test_unet_figures_are_those_of_its_masks(maskwright, shapes, tmp_path):
    source = {"images": str(shapes / "images/val"), "masks": str(shapes / "masks/val")}
    spec = {
        "task": "unet",
        "device": "cpu",
        "data": {"train": source, "val": source, "image_size": [64, 96]},
        "model": {"backbone": "resnet10", "pretrained": "none"},
        "train": {"steps": 12, "batch_size": 2, "ema": 0, "warmup_steps": 0},
    }
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    maskwright("train", "-e", "spec.yaml", "-d", "run", cwd=tmp_path)
    maskwright("evaluate", "-m", "run", "--json", "out.json", "device=cpu", cwd=tmp_path)
    maskwright(
        "inference", "-m", "run", "-i", source["images"], "-o", "out", "device=cpu", cwd=tmp_path
    )

    files = sorted((shapes / "masks/val").iterdir())
    truth = np.stack([Image.open(file) for file in files])
    found = np.stack([Image.open(tmp_path / "out/masks" / file.name) for file in files])
    assert len(np.unique(found)) > 1
    counts = np.bincount((truth * 4 + found).ravel(), minlength=16).reshape(4, 4)
    right, both = counts.diagonal(), counts.sum(0) + counts.sum(1)
    figures = read(tmp_path / "out.json")
    assert figures["confusion"] == counts.tolist()
    assert figures["mean_iou"] == pytest.approx((right / (both - right)).mean())
    assert figures["foreground_dice"] == pytest.approx((2 * right / both)[1:].mean())
