"""The Python package, held to what the commands give."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask


@pytest.fixture(scope="module")
def model(mw, trained_model):
    return mw.load(trained_model, device="cpu")


@pytest.fixture(scope="module")
def photos(shapes):
    return sorted(shapes.glob("images/val/*"))[:4]


def test_predict_gives_what_the_command_writes(mw, model, trained_model, photos, tmp_path):
    out = mw.inference(trained_model, photos, tmp_path / "out", overrides={"device": "cpu"})
    results = json.loads((out / "results.json").read_text())
    seen = 0
    for photo in photos:
        wanted = [one for one in results if one["file_name"] == photo.name and one["score"] >= 0.5]
        found = model.predict(photo, threshold=0.5)
        assert found.scores == pytest.approx([one["score"] for one in wanted], abs=1e-3)
        assert list(found.labels + 1) == [one["category_id"] for one in wanted]
        for box, mask, parts, one in zip(
            found.boxes, found.masks, found.polygons, wanted, strict=True
        ):
            x, y, width, height = one["bbox"]
            assert box == pytest.approx([x, y, x + width, y + height], abs=0.05)
            assert (mask != coco_mask.decode(one["segmentation"])).sum() <= 2
            drawn = coco_mask.frPyObjects([part.ravel().tolist() for part in parts], *found.size)
            assert coco_mask.iou([coco_mask.merge(drawn)], [one["segmentation"]], [0]) > 0.85
            seen += 1
    assert seen >= 4


def test_an_array_gives_what_its_file_gives(model, photos):
    wanted = model.predict(photos[0])
    image = Image.open(photos[0]).convert("RGB")
    pixels = np.asarray(image)
    assert len(wanted) > 0
    for same in (image, image.convert("RGBA"), np.asfortranarray(pixels), pixels.astype(np.int64)):
        assert np.array_equal(model.predict(same).masks, wanted.masks)
    for deeper in (pixels / 255, (pixels * np.uint16(257)).astype(">u2")):
        assert model.predict(deeper).boxes == pytest.approx(wanted.boxes, abs=0.5)


def test_nothing_found_keeps_its_shapes(model, photos):
    found = model.predict(photos[0], threshold=1)
    assert (found.boxes.shape, found.masks.shape, found.polygons) == ((0, 4), (0, *found.size), [])
    assert np.array_equal(found.plot(), Image.open(photos[0]).convert("RGB"))


def test_a_plot_is_saved_but_over_no_file(model, photos, tmp_path):
    picture = model.predict(photos[0]).plot()
    picture.save(tmp_path / "plot.png")
    assert np.array_equal(Image.open(tmp_path / "plot.png"), picture)
    assert not np.array_equal(Image.open(photos[0]).convert("RGB"), picture)
    with pytest.raises(FileExistsError):
        picture.save(tmp_path / "plot.png")


def test_threads_share_a_model(model, photos):
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, photos * 3))
    for found, photo in zip(together, photos * 3, strict=True):
        assert np.array_equal(found.boxes, model.predict(photo).boxes)


def test_python_runs_while_a_call_waits(model, photos, tmp_path):
    """The call reads a pipe that only this thread can fill."""
    os.mkfifo(tmp_path / "pipe.png")
    found = []
    reader = threading.Thread(target=lambda: found.append(model.predict(tmp_path / "pipe.png")))
    reader.start()
    (tmp_path / "pipe.png").write_bytes(photos[0].read_bytes())
    reader.join()
    assert len(found[0]) > 0


def test_faults_are_exceptions_with_the_cause(mw, model, tiny_spec, tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    for call, cause in [
        (lambda: mw.load(tmp_path), "neither best.safetensors"),
        (lambda: model.predict(tmp_path / "page.jpg"), "holds HTML"),
        (lambda: model.predict(np.zeros((0, 5, 3), np.uint8)), "the array"),
        (lambda: model.predict(np.zeros((2, 9, 9, 3))), "one image"),
        (lambda: model.predict(np.zeros((3, 64, 64), np.uint8)), "64 channels"),
        (lambda: model.predict(np.zeros((9, 9)), threshold=50), "from 0 to 1"),
        (lambda: mw.check(tmp_path / "absent"), "absent"),
        (
            lambda: mw.train(spec=tiny_spec, run_dir=tmp_path / "r", overrides={"train.step": 1}),
            "train.steps",
        ),
        (lambda: mw.export("run", "a.onnx", colour="red"), "--colour"),
    ]:
        with pytest.raises(mw.InputError, match=cause):
            call()


def test_a_callback_stops_a_run_and_the_same_call_resumes(mw, tiny_spec, tmp_path, capsys):
    heard = []

    def train(callback):
        overrides = {"train": {"steps": np.int64(30), "log_every": 5}, "seed": 3}
        return mw.train(
            spec=tiny_spec, run_dir=tmp_path / "a b", overrides=overrides, callback=callback
        )

    stopped = train(lambda progress: progress.step < 10)
    assert not stopped.finished and 10 <= stopped.step < 30
    with pytest.raises(ZeroDivisionError):
        train(lambda progress: 1 / 0)
    result = train(heard.append)
    assert result.finished and result.step == 30 and result.last.exists()
    losses = [progress for progress in heard if progress.kind == "training"]
    assert losses[0].step > stopped.step and losses[-1].values["loss"] > 0
    assert "30/30" in capsys.readouterr().err


def test_ctrl_c_saves_and_raises(site, tiny_spec, tmp_path):
    program = """if True:
        import sys, maskwright
        maskwright.train(spec=sys.argv[1], overrides={"train.steps": 9999, "train.log_every": 1},
                         callback=lambda progress: print(progress.step, flush=True))"""
    with subprocess.Popen(
        [sys.executable, "-c", program, tiny_spec],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as python:
        assert python.stdout.readline()
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.communicate(timeout=120)[1]
    assert (tmp_path / "run/last.safetensors").exists()


def test_the_verbs_agree(mw, model, trained_model, shapes, photos, tmp_path):
    labels = shutil.copy(shapes / "val.json", tmp_path / "no: #1.json")
    data = {"data.val": {"annotations": labels, "images": shapes / "images"}}
    figures = mw.evaluate(trained_model, overrides=data, results=tmp_path / "results.json")
    assert figures["mask_AP"] > 0.2
    assert mw.score(labels, tmp_path / "results.json")["mask_AP"] == figures["mask_AP"]
    exported = mw.load(mw.export(trained_model, tmp_path / "model.onnx", overrides=data))
    assert exported.predict(photos[0]).boxes == pytest.approx(
        model.predict(photos[0]).boxes, abs=0.1
    )
    pruned = mw.prune(trained_model, tmp_path / "small.safetensors", keep=0.5)
    assert pruned.stat().st_size < trained_model.stat().st_size
    assert mw.load(pruned).classes == model.classes == ["circle", "square", "triangle"]


def test_a_unet_gives_a_label_map_and_its_regions(mw, shapes, photos, tmp_path):
    overrides = {"task": "unet", "data.image_size": [64, 64]}
    overrides |= {"model": {"backbone": "resnet10", "pretrained": "none"}, "train.steps": 2}
    mw.train(shapes, tmp_path, overrides=overrides)
    found = mw.load(tmp_path).predict(photos[0])
    assert found.label_map.any()
    assert np.array_equal(np.tensordot(found.labels, found.masks, 1), found.label_map)
