"""UNet through the verbs, and against torchvision's encoders and the benchmark's PyTorch peer."""

import importlib.util
import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file

HEIGHT, WIDTH = 32, 48  # A multiple of 16, but not of the encoders' stride.
SPEC = f"""
task: unet
device: cpu
data:
  train: {{images: images, masks: masks}}
  val: {{images: images, masks: masks}}
  image_size: [{HEIGHT}, {WIDTH}]
  augment: {{scale: [1, 1], color_jitter: 0}}
  workers: 1
model:
  backbone: resnet10
  pretrained: none
  bn_momentum: 0.5
  pixel_std: [58, 58, 58]  # With one deviation, the export takes what the network does.
train: {{steps: 1, batch_size: 2, optimizer: sgd, learning_rate: 0.001, tensorboard: false}}
"""


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    """Bright discs on noise."""
    folder = tmp_path_factory.mktemp("discs")
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    random = np.random.default_rng(1)
    for i in range(6):
        mask = Image.new("L", (WIDTH, HEIGHT))
        ImageDraw.Draw(mask).circle(random.integers(8, [WIDTH - 8, HEIGHT - 8]).tolist(), 11, 1)
        pixels = random.integers(0, 100, (HEIGHT, WIDTH, 3)) + 150 * np.array(mask)[..., None]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"images/{i}.png")
        mask.save(folder / f"masks/{i}.png")
    (folder / "unet.yaml").write_text(SPEC)
    return folder / "unet.yaml"


def train(maskwright, spec, run, *overrides):
    maskwright("train", "-e", spec, "-d", run, *overrides)
    (run / "last.safetensors").unlink()  # Large, and only for resuming.
    return run / "best.safetensors"


def export(maskwright, model):
    maskwright("export", "-m", model, "-o", model.with_suffix(".onnx"))
    return model.with_suffix(".onnx")


def parameters(model):
    return sum(t.numel() for name, t in load_file(model).items() if name.endswith(".weight"))


def all_values(file, images):
    """Every tensor that the exported file computes, by ONNX Runtime."""
    model = onnx.load(file)
    known = {output.name for output in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name not in known]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: images.numpy()})


def assert_among(values, expected):
    expected = expected.detach().numpy()
    assert expected.std() > 1e-3
    errors = [np.abs(v - expected).max() for v in values if v.shape == expected.shape]
    assert min(errors) < 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("backbone", "options"),
    [
        ("resnet10", ["model.unet.activation=sigmoid", "model.unet.loss=dice"]),
        ("resnet50", ["model.input_channels=1"]),
        ("vgg16", ["train.learning_rate=0.0002"]),
        ("efficientnet_b0", ["model.unet.class_weights=[1,2]"]),
        ("shufflenet", ["model.unet.loss=cross_entropy"]),
        ("vanilla_unet", ["model.input_channels=1"]),
        ("vanilla_unet_dynamic", []),
    ],
)
def test_train_prune_retrain_and_export_agree(maskwright, spec, tmp_path, backbone, options):
    options = [f"model.backbone={backbone}", *options]
    full = train(maskwright, spec, tmp_path / "full", *options)
    pruned = tmp_path / "pruned.safetensors"
    maskwright("prune", "-m", full, "-o", pruned, "--keep", 0.1)
    retrained = train(
        maskwright,
        spec,
        tmp_path / "again",
        *options,
        f"model.pretrained={pruned}",
        "train.steps=48",
        "train.optimizer=adamw",
    )
    assert parameters(retrained) == parameters(pruned) < parameters(full)

    scores = []
    for model in (retrained, export(maskwright, retrained)):
        maskwright("evaluate", "-m", model, "-e", spec, "--json", tmp_path / "scores.json")
        scores.append(json.loads((tmp_path / "scores.json").read_text())["mean_iou"])
    assert scores[0] > (0.6 if backbone == "vgg16" else 0.78)  # VGG has no BatchNorm, and is slow.
    assert scores[1] == pytest.approx(scores[0], abs=0.001)


def test_a_pruned_unet_learns_from_the_whole_one(maskwright, spec, tmp_path):
    full = train(maskwright, spec, tmp_path / "full")
    pruned = tmp_path / "pruned.safetensors"
    maskwright("prune", "-m", full, "-o", pruned, "--keep", 0.3)
    options = [f"model.pretrained={pruned}", f"train.distill.teacher={full}", "train.log_every=1"]
    train(maskwright, spec, tmp_path / "again", *options)
    first = json.loads((tmp_path / "again/metrics.jsonl").read_text().splitlines()[0])
    assert first["distill"] > 0


@pytest.mark.parametrize(
    ("backbone", "ends"),
    [
        ("vgg16", [4, 9, 16, 23, 30]),
        ("vgg19", [4, 9, 18, 27, 36]),
        ("efficientnet_b0", [2, 3, 4, 6, 8]),
    ],
)
def test_encoders_compute_what_torchvision_does(maskwright, spec, tmp_path, backbone, ends):
    torch.manual_seed(0)
    with torch.device("meta"):
        features = torchvision.models.get_model(backbone).features
    features.to_empty(device="cpu").eval()
    weights = features.state_dict(prefix="features.")
    for name, tensor in weights.items():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3)
        elif tensor.ndim == 1:
            tensor.normal_(0, 0.2)
    save_file(weights, tmp_path / "published.safetensors")

    model = train(
        maskwright,
        spec,
        tmp_path / "run",
        f"model.backbone={backbone}",
        f"model.pretrained={tmp_path}/published.safetensors",
        "model.freeze_blocks=[0,1,2,3,4]",
        "data.image_size=[32,32]",
    )
    images = torch.randn(1, 3, 32, 32)
    values = all_values(export(maskwright, model), images)
    for end in ends:
        assert_among(values, features[:end](images))


def test_the_benchmark_peer_is_the_same_network(maskwright, root, spec, tmp_path):
    source = importlib.util.spec_from_file_location("unet_peer", root / "bench/unet_peer.py")
    peer = importlib.util.module_from_spec(source)
    source.loader.exec_module(peer)

    model = train(maskwright, spec, tmp_path, "model.backbone=resnet18", "data.image_size=[64,64]")
    renames = [
        (r"stem\.(conv\.)?norm", "bn1"),
        (r"stem\.(conv\.)?weight", "conv1.weight"),
        (r"stage(\d\.\d)\.conv(\d)\.norm", r"layer\1.bn\2"),
        (r"stage", "layer"),
        (r"shortcut\.norm", "downsample.1"),
        (r"shortcut", "downsample.0"),
        (r"(decoder\.\d\.\w+)\.weight", r"\1.0.weight"),
        (r"(decoder\.\d\.\w+)\.norm", r"\1.1"),
    ]
    weights = {}
    for name, tensor in load_file(model).items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor
    network = peer.Unet().eval()
    assert network.load_state_dict(weights, strict=False).missing_keys == []

    images = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert_among(all_values(export(maskwright, model), images), network(images))
