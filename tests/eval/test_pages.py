"""The pictures, rankings and charts of report.html and check.html, in a real browser."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

NAME = '<img src=x onerror="top.attacked=1">&{}'
FILE = "<i onerror='1'>&amp;.png"
WIDTH, HEIGHT = 2000, 1200
FOUND, MISSED, SWAPPED, UNLABELLED = ([x, 300, 200, 100] for x in (100, 500, 900, 1500))


def outline(box):
    x, y, width, height = box
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]


def label(box, category=1, image=1):
    return {"image_id": image, "category_id": category, "bbox": box, "segmentation": outline(box)}


def detection(box, score, category=1, image=1):
    runs = rle.frPyObjects(outline(box), HEIGHT, WIDTH)[0]
    runs["counts"] = runs["counts"].decode()
    return label(box, category, image) | {"score": score, "segmentation": runs}


def write_labels(file, labels, names=(NAME, "قطة"), images=1):
    record = {"file_name": FILE, "width": WIDTH, "height": HEIGHT}
    content = {
        "images": [record | {"id": i + 1} for i in range(images)],
        "categories": [{"id": i + 1, "name": name} for i, name in enumerate(names)],
        "annotations": [one | {"id": i + 1} for i, one in enumerate(labels)],
    }
    file.write_text(json.dumps(content))
    return file


@pytest.fixture
def report(run, bin_dir, browse, tmp_path):
    """The page for some labels and detections; `training` is the same pair for the training set."""
    Image.new("RGB", (WIDTH, HEIGHT), "gray").save(tmp_path / FILE)

    def write(role, labels, detections, **options):
        results = tmp_path / f"{role}-results.json"
        results.write_text(json.dumps(detections))
        return write_labels(tmp_path / f"{role}.json", labels, **options), results

    def open_page(labels, detections, training=None, metrics=(), **options):
        truth, results = write("val", labels, detections, **options)
        log = tmp_path / "metrics.jsonl"
        log.write_text("".join(json.dumps(line) + "\n" for line in metrics))
        more = write("train", *training, **options) if training else ()
        run(bin_dir / "probe-report", truth, tmp_path, results, log, tmp_path, *more)
        return browse(tmp_path / "report.html")

    return open_page


LABELS = [label(FOUND), label(MISSED), label(SWAPPED)]
DETECTIONS = [detection(UNLABELLED, 0.8), detection(SWAPPED, 0.95, 2), detection(FOUND, 0.7)]


def boxes(figure, kind):
    """Where the visible shapes of a kind lie on the screen, in the image's pixels."""
    script = """(shapes) => shapes.map((shape) => {
      const image = shape.closest("figure").querySelector("img").getBoundingClientRect();
      const box = shape.getBoundingClientRect();
      return [box.x - image.x, box.y - image.y, box.width, box.height].map((v) => v / image.width);
    })"""
    shares = figure.locator(f"g{kind}:visible").evaluate_all(script)
    return sorted([10 * round(share * WIDTH / 10) for share in box] for box in shares)


def test_mistakes_are_marked_and_layers_are_switched(report):
    figure = report(LABELS, DETECTIONS).locator("figure")
    assert boxes(figure, ".missed") == [MISSED, SWAPPED]
    assert boxes(figure, ".wrong") == [SWAPPED, UNLABELLED]
    assert boxes(figure, ".plain") == [FOUND, FOUND]
    assert NAME not in figure.inner_text()  # So small an object's caption would hide it.
    figure.get_by_label("Full size", exact=True).check()
    text = figure.inner_text()
    for words in (FILE, NAME, "2 objects missed", "95%: wrong class", "80%: no such label"):
        assert words in text

    figure.get_by_label("Only mistakes").check()
    assert boxes(figure, "") == [MISSED, SWAPPED, SWAPPED, UNLABELLED]
    figure.get_by_label("Only mistakes").uncheck()
    figure.get_by_label("Labels", exact=True).uncheck()
    assert boxes(figure, "") == [FOUND, SWAPPED, UNLABELLED]
    figure.get_by_label("Captions").uncheck()
    assert NAME not in figure.inner_text()
    figure.get_by_label("Labels", exact=True).check()
    figure.get_by_label("Predictions").uncheck()
    figure.get_by_label("Full size", exact=True).uncheck()
    assert boxes(figure, "") == [FOUND, MISSED, SWAPPED]

    def colours():
        pixels = np.asarray(Image.open(io.BytesIO(figure.locator("img").screenshot())))
        return len(np.unique(pixels[2:-2, 2:-2, :3].reshape(-1, 3), axis=0))

    assert colours() > 1
    figure.get_by_label("Labels", exact=True).uncheck()
    assert colours() == 1


