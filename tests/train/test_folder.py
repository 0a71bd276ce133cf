"""train FOLDER: the split, several sources, new classes and dense images."""

import json
import re

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file

FROZEN = ["train.steps=1", "train.learning_rate=0"]


@pytest.fixture
def train(maskwright, root, tmp_path):
    def start(folder, run, *more, **options):
        tiny = root / "tests/support/tiny.yaml"
        return maskwright("train", folder, "-e", tiny, "-d", run, *more, cwd=tmp_path, **options)

    return start


def saved(run):
    return yaml.safe_load((run / "spec.yaml").read_text())


def write_set(folder, scenes, classes=("a", "b"), frames=1, objects=2):
    """Blotchy pictures with squares. The frames of a scene differ by noise and brightness."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for scene in scenes:
        random = np.random.default_rng(scene)
        blotches = random.integers(0, 200, (8, 8, 3)).repeat(8, 0).repeat(8, 1)
        for frame in range(frames):
            name = f"{scene:03}-{frame}.png"
            pixels = blotches + random.integers(0, 12, blotches.shape) + 5 * frame
            Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / name)
            images.append({"id": len(images), "file_name": name})
            for k in range(objects):
                x, y = 5 * (k % 12), 5 * (k // 12)
                annotations.append(
                    {
                        "image_id": images[-1]["id"],
                        "category_id": 1 + (scene + k) % len(classes),
                        "segmentation": [[x, y, x + 4, y, x + 4, y + 4, x, y + 4]],
                    }
                )
    categories = [{"id": k, "name": name} for k, name in enumerate(classes, 1)]
    contents = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(contents))
    return folder


def test_a_split_is_saved_resumed_scored_and_kept(maskwright, train, tmp_path):
    data, run = write_set(tmp_path / "data", range(15), frames=2), tmp_path / "run"
    assert "held out" in train("data", "run").stderr
    held = saved(run)["data"]["held_out"]
    assert 3 <= len(held) <= 12
    assert set(held) == {f"{name[:3]}-{frame}.png" for name in held for frame in range(2)}
    assert "resuming from step 2" in train("data", "run", "train.steps=3").stderr
    assert saved(run)["data"]["held_out"] == held
    assert (run / "report.html").exists()
    checked = maskwright("check", "data", cwd=tmp_path).stdout
    assert f"val: {len(held)} usable images" in checked

    # Another seed would hold out others, but not where the model has seen them.
    write_set(data, range(30), frames=2)
    assert f"scored {len(held)} images" in maskwright("evaluate", "-m", run).stderr
    train("data", "more", "model.pretrained=run", "data.split_seed=5")
    grown = saved(tmp_path / "more")["data"]["held_out"]
    assert [name for name in grown if int(name[:3]) < 15] == held and len(grown) > len(held)


def test_a_folder_keeps_its_own_split(maskwright, shapes, tmp_path):
    output = maskwright("check", shapes, "device=cpu", cwd=tmp_path).stdout
    images = json.loads((shapes / "val.json").read_text())["images"]
    assert f"val: {len(images)} usable images" in output
    assert "nowhere" in maskwright("train", "nowhere", "-d", "run", cwd=tmp_path, status=2).stderr


def test_sources_are_joined_by_class_name(maskwright, tmp_path):
    write_set(tmp_path / "one", range(4), ("a", "b"))
    write_set(tmp_path / "two", range(4, 7), ("c", "b", "a"), objects=3)
    first = "{annotations: one/annotations.json, images: one/images}"
    second = first.replace("one/", "two/")
    (tmp_path / "spec.yaml").write_text(f"data:\n  train:\n    - {first}\n    - {second}\n")
    (tmp_path / "saved.yaml").write_text(maskwright("spec", tmp_path / "spec.yaml").stdout)
    for spec in ("spec.yaml", "saved.yaml"):
        output = maskwright("check", "-e", spec, cwd=tmp_path).stdout
        rows = re.findall(r"^([abc]) +(\d) +(\d+) +\d+$", output, re.M)
        assert rows == [("a", "1", "7"), ("b", "2", "7"), ("c", "3", "3")]


def test_fine_tuning_keeps_the_rows_of_known_names(maskwright, train, tmp_path):
    write_set(tmp_path / "old", range(6), ("a", "b"))
    new = write_set(tmp_path / "new", range(6), ("c", "b", "a"))
    train("old", "first")
    assert "new: c" in train("new", "second", "model.pretrained=first", *FROZEN).stderr
    before, after = (load_file(tmp_path / f"{run}/best.safetensors") for run in ("first", "second"))
    changed = [n for n in before if before[n].shape != after[n].shape]
    assert len(changed) == 6
    for name in changed:
        rows = after[name].reshape(4, -1)[[0, 3, 2]]
        np.testing.assert_array_equal(rows, before[name].reshape(3, -1))

    val = [f"data.val.annotations={new}/annotations.json", f"data.val.images={new}/images"]
    scored = maskwright("evaluate", "-m", tmp_path / "first", *val)
    assert '"c" is not among the model' in scored.stderr and "scored 6 images" in scored.stderr


def test_unet_joins_masks_and_learns_one_more_value(maskwright, tmp_path):
    for folder, values in (("old", 2), ("new", 3)):
        write_set(tmp_path / folder, range(5 * values, 5 * values + 5))
        (tmp_path / folder / "annotations.json").unlink()
        (tmp_path / folder / "masks").mkdir()
        mask = (np.indices((64, 64))[0] // 8 % values).astype(np.uint8)
        for image in (tmp_path / folder / "images").iterdir():
            Image.fromarray(mask).save(tmp_path / folder / "masks" / image.name)
    old, new = (f"{{images: {name}/images, masks: {name}/masks}}" for name in ("old", "new"))
    (tmp_path / "both.yaml").write_text(f"data: {{train: [{old}, {new}], split: 0.2}}")

    def run(*words):
        return maskwright(*words, cwd=tmp_path).stderr

    small = ["model.backbone=resnet10", "model.pretrained=none", "data.image_size=64,64"]
    run("train", "old", "-d", "first", *small, *FROZEN)
    assert "of 10 images" in run(
        "train", "-e", "both.yaml", "-d", "second", "model.pretrained=first", *FROZEN
    )
    before, after = (
        load_file(tmp_path / f"{name}/best.safetensors") for name in ("first", "second")
    )
    assert len(after["head.weight"]) == 3
    np.testing.assert_array_equal(after["head.weight"][:2], before["head.weight"])
    assert "the value 2" in run("evaluate", "-m", "first", f"data.val={new}")


def test_limits_follow_dense_images_and_are_named_when_reached(maskwright, root, tmp_path):
    write_set(tmp_path / "data", range(4), ("a",), objects=120)
    spec = yaml.safe_load((root / "tests/support/tiny.yaml").read_text())
    del spec["model"]["detection"], spec["model"]["rpn"]
    (tmp_path / "open.yaml").write_text(yaml.safe_dump(spec))

    def run(*words):
        done = maskwright(*words, cwd=tmp_path)
        return done.stdout + done.stderr

    command = ["train", "data", "-e", "open.yaml", "-d", "run"]
    run(*command, "train.steps=1")
    assert "changed" not in run(*command, "train.steps=1")
    chosen = saved(tmp_path / "run")
    assert chosen["model"]["detection"]["max_detections"] == 200
    assert chosen["evaluate"]["max_detections"] == 200

    low = "model.detection.max_detections=3"
    assert "120 objects, but model.detection.max_detections is 3" in run("check", "data", low)
    reached = "reached the limit of model.detection.max_detections (3)"
    assert reached in run("evaluate", "-m", "run", low)
    assert f"4 of 4 images {reached}" in run(
        "inference", "-m", "run", "-i", "data/images", "-o", "out", low
    )


def write_labelme(folder, scenes):
    write_set(folder, scenes)
    (folder / "annotations.json").unlink()
    for image in sorted((folder / "images").iterdir()):
        shapes = [{"label": "a", "points": [[4, 4], [30, 4], [30, 30]]}]
        labels = {"shapes": shapes, "imagePath": image.name}
        (folder / f"{image.stem}.json").write_text(json.dumps(labels))
        image.rename(folder / image.name)


def test_a_second_folder_of_labels_leaves_the_split_and_no_label_is_replaced(
    maskwright, train, tmp_path
):
    write_labelme(tmp_path / "data/day1", range(20))
    train("data", "run")
    held = saved(tmp_path / "run")["data"]["held_out"]
    write_labelme(tmp_path / "data/day2", range(20, 22))
    assert f"scored {len(held)} images" in maskwright("evaluate", "-m", tmp_path / "run").stderr
    for run, more in (("fresh", []), ("tuned", ["model.pretrained=run", "data.split_seed=5"])):
        train("data", run, *more)
        grown = saved(tmp_path / run)["data"]["held_out"]
        old = {name[5:] for name in grown if name.startswith("day1/")}
        assert old == set(held) or (run == "fresh" and old > set(held))

    for verb in (["prune", "--keep=0.9", "-o"], ["export", "-o", "a.onnx", "--cal_json_file"]):
        done = maskwright(*verb, "data/day1/000-0.json", "-m", "tuned", cwd=tmp_path, status=2)
        assert "cannot also be an output" in done.stderr


def test_our_pictures_and_lists_are_no_data(maskwright, train, tmp_path):
    data = write_set(tmp_path / "data", range(6))
    (data / "annotations").mkdir()
    (data / "annotations.json").rename(data / "annotations/instances_default.json")
    train("data", "run")
    before = maskwright("check", ".", cwd=data).stdout
    flags = ["-i", "images", "-o", "found", "--annotations"]
    maskwright("inference", "-m", tmp_path / "run", *flags, cwd=data)
    assert maskwright("check", ".", cwd=data).stdout == before
    assert "overlays" not in maskwright("check", "found", cwd=data, status=2).stdout
