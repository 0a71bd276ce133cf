"""It is Mask R-CNN: with torchvision's weights we compute what torchvision computes."""

import json
import re

import parity
import pytest
import torch
from parity import HEIGHT, OUTLINES, PROPOSALS, WIDTH
from pycocotools import mask as rle
from torchvision.models import detection, resnet18
from torchvision.models.detection import faster_rcnn, mask_rcnn, roi_heads, rpn
from torchvision.models.detection._utils import overwrite_eps
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d, box_convert

from scripts.importer import from_torchvision
from scripts.importer.classes import COCO_UNUSED_IDS

SETTINGS = {
    "min_size": HEIGHT,
    "max_size": WIDTH,
    "rpn_post_nms_top_n_test": PROPOSALS,
    "rpn_post_nms_top_n_train": 200,
    "box_detections_per_img": 12,
}
OVERRIDES = [
    f"model.rpn.test_post_nms_top_k={PROPOSALS}",
    "model.rpn.train_post_nms_top_k=200",
    "model.detection.max_detections=12",
]
DEVIATIONS = {"cls_score": 5, "bbox_pred": 0.4, "mask_fcn_logits": 3}
LOSSES = {
    "rpn_objectness": "loss_objectness",
    "rpn_box": "loss_rpn_box_reg",
    "class": "loss_classifier",
    "box": "loss_box_reg",
    "mask": "loss_mask",
}


