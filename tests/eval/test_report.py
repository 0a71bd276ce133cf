"""report.html in a real browser, and our event files in the real TensorBoard."""

import io
import json
import random
import re

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HOSTILE = "<script>top.attacked=1</script>\"'&{}"


def tiles(page):
    return dict(tile.split("\n")[:2] for tile in page.locator(".tile").all_inner_texts())


def write_job(folder, shapes, classes, masks=True):
    """The shapes under `classes` names, with results that make every kind of error."""
    draw = random.Random(classes)
    truth = json.loads((shapes / "val.json").read_text())
    truth["info"] = {}
    names = [HOSTILE] + [f"class number {i}" for i in range(1, classes)]
    truth["categories"] = [{"id": i + 1, "name": name} for i, name in enumerate(names)]
    for i, annotation in enumerate(truth["annotations"]):
        annotation["category_id"] = i % classes + 1
    (folder / "truth.json").write_text(json.dumps(truth))
    coco = COCO(folder / "truth.json")
    results = []
    for annotation in truth["annotations"] * 2:
        shift = draw.choice([0, 0, 0.1, 0.2, 0.5, 2]) * annotation["bbox"][2]
        runs = rle.encode(np.asfortranarray(np.roll(coco.annToMask(annotation), round(shift), 1)))
        wrong = draw.random() < 0.2
        result = {
            "image_id": annotation["image_id"],
            "category_id": draw.randint(1, classes) if wrong else annotation["category_id"],
            "score": draw.random() / (1 + shift / 10),
            "bbox": rle.toBbox(runs).tolist(),
        }
        segmentation = {"segmentation": runs | {"counts": runs["counts"].decode()}}
        results.append(result | segmentation if masks else result)
    (folder / "results.json").write_text(json.dumps(results))
    lines = [
        {"step": s, "loss": 9 / s, "mask_loss": 4 / s, "box_loss": 5 / s} for s in range(1, 999)
    ]
    lines += [{"step": s, "val_loss": 1, "AP": ap} for s, ap in ((500, 0.6), (999, 0.4))]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return coco


@pytest.fixture
def report(run, bin_dir, shapes, tmp_path):
    def write(images=shapes / "images"):
        files = [tmp_path / name for name in ("truth.json", "results.json", "metrics.jsonl")]
        run(bin_dir / "probe-report", files[0], images, *files[1:], tmp_path)
        return tmp_path / "report.html"

    return write


@pytest.mark.parametrize(("classes", "masks"), [(1, False), (80, True)])
def test_page_shows_the_scores_and_keeps_names_as_text(
    browse, report, shapes, tmp_path, classes, masks
):
    coco = write_job(tmp_path, shapes, classes, masks)
    page = browse(report())
    scorer = COCOeval(
        coco, coco.loadRes(str(tmp_path / "results.json")), "segm" if masks else "bbox"
    )
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    text = page.inner_text("body")
    assert tiles(page)["Mask AP" if masks else "Box AP"] == f"{100 * scorer.stats[0]:.1f}"
    assert f"AP50, now {100 * scorer.stats[1]:.1f}," in text
    assert HOSTILE in text and "<b>run</b>" in text
    assert "The run overfits. Box AP peaked at step 500" in text
    assert page.locator("h2").count() == 6 and page.locator("img").count() == 8
    rows = page.locator("tr:visible").count()
    for more in page.get_by_label("Show all").all():
        more.check()
    assert (page.locator("tr:visible").count() > rows) == (classes == 80)


def test_page_without_detections_history_or_images(report, shapes, tmp_path):
    write_job(tmp_path, shapes, 3)
    (tmp_path / "results.json").write_text("[]")
    (tmp_path / "metrics.jsonl").unlink()
    page = report(images=tmp_path / "moved").read_text()
    assert "No detection is correct yet" in page and "Cannot show this image" in page
    assert "<h2>Training" not in page and not re.search(r"\b(nan|inf)\b", page)


@pytest.mark.parametrize("task", ["mask_rcnn", "unet"])
def test_train_writes_a_report_and_events(browse, maskwright, tiny_spec, tmp_path, task):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    maskwright(
        "train", "-e", tiny_spec, "-d", tmp_path / "run", f"task={task}", "train.log_every=1"
    )
    page = browse(tmp_path / "run/report.html")
    sections = set(page.locator("h2").all_inner_texts())
    assert {"Training", "Classes", "Confusion", "Worst images"} <= sections
    assert ("Mean IoU" if task == "unet" else "Mask AP") in tiles(page)
    text = page.inner_text("body")
    assert "validation" in text and (task == "unet" or "Parts of the loss" in text)
    doubts = page.locator("section", has_text="Training labels to check")
    assert re.search(r"looked at \d+ of the \d+ training images", doubts.inner_text())
    assert doubts.locator("tbody tr").count() >= 4
    figure = doubts.locator("figure").first
    mistakes = figure.locator("g.missed:visible, g.wrong:visible")
    assert mistakes.count() > 0
    figure.get_by_label("Labels", exact=True).uncheck()
    figure.get_by_label("Predictions").uncheck()
    assert figure.locator("g:visible").count() == 0

    events = EventAccumulator(str(next((tmp_path / "run").rglob("*tfevents*")).parent)).Reload()
    lines = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if "loss" in line]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(losses)
    assert events.Tags()["images"]


def test_tensorboard_reads_a_resumed_run(report, shapes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_job(tmp_path, shapes, 1)
    events = EventAccumulator(str(report().parent)).Reload()
    assert [(e.step, e.value) for e in events.Scalars("train/loss")] == [
        (10, 2.5),
        (20, 5),
        (25, -1),
    ]
    picture = Image.open(io.BytesIO(events.Images("val/red")[0].encoded_image_string))
    assert picture.size == (12, 8) and picture.getpixel((3, 3)) == pytest.approx((255, 0, 0), abs=3)
