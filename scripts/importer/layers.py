"""Our names for a Mask R-CNN's tensors, and the spec that their shapes call for."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scripts.importer.files import InputError, Weights

Options = dict[str, Any]  # By dotted key of our spec.
# A pattern for another library's name of a layer, and our name: a template for the pattern's
# groups, or a function of them. None leaves the layer out.
Rule = tuple[str, str | Callable[..., str] | None]

DEPTHS: dict[tuple[int, ...], int] = {
    (False, 1, 1, 1, 1): 10,
    (False, 2, 2, 2, 2): 18,
    (False, 3, 4, 6, 3): 34,
    (True, 3, 4, 6, 3): 50,
    (True, 3, 4, 23, 3): 101,
}
# The rows that each of these layers has for one label.
CLASS_LAYERS = {"box_head.classes": 1, "box_head.deltas": 4, "mask_head.logits": 1}


@dataclass
class Model:
    weights: Weights  # Under our names; label 0 is the background.
    options: Options
    labels_may_be_ids: bool = False
    assumed: Options = field(default_factory=dict)  # Options that no file told us.
    hints: dict[str, str] = field(default_factory=dict)  # When such a guess is wrong, by key.
    notes: list[str] = field(default_factory=list)  # For the user.
    configs: list[Path] = field(default_factory=list)  # The files read besides the weights.


def rename(weights: Weights, rules: list[Rule]) -> Weights:
    """Refuses a tensor that no rule knows, since leaving it out would change what is computed."""
    renamed = {}
    for name, tensor in weights.items():
        layer, _, kind = name.rpartition(".")
        for pattern, ours in rules:
            if found := re.fullmatch(pattern, layer):
                if ours is not None:
                    make = ours.format if isinstance(ours, str) else ours
                    parts = [int(g) if g.isdigit() else g for g in found.groups(default="")]
                    renamed[f"{make(*parts)}.{kind}"] = tensor
                break
        else:
            raise InputError(f"{name} is no part of a Mask R-CNN with a ResNet and an FPN")
    return renamed


def count(weights: Weights, pattern: str) -> int:
    return sum(re.fullmatch(pattern + r"\.weight", name) is not None for name in weights)


def norm_of(weights: Weights, layer: str) -> str:
    return "batch" if f"{layer}.norm.weight" in weights else "none"


def backbone_options(weights: Weights) -> Options:
    bottleneck = "backbone.stage1.0.conv3.weight" in weights
    blocks = [count(weights, rf"backbone\.stage{stage}\.\d+\.conv1") for stage in range(1, 5)]
    depth = DEPTHS.get((bottleneck, *blocks))
    if depth is None or weights["backbone.stage1.0.conv2.weight"].shape != (64, 64, 3, 3):
        raise InputError("its backbone is no plain ResNet-10, 18, 34, 50 or 101")
    for name in weights:
        if name.endswith(".norm.weight") and name.replace("weight", "running_var") not in weights:
            raise InputError(f"{name} is not of a BatchNorm, the only normalization that we have")
    return {
        "model.backbone": f"resnet{depth}",
        "model.input_channels": weights["backbone.stem.weight"].shape[1],
    }


def fit_heads(weights: Weights) -> Options:
    """The heads' options. Gives the first linear layer the shape [out, channels, side, side]."""
    convs, fcs = count(weights, r"box_head\.conv\d+"), count(weights, r"box_head\.fc\d+")
    pyramid = len(weights["fpn.output5.weight"])
    channels = len(weights["box_head.conv0.weight"]) if convs else pyramid
    for layer in ["fc0"] if fcs else ["classes", "deltas"]:
        flat = weights[f"box_head.{layer}.weight"]
        side = math.isqrt(flat.shape[1] // channels)
        weights[f"box_head.{layer}.weight"] = flat.reshape(len(flat), channels, side, side)
    options = {
        "model.fpn.channels": pyramid,
        "model.fpn.norm": norm_of(weights, "fpn.output5"),
        "model.rpn.convs": count(weights, r"rpn\.conv\d+"),
        "model.box_head.pool_size": side,
        "model.box_head.convs": convs,
        "model.box_head.conv_channels": channels,
        "model.box_head.norm": norm_of(weights, "box_head.conv0"),
        "model.box_head.fcs": fcs,
        "model.include_mask": "mask_head.logits.weight" in weights,
    }
    if fcs:
        options["model.box_head.fc_channels"] = len(weights["box_head.fc0.weight"])
    if options["model.include_mask"]:
        widths = [
            max(weight.shape[:2]) if "upsample" in name else len(weight)
            for name, weight in weights.items()
            if re.fullmatch(r"mask_head\.(conv\d+|upsample)\.weight", name)
        ]
        options["model.mask_head.convs"] = len(widths) - 1
        options["model.mask_head.channels"] = max(widths)  # Narrower ones load as if pruned.
        options["model.mask_head.norm"] = norm_of(weights, "mask_head.conv0")
    return options


def anchor_options(scale: float, ratios: list[float]) -> Options:
    """ratios: height over width, as both libraries give them."""
    return {
        "model.anchors.scale": scale,
        "model.anchors.aspect_ratios": [[ratio**-0.5, ratio**0.5] for ratio in ratios],
        "model.anchors.offset": 0,
    }


def keep_labels(weights: Weights, labels: list[int]) -> None:
    """Leaves the class layers with the rows of `labels`, in that order."""
    for name, tensor in weights.items():
        if rows := CLASS_LAYERS.get(name.rpartition(".")[0]):
            weights[name] = tensor.unflatten(0, (-1, rows))[labels].flatten(0, 1)
