"""UNet's tensors, DeepStream config and precisions."""

import json

import numpy as np
import pytest
from exported import load_checked, nvinfer_input, read_config, run_onnx, shapes_of
from PIL import Image

SPEC = """
task: unet
device: cpu
data:
  train: {images: images/train, masks: masks/train}
  val: {images: images/val, masks: masks/val}
  image_size: [32, 48]
  workers: 1
  classes:
    - {name: ground, value: 0}
    - {name: shape, value: 1}
    - {name: square, value: 2, maps_to: shape}
    - {name: triangle, value: 3, maps_to: shape}
model: {backbone: resnet10, pretrained: none, bn_momentum: 0.3}
train: {steps: 40, batch_size: 4, optimizer: adamw, learning_rate: 0.003, ema: 0, evaluate_every: 0}
"""

VARIANTS = {
    "softmax": ["model.export_bgr=true", "data.fit=pad_center"],
    "sigmoid": ["model.unet.activation=sigmoid", "model.input_channels=1", "model.enable_qat=true"],
}


@pytest.fixture(scope="module", params=VARIANTS)
def checkpoint(request, maskwright, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unet")
    maskwright("shapes", "-o", folder, "--train=64", "--val=16", "--height=32", "--width=48")
    (folder / "unet.yaml").write_text(SPEC)
    run = folder / request.param
    maskwright("train", "-e", folder / "unet.yaml", "-d", run, *VARIANTS[request.param])
    return run / "last.safetensors"


def mean_iou(maskwright, model, folder, *more):
    maskwright("evaluate", "-m", model, "--json", folder / "scores.json", *more)
    return json.loads((folder / "scores.json").read_text())["mean_iou"]


def test_what_deepstream_would_read(maskwright, checkpoint, tmp_path):
    sigmoid = checkpoint.parent.name == "sigmoid"
    file = tmp_path / "model.onnx"
    flags = ["--gen_ds_config", "--batch_size=16", "--data_type", "int8" if sigmoid else "fp32"]
    maskwright("export", "-m", checkpoint, "-o", file, *flags)
    model, config = load_checked(file), read_config(tmp_path / "nvinfer_config.txt")
    assert (tmp_path / "labels.txt").read_text() == "ground\nshape\n"
    assert shapes_of(model.graph.input) == {"input_1:0": [16, 1 if sigmoid else 3, 32, 48]}
    keys = ("network-type", "model-color-format", "maintain-aspect-ratio", "symmetric-padding")
    assert [config[key] for key in keys] == (
        ["2", "2", "0", "0"] if sigmoid else ["2", "1", "1", "1"]
    )

    data = checkpoint.parent.parent
    pictures = [Image.open(path) for path in sorted(data.glob("images/val/*"))]
    outputs = run_onnx(model, {"input_1:0": nvinfer_input(config, pictures)})
    assert list(outputs) == [config["output-blob-names"]]
    if sigmoid:
        found = outputs["sigmoid/Sigmoid:0"][:, 0] > float(config["segmentation-threshold"])
    else:
        found = outputs["argmax_1"][..., 0] == 1
    truth = np.stack([Image.open(path) for path in sorted(data.glob("masks/val/*"))]) > 0
    ious = [(a & b).sum() / (a | b).sum() for a, b in ((found, truth), (~found, ~truth))]
    expected = mean_iou(maskwright, checkpoint, tmp_path)
    assert expected > 0.83
    # ONNX Runtime's defaults run INT8 in integer kernels, which round once more.
    assert np.mean(ious) == pytest.approx(expected, abs=0.01 if sigmoid else 0.001)


@pytest.mark.parametrize(("data_type", "outputs"), [("fp16", "plain"), ("int8", "tao")])
def test_fewer_bits_score_the_same(maskwright, checkpoint, tmp_path, data_type, outputs):
    file = tmp_path / "model.onnx"
    flags = ["--data_type", data_type, "--cal_images=16", "--outputs", outputs]
    maskwright("export", "-m", checkpoint, "-o", file, *flags)
    load_checked(file)
    expected = mean_iou(maskwright, checkpoint, tmp_path)
    found = mean_iou(maskwright, file, tmp_path, "-e", checkpoint.parent / "spec.yaml")
    assert found == pytest.approx(expected, abs=0.005)
