"""scripts/import-weights on files as users bring them."""

import argparse
import contextlib
import io
import json
import os
import pickle
import re
import resource
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml
from safetensors import safe_open
from torchvision.models import detection, resnet18
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from scripts.importer.__main__ import checksum, main
from scripts.importer.classes import coco_classes


@pytest.fixture(scope="module")
def weights():
    backbone = BackboneWithFPN(
        resnet18(), {f"layer{i + 1}": str(i) for i in range(4)}, [64, 128, 256, 512], 8
    )
    return detection.MaskRCNN(backbone, num_classes=4).state_dict()


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Imports a file into `out`, and gives the exit status and the message."""
    monkeypatch.chdir(tmp_path)
    Path("names.txt").write_bytes("\ufeffcat\r\nbig dog\r\n\r\nnaïve\r\n".encode())

    def run(*arguments, output="out"):
        with contextlib.redirect_stderr(io.StringIO()) as message:
            return main([*arguments, "-o", output]), message.getvalue()

    return run


@pytest.fixture
def small(attempt, weights):
    """The arguments that import a torchvision model."""
    torch.save(weights, "a.pth")
    return "a.pth", "--classes", "names.txt"


def classes_written():
    return [(c["id"], c["name"]) for c in json.loads(safe_open("out", "pt").metadata()["classes"])]


def test_coco_classes_are_those_of_torchvision():
    names = detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    wanted = [(i, name) for i, name in enumerate(names) if i > 0 and name != "N/A"]
    assert [(c.id, c.name) for c in coco_classes()] == wanted


def test_wrapped_half_precision_weights_and_windows_names(attempt, weights):
    torch.save(
        {"state_dict": {f"model.module.{k}": v.half() for k, v in weights.items()}}, "a.ckpt"
    )
    assert attempt("a.ckpt", "--classes", "names.txt")[0] == 0
    assert classes_written() == [("1", "cat"), ("2", "big dog"), ("3", "naïve")]


def test_labels_that_are_ids(attempt, weights):
    """With a gap at 2, and the unused parent category that Roboflow adds."""
    torch.save(weights, "a.pth")
    categories = [{"id": 3, "name": "c"}, {"id": 0, "name": "all"}, {"id": 1, "name": "a"}]
    Path("a.json").write_text(json.dumps({"categories": categories}))
    assert attempt("a.pth", "--classes", "a.json")[0] == 0
    assert classes_written() == [("1", "a"), ("3", "c")]
    kept = safe_open("out", "pt").get_tensor("box_head.classes.weight")
    assert torch.equal(kept, weights["roi_heads.box_predictor.cls_score.weight"][[0, 1, 3]])


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("name", ["a.pkl", "a.pth"])
def test_code_in_a_pickle_does_not_run(attempt, name):
    with open(name, "wb") as file:
        (pickle.dump if name == "a.pkl" else torch.save)({"model": Trap()}, file)
    status, message = attempt(name)
    assert status == 2 and "open" in message and not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"roi_heads.keypoint_head.0.weight": torch.ones(1)}, "keypoint_head.0.weight is no part"),
        ({"rpn.head.cls_logits.weight": torch.ones(5, 8, 1, 1)}, "5 anchors"),
        ({"rpn.head.cls_logits.bias": torch.tensor([torch.nan])}, "not finite"),
        ({"rpn.head.cls_logits.bias": torch.tensor([-torch.inf]).half()}, "not finite"),
        ({"rpn.head.cls_logits.bias": torch.tensor([1e300], dtype=torch.float64)}, "not finite"),
        ({"backbone.body.layer1.0.conv2.weight": torch.ones(64, 2, 3, 3)}, "no plain ResNet"),
        ({"backbone.body.bn1.running_var": None}, "not of a BatchNorm"),
        ({"roi_heads.box_predictor.cls_score.weight": None}, "no whole model"),
        ({"backbone.body.conv1.weight": None}, "holds no Mask R-CNN"),
    ],
)
def test_other_models_are_refused(attempt, weights, change, said):
    torch.save(weights | change, "a.pth")
    status, message = attempt("a.pth", "--classes", "names.txt")
    assert status == 2 and said in message and "a.pth" in message and not Path("out").exists()


def test_slips_are_refused(attempt, weights):
    torch.save(weights, "a.pth")
    Path("cut.pth").write_bytes(Path("a.pth").read_bytes()[:5000])
    for arguments, said in [
        (["a.pth"], "has 3 classes beside the background, but there are 80 names"),
        (["a.pth", "--classes", "absent.txt"], "absent.txt"),
        (["a.pth", "oops"], "not key=value"),
        (["cut.pth"], "damaged"),
        (["absent.pth"], "no such file"),
    ]:
        status, message = attempt(*arguments)
        assert status == 2 and said in message


def test_a_torchvision_training_checkpoint(attempt, weights):
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    contents = {
        "model": weights,
        "optimizer": optimizer.state_dict(),
        "lr_scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [16, 22]).state_dict(),
        "args": argparse.Namespace(model="maskrcnn_resnet50_fpn", lr_steps=[16, 22], resume=""),
        "epoch": 25,
    }
    torch.save(contents, "model_25.pth")
    assert attempt("model_25.pth", "--classes", "names.txt")[0] == 0
    kept = safe_open("out", "pt").get_tensor("backbone.stem.weight")
    assert torch.equal(kept, weights["backbone.body.conv1.weight"])

    torch.save(contents | {"args": argparse.Namespace(hook=Trap())}, "model_26.pth")
    status, message = attempt("model_26.pth", "--classes", "names.txt")
    assert status == 2 and "open" in message and not Path("ran").exists()


def test_the_documented_epsilon_reaches_the_spec(attempt, small, maskwright, root):
    def epsilon():
        return float(yaml.safe_load(maskwright("spec", "out").stdout)["model"]["bn_epsilon"])

    override = "model.bn_epsilon=1e-30"
    message = attempt(*small)[1]
    assert "assuming model.bn_epsilon=1e-05" in message and f"COCO_V1, give {override}" in message
    assert "assuming model.anchors.scale=8\n" in message
    assert epsilon() == 1e-5 and override in (root / "docs/import.md").read_text()
    assert "bn_epsilon" not in attempt(*small, override)[1]
    assert epsilon() == 1e-30


def test_the_checksum_covers_the_file(attempt, small):
    """Worked out from the file's bytes, as a reader does."""
    assert attempt(*small)[0] == 0
    contents = Path("out").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    tensors = json.loads(contents[8:start])
    metadata = tensors.pop("__metadata__")
    stated = metadata.pop("checksum")
    parts = [f"{key}\0{value}\0".encode() for key, value in sorted(metadata.items())]
    for name, entry in sorted(tensors.items()):
        first, last = entry["data_offsets"]
        sizes = "".join(f"{size}," for size in entry["shape"])
        parts += [f"{name}\0{sizes}\0".encode(), contents[start + first : start + last]]
    assert stated == f"{zlib.crc32(b''.join(parts)):08x}"


