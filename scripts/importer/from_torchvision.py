"""torchvision's Mask R-CNN and Faster R-CNN, first and second version."""

from scripts.importer.files import Weights
from scripts.importer.layers import Model, Rule, anchor_options, rename

NO_EPSILON = 1e-30  # Our spec wants one above 0, and fp32 loses this one beside any real variance.


def part(place: int | str) -> str:
    """A Conv2dNormActivation holds its convolution as 0 and its normalization as 1."""
    return ".norm" if place == 1 else ""


def rules(box_convs: int) -> list[Rule]:
    block = r"backbone\.body\.layer(\d)\.(\d+)\."
    return [
        (r"backbone\.body\.conv1", "backbone.stem"),
        (r"backbone\.body\.bn1", "backbone.stem.norm"),
        (block + r"conv(\d)", "backbone.stage{}.{}.conv{}"),
        (block + r"bn(\d)", "backbone.stage{}.{}.conv{}.norm"),
        (block + r"downsample\.(\d)", lambda s, b, p: f"backbone.stage{s}.{b}.shortcut{part(p)}"),
        # Files from before torchvision 0.13 lack the last number, and name the heads otherwise.
        (r"backbone\.fpn\.inner_blocks\.(\d)\.?(\d)?", lambda i, p: f"fpn.lateral{i + 2}{part(p)}"),
        (r"backbone\.fpn\.layer_blocks\.(\d)\.?(\d)?", lambda i, p: f"fpn.output{i + 2}{part(p)}"),
        (r"rpn\.head\.conv", "rpn.conv0"),
        (r"rpn\.head\.conv\.(\d+)\.0", "rpn.conv{}"),
        (r"rpn\.head\.cls_logits", "rpn.objectness"),
        (r"rpn\.head\.bbox_pred", "rpn.deltas"),
        (r"roi_heads\.box_head\.fc([67])", lambda i: f"box_head.fc{i - 6}"),
        (r"roi_heads\.box_head\.(\d+)\.(\d)", lambda i, p: f"box_head.conv{i}{part(p)}"),
        # After the convolutions comes a Flatten, and after each linear layer a ReLU.
        (r"roi_heads\.box_head\.(\d+)", lambda i: f"box_head.fc{(i - box_convs) // 2}"),
        (r"roi_heads\.box_predictor\.cls_score", "box_head.classes"),
        (r"roi_heads\.box_predictor\.bbox_pred", "box_head.deltas"),
        (r"roi_heads\.mask_head\.mask_fcn(\d+)", lambda i: f"mask_head.conv{i - 1}"),
        (r"roi_heads\.mask_head\.(\d+)\.(\d)", lambda i, p: f"mask_head.conv{i}{part(p)}"),
        (r"roi_heads\.mask_predictor\.conv5_mask", "mask_head.upsample"),
        (r"roi_heads\.mask_predictor\.mask_fcn_logits", "mask_head.logits"),
    ]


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