def narrow_model(version, labels=4, masks=True):
    """Either version's layers on a ResNet-18, with 32 channels in place of 256."""
    torch.manual_seed(version)
    norm = torch.nn.BatchNorm2d if version == 2 else None
    stages = {f"layer{i + 1}": str(i) for i in range(4)}
    body = resnet18(norm_layer=norm or FrozenBatchNorm2d)
    backbone = BackboneWithFPN(body, stages, [64, 128, 256, 512], 32, norm_layer=norm)
    heads = {
        "rpn_head": rpn.RPNHead(32, 3, conv_depth=version),
        "box_head": faster_rcnn.FastRCNNConvFCHead((32, 7, 7), [32, 32], [64], norm)
        if version == 2
        else faster_rcnn.TwoMLPHead(32 * 49, 64),
        "box_predictor": faster_rcnn.FastRCNNPredictor(64, labels),
    }
    if not masks:
        return detection.FasterRCNN(backbone, **heads, **SETTINGS)
    heads["mask_head"] = mask_rcnn.MaskRCNNHeads(32, [32, 32], 1, norm)
    heads["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(32, 32, labels)
    return detection.MaskRCNN(backbone, **heads, **SETTINGS)


def shaped(model, folder, categories):
    images = list(parity.write_data(folder, categories) / 255)
    parity.shape_weights(model, lambda: model(images), DEVIATIONS)
    return images


def imported(model, folder):
    torch.save({"model": model.state_dict(), "epoch": 3}, folder / "model.pth")
    return parity.import_weights(
        folder / "model.pth", "--classes", folder / "data.json", *OVERRIDES
    )


@torch.no_grad()
def assert_same_detections(dump, model, images, label_of=lambda label: label):
    model.transform.postprocess = lambda result, *sizes: result  # Leaves the masks unpasted.
    for i, found in enumerate(model.eval()(images)):
        labels = torch.tensor([label_of(label) for label in found["labels"].tolist()])
        masks = found["masks"][:, 0] if "masks" in found else None
        for path in ("plain", "fused"):
            parity.assert_same_detections(
                dump[path], i, found["boxes"], found["scores"], labels, masks
            )


def train_on_our_samples(model, images, batch, ours, monkeypatch):
    """torchvision proposes and matches by itself. Only its random draws are replaced by ours."""

    def draw_anchors(matches):
        positives, negatives = ([torch.zeros_like(m) for m in matches] for _ in range(2))
        for i, (indices, labels) in enumerate(
            zip(ours["anchor_indices"], ours["anchor_labels"], strict=True)
        ):
            assert torch.equal(matches[i][indices], (labels > 0).float())
            assert (labels > 0).sum() == min((matches[i] == 1).sum(), 128)
            positives[i][indices[labels > 0]] = 1
            negatives[i][indices[labels == 0]] = 1
        return positives, negatives

    candidates = []
    add_truth = model.roi_heads.add_gt_proposals

    def remember(*arguments):
        candidates[:] = add_truth(*arguments)
        return list(candidates)

    def draw_rois(matches):
        drawn = []
        for i, (boxes, labels) in enumerate(
            zip(ours["roi_boxes"], ours["roi_labels"], strict=True)
        ):
            distances, indices = (boxes[:, None] - candidates[i]).abs().amax(2).min(1)
            assert distances.max() < 0.02 and torch.equal(matches[i][indices], labels)
            assert (labels > 0).sum() == min((matches[i] > 0).sum(), 8)
            drawn.append(indices)
        return drawn

    # torchvision's mask targets are soft, being resampled from bitmaps; ours are 0 or 1.
    our_targets = iter(ours["mask_targets"])
    project = roi_heads.project_masks_on_boxes

    def mask_targets(bitmaps, boxes, *rest):
        targets = next(our_targets)[: len(boxes)]
        # Its bitmaps are sampled half a pixel off.
        assert ((project(bitmaps, boxes - 0.5, *rest) > 0.5) == targets).float().mean() > 0.98
        return targets

    model.rpn.fg_bg_sampler = draw_anchors
    model.roi_heads.add_gt_proposals, model.roi_heads.subsample = remember, draw_rois
    monkeypatch.setattr(roi_heads, "project_masks_on_boxes", mask_targets)
    truth = []
    for boxes, labels, outlines in zip(batch["boxes"], batch["labels"], OUTLINES, strict=True):
        bitmaps = torch.from_numpy(rle.decode(rle.frPyObjects(outlines, HEIGHT, WIDTH))).permute(
            2, 0, 1
        )
        truth.append(
            {"boxes": boxes[labels > 0], "labels": labels[labels > 0].long(), "masks": bitmaps}
        )
    losses = model.train()(images, truth)
    sum(losses.values()).backward()
    return losses


@pytest.mark.parametrize("version", [1, 2])
def test_detections_losses_and_gradients(run, bin_dir, tmp_path, monkeypatch, version):
    model = narrow_model(version)
    images = shaped(model, tmp_path, parity.numbered(3))
    freezing = [f"model.freeze_bn={str(version == 1).lower()}", "model.freeze_blocks=[]"]
    dump = parity.probe(run, bin_dir, imported(model, tmp_path), "train.steps=1", *freezing)
    assert_same_detections(dump, model, images)

    for path in ("plain", "fused"):
        ours = dump[path]
        model.zero_grad()
        with monkeypatch.context() as patch:
            losses = train_on_our_samples(model, images, dump["batch"], ours, patch)
        for our_name, name in LOSSES.items():
            assert losses[name] > 0.001
            assert ours[f"loss/{our_name}"].item() == pytest.approx(losses[name].item(), rel=1e-4)
        gradients = from_torchvision.convert(
            {n: p.grad for n, p in model.named_parameters()}
        ).weights
        assert {f"gradient/{name}" for name in gradients} == {n for n in ours if "gradient/" in n}
        errors = {
            name: (
                (ours[f"gradient/{name}"].flatten() - wanted.flatten()).norm() / wanted.norm()
            ).item()
            for name, wanted in gradients.items()
            if wanted.norm() > 1e-5
        }
        assert len(errors) > 0.9 * len(gradients)
        # One ReLU that rounding tips over changes all gradients below it: noise of 2e-7 on the
        # images moves torchvision's own by up to 1.5%. No ReLU follows the last layers.
        for name, error in errors.items():
            last = re.search(r"\.(objectness|deltas|classes|logits)\.", name)
            assert error < (5e-4 if last else 0.03), name


def test_published_layout_with_coco_ids(run, bin_dir, maskwright, tmp_path):
    """The first version's COCO file has older names, 91 labels and no epsilon."""
    model = narrow_model(1, labels=91)
    overwrite_eps(model, 0.0)
    images = shaped(model, tmp_path, parity.COCO)
    model.roi_heads.box_predictor.cls_score.bias.data[list(COCO_UNUSED_IDS)] = -100
    old = {}
    for name, tensor in model.state_dict().items():
        name = re.sub(r"(_blocks\.\d)\.0", r"\1", name).replace("head.conv.0.0", "head.conv")
        old[re.sub(r"mask_head\.(\d)\.0", lambda m: f"mask_head.mask_fcn{int(m[1]) + 1}", name)] = (
            tensor
        )
    torch.save(old, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    checkpoint = parity.import_weights(tmp_path / "old.pth", *OVERRIDES)

    # What a user gets: COCO's own ids.
    data = [f"data.val.annotations={tmp_path / 'data.json'}", f"data.val.images={tmp_path}"]
    maskwright(
        "evaluate", "-m", checkpoint, "--results", tmp_path / "results.json", "device=cpu", *data
    )
    results = json.loads((tmp_path / "results.json").read_text())
    with torch.no_grad():
        theirs = model(images)
    for i, found in enumerate(theirs):
        ours = [result for result in results if result["image_id"] == i]
        assert [result["category_id"] for result in ours] == found["labels"].tolist()
        assert [result["score"] for result in ours] == pytest.approx(
            found["scores"].tolist(), abs=1e-3
        )
        boxes = box_convert(torch.tensor([result["bbox"] for result in ours]), "xywh", "xyxy")
        torch.testing.assert_close(boxes, found["boxes"], atol=0.02, rtol=0)

    ids = [category["id"] for category in parity.COCO]
    assert_same_detections(
        parity.probe(run, bin_dir, checkpoint), model, images, lambda i: ids.index(i) + 1
    )


def test_whole_second_version(run, bin_dir, tmp_path):
    torch.manual_seed(0)
    model = detection.maskrcnn_resnet50_fpn_v2(weights_backbone=None, num_classes=4, **SETTINGS)
    images = shaped(model, tmp_path, parity.numbered(3))
    dump = parity.probe(run, bin_dir, imported(model, tmp_path))
    assert_same_detections(dump, model, images)


def test_faster_rcnn(run, bin_dir, tmp_path):
    model = narrow_model(1, masks=False)
    images = shaped(model, tmp_path, parity.numbered(3))
    assert_same_detections(parity.probe(run, bin_dir, imported(model, tmp_path)), model, images)


def test_fine_tuning_takes_on_the_architecture(maskwright, run, root, shapes, tmp_path):
    torch.save(narrow_model(2, labels=91).state_dict(), tmp_path / "v2.pth")
    checkpoint = tmp_path / "v2.safetensors"
    run(root / "scripts/import-weights", "v2.pth", "-o", checkpoint, cwd=tmp_path)
    train = {"annotations": str(shapes / "train.json"), "images": str(shapes / "images")}
    (tmp_path / "spec.yaml").write_text(
        json.dumps({"data": {"train": train, "image_size": [64, 64]}})
    )
    settings = ["train.steps=1", "train.batch_size=2", "model.rois_per_image=16", "device=cpu"]
    done = maskwright(
        "train",
        "-e",
        "spec.yaml",
        "-d",
        "run",
        f"model.pretrained={checkpoint}",
        *settings,
        cwd=tmp_path,
    )
    assert "class layers are replaced" in done.stderr and "afresh" not in done.stderr
