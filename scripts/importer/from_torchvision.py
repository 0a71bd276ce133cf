"""torchvision's Mask R-CNN and Faster R-CNN, first and second version."""

import re
from functools import partial

from scripts.importer.files import Weights, shared_table
from scripts.importer.layers import Model, Rule, anchor_options, rename

NO_EPSILON = 1e-30  # Our spec wants one above 0, and fp32 loses this one beside any real variance.


def filled(ours: str, *groups: int) -> str:
    return re.sub(r"\{(\d)([+-]\d)?\}", lambda m: str(groups[int(m[1]) - 1] + int(m[2] or 0)), ours)


def rules(box_convs: int) -> list[Rule]:
    # After any number of convolutions comes a Flatten, and after each linear layer a ReLU.
    linear: Rule = (r"roi_heads\.box_head\.(\d+)", lambda i: f"box_head.fc{(i - box_convs) // 2}")
    lines = [line.split() for line in shared_table("kTorchvisionLayers").splitlines()]
    return [linear, *((pattern, partial(filled, ours)) for pattern, ours in lines)]


def convert(weights: Weights) -> Model:
    box_convs = sum(
        name.startswith("roi_heads.box_head.") and tensor.dim() == 4
        for name, tensor in weights.items()
    )
    renamed = rename(weights, rules(box_convs))
    options = {
        "model.anchors.round": True,
        "model.roi_align.aligned": False,
        "model.rpn.min_size": 1e-3,
        "model.rpn.train_post_nms_top_k": 2000,
        "model.rpn.smooth_l1_beta": 1 / 9,
        "model.box_head.smooth_l1_beta": 1 / 9,
    }
    # The published first version, known by its old names, runs without an epsilon.
    published = "rpn.head.conv.weight" in weights and len(renamed["box_head.classes.weight"]) == 91
    assumed = anchor_options(8, [0.5, 1, 2]) | {
        "model.bn_epsilon": NO_EPSILON if published else 1e-5,
        "model.pixel_mean": [123.675, 116.28, 103.53],
        "model.pixel_std": [58.395, 57.12, 57.375],
    }
    model = Model(renamed, options, labels_may_be_ids=True, assumed=assumed)
    second_version = "fpn.output5.norm.weight" in renamed
    if not published and not second_version:
        hint = f"if it was fine-tuned from COCO_V1, give model.bn_epsilon={NO_EPSILON}"
        model.hints["model.bn_epsilon"] = hint
    return model
