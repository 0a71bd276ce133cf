#!/usr/bin/env python3
"""Writes what a release stores, with that release's own program, for later ones to open.

usage: write_fixtures.py PROGRAM WORK_FOLDER tests/release/vVERSION

Checkpoints name their data by its absolute path, so take a neutral WORK_FOLDER such as /fixture.
"""

import lzma
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import save_file

LIVE_CHANNELS = 16
TINY = Path(__file__).resolve().parent.parent / "support/tiny.yaml"
UNET = """\
task: unet
device: cpu
data:
  train: {images: images/train, masks: masks/train}
  val: {images: images/val, masks: masks/val}
  image_size: [64, 64]
model: {backbone: resnet10, pretrained: none, freeze_bn: false, freeze_blocks: []}
train: {steps: 2, batch_size: 4, optimizer: adamw, learning_rate: 0.003, ema: 0, evaluate_every: 0}
"""
UNFROZEN = ("model.freeze_bn=false", "model.freeze_blocks=[]")
HALF_RUN = ("train.steps=12", "train.log_every=1", "train.ema=0.9", "train.checkpoint_every=3")


def call(*words):
    subprocess.run([program, *map(str, words)], check=True)


def hollow(source, target):
    """Zeroes most channels. They stay zero in training, so a whole ResNet compresses to little."""
    with safe_open(source, "numpy") as file:
        metadata = file.metadata()
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    for name, tensor in tensors.items():
        if name.startswith(("backbone.", "decoder.", "fpn.")) and "running" not in name:
            tensor[LIVE_CHANNELS:] = 0
        if tensor.ndim > 1 and name.startswith(("backbone.", "decoder.", "fpn.", "box_head.fc0")):
            tensor[:, LIVE_CHANNELS:] = 0
    save_file(tensors, target, metadata)


def train(name, spec, start, *settings):
    call("train", "-e", spec, "-d", f"runs/{name}", f"model.pretrained={start}", *settings)
    shutil.copy(f"runs/{name}/best.safetensors", f"{name}.safetensors")


def write_models():
    learn = ("train.steps=900", "train.batch_size=4", "train.learning_rate=0.003", *UNFROZEN)
    for name, spec in (("mask_rcnn", "spec.yaml"), ("unet", "unet.yaml")):
        train(f"{name}-start", spec, "none", "train.steps=1")
        hollow(f"{name}-start.safetensors", "hollow.safetensors")
        train(name, spec, "hollow.safetensors", *learn)
    cut = ("--pth", 1e-6, "--nf", 8, "--pg", 8)
    call("prune", "-m", "mask_rcnn.safetensors", "-o", "pruned.safetensors", *cut)
    gentle = ("train.steps=60", "train.learning_rate=0.0002", *UNFROZEN)
    train("qat", "spec.yaml", "pruned.safetensors", "model.enable_qat=true", *gentle)


def write_half_a_run():
    words = ["train", "-e", "spec.yaml", "model.pretrained=pruned.safetensors", *HALF_RUN]
    words += ["train.keep_checkpoints=0", "train.evaluate_every=4"]
    call(*words, "-d", "runs/whole")
    shutil.copy("runs/whole/metrics.jsonl", "whole-run.jsonl")
    process = subprocess.Popen([program, *words, "-d", "run"])
    log = Path("run/metrics.jsonl")
    while not log.exists() or '{"step":6,' not in log.read_text():
        time.sleep(0.001)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 1


def write_outputs():
    call("dataset_convert", "-i", "images", "-a", "val.json", "-o", "shards")
    call("export", "-m", "pruned.safetensors", "-o", "export/model.onnx", "--gen_ds_config")
    call("export", "-m", "qat.safetensors", "-o", "export/int8.onnx", "--data_type", "int8")
    os.remove("export/int8.onnx")
    models = {name: f"{name}.safetensors" for name in ("mask_rcnn", "pruned", "qat", "unet")}
    for name, model in {**models, "onnx": "export/model.onnx"}.items():
        call("evaluate", "-m", model, "--json", f"predictions/{name}/figures.json")
        call("inference", "-m", model, "-i", "images/val", "-o", f"predictions/{name}",
             *(["--annotations"] if name in ("pruned", "unet") else ["--no_overlays"]))  # fmt: skip
    call("check", "-e", "spec.yaml")


def collect(target):
    for name in ("mask_rcnn", "unet"):
        packed = lzma.compress(Path(f"{name}.safetensors").read_bytes())
        (target / f"{name}.safetensors.xz").write_bytes(packed)
    for name in ("images", "masks", "run", "shards", "export", "predictions"):
        shutil.copytree(name, target / name, dirs_exist_ok=True)
    for name in ("train.json", "val.json", "spec.yaml", "unet.yaml", "whole-run.jsonl",
                 "pruned.safetensors", "qat.safetensors", "samples.jpg"):  # fmt: skip
        shutil.copy(name, target)


program, work, fixtures = (Path(word).resolve() for word in sys.argv[1:])
work.mkdir()
os.chdir(work)
os.environ["OMP_NUM_THREADS"] = "1"
call("shapes", "-o", ".", "--train", 40, "--val", 4, "--height", 64, "--width", 64)
narrow = TINY.read_text().replace("channels: 32", "channels: 16").replace("s: 64}", "s: 32}")
Path("spec.yaml").write_text(narrow)
Path("unet.yaml").write_text(UNET)
write_models()
write_half_a_run()
write_outputs()
collect(fixtures)
