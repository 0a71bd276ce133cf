"""detectron2's GeneralizedRCNN with a ResNet, an FPN and the standard heads."""

import math
import re
from pathlib import Path
from typing import Any

import torch
import yaml

from scripts.importer.files import InputError, Weights
from scripts.importer.layers import CLASS_LAYERS, Model, Options, Rule, anchor_options, rename

NORM = r"(\.norm)?"
RULES: list[Rule] = [
    (r"|proposal_generator\.anchor_generator\..*", None),  # What the config also holds.
    (r"backbone\.bottom_up\.stem\.conv1" + NORM, "backbone.stem{}"),
    (
        r"backbone\.bottom_up\.res(\d)\.(\d+)\.(conv\d|shortcut)" + NORM,
        lambda stage, block, conv, norm: f"backbone.stage{stage - 1}.{block}.{conv}{norm}",
    ),
    (r"backbone\.fpn_(lateral|output)(\d)" + NORM, "fpn.{}{}{}"),
    (r"proposal_generator\.rpn_head\.conv", "rpn.conv0"),
    (r"proposal_generator\.rpn_head\.conv\.conv(\d+)", "rpn.conv{}"),
    (r"proposal_generator\.rpn_head\.objectness_logits", "rpn.objectness"),
    (r"proposal_generator\.rpn_head\.anchor_deltas", "rpn.deltas"),
    (
        r"roi_heads\.box_head\.(conv|fc)(\d+)" + NORM,
        lambda kind, i, n: f"box_head.{kind}{i - 1}{n}",
    ),
    (r"roi_heads\.box_predictor\.cls_score", "box_head.classes"),
    (r"roi_heads\.box_predictor\.bbox_pred", "box_head.deltas"),
    (r"roi_heads\.mask_head\.mask_fcn(\d+)" + NORM, lambda i, n: f"mask_head.conv{i - 1}{n}"),
    (r"roi_heads\.mask_head\.deconv", "mask_head.upsample"),
    (r"roi_heads\.mask_head\.predictor", "mask_head.logits"),
]

# What the weights do not tell, as the model zoo's configs have it.
ZOO_CONFIG: Options = {
    "INPUT.FORMAT": "BGR",
    "MODEL.PIXEL_MEAN": [103.53, 116.28, 123.675],
    "MODEL.PIXEL_STD": [1.0, 1.0, 1.0],
    "MODEL.RESNETS.STRIDE_IN_1X1": True,
    "MODEL.ANCHOR_GENERATOR.SIZES": [[32], [64], [128], [256], [512]],
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[0.5, 1.0, 2.0]],
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "ROIAlignV2",
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 0,
    "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": 14,
}
# Our defaults for these are the model zoo's.
SAME_MEANING = {
    "MODEL.ANCHOR_GENERATOR.OFFSET": "model.anchors.offset",
    "MODEL.RPN.PRE_NMS_TOPK_TEST": "model.rpn.test_pre_nms_top_k",
    "MODEL.RPN.POST_NMS_TOPK_TEST": "model.rpn.test_post_nms_top_k",
    "MODEL.RPN.NMS_THRESH": "model.rpn.test_nms_iou",
    "MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": "model.box_head.delta_weights",
    "MODEL.ROI_HEADS.NMS_THRESH_TEST": "model.detection.nms_iou",
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": "model.detection.score_threshold",
    "TEST.DETECTIONS_PER_IMAGE": "model.detection.max_detections",
}
# Other values would need layers that we lack, though the weights look the same.
REQUIRED = {
    "MODEL.FPN.FUSE_TYPE": "sum",
    "MODEL.RESNETS.RES5_DILATION": 1,
    "MODEL.RPN.BBOX_REG_WEIGHTS": [1, 1, 1, 1],
    "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": False,
    "MODEL.ROI_HEADS.IN_FEATURES": ["p2", "p3", "p4", "p5"],
}
# Our keys that follow from those of ZOO_CONFIG.
FOLLOWS_FROM = {
    "model.pixel_mean": "MODEL.PIXEL_MEAN",
    "model.pixel_std": "MODEL.PIXEL_STD",
    "model.stride_in_1x1": "MODEL.RESNETS.STRIDE_IN_1X1",
    "model.anchors.scale": "MODEL.ANCHOR_GENERATOR.SIZES",
    "model.anchors.aspect_ratios": "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS",
    "model.roi_align.aligned": "MODEL.ROI_BOX_HEAD.POOLER_TYPE",
    "model.roi_align.sampling_ratio": "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO",
    "model.mask_resolution": "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION",
}
NO_SECTIONS = "has none of detectron2's MODEL, INPUT and TEST sections"
LONGEST_SIDE = 16384  # Of data.image_size.


def flattened(tree: dict[str, Any], prefix: str = "") -> Options:
    flat: Options = {}
    for key, value in tree.items():
        if isinstance(value, str) and re.fullmatch(r"\(.*\)", value):  # A Python tuple.
            value = yaml.safe_load(value.replace("(", "[").replace(")", "]"))
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def read_config(file: Path, files_read: list[Path]) -> Options:
    files_read.append(file)
    try:
        tree = yaml.safe_load(file.read_text(encoding="utf-8-sig"))
        config = flattened(tree) if isinstance(tree, dict) else {}
        base = read_config(file.parent / config["_BASE_"], files_read) if "_BASE_" in config else {}
    except (OSError, ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"cannot read {file} as a detectron2 YAML config: {error}") from error
    return base | config


def is_detectron2s(config: Options) -> bool:
    return any(key.startswith(("MODEL.", "INPUT.", "TEST.")) for key in config)


