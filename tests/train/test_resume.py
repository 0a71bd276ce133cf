"""Runs that are killed, stopped, changed or short of disk lose nothing."""

import json
import random
import resource
import shutil
import signal
import time

import pytest

# Everything that has state or draws random numbers.
FULL = (
    "train.ema=0.9",
    "train.warmup_steps=5",
    "data.augment.scale=[0.7,1.3]",
    "data.augment.color_jitter=0.2",
    "data.augment.copy_paste=0.3",
)
ENDLESS = "train.steps=1000000"


def test_killed_twenty_times_ends_with_the_same_bits(new_run):
    arguments = (*FULL, "train.steps=60", "train.checkpoint_every=3", "train.evaluate_every=20")
    alone, killed = new_run(*arguments, "train.log_every=1"), new_run(*arguments)
    alone.train()

    draw = random.Random(8)
    for step in sorted(draw.sample(range(1, 45), 20)):
        process = killed.start()
        killed.wait_for_step(process, step)
        time.sleep(draw.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert "resuming from step" in killed.train("train.log_every=1")

    assert killed.bits("last") == alone.bits("last")
    assert killed.bits("best") == alone.bits("best")
    for key in ("loss", "val_loss"):
        curves = [
            [(line["step"], line[key]) for line in run.metrics(key)] for run in (alone, killed)
        ]
        assert curves[0] == curves[1]
    assert not list(killed.folder.glob(".*.safetensors.*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_folder_is_locked_until_then(new_run, number):
    run = new_run()
    process = run.start(ENDLESS)
    run.wait_for_step(process, 2)
    assert "another process is training" in run.train(status=2)
    process.send_signal(number)
    printed = process.communicate()[1]
    step = run.metrics()[-1]["step"]
    assert process.returncode == 1
    assert f"saved at step {step};" in printed
    assert f"resuming from step {step}:" in run.train(f"train.steps={step + 1}")


def test_a_changed_spec_or_data_set_is_refused(new_run, shapes, tmp_path):
    run = new_run()
    run.train()
    before = run.bits()
    assert "model.mask_resolution: 16 -> 28" in run.train("model.mask_resolution=28", status=2)

    data = json.loads((shapes / "train.json").read_text())
    moved = tmp_path / "moved.json"
    moved.write_text(json.dumps({**data, "annotations": data["annotations"][1:]}))
    assert "not those" in run.train(f"data.train.annotations={moved}", status=2)
    assert run.bits() == before

    moved.write_text(json.dumps(data))
    assert "resuming from step 2" in run.train(f"data.train.annotations={moved}", "train.steps=3")


def test_a_full_disk_keeps_the_last_good_checkpoint(new_run):
    run = new_run("train.checkpoint_every=1")
    run.train()
    before = run.bits()

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    printed = run.train("train.steps=4", "train.log_every=1", preexec_fn=fill_disk, status=1)
    assert "step 4 could not be saved" in printed
    assert run.bits() == before
    assert not list(run.folder.glob(".*.partial"))
    assert "resuming from step 2" in run.train("train.steps=4")


def test_steps_that_are_not_finite_stop_the_run(new_run):
    run = new_run("train.steps=20", "train.max_bad_steps=3", "train.checkpoint_every=1")
    printed = run.train(
        "model.rpn.box_loss_weight=3e38", "model.mask_head.loss_weight=3e38", status=1
    )
    assert "3 steps in a row were not finite" in printed
    assert "on these images: " in printed
    assert all(abs(tensor).max() < 1e6 for tensor in run.tensors().values())


def test_an_image_that_turns_unreadable_is_skipped(new_run, shapes, tmp_path):
    data = json.loads((shapes / "train.json").read_text())
    images = shutil.copytree(shapes / "images", tmp_path / "images")
    run = new_run(f"data.train.images={images}")
    process = run.start(ENDLESS)
    run.wait_for_step(process, 1)
    lost = [image["file_name"] for image in data["images"][::2]]
    for name in lost:
        (images / name).write_bytes(b"")
    while not run.metrics("unreadable_images"):
        run.wait_for_step(process, run.metrics()[-1]["step"] + 1)
    process.terminate()
    printed = process.communicate()[1]
    assert any(name in printed for name in lost)
    assert "could not be read during the run" in printed


def test_a_val_image_that_turns_unreadable_loses_no_step(new_run, shapes, tmp_path):
    data = json.loads((shapes / "val.json").read_text())
    images = shutil.copytree(shapes / "images", tmp_path / "images")
    run = new_run(f"data.val.images={images}")
    process = run.start(ENDLESS, "train.evaluate_every=2")
    run.wait_for_step(process, 1)
    (images / data["images"][0]["file_name"]).write_bytes(b"")
    run.wait_for_step(process, run.metrics()[-1]["step"] + 4)
    process.terminate()
    printed = process.communicate()[1]
    assert "is not scored: " in printed
    assert f"saved at step {run.metrics()[-1]['step']};" in printed
    assert (run.folder / "best.safetensors").exists()
