"""No command replaces a user's file, and every command may replace its own."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

DETECTOR = "-m pruned.safetensors"
UNET = "-m unet.safetensors"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def refused(maskwright, home, command):
    before = contents(home)
    printed = maskwright(*command.split(), status=2).stderr
    after = contents(home)
    assert {file: after[file] for file in before} == before
    return printed


@pytest.mark.parametrize(
    "command",
    [
        f"evaluate {DETECTOR} --results val.json",
        f"evaluate {DETECTOR} --json link",
        f"evaluate {DETECTOR} --json train.json",
        f"evaluate {DETECTOR} --json val.json data.val.annotations=train.json",
        f"evaluate {DETECTOR} --report pruned.safetensors",
        f"evaluate {DETECTOR} -e spec.yaml --json spec.yaml",
        f"evaluate {DETECTOR} --json images/train/0001.png",
        f"evaluate {DETECTOR} --json shards/val-00000-of-00001.tfrecord data.val.shards=shards",
        "evaluate -m export/model.onnx -e spec.yaml --json export/model.onnx",
        f"evaluate {UNET} --json masks/train/0001.png",
        "score --truth val.json --results predictions/pruned/results.json --json link",
        "check -e spec.yaml -o images/val/0041.png",
        "check -e unet.yaml -o masks/val/0041.png",
        f"prune {DETECTOR} --keep 0.9 -o ./pruned.safetensors",
        f"prune {DETECTOR} --keep 0.9 -o train.json",
        "prune -m run --keep 0.9 -o run/last.safetensors",
        f"export {DETECTOR} -o a.onnx --data_type int8 --cal_json_file val.json",
        f"export {DETECTOR} -o a.onnx --engine_file pruned.safetensors",
        f"inference {UNET} -i images -o .",
        f"unet prune {UNET} -o unet.safetensors",
        f"unet prune {UNET} -e unet.yaml -o unet.yaml",
        f"mask_rcnn evaluate {DETECTOR} -r out --log_file link",
        "mask_rcnn dataset_convert -i images -a val.json -o out -r out --log_file val.json",
    ],
)
def test_an_input_is_no_output(maskwright, home, command):
    Path("link").symlink_to("val.json")
    assert "cannot also be an output" in refused(maskwright, home, command)


OWN_FILES = [
    (f"inference {DETECTOR} -i images/val -o out --annotations",
     "out/results.json out/images.json out/annotations.json out/overlays/0042.png"),
    (f"inference {UNET} -i images/val -o out --no_overlays", "out/masks/0042.png"),
    (f"evaluate {DETECTOR} --report", "report.html"),
    ("check -e spec.yaml", "samples.jpg check.html"),
    (f"export {DETECTOR} -o out/a.onnx --gen_ds_config --data_type int8 --cal_images 8",
     "out/labels.txt out/nvinfer_config.txt out/a.cal.bin"),
    ("dataset_convert -i images -a val.json -o out", "out/val-00000-of-00001.tfrecord"),
    ("shapes -o out --train 2 --val 1", "out/val.json out/images/train/0002.png"),
    ("train -e spec.yaml -d out", "out/metrics.jsonl out/report.html"),
    (f"mask_rcnn inference {DETECTOR} -i images/val -o out",
     "out/labels/0042.json out/images_annotated/0042.png out/status.json"),
    (f"unet inference {UNET} -i images/val -o out",
     "out/mask_labels_tlt/0042.png out/vis_overlay_tlt/0042.png out/target_class_id_mapping.json"),
    (f"unet evaluate {UNET} -o out", "out/results_tlt.json"),
    ("unet dataset_convert -f val.json -r out", "out/val/0042.png"),
    ("unet train -e unet.yaml -r out", "out/weights/model.tlt out/monitor.json"),
]  # fmt: skip


@pytest.mark.parametrize(("command", "outputs"), OWN_FILES)
def test_a_command_replaces_its_own_files_and_no_others(maskwright, home, command, outputs):
    for _ in range(2):
        maskwright(*command.split())
    assert not list(home.rglob("*.partial"))
    for file in map(Path, outputs.split()):
        own = file.read_bytes()
        file.unlink()
        if file.suffix in (".png", ".jpg"):
            Image.open("images/val/0041.png").save(file)
        else:
            file.write_text('{"mine": 1}\n')
        mine = file.read_bytes()
        assert f"{file}: is in the way" in maskwright(*command.split(), status=2).stderr
        assert file.read_bytes() == mine
        file.write_bytes(own)


@pytest.mark.parametrize(
    ("command", "file", "old", "new"),
    [
        (OWN_FILES[0][0], "out/annotations.json", '"iscrowd": 0', '"iscrowd": 1'),
        (OWN_FILES[4][0], "out/nvinfer_config.txt", "gpu-id=0", "gpu-id=1"),
        (OWN_FILES[4][0], "out/labels.txt", "circle", "sphere"),
    ],
)
def test_an_output_that_the_user_has_corrected_is_theirs(maskwright, home, command, file, old, new):
    maskwright(*command.split())
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))
    assert "has been changed" in refused(maskwright, home, command)


def test_masks_that_are_not_the_models_data_are_kept_too(maskwright, home):
    shutil.copytree("masks/val", "other/masks")  # Encoded just as release 0.1's predictions were.
    printed = refused(maskwright, home, f"inference {UNET} -i images/val -o other")
    assert "is in the way" in printed


@pytest.mark.parametrize(
    "command",
    [
        "inference -m qat.safetensors -i images/val -o predictions/pruned --annotations",
        f"inference {UNET} -i images/val -o predictions/unet --annotations "
        "'data.image_size=[96,96]'",
        f"export {DETECTOR} -o export/model.onnx --gen_ds_config",
        f"export {DETECTOR} -o export/int8.onnx --data_type int8",
        "dataset_convert -i images -a val.json -o shards",
        "shapes -o . --train 30 --val 4",
        "check -e spec.yaml",
    ],
)
def test_the_outputs_of_release_0_1_are_ours(maskwright, home, command):
    maskwright(*command.replace("'", "").split())


def test_release_0_1s_masks_alone_are_known_by_their_pixels(maskwright, home):
    shutil.rmtree("predictions/unet/overlays")
    maskwright(*f"inference {UNET} -i images/val -o predictions/unet --no_overlays".split())


def test_release_0_1s_labels_are_kept_once_corrected(maskwright, home):
    later = time.time() + 600
    os.utime("predictions/pruned/annotations.json", (later, later))
    command = f"inference {DETECTOR} -i images/val -o predictions/pruned --annotations"
    assert "annotations.json: is in the way" in refused(maskwright, home, command)


def test_a_users_spec_in_a_run_folder_is_never_changed(maskwright, home):
    shutil.copy("spec.yaml", "other.yaml")
    for command in ("train -e spec.yaml -d .", "train -e other.yaml -d ."):
        maskwright(*command.split(), status=2)
    assert Path("spec.yaml").read_text() == Path("other.yaml").read_text()

    maskwright("train", "-e", "spec.yaml", "-d", "out")
    edited = Path("out/spec.yaml").read_text().replace("  steps: 2\n", "  steps: 3 # longer\n")
    Path("out/spec.yaml").write_text(edited)
    assert "3 steps in" in maskwright("train", "-e", "out/spec.yaml", "-d", "out").stderr
    maskwright("train", "-e", "spec.yaml", "-d", "out", "train.steps=4")
    assert Path("out/spec.yaml").read_text() == edited


def test_a_model_of_taos_own_keeps_its_name(maskwright, home):
    Path("out").mkdir()
    Path("out/model.step-2.tlt").write_bytes(b"encrypted")
    printed = maskwright("mask_rcnn", "train", "-e", "spec.yaml", "-d", "out").stderr
    assert "model.step-2.tlt: is not this run's" in printed
    assert Path("out/model.step-2.tlt").read_bytes() == b"encrypted"


def test_one_file_for_two_outputs_is_refused(maskwright, home):
    assert "two outputs" in refused(maskwright, home, f"evaluate {DETECTOR} --json a --results ./a")


def test_outputs_reach_pipes_and_standard_output(maskwright, bin_dir, home):
    score = [
        "score",
        "--truth",
        "val.json",
        "--results",
        "predictions/pruned/results.json",
        "--json",
    ]
    Path("predictions/pruned/results.json").write_text("[]")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    maskwright(*score, "pipe")
    assert json.loads(os.read(reader, 1 << 16))["AP"] == 0
    os.close(reader)

    with open("both", "w") as both:
        subprocess.run([bin_dir / "maskwright", *score, "/dev/stdout"], stdout=both, check=True)
    table, brace, figures = Path("both").read_text().partition("{")
    assert "AP50" in table and json.loads(brace + figures)["AP"] == 0


@pytest.mark.parametrize("command", ["spec spec.yaml", f"evaluate {DETECTOR}", "--help"])
def test_lost_standard_output_is_an_error(bin_dir, home, command):
    with open("/dev/full", "w") as full:
        words = [bin_dir / "maskwright", *command.split()]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_any_legal_name_of_an_image(maskwright, home):
    Path("photos").mkdir()
    names = [
        b"n" * 251 + b".bmp",
        b"n" * 251 + b".png",
        b"caf\xe9.png",
        b"caf\xe8.png",
        b"\x1b.png",
    ]
    for name in names:
        shutil.copy("images/val/0041.png", Path("photos", os.fsdecode(name)))
    Path("photos/day2").symlink_to("../images/val")
    Path("photos/again").symlink_to(".")
    printed = maskwright(*f"inference {DETECTOR} -i photos -o out".split()).stderr
    assert "caf\\xE8.png: the name is not UTF-8" in printed
    listed = {one["file_name"] for one in json.loads(Path("out/images.json").read_text())["images"]}
    assert len(listed) == 9 and {"caf%E9.png", "caf%E8.png", "day2/0041.png"} <= listed
    assert len(list(Path("out/overlays").rglob("*.png"))) == 9
    maskwright(*f"mask_rcnn inference {DETECTOR} -i photos -o tao".split())
    assert len([json.loads(file.read_text()) for file in Path("tao/labels").rglob("*.json")]) == 9
