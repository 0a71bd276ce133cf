"""Turns a torchvision or detectron2 Mask R-CNN into a Maskwright checkpoint."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import safetensors.torch
import yaml

from scripts.importer import from_detectron2, from_torchvision
from scripts.importer.classes import Category, coco_classes, match_labels, read_classes
from scripts.importer.files import InputError, read_weights
from scripts.importer.layers import Model, Options, backbone_options, fit_heads, keep_labels

CHECKPOINT_VERSION = 1  # core/checkpoint.cpp describes the format.


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/import-weights", description=__doc__)
    parser.add_argument("weights", type=Path, help="a .pth, .pkl or .safetensors file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the checkpoint to write")
    parser.add_argument("--classes", type=Path, help="COCO JSON, or a name a line; default: COCO's")
    parser.add_argument("--config", type=Path, help="detectron2's YAML; default: the model zoo's")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="keys of our spec")
    return parser.parse_intermixed_args(arguments)


def parse_overrides(overrides: list[str]) -> Options:
    options = {}
    for override in overrides:
        key, _, value = override.partition("=")
        if not key or not value:
            raise InputError(f"{override} is not key=value")
        options[key] = yaml.safe_load(value)
    return options


def convert(file: Path, config: Path | None) -> Model:
    weights = read_weights(file)
    if "backbone.body.conv1.weight" in weights:
        if config:
            raise InputError("is torchvision's, and --config is for detectron2; use key=value")
        return from_torchvision.convert(weights)
    if "backbone.bottom_up.stem.conv1.weight" in weights:
        return from_detectron2.convert(weights, config)
    if "conv1_w" in weights:
        raise InputError("has Caffe2's names; load it in detectron2 and save it from there")
    raise InputError("holds no Mask R-CNN with a ResNet and an FPN from torchvision or detectron2")


def check_anchors(model: Model) -> None:
    ratios = model.options["model.anchors.aspect_ratios"]
    given = len(ratios) * model.options.get("model.anchors.scales_per_octave", 1)
    if (predicted := len(model.weights["rpn.objectness.weight"])) != given:
        raise InputError(
            f"it has {predicted} anchors at each place, not {given}; describe them with --config, "
            "or with model.anchors.aspect_ratios and model.anchors.scales_per_octave"
        )


def nested(options: Options) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in options.items():
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return tree


def write_checkpoint(file: Path, model: Model, classes: list[Category], source: str) -> None:
    entries = [{"id": str(c.id), "quoted": isinstance(c.id, str), "name": c.name} for c in classes]
    widths = {
        name.removesuffix(".weight"): weight.shape[1 if "upsample" in name else 0]
        for name, weight in model.weights.items()
        if weight.dim() > 1
    }
    metadata = {
        "maskwright_version": str(CHECKPOINT_VERSION),
        "spec": yaml.safe_dump(nested(model.options)),
        "classes": json.dumps(entries),
        "widths": json.dumps(widths),
        "notes/imported_from": source,
    }
    tensors = {name: tensor.contiguous() for name, tensor in model.weights.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(safetensors.torch.save(tensors, metadata))


def import_weights(arguments: argparse.Namespace) -> None:
    if arguments.output.resolve() == arguments.weights.resolve():
        raise InputError("the checkpoint would replace it; give -o another name")
    overrides = parse_overrides(arguments.overrides)
    try:
        model = convert(arguments.weights, arguments.config)
        labels = match_labels(
            read_classes(arguments.classes) if arguments.classes else coco_classes(),
            len(model.weights["box_head.classes.weight"]) - 1,
            model.labels_may_be_ids,
        )
        keep_labels(model.weights, [0] + [label for label, _ in labels])
        model.options |= backbone_options(model.weights) | fit_heads(model.weights)
        model.options |= {"data.image_size": [832, 1344]} | overrides
        check_anchors(model)
    except KeyError as error:
        raise InputError(f"it has nothing for our {error}, so it is no whole model") from error
    write_checkpoint(arguments.output, model, [c for _, c in labels], arguments.weights.name)
    backbone = model.options["model.backbone"]
    print(f"wrote {arguments.output}: {backbone}, {len(labels)} classes", file=sys.stderr)


def main(command_line: list[str] | None = None) -> int:
    arguments = parse_arguments(command_line)
    try:
        import_weights(arguments)
    except (InputError, OSError, yaml.YAMLError) as error:
        print(f"error: {arguments.weights}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
