"""TAO's workflow, with TAO's commands, for both tasks."""

import ast
import json
import re
import shutil

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO


def status_lines(folder):
    lines = [json.loads(line) for line in (folder / "status.json").read_text().splitlines()]
    for line in lines:
        assert re.fullmatch(r"\d+/\d+/\d{4} \d+:\d+:\d+", f"{line['date']} {line['time']}")
    assert lines[0]["status"] == "STARTED"
    return lines


def last_kpi(folder):
    line = status_lines(folder)[-1]
    assert line["status"] == "SUCCESS"
    return line["kpi"]


@pytest.fixture
def work(shapes, root, tmp_path):
    """Four images with their annotations, and the two specs."""
    coco = json.loads((shapes / "train.json").read_text())
    coco["images"] = coco["images"][:4]
    ids = {image["id"] for image in coco["images"]}
    coco["annotations"] = [a for a in coco["annotations"] if a["image_id"] in ids]
    (tmp_path / "images").mkdir()
    for image in coco["images"]:
        shutil.copy(shapes / "images" / image["file_name"], tmp_path / "images")
        image["file_name"] = image["file_name"].split("/")[-1]
    for name in ("train.json", "val.json"):
        (tmp_path / name).write_text(json.dumps(coco))
    shutil.copytree(root / "tests/core/specs", tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def tao(maskwright, work):
    return lambda command, **options: maskwright(*command.split(), cwd=work, **options)


def test_mask_rcnn_workflow(tao, work):
    for split in ("train", "val"):
        tao(f"mask_rcnn dataset_convert -i images -a {split}.json -o shards -s 2 -r .")
    assert (work / "shards/train-00001-of-00002.tfrecord").exists()

    tao("model mask_rcnn train -e mask_rcnn.txt -d run -k key --gpus 1 -np 1 --log_file log")
    assert "num_classes has no effect" in (work / "log").read_text()
    epochs = [line for line in status_lines(work / "run") if "epoch" in line]
    assert [(line["epoch"], line["max_epoch"]) for line in epochs] == [(1, 2), (2, 2)]
    assert epochs[-1]["graphical"]["learning_rate"] == pytest.approx(0.002 * 0.02)
    assert (work / "run/model.epoch-1.tlt").samefile(work / "run/model.step-3.tlt")

    printed = tao(
        "mask_rcnn evaluate -e mask_rcnn.txt -m run/model.epoch-2.tlt -r scores eval_samples=4"
    ).stdout
    scores = last_kpi(work / "scores")
    assert len(scores) == 24 and f"mask_AP50: {scores['mask_AP50']:.9f}" in printed
    assert last_kpi(work / "run") == pytest.approx({k: 100 * v for k, v in scores.items()})

    prune = (
        "mask_rcnn prune -m run/model.epoch-2.tlt -o pruned -pth 0.99 -eq union -pg 8 -nf 8 -el fc7"
    )
    tao(prune)
    assert last_kpi(work / "pruned")["pruning_ratio"] < 0.5
    assert "exists already" in tao(prune, status=2).stderr
    assert status_lines(work / "pruned")[-1]["status"] == "FAILURE"

    tao("mask_rcnn train -e mask_rcnn.txt -d again pruned_model_path=pruned/model.tlt num_epochs=1")
    model = "again/model.epoch-1.tlt"
    assert (work / model).stat().st_size < (work / "run/model.epoch-2.tlt").stat().st_size / 2

    fewer = "test_detections_per_image=3"
    tao(f"mask_rcnn export -e mask_rcnn.txt -m {model} --gen_ds_config --gpu_index 0 {fewer}")
    detections = onnx.load(work / "again/model.epoch-1.onnx").graph.output[0]
    assert [side.dim_value for side in detections.type.tensor_type.shape.dim] == [1, 3, 6]
    assert "model.epoch-1.onnx" in (work / "again/nvinfer_config.txt").read_text()

    (work / "names.txt").write_text("one\r\ntwo\r\n")
    tao(f"mask_rcnn inference -m {model} -i images -r out -t 0 -c names.txt --include_mask")
    assert len(list((work / "out/images_annotated").iterdir())) == 4
    for image in (work / "images").iterdir():
        first = json.loads((work / f"out/labels/{image.stem}.json").read_text())[0]
        assert first["image_id"] == image.name
        assert coco_mask.decode(first["segmentation"]).shape == Image.open(image).size[::-1]


def test_unet_workflow(tao, work):
    tao("unet dataset_convert -f train.json -r masks")
    coco = COCO(work / "train.json")
    for image in coco.imgs.values():
        wanted = np.zeros((image["height"], image["width"]), np.uint8)
        for annotation in reversed(coco.imgToAnns[image["id"]]):
            wanted[coco.annToMask(annotation) > 0] = annotation["category_id"]
        mask = (work / "masks" / image["file_name"]).with_suffix(".png")
        assert wanted.any() and np.array_equal(Image.open(mask), wanted)

    tao("model unet train -e unet.txt -r run -n first -k key")
    mapping = json.loads((work / "run/target_class_id_mapping.json").read_text())
    assert mapping == {"0": ["sky"], "1": ["kite", "string"], "2": ["bird"]}
    assert json.loads((work / "run/monitor.json").read_text())["epoch"] == 2
    assert (work / "run/model.epoch-1.tlt").samefile(work / "run/model.step-2.tlt")
    assert (work / "run/model.epoch-2.tlt").samefile(work / "run/weights/first.tlt")

    printed = tao("unet evaluate -e unet.txt -m run/weights/first.tlt -o scores").stdout
    text = json.loads((work / "scores/results_tlt.json").read_text())
    classes = ast.literal_eval(text.replace("nan", "None"))
    assert list(classes) == ["sky", "kite/string", "bird"]
    mean = last_kpi(work / "scores")["Mean IOU"]
    assert mean == pytest.approx(
        np.mean([c["iou"] for c in classes.values() if c["iou"] is not None])
    )
    assert f"Mean IOU: {mean}" in printed

    tao("unet prune -e unet.txt -m run/weights/first.tlt -o pruned/model.tlt -pth 0.99")
    assert last_kpi(work / "pruned")["pruning_ratio"] < 0.5
    tao("unet train -e unet.txt -r again -m pruned/model.tlt load_graph=true epochs=1")
    model = "again/weights/model.tlt"
    assert (work / model).stat().st_size < (work / "run/weights/first.tlt").stat().st_size / 2

    tao(f"unet export -e unet.txt -m {model} -o out.etlt --data_type int8 --batches 1")
    assert (work / "out.etlt").samefile(work / "out.onnx")
    assert (work / "cal.bin").read_text().startswith("TRT-")

    tao(f"unet inference -e unet.txt -m {model} -o out")
    assert len(list((work / "out/vis_overlay_tlt").iterdir())) == 4
    for image in (work / "images").iterdir():
        labels = Image.open(work / f"out/mask_labels_tlt/{image.stem}.png")
        assert labels.size == Image.open(image).size and np.max(labels) <= 2


def test_masks_keep_their_folders_and_stay_in_the_output(tao, work):
    coco = json.loads((work / "train.json").read_text())
    names = ["day1/a.rf.1.jpg", "day2/a.rf.1.jpg", "../b.jpg", f"{work}/c.jpg"]
    for image, name in zip(coco["images"], names, strict=True):
        image["file_name"] = name
    (work / "train.json").write_text(json.dumps(coco))
    tao("unet dataset_convert -f train.json -r masks")
    masks = sorted(str(p.relative_to(work / "masks")) for p in (work / "masks").rglob("*.png"))
    assert masks == ["b.png", "c.png", "day1/a.rf.1.png", "day2/a.rf.1.png"]


def test_weights_that_cannot_be_loaded_name_the_way_forward(tao, work):
    (work / "old.tlt").write_bytes(bytes(range(1, 200)))
    for override in ("checkpoint=resnet50.hdf5", "pruned_model_path=old.tlt"):
        assert "model.pretrained=imagenet" in tao(f"spec mask_rcnn.txt {override}").stderr
        message = tao(f"mask_rcnn train -e mask_rcnn.txt -d run {override}", status=2).stderr
        assert "model.pretrained=imagenet" in message
    assert "use maskwright unet" in tao("mask_rcnn train -e unet.txt -d run", status=2).stderr


def test_a_printed_spec_is_yaml_that_loads_the_same(tao, work):
    for name in ("mask_rcnn.txt", "unet.txt"):
        printed = tao(f"spec {name} model.skip_pretrained=no train.epsilon=1e-9").stdout
        spec = yaml.safe_load(printed)
        assert (spec["model"]["skip_pretrained"], spec["train"]["epsilon"]) == ("no", 1e-9)
        (work / "new.yaml").write_text(printed)
        again = tao("spec new.yaml")
        assert (again.stdout, again.stderr) == (printed, "")


def test_forum_specs_train(tao, work, shared):
    """At a small size and depth, to keep the test short."""
    specs, kvasir = shared / "tao/specs", shared / "data/kvasir-mini"
    tao("mask_rcnn dataset_convert -i images -a train.json -o shards -s 1 -r . --include_masks")
    tao(
        f"mask_rcnn train -e {specs}/forum-maskrcnn.txt -d boxes pruned_model_path= checkpoint= "
        "training_file_pattern=shards validation_file_pattern=shards val_json_file=val.json "
        "total_steps=1 nlayers=10 image_size=64,64 batch_size_per_im=8 test_rpn_post_nms_topn=8 "
        "test_detections_per_image=2"
    )
    tao(
        f"unet train -e {specs}/forum-unet.txt -r polyps train.steps=1 num_layers=10 "
        f"data.image_size=32,32 train_images_path={kvasir}/images/train "
        f"train_masks_path={kvasir}/masks/train val_images_path={kvasir}/images/val "
        f"val_masks_path={kvasir}/masks/val"
    )
    for run in ("boxes", "polyps"):
        assert status_lines(work / run)[-1]["graphical"]["loss"] > 0
