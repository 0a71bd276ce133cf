"""inference's tables, thresholds, crops, masks of ids and labels to correct."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import tifffile
from exported import read_checkpoint
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from safetensors.numpy import save_file
from skimage import measure

DETECTOR = ("-m", "pruned.safetensors")
UNET = ("-m", "unet.safetensors")
VAL = sorted(f"00{number}.png" for number in range(41, 45))


def load(file):
    return json.loads(Path(file).read_text())


def with_metadata(**changes):
    weights, metadata = read_checkpoint(Path("pruned.safetensors"))
    save_file(weights, "changed.safetensors", metadata | changes)
    return "-m", "changed.safetensors"


def assert_measures(row, mask, size):
    (region,) = measure.regionprops(mask.astype(np.uint8))
    y, x = np.add(region.centroid, 0.5)
    lengths = [x, y, region.perimeter_crofton, region.axis_major_length, region.axis_minor_length]
    ours = [row.centroid_x, row.centroid_y, row.perimeter, row.major_axis, row.minor_axis]
    assert ours == pytest.approx(np.multiply(lengths, size), rel=1e-5, abs=1e-6)
    assert row.area == pytest.approx(region.area * size**2)
    assert row.at_edge == (mask.sum() > mask[1:-1, 1:-1].sum())
    if region.eccentricity > 0.1:  # scikit-image counts from the y axis.
        assert np.sin(np.radians(row.angle + 90) - region.orientation) == pytest.approx(0, abs=1e-3)


def test_objects_are_measured_as_scikit_image_measures_them(maskwright, home):
    Image.new("RGB", (64, 64)).save("images/val/empty.png")
    flags = ["--pixel_size", 0.25, "--crops", "--id_masks"]
    maskwright("inference", *DETECTOR, "-i", "images/val", "-o", "out", *flags)
    objects, counts = pd.read_csv("out/objects.csv"), pd.read_csv("out/counts.csv")
    results = [one for one in load("out/results.json") if one["score"] >= 0.5]
    assert len(objects) == len(results) >= 6
    for row, one in zip(objects.itertuples(), results, strict=True):
        mask = rle.decode(one["segmentation"])
        assert_measures(row, mask, 0.25)
        assert [row.x, row.y, row.width, row.height] == pytest.approx(np.divide(one["bbox"], 4))
        ids = np.array(Image.open(f"out/ids/{row.image}"))
        assert ids.dtype == np.uint16 and (ids == row.object).any()
        assert mask[ids == row.object].all() and (ids[mask > 0] <= row.object).all()
        x, y, width, height = one["bbox"]
        box = (*np.floor([x, y]), *np.ceil([x + width, y + height]))
        crop = Image.open(f"out/crops/{row.image[:-4]}/{row.object}-{one['category_name']}.png")
        assert crop.tobytes() == Image.open(f"images/val/{row.image}").crop(box).tobytes()

    assert list(counts.image) == [*VAL, "empty.png"]
    assert not counts.iloc[-1, 3:].any()
    for name, group in objects.groupby("class"):
        assert counts[name].sum() == len(group)
        assert counts[f"{name} area"].sum() == pytest.approx(group.area.sum())
    assert counts.total.sum() == len(objects)

    maskwright("inference", *DETECTOR, "-i", "images/val", "-o", "out", *flags, "-t", 1)
    assert pd.read_csv("out/objects.csv").empty and not list(Path("out/crops").rglob("*.png"))


def test_unets_objects_are_the_regions_of_its_masks(maskwright, home):
    maskwright("inference", *UNET, "-i", "images/val", "-o", "out", "--id_masks")
    objects = pd.read_csv("out/objects.csv")
    assert pd.read_csv("out/counts.csv").total.sum() == len(objects) >= 6
    for name in VAL:
        rows = objects[objects.image == name]
        assert len(rows) == measure.label(np.array(Image.open(f"out/masks/{name}"))).max()
        for row in rows.itertuples():
            assert_measures(row, np.array(Image.open(f"out/ids/{name}")) == row.object, 1)


def test_names_stay_text_and_frames_sort_as_numbers(maskwright, home):
    names = ["+1.png", "=SUM(A1).png", 'a,"b"\n.png', "f2.png", "f10.png", "größe.png"]
    Path("in").mkdir()
    for name in names:
        shutil.copy("images/val/0041.png", f"in/{name}")
    classes = [{"id": str(k), "name": name} for k, name in enumerate(["@x", "total", "猫"], 1)]
    model = with_metadata(classes=json.dumps(classes))
    maskwright("inference", *model, "-i", *sorted(Path("in").iterdir()), "-o", "out")
    counts = pd.read_csv("out/counts.csv")
    assert list(counts.image) == ["'+1.png", "'=SUM(A1).png", *names[2:]]
    assert list(counts.columns[3:7]) == ["total", "'@x", "total (2)", "猫"]
    assert Path("out/objects.csv").read_bytes().startswith(b"\xef\xbb\xbfimage,")

    maskwright("inference", *DETECTOR, "-i", "in/f2.png", "-o", "out")
    with open("out/objects.csv") as plain:
        assert next(csv.DictReader(plain))["image"] == "f2.png"


@pytest.mark.parametrize(
    ("flags", "file"),
    [
        ([], "objects.csv"),
        ([], "counts.csv"),
        (["--id_masks"], "ids/0041.png"),
        (["--crops"], "crops/0041/1-*"),
        (["--annotations", "yolo"], "yolo/labels/0041.txt"),
        (["--annotations", "labelme"], "labelme/0041.json"),
    ],
)
def test_an_edited_answer_is_kept(maskwright, home, flags, file):
    command = ["inference", *DETECTOR, "-i", "images/val", "-o", "out", *flags]
    maskwright(*command, "-t", 0.1)
    maskwright(*command)
    (file,) = Path("out").glob(file)
    edited = b"" if file.suffix == ".txt" else file.read_bytes() + b"\n"
    file.write_bytes(edited)
    assert f"{file}: is in the way" in maskwright(*command, status=2).stderr
    assert file.read_bytes() == edited


@pytest.mark.parametrize("kind", ["coco", "yolo", "labelme"])
def test_labels_to_correct_read_back_as_the_objects(maskwright, home, kind):
    maskwright("inference", *DETECTOR, "-i", "images/val", "-o", "out", "--annotations", kind)
    source = ["out/annotations.json", "-i", "images/val"] if kind == "coco" else [f"out/{kind}"]
    maskwright("dataset_convert", "-a", *source, "-o", "back", "--to", "coco")
    labels = COCO("back/annotations.json")
    results = [one for one in load("out/results.json") if one["score"] >= 0.5]
    for label, one in zip(labels.anns.values(), results, strict=True):
        assert labels.cats[label["category_id"]]["name"] == one["category_name"]
        assert rle.iou([labels.annToRLE(label)], [one["segmentation"]], [0])[0, 0] > 0.88
        assert len(label["segmentation"][0]) <= 2 * 16


def test_an_override_may_follow_a_bare_annotations(maskwright, home):
    command = ["inference", *DETECTOR, "-i", "images/val", "-o", "out", "--annotations"]
    maskwright(*command, "model.detection.max_detections=1")
    assert len(load("out/annotations.json")["annotations"]) == 4
    assert "coco, yolo or labelme" in maskwright(*command, "voc", status=2).stderr


def test_a_stack_gives_stacks(maskwright, home):
    tifffile.imwrite("s.tif", np.stack([Image.open(f"images/val/{name}") for name in VAL]))
    shutil.copy("images/val/0041.png", "s-2.png")
    maskwright("inference", *UNET, "-i", "s.tif", "s-2.png", "-o", "pages")
    assert len(list(Path("pages/masks").iterdir())) == 5
    for _ in range(2):
        maskwright("inference", *UNET, "-i", "s.tif", "-o", "out", "--stacks", "--id_masks")
    for folder in ("masks", "overlays"):
        pages = [Image.open(f"pages/{folder}/s-{page}.png") for page in range(1, 5)]
        assert np.array_equal(tifffile.imread(f"out/{folder}/s.tif"), np.stack(pages))
    ids, objects = tifffile.imread("out/ids/s.tif"), pd.read_csv("out/objects.csv")
    assert set(objects.image) == {f"s.tif#{page}" for page in range(1, 5)}
    assert [(ids[x.frame - 1] == x.object).sum() for x in objects.itertuples()] == [*objects.area]


def test_numbered_images_are_tracked_in_their_own_sequences(maskwright, home):
    Path("in").mkdir()
    for name in ("run1_9", "run1_10", "run1_11", "run2_1", "run2_2"):
        shutil.copy("images/val/0042.png", f"in/{name}.png")
    printed = maskwright("inference", *DETECTOR, "-i", "in", "-o", "out", "--track").stderr
    counts = pd.read_csv("out/counts.csv")
    assert list(counts.frame) == [1, 2, 3, 1, 2] and list(counts.distinct) == list(counts.total)
    assert f"tracked {2 * counts.total[0]} distinct objects in 2 sequences" in printed


def test_a_models_thresholds_are_used_and_exported_but_not_pruned(maskwright, home):
    def classes(*flags):
        maskwright("inference", *flags, "-i", "images/val", "-o", "out")
        return set(pd.read_csv("out/objects.csv")["class"])

    note = '{"version":1,"by_class":[1.0,0.3,1.0]}'
    model = with_metadata(**{"notes/thresholds": note})
    assert len(classes(*model, "-t", 0.5)) > 1
    results = Path("out/results.json").read_bytes()
    assert classes(*model) == {"square"}
    assert Path("out/results.json").read_bytes() == results

    maskwright("export", *model, "-o", "a.onnx")
    metadata = {one.key: one.value for one in onnx.load("a.onnx").metadata_props}
    assert metadata["maskwright.thresholds"] == note
    assert classes("-m", "a.onnx") == {"square"}
    maskwright("prune", *model, "-o", "small.safetensors", "--keep", 0.9, "--nf", 8)
    assert "notes/thresholds" not in read_checkpoint(Path("small.safetensors"))[1]

    damaged = with_metadata(**{"notes/thresholds": '{"version":1,"by_class":[0.3]}'})
    printed = maskwright("inference", *damaged, "-i", "images/val", "-o", "out").stderr
    assert "thresholds are ignored" in printed and "scoring 0.5 or more" in printed


def test_training_keeps_the_threshold_that_evaluate_finds(maskwright, home):
    start = ["model.pretrained=pruned.safetensors", "data.val.annotations=train.json"]
    maskwright("train", "-e", "spec.yaml", "-d", "again", *start, "train.learning_rate=1e-5")
    for name in ("best", "last"):
        file = Path(f"again/{name}.safetensors")
        kept = json.loads(read_checkpoint(file)[1]["notes/thresholds"])["by_class"]
        rows = [
            line.split() for line in maskwright("evaluate", "-m", file).stdout.splitlines()[-4:]
        ]
        for threshold, row in zip(kept, rows[:3], strict=True):
            best = row[2] if int(row[3]) >= 30 else rows[3][2]
            assert threshold == float(row[1]) == float(best)

    maskwright("inference", "-m", "again", "-i", "images/train", "-o", "out", "--no_overlays")
    counts, truth = pd.read_csv("out/counts.csv"), COCO("train.json")
    objects = [len(truth.imgToAnns[image]) for image in truth.imgs]
    true_area = sum(rle.area(truth.annToRLE(one)) for one in truth.anns.values())
    _, _, _, in_truth, found, _, _, count_error, _, total_area = rows[3]
    assert (int(in_truth), int(found)) == (sum(objects), counts.total.sum())
    assert float(count_error) == pytest.approx((counts.total - objects).abs().mean(), abs=0.006)
    surplus = 100 * (counts["total area"].sum() / true_area - 1)
    assert float(total_area[:-1]) == pytest.approx(surplus, abs=0.06)
