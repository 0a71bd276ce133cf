"""Runs each program in examples/ as its first line says."""

import json
import re

import onnx


def test_predict_finds_what_inference_finds(
    run, bin_dir, maskwright, trained_model, shapes, tmp_path
):
    name = json.loads((shapes / "val.json").read_text())["images"][0]["file_name"]
    image = shapes / "images" / name
    printed = run(bin_dir / "example-predict", trained_model, image, tmp_path / "out.png").stdout
    maskwright("inference", "-m", trained_model, "-i", image, "-o", tmp_path / "inference")
    results = json.loads((tmp_path / "inference/results.json").read_text())
    best = float(printed.splitlines()[0].split()[-1])
    assert best > 0.5
    assert abs(best - max(result["score"] for result in results)) < 0.01
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_callback_stops_the_run(run, bin_dir, tiny_spec, tmp_path):
    printed = run(bin_dir / "example-callback", tiny_spec, tmp_path, 1000, "train.steps=50").stdout
    assert printed.splitlines()[-1] == "stopped at step 1"
    assert (tmp_path / "last.safetensors").exists()


def test_own_backbone_trains_prunes_and_exports(run, bin_dir, tiny_spec, tmp_path):
    done = run(bin_dir / "example-backbone", tiny_spec, tmp_path, "evaluate.max_images=2")
    before, after = map(int, re.search(r"parameters (\d+) (\d+)", done.stdout).groups())
    assert after < before
    sizes = [
        (tmp_path / name / "best.safetensors").stat().st_size for name in ("full", "retrained")
    ]
    assert sizes[1] < sizes[0]
    onnx.checker.check_model(tmp_path / "slimnet.onnx")


def test_own_loop_learns_and_saves(run, bin_dir, maskwright, tiny_spec, tmp_path):
    model = tmp_path / "model.safetensors"
    printed = run(bin_dir / "example-loop", tiny_spec, model, "train.steps=12").stdout
    steps = [line.split() for line in printed.splitlines()]
    losses, drifts = ([float(step[column]) for step in steps] for column in (3, 5))
    assert min(losses[-4:]) < losses[0]
    assert drifts[0] == 0 < drifts[-1]
    maskwright("evaluate", "-m", model, "evaluate.max_images=2")


def test_roi_ops(run, bin_dir):
    assert run(bin_dir / "example-roi_ops").stdout.splitlines() == [
        "box 0 kept, pooled from level 2",
        "box 1 suppressed, pooled from level 2",
        "box 2 kept, pooled from level 5",
        f"gradient on level 5: {8 * 7 * 7}",
    ]
