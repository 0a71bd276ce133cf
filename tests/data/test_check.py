"""maskwright check: every fault at once, and what the data holds."""

import json
import os
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle


@pytest.fixture
def folder(shapes, tiny_spec, tmp_path):
    return shutil.copytree(shapes, tmp_path / "data")


@pytest.fixture
def check(maskwright, folder):
    return lambda *more, **options: maskwright(
        "check", "-e", "tiny.yaml", *more, cwd=folder, **options
    )


def read(folder, split):
    return json.loads((folder / f"{split}.json").read_text())


def counted(output, kind):
    """{cause: count} of the errors or the warnings."""
    return {c: int(n) for c, n in re.findall(rf"^  {kind}: (.*) \((\d+)\)$", output, re.M)}


def test_clean_data_is_counted(check, folder):
    output = check().stdout
    assert output.count("no faults") == 2
    train = read(folder, "train")
    for category in train["categories"]:
        images = [a["image_id"] for a in train["annotations"] if a["category_id"] == category["id"]]
        row = rf"^{category['name']} +{category['id']} +{len(images)} +{len(set(images))} "
        assert re.search(row, output, re.M)
    scales = {i["id"]: 64 / max(i["width"], i["height"]) for i in train["images"]}
    sides = [
        np.sqrt(a["bbox"][2] * a["bbox"][3]) * scales[a["image_id"]] for a in train["annotations"]
    ]
    shown = int(re.search(r"^ +8 to 16 +(\d+) ", output, re.M)[1])
    assert shown == pytest.approx(sum(8 <= side < 16 for side in sides), rel=0.05)
    assert "% of the objects fit no anchor" not in output
    assert "100% of the objects fit no anchor" in check("model.anchors.scale=64").stdout


@pytest.mark.parametrize("split", ["train", "val"])
def test_damage_inside_a_file_is_found_before_any_work(maskwright, tiny_spec, folder, split):
    file = folder / "images" / read(folder, split)["images"][-1]["file_name"]
    Image.open(file).convert("RGB").save(file, "JPEG", quality=95)
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) * 2 // 3] + whole[-2:])
    moved = f"data.{split}.images={folder / 'images'}"
    done = maskwright("train", "-e", tiny_spec, "-d", folder / "run", moved, status=2)
    assert file.name in done.stderr and "step 1/" not in done.stderr
    flags = ["-i", "images", "-a", f"{split}.json", "-o", "shards"]
    assert file.name in maskwright("dataset_convert", *flags, status=2, cwd=folder).stderr
    assert not (folder / "shards").exists()


def test_every_fault_is_listed_at_once(check, folder):
    train = read(folder, "train")
    files = [folder / "images" / image["file_name"] for image in train["images"]]
    for file in files[:7]:
        file.unlink()
    files[7].write_bytes(files[7].read_bytes()[:300])
    # Whole at both ends, so that only decoding shows the damage.
    Image.open(files[8]).save(files[8], "PNG")
    whole = files[8].read_bytes()
    files[8].write_bytes(whole[:200] + bytes(100) + whole[300:])
    train["images"][9]["width"] += 5
    train["annotations"][-1]["category_id"] = 77
    (folder / "train.json").write_text(json.dumps(train))
    (folder / "val.json").write_text((folder / "val.json").read_text()[:500])

    done = check(status=2)
    errors = counted(done.stdout, "error")
    assert sum(errors.values()) == 12 and 7 in errors.values()
    assert "would stop training: 12" in done.stderr
    for named in (files[0].name, files[7].name, files[8].name, files[9].name, "77", "val.json"):
        assert named in done.stdout
    assert f"train: {len(files) - 10} usable images" in done.stdout
    assert (folder / "samples.jpg").exists()


def test_nothing_readable_is_a_fault_and_no_crash(check, folder):
    (folder / "train.json").unlink()
    assert "train.json" in check(status=2).stdout


def test_images_in_both_sets_are_found_by_content(check, folder):
    train, val = read(folder, "train")["images"], read(folder, "val")
    copies = []
    for i, (suffix, factor) in enumerate([("png", 1), ("jpg", 1), ("png", 2)]):
        image = Image.open(folder / "images" / train[i]["file_name"])
        image = image.resize((image.width * factor, image.height * factor))
        copies.append({"id": 10**6 + i, "file_name": f"copy{i}.{suffix}"})
        image.save(folder / "images" / copies[-1]["file_name"], quality=80)
    (folder / "val.json").write_text(json.dumps(val | {"images": val["images"] + copies}))
    output = check().stdout
    assert f"copy0.png has the same pixels as train's {train[0]['file_name']}" in output
    assert f"copy2.png looks like train's {train[2]['file_name']}" in output
    assert sorted(counted(output, "warning").values()) == [1, 2]


