"""Our shards, as the tfrecord package and pycocotools see them."""

import hashlib
import io
import json
import struct

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_iterator
from tfrecord.writer import TFRecordWriter


def examples_in(shard):
    for payload in tfrecord_iterator(str(shard)):
        features = example_pb2.Example.FromString(bytes(payload)).features.feature
        yield {key: list(getattr(f, f.WhichOneof("kind")).value) for key, f in features.items()}


def convert(maskwright, data, output, split="val", shards=3):
    annotations = data / f"{split}.json"
    maskwright(
        "dataset_convert", "-i", data / "images", "-a", annotations, "-o", output, "-s", shards
    )
    return sorted(output.glob(f"{split}-*"))


@pytest.mark.parametrize("source", ["shapes", "coco-mini"])
def test_another_reader_finds_the_coco_file_in_our_shards(maskwright, request, tmp_path, source):
    if source == "shapes":
        data = request.getfixturevalue("shapes")
    else:
        data = request.getfixturevalue("shared") / "data" / source
    shards = convert(maskwright, data, tmp_path)
    assert [shard.name for shard in shards] == [f"val-0000{i}-of-00003.tfrecord" for i in range(3)]

    coco = COCO(data / "val.json")
    for index, shard in enumerate(shards):
        for image, example in zip(
            coco.dataset["images"][index::3], examples_in(shard), strict=True
        ):
            encoded = (data / "images" / image["file_name"]).read_bytes()
            assert example["image/encoded"] == [encoded]
            assert example["image/key/sha256"] == [hashlib.sha256(encoded).hexdigest().encode()]
            assert example["image/source_id"] == [str(image["id"]).encode()]
            assert example["image/filename"] == [image["file_name"].encode()]
            assert example["image/height"] + example["image/width"] == [
                image["height"],
                image["width"],
            ]

            annotations = coco.imgToAnns[image["id"]]
            assert example["image/object/class/label"] == [a["category_id"] for a in annotations]
            assert example["image/object/is_crowd"] == [a.get("iscrowd", 0) for a in annotations]
            for i, annotation in enumerate(annotations):
                name = coco.cats[annotation["category_id"]]["name"]
                assert example["image/object/class/text"][i] == name.encode()
                assert example["image/object/area"][i] == pytest.approx(annotation["area"])
                x, y, width, height = annotation["bbox"]
                corners = np.divide(
                    [x, y, x + width, y + height], [image["width"], image["height"]] * 2
                )
                edges = [
                    example[f"image/object/bbox/{e}"][i] for e in ("xmin", "ymin", "xmax", "ymax")
                ]
                assert edges == pytest.approx(corners.clip(0, 1), abs=1e-6)
                mask = Image.open(io.BytesIO(example["image/object/mask"][i]))
                assert np.array_equal(mask, coco.annToMask(annotation))


def test_another_writer_frames_records_with_the_same_bytes(maskwright, shapes, tmp_path):
    shard = convert(maskwright, shapes, tmp_path)[0]
    framed = b""
    for payload in tfrecord_iterator(str(shard)):
        for part in (struct.pack("<Q", len(payload)), bytes(payload)):
            framed += part + TFRecordWriter.masked_crc(part)
    assert framed and framed == shard.read_bytes()


def test_training_from_shards_equals_training_from_json(maskwright, shapes, tiny_spec, tmp_path):
    overrides = []
    for split in ("train", "val"):
        convert(maskwright, shapes, tmp_path / "shards", split)
        overrides += [f"data.{split}.annotations=", f"data.{split}.images="]
        overrides += [f"data.{split}.shards={tmp_path}/shards/{split}-*.tfrecord"]

    def losses(name, *changes):
        maskwright("train", "-e", tiny_spec, "-d", tmp_path / name, "train.log_every=1", *changes)
        lines = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if "loss" in line]

    from_json = losses("from-json")
    assert len(from_json) >= 2
    assert losses("from-shards", *overrides) == from_json


def test_a_missing_image_stops_the_conversion_before_it_writes(maskwright, shapes, tmp_path):
    output = tmp_path / "shards"
    done = maskwright(
        "dataset_convert", "-i", tmp_path, "-a", shapes / "val.json", "-o", output, status=2
    )
    assert json.loads((shapes / "val.json").read_text())["images"][0]["file_name"] in done.stderr
    assert not output.exists()