def test_the_checksum_of_a_scalar_and_of_text_beyond_ascii():
    tensors = {"b": torch.tensor(1.0), "B": torch.zeros(1, 2)}
    covered = b"z\0\0\xc3\xa9\0v\0B\x001,2,\0" + bytes(8) + b"b\0\0\0\0\x80\x3f"
    assert checksum(tensors, {"é": "v", "z": "", "checksum": "0"}) == f"{zlib.crc32(covered):08x}"


@pytest.mark.parametrize("victim", ["a.pth", "names.txt"])
@pytest.mark.parametrize("way", ["name", "symlink", "hard link", "detour"])
def test_an_input_is_never_replaced(attempt, small, victim, way):
    before = Path(victim).read_bytes()
    if "link" in way:
        (os.symlink if way == "symlink" else os.link)(victim, "link")
    output = {"name": victim, "detour": f"absent/../{victim}"}.get(way, "link")
    status, message = attempt(*small, output=output)
    assert status == 2 and f"would replace the input {victim}" in message
    assert Path(victim).read_bytes() == before


def test_the_output_goes_through_a_link_and_keeps_its_mode(attempt, small):
    os.symlink("models/v1", "out")
    assert attempt(*small)[0] == 0
    Path("models/v1").write_text("earlier")
    Path("models/v1").chmod(0o640)
    assert attempt(*small)[0] == 0
    assert Path("out").is_symlink() and os.listdir("models") == ["v1"]
    assert len(classes_written()) == 3 and Path("out").stat().st_mode & 0o777 == 0o640


