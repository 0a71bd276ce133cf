"""Deep, many-channel and stacked images, from a spec of little but data to an exported model."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import tifffile
import yaml
from PIL import Image
from safetensors.numpy import load_file

UNET = {
    "task": "unet",
    "data": {
        "train": {"images": "images", "masks": "masks"},
        "val": {"images": "images", "masks": "masks"},
        "augment": {"color_jitter": 0, "scale": [1, 1]},
        "image_size": [32, 32],
    },
    "model": {"backbone": "resnet10", "pretrained": "none"},
    "train": {"steps": 40, "batch_size": 4, "learning_rate": 0.002},
}


def chosen(run_dir):
    spec = yaml.safe_load((run_dir / "spec.yaml").read_text())
    return spec["model"]["input_channels"], spec["data"]["pixel_range"]


@pytest.fixture(scope="module")
def stack(maskwright, tmp_path_factory):
    """A UNet that trained on one stack of five channels. Only the last shows the object, by 60
    levels in 65,536."""
    folder = tmp_path_factory.mktemp("stack")
    random = np.random.default_rng(0)
    masks = np.zeros((12, 32, 32), np.uint32)
    for mask in masks:
        y, x = random.integers(0, 16, 2)
        mask[y : y + 16, x : x + 16] = 1
    samples = random.integers(30_070, 30_080, (12, 5, 32, 32), np.uint16)
    samples[:, 4] += 60 * masks.astype(np.uint16)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    tifffile.imwrite(folder / "images/a.tif", samples, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(folder / "masks/a.tif", masks)
    (folder / "spec.yaml").write_text(yaml.safe_dump(UNET))
    maskwright("train", "-e", "spec.yaml", "-d", "run", cwd=folder)
    return folder, samples, masks


def predicted(folder):
    return np.stack([Image.open(folder / f"masks/a-{page:02}.png") for page in range(1, 13)])


def test_learns_what_8_bits_and_three_channels_would_lose(maskwright, stack):
    folder, _, masks = stack
    assert chosen(folder / "run") == (5, [[30_070, 30_079]] * 4 + [[30_070, 30_139]])
    maskwright("inference", "-m", "run", "-i", "images", "-o", "out", cwd=folder)
    assert (predicted(folder / "out") == masks).mean() > 0.95
    assert np.array(Image.open(folder / "out/overlays/a-01.png")).std() > 40
    assert "12 usable images" in maskwright("check", "-e", "spec.yaml", cwd=folder).stdout


def test_the_export_says_how_to_feed_it(maskwright, stack):
    folder, samples, masks = stack
    done = maskwright("export", "-m", "run", "-o", "a.onnx", cwd=folder)
    assert "largest difference" in done.stderr
    notes = {note.key: note.value for note in onnx.load(folder / "a.onnx").metadata_props}
    steps = json.loads(notes["maskwright.preprocessing"])
    low, high = np.array(steps["ranges"]).T[..., None, None]
    pixels = np.clip(255 * (samples[:1] - low) / (high - low), *steps["pixel_limits"])
    fed = steps["scale"] * (pixels - np.array(steps["offsets"])[:, None, None])
    session = onnxruntime.InferenceSession(folder / "a.onnx")
    labels = session.run(["argmax_1"], {steps["input"]: fed.astype(np.float32)})[0]
    assert (labels[0, ..., 0] == masks[0]).mean() > 0.95

    maskwright("export", "-m", "run", "-o", "int8.onnx", "--data_type", "int8", cwd=folder)
    maskwright("inference", "-m", "int8.onnx", "-i", "images", "-o", "int8", cwd=folder)
    assert (predicted(folder / "int8") == masks).mean() > 0.95
    refused = maskwright(
        "export", "-m", "run", "-o", "b.onnx", "--gen_ds_config", cwd=folder, status=2
    )
    assert "5 channels" in refused.stderr


def test_a_run_resumes_with_its_choices(maskwright, stack):
    folder, _, _ = stack
    shutil.copytree(folder / "run", folder / "longer")
    maskwright("train", "-e", "spec.yaml", "-d", "longer", "train.steps=41", cwd=folder)
    assert chosen(folder / "longer") == chosen(folder / "run")


def test_a_stem_is_shared_out_among_other_channels(maskwright, stack):
    folder, _, _ = stack
    settings = ["train.steps=1", "train.learning_rate=0", "model.pretrained=run/last.safetensors"]
    maskwright(
        "train", "-e", "spec.yaml", "-d", "two", "data.channels=[0, 4]", *settings, cwd=folder
    )
    five, two = (
        load_file(folder / run / "last.safetensors")["backbone.stem.weight"]
        for run in ("run", "two")
    )
    assert two.shape[1] == 2 and np.allclose(two.sum(1), five.sum(1), atol=1e-5)


def test_pages_as_label_files_name_them(maskwright, shapes, tiny_spec, tmp_path):
    coco = json.loads((shapes / "val.json").read_text())
    coco["images"] = coco["images"][:3]
    ids = {image["id"] for image in coco["images"]}
    coco["annotations"] = [one for one in coco["annotations"] if one["image_id"] in ids]
    pages = [
        Image.open(shapes / "images" / one["file_name"]).convert("F") for one in coco["images"]
    ]
    tifffile.imwrite(tmp_path / "a.tif", np.stack(pages) / 1e4, photometric="minisblack")
    for page, image in enumerate(coco["images"], 1):
        image["file_name"] = f"a.tif#{page}"
    (tmp_path / "a.json").write_text(json.dumps(coco))
    maskwright("dataset_convert", "-a", "a.json", "-i", ".", "-o", "shards", cwd=tmp_path)

    losses = []
    files = ["data.train.annotations=a.json", "data.train.images=."]
    for run, source in (("files", files), ("packed", ["data.train=", "data.train.shards=shards"])):
        maskwright("train", "-e", tiny_spec, "-d", run, "data.val=", *source, cwd=tmp_path)
        channels, ((_, high),) = chosen(tmp_path / run)
        assert channels == 1 and high < 0.03
        losses.append(json.loads((tmp_path / run / "metrics.jsonl").read_text().splitlines()[0]))
    assert losses[0]["loss"] == losses[1]["loss"]

    maskwright("inference", "-m", "files", "-i", "a.tif", "-o", "out", cwd=tmp_path)
    index = json.loads((tmp_path / "out/images.json").read_text())
    assert [image["file_name"] for image in index["images"]] == ["a.tif#1", "a.tif#2", "a.tif#3"]


def test_tiles_take_the_scale_of_training(maskwright, stack, tmp_path):
    folder, samples, masks = stack
    twice = np.ones((1, 2, 2), np.uint16)
    for name, pages in (("images", samples[:, 4]), ("masks", masks)):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "a.tif", np.kron(pages, twice))
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(UNET))
    maskwright("train", "-e", "spec.yaml", "-d", "run", "train.steps=2", cwd=tmp_path)
    tifffile.imwrite(tmp_path / "huge.tif", np.tile(np.kron(samples[:1, 4], twice)[0], (4, 4)))

    def infer(output, *settings):
        done = maskwright(
            "inference", "-m", "run", "-i", "huge.tif", "-o", output, *settings, cwd=tmp_path
        )
        return done.stderr, np.array(Image.open(tmp_path / output / "masks/huge.png"))

    assert "data.tiles.enabled=true" in infer("whole")[0]
    message, tiled = infer("tiled", "data.tiles.enabled=true")
    assert "warning" not in message
    assert np.array_equal(
        tiled, infer("half", "data.tiles.enabled=true", "data.tiles.scale=0.5")[1]
    )
    assert not np.array_equal(
        tiled, infer("full", "data.tiles.enabled=true", "data.tiles.scale=1")[1]
    )
