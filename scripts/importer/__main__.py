"""Turns a torchvision or detectron2 Mask R-CNN into a Maskwright checkpoint."""

import argparse
import json
import os
import signal
import sys
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import yaml

from scripts.importer import from_detectron2, from_torchvision
from scripts.importer.classes import Category, coco_classes, match_labels, read_classes
from scripts.importer.files import InputError, Weights, read_weights
from scripts.importer.layers import Model, Options, backbone_options, fit_heads, keep_labels
from scripts.importer.output import WriteError, check_not_an_input, write_output

CHECKPOINT_VERSION = 1  # core/checkpoint.cpp describes the format.


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/import-weights", description=__doc__)
    parser.add_argument("weights", type=Path, help="a .pth, .pkl or .safetensors file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the checkpoint to write")
    parser.add_argument("--classes", type=Path, help="COCO JSON, or a name a line; default: COCO's")
    parser.add_argument(
        "--config", type=Path, help="detectron2's YAML; default: config.yaml beside the weights"
    )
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
        return from_detectron2.convert(weights, file, config)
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


def checksum(tensors: Weights, metadata: dict[str, str]) -> str:
    crc = 0
    for key in sorted(metadata.keys() - {"checksum"}, key=str.encode):
        crc = zlib.crc32(f"{key}\0{metadata[key]}\0".encode(), crc)
    for name in sorted(tensors, key=str.encode):
        sizes = "".join(f"{size}," for size in tensors[name].shape)
        crc = zlib.crc32(f"{name}\0{sizes}\0".encode(), crc)
        crc = zlib.crc32(tensors[name].numpy().astype("<f4", copy=False).tobytes(), crc)
    return f"{crc:08x}"


def checkpoint_bytes(model: Model, classes: list[Category], source: Path) -> bytes:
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
        "notes/imported_from": os.fsencode(source.name).decode(errors="replace"),
    }
    tensors = {name: tensor.contiguous() for name, tensor in model.weights.items()}
    data = safetensors.torch.save(tensors, metadata | {"checksum": checksum(tensors, metadata)})
    # With sorted keys, as Maskwright writes them, a wrong checksum means damage and not an edit.
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data[end:]


def settle_options(model: Model, overrides: Options) -> None:
    """Leaves all options in `model.options`, and in `model.assumed` those still guessed."""
    known = model.options | backbone_options(model.weights) | fit_heads(model.weights) | overrides
    guesses = model.assumed | {"data.image_size": [832, 1344]}
    model.assumed = {key: value for key, value in guesses.items() if key not in known}
    model.options = model.assumed | known


def report(model: Model, classes: int, output: Path) -> None:
    lines = [
        f"assuming {key}={as_override(value)}"
        + (f"; {model.hints[key]}" if key in model.hints else "")
        for key, value in model.assumed.items()
    ]
    backbone, size = model.options["model.backbone"], model.options["data.image_size"]
    wrote = f"wrote {output}: {backbone}, {classes} classes, image size {as_override(size)}"
    print(*model.notes, *lines, wrote, sep="\n", file=sys.stderr)


def as_override(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(as_override, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def import_weights(arguments: argparse.Namespace) -> None:
    named = [file for file in (arguments.weights, arguments.classes, arguments.config) if file]
    check_not_an_input(arguments.output, named)
    overrides = parse_overrides(arguments.overrides)
    try:
        model = convert(arguments.weights, arguments.config)
        check_not_an_input(arguments.output, model.configs)
        labels = match_labels(
            read_classes(arguments.classes) if arguments.classes else coco_classes(),
            len(model.weights["box_head.classes.weight"]) - 1,
            model.labels_may_be_ids,
        )
        keep_labels(model.weights, [0] + [label for label, _ in labels])
        settle_options(model, overrides)
        check_anchors(model)
    except KeyError as error:
        raise InputError(f"it has nothing for our {error}, so it is no whole model") from error
    classes = [category for _, category in labels]
    write_output(arguments.output, checkpoint_bytes(model, classes, arguments.weights))
    report(model, len(classes), arguments.output)


def main(command_line: list[str] | None = None) -> int:
    arguments = parse_arguments(command_line)
    try:
        import_weights(arguments)
    except (InputError, OSError, yaml.YAMLError) as error:
        print(f"error: {arguments.weights}: {error}", file=sys.stderr)
        return 2
    except WriteError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    return 0


def unwind_on_signals() -> None:
    """So that a write in hand removes its partial file. A signal that nohup ignores stays so."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


if __name__ == "__main__":
    unwind_on_signals()
    sys.exit(main())
