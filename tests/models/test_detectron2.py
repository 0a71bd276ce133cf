"""With detectron2's weights we detect what detectron2 detects."""

import json
import logging
import os
import pickle
import sys
import types
from pathlib import Path

import parity
import pytest
import torch
from parity import PROPOSALS
from pycocotools import mask as rle
from torchvision.ops import box_iou

DEVIATIONS = {"cls_score": 5, "bbox_pred": 0.4, "anchor_deltas": 0.3, "predictor": 3}
NARROW = {
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 64,
    "MODEL.ROI_BOX_HEAD.CONV_DIM": 32,
    "MODEL.ROI_MASK_HEAD.CONV_DIM": 32,
    "MODEL.RPN.POST_NMS_TOPK_TEST": PROPOSALS,
    "TEST.DETECTIONS_PER_IMAGE": 12,
    "MODEL.DEVICE": "cpu",
}


@pytest.fixture(scope="module")
def build():
    """build(settings) gives the model zoo's Mask R-CNN with those changes, and its config."""
    cache = Path(os.environ.get("MASKWRIGHT_CACHE_DIR", Path.home() / ".cache/maskwright"))
    site = cache / "detectron2/lib/python3.12/site-packages"
    if not site.is_dir():
        pytest.skip("needs detectron2: run scripts/setup-detectron2")
    sys.path.append(str(site))
    sys.modules["detectron2._C"] = types.ModuleType("detectron2._C")
    logging.getLogger("iopath").setLevel(logging.CRITICAL)
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

    def make(settings):
        config = get_cfg()
        zoo = site / "detectron2/model_zoo/configs/COCO-InstanceSegmentation"
        config.merge_from_file(str(zoo / "mask_rcnn_R_50_FPN_1x.yaml"))
        config.merge_from_list([part for item in (NARROW | settings).items() for part in item])
        torch.manual_seed(0)
        return build_model(config), config

    yield make
    sys.path.remove(str(site))


@torch.no_grad()
def detect(model, images):
    found = model.inference([{"image": image} for image in images], do_postprocess=False)
    return [(f.pred_boxes.tensor, f.scores, f.pred_classes + 1, f.pred_masks[:, 0]) for f in found]


def test_model_zoo_pickle(build, run, bin_dir, tmp_path):
    """ResNet-50 with the stride in the 1 x 1 convolution, BGR, and the background last."""
    model, _ = build({})
    images = parity.write_data(tmp_path, parity.COCO).flip(1)
    parity.shape_weights(model, lambda: detect(model, images), DEVIATIONS)
    arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    contents = {"model": arrays, "__author__": "Detectron2 Model Zoo"}
    # As NumPy 1 wrote them.
    (tmp_path / "model.pkl").write_bytes(
        pickle.dumps(contents, 3).replace(b"numpy._core", b"numpy.core")
    )
    limits = [f"model.rpn.test_post_nms_top_k={PROPOSALS}", "model.detection.max_detections=12"]
    checkpoint = parity.import_weights(tmp_path / "model.pkl", *limits)
    dump = parity.probe(run, bin_dir, checkpoint)

    # The zoo's models take more samples in a larger box, and we always take 2 x 2 for each bin.
    for i, (boxes, _, labels, _) in enumerate(detect(model, images)):
        same = (labels[:, None] == dump["fused"]["labels"][i]) * box_iou(
            boxes, dump["fused"]["boxes"][i]
        )
        assert (same.amax(1) > 0.9).float().mean() > 0.7
    for pooler in (model.roi_heads.box_pooler, model.roi_heads.mask_pooler):
        for level in pooler.level_poolers:
            level.sampling_ratio = 2
    for i, found in enumerate(detect(model, images)):
        for path in ("plain", "fused"):
            parity.assert_same_detections(dump[path], i, *found)


def test_own_training_run(build, run, bin_dir, maskwright, tmp_path):
    """A model_final.pth and its config.yaml, with much that differs from the model zoo."""
    model, config = build(
        {
            "INPUT.FORMAT": "RGB",
            "MODEL.PIXEL_MEAN": [120.0, 110.0, 90.0],
            "MODEL.PIXEL_STD": [50.0, 60.0, 70.0],
            "MODEL.RESNETS.DEPTH": 18,
            "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
            "MODEL.ANCHOR_GENERATOR.SIZES": [[16], [32], [64], [128], [256]],
            "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[1.0, 3.0]],
            "MODEL.ANCHOR_GENERATOR.OFFSET": 0.5,
            "MODEL.FPN.NORM": "BN",
            "MODEL.RPN.CONV_DIMS": [-1, -1],
            "MODEL.ROI_HEADS.NUM_CLASSES": 3,
            "MODEL.ROI_BOX_HEAD.NUM_CONV": 2,
            "MODEL.ROI_BOX_HEAD.NUM_FC": 1,
            "MODEL.ROI_BOX_HEAD.NORM": "BN",
            "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": True,
            "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 3,
            "MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO": 3,
            "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": 10,
            "MODEL.ROI_MASK_HEAD.NORM": "BN",
        }
    )
    images = parity.write_data(tmp_path, parity.numbered(3))
    parity.shape_weights(model, lambda: detect(model, images), DEVIATIONS)
    torch.save({"model": model.state_dict(), "iteration": 9}, tmp_path / "model_final.pth")
    (tmp_path / "config.yaml").write_text(config.dump())
    described = ["--classes", tmp_path / "data.json"]
    dump = parity.probe(
        run, bin_dir, parity.import_weights(tmp_path / "model_final.pth", *described)
    )
    for i, found in enumerate(detect(model, images)):
        for path in ("plain", "fused"):
            parity.assert_same_detections(dump[path], i, *found)

    # And through the command line, with the masks pasted into the image.
    data = [f"data.val.annotations={tmp_path / 'data.json'}", f"data.val.images={tmp_path}"]
    results = tmp_path / "results.json"
    maskwright(
        "evaluate",
        "-m",
        tmp_path / "imported.safetensors",
        "--results",
        results,
        "device=cpu",
        *data,
    )
    with torch.no_grad():
        found = model([{"image": image} for image in images])
    wanted = torch.cat([one["instances"].pred_masks for one in found])
    runs = [result["segmentation"] for result in json.loads(results.read_text())]
    pasted = torch.from_numpy(rle.decode(runs)).permute(2, 0, 1) > 0
    assert (pasted & wanted).sum() / (pasted | wanted).sum() > 0.999
