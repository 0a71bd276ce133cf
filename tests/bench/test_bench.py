"""The benchmarks run from the repository and a data folder alone."""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
import yaml

from bench import floor, peers, scoring


@pytest.fixture(scope="module")
def data(maskwright, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench") / "my data: #1"
    maskwright("shapes", "-o", folder, "--train", 4, "--val", 2, "--height", 64, "--width", 64)
    return folder


@pytest.fixture
def spec_of(run, root, bin_dir):
    def read(name, folder):
        command = [bin_dir / "maskwright", "spec", root / "bench" / name]
        return yaml.safe_load(run(root / "bench/with-data", folder, *command).stdout)

    return read


@pytest.fixture
def on_the_cpu(monkeypatch):
    """Stands in for the GPU, which leaves all but the timing to test."""
    answers = {
        "is_available": True,
        "synchronize": None,
        "reset_peak_memory_stats": None,
        "memory_allocated": 2**30,
        "max_memory_allocated": 3 * 2**30,
        "get_device_name": "none",
    }
    cuda = MagicMock(**{f"{name}.return_value": answer for name, answer in answers.items()})

    class Torch:
        def __getattr__(self, name):
            return cuda if name == "cuda" else getattr(torch, name)

    for module in (peers, floor):
        monkeypatch.setattr(module, "DEVICE", "cpu")
        monkeypatch.setattr(module, "torch", Torch())
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(peers, "logging", MagicMock())


def test_nothing_looks_outside_the_repository(root):
    files = [file for file in (root / "bench").iterdir() if file.is_file()]
    assert [f.name for f in files if "shared/" in f.read_text() or "/shared" in f.read_text()] == []


@pytest.mark.parametrize("name", ["speed.yaml", "learning.yaml", "pennfudan.yaml"])
def test_a_coco_folder_gives_a_spec_its_data(spec_of, data, name):
    found = spec_of(name, data)["data"]
    for split in ("train", "val"):
        assert found[split]["annotations"] == str(data / f"{split}.json")
        assert found[split]["images"] == str(data / "images")


def test_a_folder_of_masks_gives_a_spec_its_data(spec_of, tmp_path):
    places = [(split, kind) for split in ("train", "val") for kind in ("images", "masks")]
    for split, kind in places:
        (tmp_path / kind / split).mkdir(parents=True)
    found = spec_of("unet.yaml", tmp_path)["data"]
    assert all(found[split][kind] == str(tmp_path / kind / split) for split, kind in places)


def test_with_data_names_what_is_missing_and_passes_on_the_status(run, root, data, tmp_path):
    script = root / "bench/with-data"
    assert "has no train.json" in run(script, tmp_path, "true", status=2).stderr
    assert "FOLDER COMMAND" in run(script, data, status=2).stderr
    run(script, data, "false", status=1)


def test_learning_is_the_speed_model_with_the_default_recipe(spec_of, data):
    learning, speed = spec_of("learning.yaml", data), spec_of("speed.yaml", data)
    assert learning["model"].pop("pretrained") == "timm/resnet50.a1_in1k"
    for key in learning["model"].keys() - {"detection"}:
        assert learning["model"][key] == speed["model"][key]
    assert learning["data"]["image_size"] == [832, 1344]
    train, augment = learning["train"], learning["data"]["augment"]
    assert (train["steps"], train["batch_size"]) == (800, 8)
    assert {train[key] for key in ("optimizer", "learning_rate", "ema")} == {"auto"}
    assert {augment[key] for key in ("scale", "color_jitter", "copy_paste")} == {"auto"}


def test_a_scoring_job_follows_its_shapes(data, tmp_path, monkeypatch):
    generate = MagicMock()
    monkeypatch.setattr(scoring.subprocess, "run", generate)
    shapes = Path(shutil.copy(data / "train.json", tmp_path))
    for _ in range(2):
        scoring.make_job([shapes], tmp_path)
    assert generate.call_count == 1
    shutil.copy(data / "val.json", shapes)
    scoring.make_job([shapes], tmp_path)
    assert generate.call_count == 2


@pytest.mark.parametrize("peer", ["torchvision", "detectron2"])
def test_a_peer_trains_and_scores(on_the_cpu, data, monkeypatch, capsys, peer):
    if peer == "detectron2":
        try:
            peers.find_detectron2()
        except SystemExit:
            pytest.skip("needs detectron2: run scripts/setup-detectron2")
    flags = "--depth 18 --size 64 64 --batch 1 --steps 2 --lr 1e-4 --score-threshold 0.001"
    monkeypatch.setattr(sys, "argv", ["peers.py", peer, str(data), *flags.split()])
    peers.main()
    figures = json.loads(capsys.readouterr().out)
    assert (figures["peer"], figures["steps"], figures["train_peak_gib"]) == (peer, 2, 2)
    assert 0 < figures["last_loss"] < 100 and figures["detections_per_image"] > 0
    assert 0 <= figures["AP"] <= 100 and 0 <= figures["mask_AP"] <= 100


def test_the_floor_counts_the_arithmetic(on_the_cpu, monkeypatch):
    monkeypatch.setattr(floor, "DEVICE", "meta")
    monkeypatch.setattr(floor, "graph_ms", lambda work: (work(), 10)[1])
    model = floor.DenseLayers().to("meta", torch.bfloat16)
    figures = floor.measure(model, floor.noise(2, 3, 832, 1344), "train", 1e15)
    assert figures["train_dense_images_per_s"] == 200
    assert figures["train_tflop_per_image"] == 1.61


@pytest.mark.parametrize("network", ["fast", "dinov2"])
def test_a_network_of_our_shape_trains(run, root, data, network):
    flags = ["--size", "64", "64", "--batch", "1", "--steps", "2", "--device", "cpu"]
    done = run(sys.executable, root / "bench/same_network.py", network, data, *flags)
    assert json.loads(done.stdout)["train_images_per_s"] > 0
