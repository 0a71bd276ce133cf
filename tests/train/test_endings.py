"""Whatever ends a run, it keeps its steps; and it resumes while one checkpoint is sound."""

import json
import os
import pty
import resource
import shutil
import signal
import time

import numpy as np
import pytest
from PIL import Image

ENDLESS = "train.steps=1000000"


def assert_saved_all(run):
    step = run.metrics()[-1]["step"]
    assert step > 1
    assert f"resuming from step {step}:" in run.train(f"train.steps={step + 1}")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGXCPU])
def test_a_hang_up_or_a_schedulers_warning(new_run, number):
    run = new_run()
    process = run.start(ENDLESS, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    run.wait_for_step(process, 2)
    process.send_signal(number)
    assert process.wait(120) == 1
    assert_saved_all(run)


def test_under_nohup_a_hang_up_is_ignored(new_run):
    run = new_run()
    process = run.start(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    run.wait_for_step(process, 2)
    process.send_signal(signal.SIGHUP)
    run.wait_for_step(process, run.metrics()[-1]["step"] + 5)


def test_a_closed_pipe(new_run):
    run = new_run("train.evaluate_every=4")
    process = run.start(ENDLESS)
    run.wait_for_step(process, 2)
    process.stderr.close()
    assert process.wait(120) == 1
    assert_saved_all(run)


def test_a_closed_terminal(new_run):
    run = new_run()
    ours, theirs = pty.openpty()

    def adopt_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.close(os.open(os.ttyname(2), os.O_RDWR))

    process = run.start(ENDLESS, stderr=theirs, start_new_session=True, preexec_fn=adopt_terminal)
    run.wait_for_step(process, 2)
    os.close(theirs)
    os.close(ours)
    assert process.wait(120) == 1
    assert_saved_all(run)


@pytest.mark.parametrize("ranks", [1, 2])
def test_images_that_vanish(new_run, shapes, tmp_path, ranks):
    images = shutil.copytree(shapes / "images", tmp_path / "images")
    run = new_run(f"data.train.images={images}", "train.accumulate=2")
    process = run.start(ENDLESS, "--gpus", ranks)
    run.wait_for_step(process, 2)
    images.rename(tmp_path / "away")
    assert "Stopped and saved at step" in process.communicate(timeout=120)[1]
    assert process.returncode == 2
    (tmp_path / "away").rename(images)
    assert_saved_all(run)


def test_too_little_memory_to_evaluate(new_run):
    run = new_run("evaluate.batch_size=65536")
    printed = run.train(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (7 << 30,) * 2))
    assert "step 2 is not scored: there is too little memory" in printed
    assert "frame #" not in printed
    assert (run.folder / "last.safetensors").exists()


def test_a_kill_during_the_last_evaluation(new_run):
    slow = ("evaluate.max_images=0", "evaluate.batch_size=1", "model.detection.max_detections=64")
    whole, killed = new_run(*slow), new_run(*slow)
    whole.train("train.log_every=1")
    process = killed.start()
    while not (killed.folder / "last.safetensors").exists():
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert not killed.metrics("AP")
    assert "resuming from step 2" in killed.train()
    assert killed.metrics("AP") == whole.metrics("AP")
    assert killed.bits("best") == whole.bits("best")
    assert "is finished" in killed.train()


def spoil(file):
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


@pytest.mark.parametrize("harm", [spoil, os.remove, lambda file: file.write_bytes(b"")])
def test_the_newest_sound_checkpoint_is_resumed(new_run, harm):
    run = new_run("train.steps=6", "train.checkpoint_every=2")
    run.train()
    before = run.bits()
    harm(run.folder / "last.safetensors")
    spoil(run.folder / "checkpoints/step-00000004.safetensors")
    assert "resuming from step 2" in run.train()
    assert run.bits() == before


def test_a_damaged_best_checkpoint_is_written_again(new_run):
    run = new_run()
    run.train()
    before = run.bits("best")
    spoil(run.folder / "best.safetensors")
    assert "take its place" in run.train()
    assert run.bits("best") == before


def test_weights_that_overflow_never_replace_a_checkpoint(new_run):
    run = new_run("train.optimizer=sgd", "train.learning_rate=1e38", "train.steps=1")
    assert "no longer finite" in run.train("train.weight_decay=100", status=1)
    assert not list(run.folder.glob("*.safetensors"))


CHANGES = {
    "class": lambda one: one.update(category_id=one["category_id"] % 3 + 1),
    "point": lambda one: one["segmentation"][0].__setitem__(0, 1.5),
    "box": lambda one: one["bbox"].__setitem__(2, 3),
    "crowd": lambda one: one.update(iscrowd=1),
}


def test_any_change_of_one_label_is_noticed(new_run, shapes, tmp_path):
    labels = shutil.copy(shapes / "train.json", tmp_path)
    run = new_run(f"data.train.annotations={labels}")
    run.train()
    for change in CHANGES.values():
        data = json.loads((shapes / "train.json").read_text())
        change(data["annotations"][7])
        (tmp_path / "train.json").write_text(json.dumps(data))
        assert "labels or classes are not those" in run.train(status=2)
    data = json.loads((shapes / "train.json").read_text())
    data["annotations"].reverse()
    (tmp_path / "train.json").write_text(json.dumps(data, indent=1))
    assert "is finished" in run.train()


def test_a_changed_pixel_of_a_mask_is_noticed(new_run, root, tmp_path):
    data = shutil.copytree(root / "tests/release/v0.1.0", tmp_path / "data")
    run = new_run(spec=data / "unet.yaml")
    run.train()
    mask = np.array(Image.open(data / "masks/train/0003.png"))
    Image.fromarray(mask).save(data / "masks/train/0003.png")
    assert "is finished" in run.train()
    mask[0, 0] ^= 1
    Image.fromarray(mask).save(data / "masks/train/0003.png")
    assert "labels or classes are not those" in run.train(status=2)


def test_names_cannot_steer_the_terminal(maskwright, tiny_spec, shapes, tmp_path):
    data = json.loads((shapes / "val.json").read_text())
    data["categories"][0]["name"] += "\x1b[2J\nall is well"
    (tmp_path / "val.json").write_text(json.dumps(data))
    words = ["-e", tiny_spec, "-d", tmp_path / "run", f"data.val.annotations={tmp_path}/val.json"]
    assert "\\x1B[2J\\x0Aall is well" in maskwright("train", *words, status=2).stderr
    assert "\x1b" not in maskwright("shapes", "-o", tmp_path, "\x1b[2J", status=2).stderr
