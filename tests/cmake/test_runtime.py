"""examples/runtime.cpp, built against an installation of the runtime alone."""

import json
import lzma
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

HERE = Path(__file__).parent
STORED = HERE.parent / "release/v0.1.0"
IMAGE = STORED / "images/val/0041.png"
BARE = {"PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def built(run, bin_dir, build_project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    run(
        "cmake", "--install", bin_dir.parent, "--component", "runtime", "--prefix", folder / "first"
    )
    prefix = (folder / "first").rename(folder / "prefix")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DMASKWRIGHT_TORCH_DIR=/absent"]
    return build_project(HERE / "runtime", folder / "build", *options)


@pytest.fixture
def example(run, built, tmp_path):
    def predict(model, *overrides, libraries=None, **options):
        env = BARE | ({"LD_LIBRARY_PATH": str(libraries)} if libraries else {})
        picture = tmp_path / "out.png"
        return run(built / "example-runtime", model, IMAGE, picture, *overrides, env=env, **options)

    return predict


def assert_finds_what_was_stored(printed, name):
    results = json.loads((STORED / "predictions" / name / "results.json").read_text())
    images = json.loads((STORED / "predictions" / name / "images.json").read_text())["images"]
    (image,) = [one["id"] for one in images if one["file_name"].endswith(IMAGE.name)]
    expected = [[one["score"], *one["bbox"]] for one in results if one["image_id"] == image]
    found = [[float(word) for word in line.split()[1:]] for line in printed.splitlines()]
    assert found[0][0] > 0.8
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_it_links_neither_libtorch_nor_cuda(run, built):
    libraries = run("ldd", built / "example-runtime", env=BARE).stdout
    assert "prefix/lib/libmaskwright_runtime.so" in libraries and "not found" not in libraries
    assert not re.search(r"libmaskwright\.so|libtorch|libc10|libcu(?!rl)|libnv|libnccl", libraries)
    assert "torch" not in (built / "build.ninja").read_text()


def test_it_predicts_and_draws_with_an_export(example, tmp_path):
    printed = example(STORED / "export/model.onnx").stdout
    assert_finds_what_was_stored(printed, "onnx")
    x, y, width, height = map(float, printed.split()[2:6])
    middle = (int(x + width / 2), int(y + height * 0.75))
    assert Image.open(tmp_path / "out.png").getpixel(middle) != Image.open(IMAGE).getpixel(middle)

    fixed = example(STORED / "export/model.onnx", "model.detection.nms_iou=0.1", status=2)
    assert "export it again" in fixed.stderr


def test_without_the_whole_library_a_checkpoint_is_refused_with_the_cause(example):
    printed = example(STORED / "pruned.safetensors", status=2).stderr
    assert "prefix/lib/libmaskwright.so: cannot open" in printed and "maskwright export" in printed


def test_beside_the_whole_library_it_opens_checkpoints_and_runs(example, prefix, tmp_path):
    whole = {"libraries": prefix / "lib"}
    (tmp_path / "run").mkdir()
    shutil.copy(STORED / "pruned.safetensors", tmp_path / "run/best.safetensors")
    assert_finds_what_was_stored(example(tmp_path / "run", "device=cpu", **whole).stdout, "pruned")

    unet = tmp_path / "unet.safetensors"
    unet.write_bytes(lzma.decompress((STORED / "unet.safetensors.xz").read_bytes()))
    example(unet, "device=cpu", **whole)
    painted = (np.array(Image.open(tmp_path / "out.png")) != np.array(Image.open(IMAGE))).any(2)
    labelled = np.array(Image.open(STORED / "predictions/unet/masks/0041.png")) > 0
    assert painted[labelled].all() and painted.sum() < 1.5 * labelled.sum()  # With an outline.


def test_asking_it_for_the_whole_library_says_what_is_missing(run, built, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={built.parent / 'prefix'}"
    done = run("cmake", "-S", HERE / "consumer", "-B", tmp_path, "-G", "Ninja", prefix, status=1)
    assert "Only the runtime is installed" in done.stderr
