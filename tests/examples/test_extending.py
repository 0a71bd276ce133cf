"""A layer, a head and a loss of one's own, built against the installed package."""

import json
from pathlib import Path

import onnx
import pytest

LEARN = ["train.batch_size=4", "train.learning_rate=0.002"]


@pytest.fixture(scope="module")
def built(build_against_installation, tmp_path_factory):
    source = Path(__file__).parent / "extending"
    return build_against_installation(source, tmp_path_factory.mktemp("extending"))


def training_lines(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "loss" in line]


def test_a_backbone_with_its_own_layer_trains_prunes_and_exports(run, built, tiny_spec, tmp_path):
    done = run(built / "convnext", tiny_spec, tmp_path, "train.steps=60", *LEARN)
    lines = training_lines(tmp_path / "full")
    assert lines[-1]["loss"] < lines[0]["loss"]

    rows = [line.split() for line in done.stdout.splitlines()]
    widths = {row[0]: (int(row[1]), int(row[3])) for row in rows if row[0].startswith("backbone")}
    assert any(after < before for before, after in widths.values())
    for stage in "1234":
        assert widths[f"backbone.stage{stage}.scale"] == widths[f"backbone.stage{stage}.down"]

    assert "largest difference from the checkpoint" in done.stderr
    nodes = onnx.load(tmp_path / "convnext.onnx").graph.node
    assert sum(".scale_" in node.name and node.op_type == "Mul" for node in nodes) == 4


def test_a_head_learns_a_number_that_the_export_gives_back(run, built, shapes, tiny_spec, tmp_path):
    def depth(annotation):
        return annotation["area"] ** 0.5 / 20

    labels = json.loads((shapes / "train.json").read_text())
    for annotation in labels["annotations"][10:]:  # The first few lack it.
        annotation["depth"] = depth(annotation)
    (tmp_path / "train.json").write_text(json.dumps(labels))
    val = json.loads((shapes / "val.json").read_text())
    owners = [annotation["image_id"] for annotation in val["annotations"]]
    alone = max((a for a in val["annotations"] if owners.count(a["image_id"]) == 1), key=depth)
    name = next(image["file_name"] for image in val["images"] if image["id"] == alone["image_id"])

    settings = [f"data.train.annotations={tmp_path}/train.json", "model.heads.depth.hidden=32"]
    image = shapes / "images" / name
    done = run(built / "head", tiny_spec, tmp_path, image, "train.steps=200", *settings, *LEARN)
    _, score, predicted = done.stdout.splitlines()[0].split()
    assert float(score) > 0.3
    mean = sum(map(depth, labels["annotations"])) / len(labels["annotations"])
    assert abs(float(predicted) - depth(alone)) < abs(mean - depth(alone)) / 2
    assert "depth" in [output.name for output in onnx.load(tmp_path / "depth.onnx").graph.output]


def test_dice_takes_the_place_of_the_mask_loss(run, root, built, tiny_spec, tmp_path):
    assert len((root / "examples/dice.cpp").read_text().splitlines()) < 30
    run(built / "dice", tiny_spec, tmp_path, "train.steps=80", *LEARN)
    lines = training_lines(tmp_path)
    assert "mask" not in lines[0]
    assert lines[-1]["dice"] < 0.7 * lines[0]["dice"]
    assert "dice" in (tmp_path / "report.html").read_text()