@pytest.mark.parametrize("encoding", ["polygon", "rle"])
def test_samples_show_masks_on_their_augmented_objects(check, folder, encoding):
    pixels = np.zeros((256, 256, 3), np.uint8)
    outline = [[20, 40, 140, 40, 20, 230]]
    runs = rle.frPyObjects(outline, 256, 256)[0]
    pixels[rle.decode(runs) > 0] = 255
    Image.fromarray(pixels).save(folder / "images/one.png")
    runs["counts"] = runs["counts"].decode()
    annotation = {
        "image_id": 1,
        "category_id": 1,
        "segmentation": runs if encoding == "rle" else outline,
    }
    images, categories = [{"id": 1, "file_name": "one.png"}], [{"id": 1, "name": "a\x1b[2J"}]
    for split in ("train", "val"):
        contents = {"images": images, "annotations": [annotation], "categories": categories}
        (folder / f"{split}.json").write_text(json.dumps(contents))
    done = check("-o", "sheet.png", "data.image_size=[256,256]", "data.augment.scale=[0.6,1.3]")
    assert "\x1b" not in done.stdout
    # A mask in its place tints all of the white triangle, and none of the black around it.
    sheet = np.array(Image.open(folder / "sheet.png")).astype(int)
    common = Counter(map(tuple, sheet[::3, ::3].reshape(-1, 3).tolist())).most_common(3)
    tinted = [color for color, _ in common if len(set(color)) > 1]
    assert len(tinted) == 1 and min(tinted[0]) > 140
    assert (sheet == 255).all(2).sum() < 0.05 * (sheet == tinted[0]).all(2).sum()


def test_unet_counts_pixels_and_lists_bad_masks(maskwright, tmp_path):
    noise = np.random.default_rng(0)
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    mask = np.zeros((40, 40), np.uint8)
    mask[:10] = 255
    for i in range(6):
        Image.fromarray(noise.integers(0, 255, (40, 40, 3), np.uint8)).save(
            tmp_path / f"images/{i}.png"
        )
        Image.fromarray(mask).save(tmp_path / f"masks/{i}.png")
    (tmp_path / "unet.yaml").write_text("task: unet\ndata: {train: {images: images, masks: masks}}")
    output = maskwright("check", "-e", "unet.yaml", cwd=tmp_path).stdout
    assert re.findall(r"([\d.]+)% +6$", output, re.M) == ["75.00", "25.00"]
    assert Image.open(tmp_path / "samples.jpg").width > 4 * 32

    (tmp_path / "masks/0.png").unlink()
    Image.fromarray(mask[:30]).save(tmp_path / "masks/1.png")
    output = maskwright("check", "-e", "unet.yaml", cwd=tmp_path, status=2).stdout
    assert sorted(counted(output, "error").values()) == [1, 1]
    assert "train: 4 usable images" in output


SQUARE = [30, 4, 44, 4, 44, 16, 30, 16]
SOUND = {"image_id": 1, "category_id": 1, "bbox": [30, 4, 14, 12], "segmentation": [SQUARE]}
DISAGREE = "boxes that disagree with their masks"


def by_rows():
    mask = np.zeros((64, 64), np.uint8)
    mask[4:16, 30:44] = 1
    return {"size": [64, 64], "counts": rle.encode(np.asfortranarray(mask.T))["counts"].decode()}


@pytest.mark.parametrize(
    ("objects", "cause", "hint"),
    [
        ([{"area": 168}, {"bbox": [2, 30, 14, 12], "segmentation": []}], None, None),
        ([{"bbox": [30, 4, 44, 16]}], DISAGREE, "two corners"),
        ([{"bbox": [37, 10, 14, 12]}], DISAGREE, "its centre"),
        ([{"bbox": [0.47, 0.06, 0.22, 0.19]}], DISAGREE, "box scaled from 0 to 1"),
        ([{"segmentation": [[v / 64 for v in SQUARE]]}], DISAGREE, "mask scaled from 0 to 1"),
        ([{"segmentation": by_rows()}], DISAGREE, "along rows"),
        ([{"area": 0}], "areas that disagree with their objects", "168 pixels"),
        ([{"area": 4096}], "areas that disagree with their objects", "168 pixels"),
        ([{}, {"segmentation": [[31, *SQUARE[1:]]]}], "objects labelled twice", "twice"),
        ([{}, {"category_id": 2}], "objects labelled twice, as two classes", 'as "b"'),
        (
            [{}, {"bbox": [90, 4, 9, 9], "segmentation": [[90, 4, 99, 4, 99, 13]]}],
            "objects outside their image",
            "wholly",
        ),
    ],
)
def test_labels_that_spoil_a_model_silently_are_named(maskwright, tmp_path, objects, cause, hint):
    Image.new("RGB", (64, 64)).save(tmp_path / "one.png")
    contents = {
        "images": [{"id": 1, "file_name": "one.png"}],
        "categories": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
        "annotations": [SOUND | changes for changes in objects],
    }
    (tmp_path / "labels.json").write_text(json.dumps(contents))
    output = maskwright("check", "labels.json", "data.split=0", cwd=tmp_path).stdout
    found = counted(output, "warning")
    found.pop("objects without a mask", None)
    assert found == ({cause: 1} if cause else {})
    assert cause is None or hint in output


def test_sizes_are_those_of_training_on_this_machine(maskwright, shared, tmp_path):
    def sizes(*more):
        env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        done = maskwright("check", shared / "data/microcontrollers", *more, cwd=tmp_path, env=env)
        return re.search("takes inputs of .*", done.stdout)[0]

    assert sizes() == sizes("device=cpu") != sizes("device=cuda")