def test_a_click_shows_the_image_at_full_size(report):
    figure = report(LABELS, DETECTIONS).locator("figure")
    image = figure.locator("img")
    assert image.evaluate("(image) => image.naturalWidth") == WIDTH
    assert image.bounding_box()["width"] < WIDTH / 2
    figure.locator(".stage").click()
    assert (image.bounding_box()["width"], image.bounding_box()["height"]) == (WIDTH, HEIGHT)
    assert boxes(figure, ".missed") == [MISSED, SWAPPED]
    figure.locator(".frame").evaluate("(frame) => frame.scrollTo(9999, 9999)")
    corner = image.bounding_box()
    assert corner["x"] + WIDTH <= 1400 and corner["y"] + HEIGHT <= 800
    assert figure.get_by_label("Predictions").bounding_box()["y"] > 0
    figure.get_by_label("Full size", exact=True).uncheck()
    assert image.bounding_box()["width"] < WIDTH / 2


def test_a_detection_in_a_crowd_is_no_mistake(report):
    labels = [label(FOUND), label(MISSED), label(UNLABELLED) | {"iscrowd": 1}]
    figure = report(labels, DETECTIONS).locator("figure")
    assert (boxes(figure, ".missed"), boxes(figure, ".wrong")) == ([MISSED], [SWAPPED])


def test_an_image_that_hardly_compresses_leaves_the_page_small(report, tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (HEIGHT, WIDTH, 3), np.uint8) * 255
    Image.fromarray(noise).save(tmp_path / FILE, compress_level=0)
    figure = report(LABELS, DETECTIONS).locator("figure")
    assert (tmp_path / "report.html").stat().st_size < 1_500_000
    assert "stored at" in figure.inner_text() and boxes(figure, ".missed") == [MISSED, SWAPPED]


def test_training_labels_are_ranked_by_disagreement(report):
    page = report([label(FOUND)], [detection(FOUND, 0.9)], training=(LABELS, DETECTIONS))
    section = page.locator("section", has_text="Training labels to check")
    rows = section.locator("tbody tr").all_inner_texts()
    expected = [
        (f"Labelled {NAME}, but the model finds قطة (95%)", "900, 300", "97.5"),
        (f"No label, but the model finds {NAME} (80%)", "1500, 300", "80.0"),
        ("finds nothing there", "500, 300", "50.0"),
    ]
    for row, words in zip(rows, expected, strict=True):
        assert all(word in row for word in (FILE, *words))
    assert boxes(section, ".ranked") == [MISSED, SWAPPED, UNLABELLED]
    assert "overfit" not in page.inner_text("body")


@pytest.mark.parametrize("found", [8, 15])
def test_a_wide_gap_to_the_training_images_is_called_overfitting(report, found):
    labels = [label(FOUND, image=i + 1) for i in range(16)]
    perfect = [detection(FOUND, 0.9, image=i + 1) for i in range(16)]
    text = report(labels, perfect[:found], training=(labels, perfect), images=16).inner_text("body")
    assert ("The model overfits" in text) == (found == 8)
    assert "looked at 16 of the 16 training images. It agrees with all" in text


@pytest.mark.parametrize(
    ("steps", "loss", "rate", "name"),
    [(2_500_000, 3e7, 1.25e-5, "W" * 30), (9000, 0.0007, 0.00025, "猫と犬" * 20), (3, 1, 1, "i")],
)
def test_no_axis_label_is_clipped(report, steps, loss, rate, name):
    metrics = [{"step": s, "loss": loss, "learning_rate": rate} for s in (1, steps)]
    page = report([label(FOUND)], [detection(FOUND, 0.9)], metrics=metrics, names=[name])
    # Opening the page has measured every label.
    assert page.locator(".chart").count() == 4 and name[:30] in page.text_content(".matrix")


@pytest.mark.parametrize("task", ["mask_rcnn", "unet"])
def test_check_shows_labels_and_marks_those_at_fault(maskwright, browse, tmp_path, task):
    Image.new("RGB", (WIDTH, HEIGHT), "gray").save(tmp_path / FILE)
    labels = [label(FOUND), label(MISSED, 2), label(SWAPPED), label(SWAPPED)]
    write_labels(tmp_path / "train.json", labels)
    spec = "data: {train: {annotations: train.json, images: .}, image_size: [128, 128]}"
    (tmp_path / "spec.yaml").write_text(f"task: {task}\n{spec}")
    assert "check.html" in maskwright("check", "-e", "spec.yaml", cwd=tmp_path).stdout
    page = browse(tmp_path / "check.html")
    assert "objects labelled twice (1)" in page.inner_text("body")
    assert NAME in page.inner_text("table")
    figure = page.locator("section", has_text="Labels at fault").locator("figure")
    assert boxes(figure, ".wrong") == [SWAPPED] and MISSED in boxes(figure, ".plain")
    figure.get_by_label("Full size", exact=True).check()
    assert figure.locator("img").bounding_box()["width"] == WIDTH
    figure.get_by_label("Labels", exact=True).uncheck()
    assert boxes(figure, "") == []


def test_check_writes_its_page_also_when_nothing_can_be_read(maskwright, browse, tmp_path):
    write_labels(tmp_path / "train.json", LABELS)
    (tmp_path / "spec.yaml").write_text("data: {train: {annotations: train.json, images: .}}")
    maskwright("check", "-e", "spec.yaml", "--page", "faults.html", cwd=tmp_path, status=2)
    text = browse(tmp_path / "faults.html").inner_text("body")
    assert "Error in train" in text and FILE in text
