"""The static graph and the plain outputs, in ONNX Runtime and in OpenVINO."""

import json
import re
import runpy

import numpy as np
import onnx
import openvino
import pytest
from exported import assert_same_results, load_checked, run_onnx, shapes_of
from PIL import Image
from pycocotools import mask as coco_mask

DATA_TYPES = ["fp32", "fp16", "int8"]


@pytest.fixture(scope="module")
def files(maskwright, trained_model, tiny_spec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    for data_type in DATA_TYPES:
        flags = ["--graph=static", "--outputs=plain", "--data_type", data_type, "--cal_images=16"]
        file = folder / f"{data_type}.onnx"
        maskwright("export", "-m", trained_model, "-e", tiny_spec, "-o", file, *flags)
    return {data_type: folder / f"{data_type}.onnx" for data_type in DATA_TYPES}


@pytest.fixture(scope="module")
def images(shapes):
    paths = sorted(shapes.glob("images/val/*"))[:32]
    return np.stack([Image.open(path).convert("RGB").resize((64, 64)) for path in paths])


def test_it_finds_what_the_checkpoint_finds(maskwright, trained_model, tiny_spec, files, tmp_path):
    for name, model in (("expected", trained_model), ("actual", files["fp32"])):
        results = ["--results", tmp_path / f"{name}.json", "evaluate.batch_size=3"]
        maskwright("evaluate", "-m", model, "-e", tiny_spec, *results)
    assert_same_results(tmp_path / "expected.json", tmp_path / "actual.json")


@pytest.mark.parametrize("data_type", DATA_TYPES)
def test_every_shape_follows_from_the_batch_size(files, data_type):
    model = load_checked(files[data_type])
    assert not {node.op_type for node in model.graph.node} & {"RoiAlign", "NonMaxSuppression"}
    assert shapes_of(model.graph.input) == {"image": [0, 64, 64, 3]}
    assert shapes_of(model.graph.output) == {
        "boxes": [0, 10, 4],
        "scores": [0, 10],
        "labels": [0, 10],
        "masks": [0, 10, 16, 16],
    }
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3
    inferred = shapes_of(onnx.shape_inference.infer_shapes(model).graph.value_info)
    assert len(inferred) > 200 and all(0 not in shape for shape in inferred.values())


def test_an_image_gives_the_same_in_any_batch(files, images):
    model = onnx.load(files["fp32"])
    whole = run_onnx(model, {"image": images})
    assert (whole["scores"][:5, 0] > 0.5).all()
    assert np.median(whole["scores"][:, 0]) > 0.5
    for name, part in run_onnx(model, {"image": images[3:]}).items():
        np.testing.assert_allclose(part, whole[name][3:], atol=1e-3)


@pytest.mark.parametrize(("data_type", "pixels"), [("fp32", 0.02), ("fp16", 0.5), ("int8", 2)])
def test_other_runtimes_find_the_same(files, images, data_type, pixels):
    expected = run_onnx(onnx.load(files["fp32"]), {"image": images})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(files[data_type], "CPU", settings)
    sure = list(zip(*np.nonzero(expected["scores"] > 0.8), strict=True))
    assert len(sure) >= 5
    for found in (compiled(images), run_onnx(onnx.load(files[data_type]), {"image": images})):
        for n, i in sure:
            apart = np.abs(found["boxes"][n] - expected["boxes"][n, i]).max(1)
            j = np.where(found["labels"][n] == expected["labels"][n, i], apart, np.inf).argmin()
            assert apart[j] < pixels
            assert np.abs(found["masks"][n, j] - expected["masks"][n, i]).mean() < pixels / 20


def test_int8_is_small(files):
    assert files["int8"].stat().st_size < files["fp32"].stat().st_size / 3


def test_the_metadata_serves_a_client_and_names_no_path(files, shapes):
    metadata = {entry.key: entry.value for entry in onnx.load(files["fp32"]).metadata_props}
    assert metadata["maskwright.version"] == "2"
    before = json.loads(metadata["maskwright.preprocessing"])
    assert [before[k] for k in ("layout", "dtype", "resize_filter")] == [
        "NHWC",
        "uint8",
        "bilinear",
    ]
    assert json.loads(metadata["maskwright.postprocessing"])["mask_threshold"] == 0.5
    assert shapes.name.encode() not in files["fp32"].read_bytes()


def test_the_python_of_the_docs(maskwright, root, files, shapes, tmp_path, monkeypatch):
    (lines,) = re.findall(r"```python\n(.*?)```", (root / "docs/deploy.md").read_text(), re.S)
    (tmp_path / "client.py").write_text(lines)
    (tmp_path / "model.onnx").symlink_to(files["fp32"])
    photo = Image.open(shapes / "images/val/0401.png").convert("RGB").resize((171, 140))
    photo.save(tmp_path / "photo.jpg", quality=95)
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path("client.py")["objects"]

    maskwright("inference", "-m", "model.onnx", "-i", "photo.jpg", "-o", "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    # Pillow rounds pixels otherwise than OpenCV, so a score at the threshold may fall either way.
    expected = [result for result in results if result["score"] > 0.51]
    assert 0 < len(expected) <= len(found) <= sum(result["score"] > 0.49 for result in results)
    for result in expected:
        name, score, _, mask = min(
            found,
            key=lambda o: (
                np.abs(o[2][:2] - result["bbox"][:2]).sum() + 100 * abs(o[1] - result["score"])
            ),
        )
        assert name == ["circle", "square", "triangle"][result["category_id"] - 1]
        assert score == pytest.approx(result["score"], abs=0.01)
        theirs = coco_mask.decode(result["segmentation"]) > 0
        assert (mask & theirs).sum() > 0.98 * (mask | theirs).sum()


def test_bench_times_any_model(maskwright, trained_model, files):
    for model in (trained_model, files["int8"]):
        sizes = ["--batch_size=1", "--batch_size=3", "--seconds=0"]
        done = maskwright("bench", "-m", model, *sizes, "device=cpu")
        rows = re.findall(
            r"cpu, batch (\d) of 64x64: latency (\S+) ms.* (\S+) images/s", done.stdout
        )
        assert [size for size, *_ in rows] == ["1", "3"]
        for size, latency, rate in rows:
            assert float(rate) == pytest.approx(1000 * int(size) / float(latency), rel=0.02)


def test_a_gpu_that_cannot_be_used_is_explained(maskwright, files):
    done = maskwright("bench", "-m", files["fp32"], "device=cuda:63", status=2)
    assert "cannot run on cuda:63: " in done.stderr


@pytest.mark.parametrize(
    ("verb", "ours"),
    [("gen_trt_engine", "export"), ("evaluate", "evaluate"), ("inference", "inference")],
)
def test_tao_deploy_names_our_command(maskwright, verb, ours):
    done = maskwright("deploy", "mask_rcnn", verb, "-m", "model.uff", "-e", "spec.txt", status=2)
    assert f"maskwright {ours} -m" in done.stderr
