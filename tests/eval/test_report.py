"""report.html in a real browser, and our event files in the real TensorBoard."""

import html
import io
import json
import random
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HOSTILE = "<script>top.attacked=1</script>\"'&{}"

# The report runs no script, so a page around it looks inside from two frames.
INSPECTOR = """<!doctype html><pre></pre>
<iframe src="report.html" width="360" height="800"></iframe>
<iframe src="report.html" width="1400" height="800"></iframe>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = (selector) => [...page.querySelectorAll(selector)];
    const visible = () => all("tr").filter((row) => row.offsetHeight).length;
    const rows = [visible()];
    all("input").forEach((box) => box.click());
    return {
      rows: [...rows, visible()],
      attacked: Boolean(window.attacked) || all("script, h1 b").length > 0,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      pictures: all("img").map((picture) => picture.naturalWidth),
      links: all("[src], [href]").filter((e) => !e.src?.startsWith("data:")).length,
      sections: all("h2").map((heading) => heading.textContent),
      tiles: Object.fromEntries(all(".tile").map((tile) => tile.innerText.split("\\n"))),
      text: page.body.innerText,
    };
  }))</script>"""


@pytest.fixture
def browse(run, tmp_path):
    """What Chromium makes of a report, after the checks that every report must pass."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs chromium")

    def look(report):
        assert not re.search(r"\b(nan|inf)\b", re.sub('src="[^"]*"', "", report.read_text()))
        inspector = report.with_name("inspector.html")
        inspector.write_text(INSPECTOR)
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]
        flags += ["--disable-background-networking", f"--user-data-dir={tmp_path / 'profile'}"]
        dom = run(browser, *flags, "--dump-dom", inspector.as_uri(), timeout=300).stdout
        narrow, wide = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
        for page in (narrow, wide):
            assert (page["attacked"], page["overflow"], page["links"]) == (False, 0, 0)
            assert all(page["pictures"])
        return wide

    return look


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
    assert page["tiles"]["Mask AP" if masks else "Box AP"] == f"{100 * scorer.stats[0]:.1f}"
    assert f"AP50, now {100 * scorer.stats[1]:.1f}," in page["text"]
    assert HOSTILE in page["text"] and "<b>run</b>" in page["text"]
    assert "Box AP peaked at step 500" in page["text"]
    assert len(page["sections"]) == 6 and len(page["pictures"]) == 16
    assert (page["rows"][1] > page["rows"][0]) == (classes == 80)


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
    assert {"Training", "Classes", "Confusion", "Worst images"} <= set(page["sections"])
    assert ("Mean IoU" if task == "unet" else "Mask AP") in page["tiles"]
    assert "validation" in page["text"] and page["pictures"]
    assert task == "unet" or "Parts of the loss" in page["text"]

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