def test_the_output_goes_into_a_pipe(attempt, small):
    os.mkfifo("pipe")
    with open("out", "wb") as copy:
        reader = subprocess.Popen(["cat", "pipe"], stdout=copy)
    try:
        assert attempt(*small, output="pipe")[0] == 0
        assert reader.wait(60) == 0
    finally:
        reader.kill()
    assert Path("pipe").is_fifo() and len(classes_written()) == 3


def test_the_output_goes_into_an_open_file(attempt, small):
    with open("out", "w+b") as held:
        assert attempt(*small, output=f"/dev/fd/{held.fileno()}")[0] == 0
        assert "backbone.stem.weight" in safetensors.torch.load(held.read())


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_any_legal_names(attempt, small, suffix):
    source, output = os.fsdecode(b"caf\xe9") + suffix, "é" * 127 + "x"
    save = torch.save if suffix == ".pth" else safetensors.torch.save_file
    save(torch.load("a.pth"), "a.pth")
    os.rename("a.pth", source)
    assert attempt(source, "--classes", "names.txt", output=output)[0] == 0
    assert set(os.listdir()) == {source, output, "names.txt"}


def test_a_failed_write_gives_its_cause_and_keeps_the_earlier_file(attempt, small):
    Path("out").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        outcome = attempt(*small)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == (1, "error: out: cannot write: File too large\n")
    assert Path("out").read_text() == "earlier"
    assert set(os.listdir()) == {"a.pth", "names.txt", "out"}


def test_a_bad_output_path_gives_its_cause(attempt, small):
    os.symlink("loop", "loop")
    for output, cause in [
        ("names.txt/out", "Not a directory"),
        (".", "Is a directory"),
        ("x" * 256, "File name too long"),
        ("loop", "Too many levels of symbolic links"),
    ]:
        assert attempt(*small, output=output) == (2, f"error: {output}: cannot write: {cause}\n")


def test_a_signal_during_the_write_leaves_nothing(small, run, root):
    program = (
        "import os, runpy, signal\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)\n"
        "runpy.run_module('scripts.importer', run_name='__main__')"
    )
    environment = os.environ | {"PYTHONPATH": str(root)}
    run(sys.executable, "-c", program, *small, "-o", "out", env=environment, status=143)
    assert set(os.listdir()) == {"a.pth", "names.txt"}


def in_detectron2s_names(weights):
    renames = [
        (r"body\.conv1", "bottom_up.stem.conv1"),
        (r"body\.bn1", "bottom_up.stem.conv1.norm"),
        (r"body\.layer(\d)", lambda found: f"bottom_up.res{int(found[1]) + 1}"),
        (r"bn(\d)", r"conv\1.norm"),
        (r"downsample\.0", "shortcut"),
        (r"downsample\.1", "shortcut.norm"),
        (r"fpn\.inner_blocks\.(\d)\.0", lambda found: f"fpn_lateral{int(found[1]) + 2}"),
        (r"fpn\.layer_blocks\.(\d)\.0", lambda found: f"fpn_output{int(found[1]) + 2}"),
        (r"rpn\.head\.conv\.0\.0", "proposal_generator.rpn_head.conv"),
        (r"rpn\.head\.cls_logits", "proposal_generator.rpn_head.objectness_logits"),
        (r"rpn\.head\.bbox_pred", "proposal_generator.rpn_head.anchor_deltas"),
        (r"fc([67])", lambda found: f"fc{int(found[1]) - 5}"),
    ]
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        if "mask_" not in name:
            renamed[name] = tensor[:-4] if "bbox_pred" in name else tensor
    return renamed


RUN_CONFIG = """
INPUT: {FORMAT: RGB, MIN_SIZE_TEST: 480, MAX_SIZE_TEST: 650}
MODEL:
  PIXEL_MEAN: [1, 2, 3]
  ANCHOR_GENERATOR: {SIZES: [[8], [16], [32], [64], [128]]}
  ROI_HEADS: {NUM_CLASSES: 3}
OUTPUT_DIR: (old) runs
"""