def objection_to(config: Options, weights: Weights) -> str | None:
    """Why a config that merely lies beside these weights cannot be theirs."""
    if not is_detectron2s(config):
        return NO_SECTIONS
    classes = len(weights["box_head.classes.weight"]) - 1
    if (stated := config.get("MODEL.ROI_HEADS.NUM_CLASSES", classes)) != classes:
        return f"describes a model with {stated} classes, not {classes}"
    return None


def config_beside(weights_file: Path) -> Path | None:
    """Where detectron2's trainer leaves it. The weights may be a link into the run's folder."""
    places = (file.with_name("config.yaml") for file in (weights_file, weights_file.resolve()))
    return next((file for file in places if file.is_file()), None)


def choose_config(model: Model, weights_file: Path, given: Path | None) -> Options:
    """Leaves the files that it read, and what it made of them, in `model`."""
    file = given or config_beside(weights_file)
    if not file:
        model.notes.append("no config.yaml lies beside the weights; --config names one elsewhere")
        return {}
    config = read_config(file, model.configs)
    if given and not is_detectron2s(config):
        raise InputError(f"{file} {NO_SECTIONS}")
    if not given and (objection := objection_to(config, model.weights)):
        model.notes.append(f"ignoring {file}, which {objection}")
        return {}
    model.notes.append(f"read {file}")
    return config


def image_size(config: Options) -> Options:
    """The landscape canvas that holds an image as detectron2 resizes it to predict."""
    if not {"INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"} & config.keys():
        return {}
    short, long = config.get("INPUT.MIN_SIZE_TEST", 800), config.get("INPUT.MAX_SIZE_TEST", 1333)
    if short == 0:  # It does not resize.
        return {}
    if long > LONGEST_SIDE:  # Meant as no limit.
        long = 2 * short
    return {"data.image_size": [32 * math.ceil(side / 32) for side in (min(short, long), long)]}


def anchors(config: Options) -> Options:
    sizes = config["MODEL.ANCHOR_GENERATOR.SIZES"]
    ratios = config["MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS"]
    steps, first = len(sizes[0]), sizes[0][0]
    regular = len(sizes) == 5 and all(
        len(level) == steps and math.isclose(size, first * 2 ** (i + j / steps), rel_tol=1e-3)
        for i, level in enumerate(sizes)
        for j, size in enumerate(level)
    )
    if not regular or any(level != ratios[0] for level in ratios):
        raise InputError(
            f"our anchors keep their shapes and double from each of five levels to the next; "
            f"the config has sizes {sizes} and aspect ratios {ratios}"
        )
    return anchor_options(first / 4, ratios[0]) | {"model.anchors.scales_per_octave": steps}


def put_background_first(weights: Weights) -> None:
    """detectron2 scores the background last, and gives it no box and no mask."""
    classes = len(weights["box_head.classes.weight"]) - 1
    for name, tensor in weights.items():
        layer = name.rpartition(".")[0]
        if layer == "box_head.classes":
            weights[name] = tensor.roll(1, 0)
        elif rows := CLASS_LAYERS.get(layer):
            # Class-agnostic heads have one set of rows for all classes.
            own = tensor if len(tensor) > rows else torch.cat([tensor] * classes)
            weights[name] = torch.cat([torch.zeros_like(tensor[:rows]), own])


def check_supported(config: Options) -> None:
    for key, wanted in REQUIRED.items():
        if config.get(key, wanted) != wanted:
            raise InputError(f"the config's {key} is {config[key]}, and we have only {wanted}")
    if (pixels := config["INPUT.FORMAT"]) not in ("BGR", "RGB", "L"):
        raise InputError(f"the config's INPUT.FORMAT is {pixels}, and we have only BGR, RGB and L")


def options_of(config: Options) -> Options:
    mean, deviation = config["MODEL.PIXEL_MEAN"], config["MODEL.PIXEL_STD"]
    if config["INPUT.FORMAT"] == "BGR":
        mean, deviation = mean[::-1], deviation[::-1]
    options = anchors(config) | {
        "model.pixel_mean": (mean * 3)[:3],
        "model.pixel_std": (deviation * 3)[:3],
        "model.stride_in_1x1": config["MODEL.RESNETS.STRIDE_IN_1X1"],
        "model.mask_resolution": 2 * config["MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION"],
        "model.roi_align.aligned": config["MODEL.ROI_BOX_HEAD.POOLER_TYPE"] == "ROIAlignV2",
        "model.roi_align.sampling_ratio": config["MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO"] or 2,
    }
    same = {ours: config[theirs] for theirs, ours in SAME_MEANING.items() if theirs in config}
    return options | same | image_size(config)


def convert(weights: Weights, weights_file: Path, config_file: Path | None) -> Model:
    model = Model(rename(weights, RULES), {})
    stated = choose_config(model, weights_file, config_file)
    config = ZOO_CONFIG | stated
    check_supported(config)
    try:
        model.options = options_of(config)
    except (TypeError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"{model.configs[0]} has a value of the wrong form: {error}") from error
    for ours, theirs in FOLLOWS_FROM.items():
        if theirs not in stated:
            model.assumed[ours] = model.options.pop(ours)
    if "INPUT.FORMAT" not in stated:
        model.notes.append("assuming that the model was trained on BGR images, as the zoo's were")
    if config["INPUT.FORMAT"] == "BGR":
        model.weights["backbone.stem.weight"] = model.weights["backbone.stem.weight"].flip(1)
    put_background_first(model.weights)
    return model
