"""What a run leaves in its folder, and what it refuses before step 1."""

import json
import os
import pty
import subprocess

import pytest
import yaml


def test_run_folder(new_run, maskwright, tmp_path):
    run = new_run("train.steps=6", "train.evaluate_every=3", "train.log_every=2", "train.ema=0.5")
    printed = run.train()
    assert "images/s" in printed
    assert "train.weight_decay" in printed
    assert "\r" not in printed

    training = run.metrics("loss")
    assert [line["step"] for line in training] == [1, 2, 4, 6]
    assert {"learning_rate", "images_per_s", "seconds"} <= training[0].keys()
    evaluations = run.metrics("val_loss")
    assert [line["step"] for line in evaluations] == [3, 6]
    assert not any("loss" in line for line in evaluations)
    assert "<html" in (run.folder / "report.html").read_text()
    assert any((run.folder / "tensorboard").iterdir())
    assert yaml.safe_load((run.folder / "spec.yaml").read_text())["train"]["weight_decay"] == 0.05
    assert len(run.tensors("best")) < len(run.tensors("last"))

    assert "is finished" in run.train()
    assert run.metrics("loss") == training


def test_training_scores_what_evaluate_scores(new_run, trained_model, maskwright, tmp_path):
    run = new_run(f"model.pretrained={trained_model}", "train.steps=3", "train.ema=0.9")
    run.train("evaluate.max_images=12")
    figures = tmp_path / "figures.json"
    maskwright("evaluate", "-m", run.folder / "last.safetensors", "--json", figures)
    scored = json.loads(figures.read_text())
    assert scored["mask_AP"] > 0.4
    for name in ("AP", "mask_AP"):
        assert run.metrics("AP")[-1][name] == pytest.approx(scored[name], abs=1e-6)


def test_evaluating_changes_nothing(new_run):
    often, once = new_run("train.steps=3", "train.evaluate_every=1"), new_run("train.steps=3")
    often.train()
    once.train()
    assert often.bits() == once.bits()


def test_checkpoint_retrains_with_only_data_and_needs_no_val(new_run, shapes, tmp_path):
    first = new_run()
    first.train()
    spec = tmp_path / "plain.yaml"
    source = {"annotations": str(shapes / "train.json"), "images": str(shapes / "images")}
    spec.write_text(yaml.safe_dump({"device": "cpu", "data": {"train": source}}))
    second = new_run(f"model.pretrained={first.folder}/best.safetensors", spec=spec)
    assert "resnet10" in second.train("train.steps=1")
    shapes_of = lambda run: {key: value.shape for key, value in run.tensors("best").items()}  # noqa: E731
    assert shapes_of(second) == shapes_of(first)
    assert (second.folder / "report.html").exists()
    assert not second.metrics("AP")

    (first.folder / "best.safetensors").unlink()
    assert "resuming from step 1" in second.train("train.steps=2")


def test_distillation_adds_its_loss(new_run, trained_model):
    run = new_run(f"train.distill.teacher={trained_model}")
    run.train()
    assert run.metrics("loss")[0]["distill"] > 0


def test_early_stopping(new_run):
    run = new_run("train.steps=50", "train.evaluate_every=1", "train.metric=val_loss")
    patience = ("train.early_stop.patience=2", "train.early_stop.min_gain=1")
    assert "stopped early" in run.train(*patience)
    assert 3 <= run.metrics("val_loss")[-1]["step"] < 10
    assert "is finished" in run.train(*patience)


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("train.metric=mean_iou", "mask_AP"),
        ("data.val.annotations=absent.json", "absent.json"),
        ("train.distill.teacher=absent.safetensors", "absent.safetensors"),
        ("model.backbone=resnet11", "resnet11"),
    ],
)
def test_faults_stop_before_step_1(new_run, argument, named):
    run = new_run(argument)
    assert named in run.train(status=2)
    assert not run.metrics()


def test_a_terminal_gets_a_bar(new_run):
    run = new_run()
    ours, theirs = pty.openpty()
    subprocess.run([str(part) for part in run.command], stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "\r[################] step 2/2" in shown


def test_overruling_what_pretrained_weights_expect_is_named(maskwright, tiny_spec, tmp_path):
    maskwright("train", "-e", tiny_spec, "-d", tmp_path / "first", "model.roi_align.aligned=false")
    flags = ["-e", tiny_spec, f"model.pretrained={tmp_path / 'first/last.safetensors'}"]
    kept = maskwright("train", "-d", tmp_path / "kept", *flags)
    changed = maskwright("train", "-d", tmp_path / "other", *flags, "model.roi_align.aligned=true")
    assert "weights learned with" not in kept.stderr
    assert "aligned is true, but the pretrained weights learned with false" in changed.stderr


def test_fp8_is_refused_where_it_is_missing(maskwright, tiny_spec, tmp_path):
    done = maskwright(
        "train", "-e", tiny_spec, "-d", tmp_path, "precision=fp8", "device=cpu", status=2
    )
    assert "fp8 needs a Hopper GPU" in done.stderr