@pytest.fixture
def a_run(attempt, weights):
    """The arguments that import a detectron2 run."""
    Path("run").mkdir()
    torch.save({"model": in_detectron2s_names(weights)}, "run/model_final.pth")
    Path("run/config.yaml").write_text(RUN_CONFIG)
    return "run/model_final.pth", "--classes", "names.txt"


def imported_settings(weights):
    """The pixel format, mean, anchor scale and image size in `out`."""
    checkpoint = safe_open("out", "pt")
    spec = yaml.safe_load(checkpoint.metadata()["spec"])
    stem = checkpoint.get_tensor("backbone.stem.weight")
    order = "RGB" if torch.equal(stem, weights["backbone.body.conv1.weight"]) else "BGR"
    model = spec["model"]
    return order, model["pixel_mean"], model["anchors"]["scale"], spec["data"]["image_size"]


OF_THE_RUN = ("RGB", [1, 2, 3], 2, [480, 672])
OF_THE_ZOO = ("BGR", [123.675, 116.28, 103.53], 8, [832, 1344])


def test_the_config_beside_the_weights_is_read(attempt, a_run, weights):
    message = attempt(*a_run)[1]
    assert imported_settings(weights) == OF_THE_RUN
    assert "read run/config.yaml" in message and "assuming model.pixel_std=[1,1,1]" in message
    assert "assuming model.anchors.scale" not in message and "BGR" not in message

    os.symlink(a_run[0], "latest.pth")
    assert attempt("latest.pth", *a_run[1:], "data.image_size=[64,96]")[0] == 0
    assert imported_settings(weights) == (*OF_THE_RUN[:3], [64, 96])


@pytest.mark.parametrize(
    ("beside", "said"),
    [
        (None, "no config.yaml lies beside"),
        ("model: {_target_: GeneralizedRCNN}", "ignoring run/config.yaml"),
        (RUN_CONFIG.replace("NUM_CLASSES: 3", "NUM_CLASSES: 7"), "7 classes, not 3"),
    ],
    ids=["none", "another program's", "another model's"],
)
def test_without_its_config_the_assumptions_are_printed(attempt, a_run, weights, beside, said):
    Path("run/config.yaml").unlink()
    if beside:
        Path("run/config.yaml").write_text(beside)
    message = attempt(*a_run)[1]
    assert imported_settings(weights) == OF_THE_ZOO and said in message
    for assumed in ("BGR", "model.anchors.scale=8\n", "data.image_size=[832,1344]\n"):
        assert assumed in message


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ("MIN_SIZE_TEST: 800", [800, 1344]),
        ("MAX_SIZE_TEST: 512", [512, 512]),
        ("MIN_SIZE_TEST: 600, MAX_SIZE_TEST: 99999", [608, 1216]),
        ("MIN_SIZE_TEST: 0", [832, 1344]),
    ],
)
def test_a_named_config_replaces_the_one_beside(attempt, a_run, weights, sizes, wanted):
    Path("own.yaml").write_text(f"INPUT: {{{sizes}}}")
    assert attempt(*a_run, "--config", "own.yaml")[0] == 0
    assert imported_settings(weights) == (*OF_THE_ZOO[:3], wanted)


@pytest.mark.parametrize(
    "text",
    ["MODEL: [", "MODEL: {ANCHOR_GENERATOR: {SIZES: [32]}}", "INPUT: {FORMAT: YUV-BT.601}", "a: 1"],
)
def test_a_config_that_cannot_be_followed_is_refused(attempt, a_run, text):
    Path("own.yaml").write_text(text)
    status, message = attempt(*a_run, "--config", "own.yaml")
    assert status == 2 and ("own.yaml" in message or "YUV" in message) and not Path("out").exists()


def test_no_config_is_ever_replaced(attempt, a_run):
    Path("own.yaml").write_text("_BASE_: run/config.yaml")
    os.symlink("run/config.yaml", "link")
    named = ["--config", "own.yaml"]
    for flags, output in [
        ([], "run/config.yaml"),
        ([], "link"),
        (named, "own.yaml"),
        (named, "link"),
    ]:
        status, message = attempt(*a_run, *flags, output=output)
        assert status == 2 and "would replace the input" in message
    assert Path("run/config.yaml").read_text() == RUN_CONFIG
