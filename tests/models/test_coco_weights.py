"""`coco`, from a local server with a file that torchvision itself saved."""

import functools
import hashlib
import http.server
import json
import os
import threading

import parity
import pytest
import torch
from torchvision.models import detection
from torchvision.ops import box_convert

from scripts.importer.classes import COCO_UNUSED_IDS

LIMITS = [
    f"data.image_size=[{parity.HEIGHT},{parity.WIDTH}]",
    f"model.rpn.test_post_nms_top_k={parity.PROPOSALS}",
    "model.detection.max_detections=12",
    "device=cpu",
]


@pytest.fixture
def publish(tmp_path):
    """publish(contents, digest=None): the environment in which `coco` is that file."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def put(contents, digest=None):
        torch.save(contents, tmp_path / "saved.pth")
        digest = digest or hashlib.sha256((tmp_path / "saved.pth").read_bytes()).hexdigest()[:8]
        (tmp_path / "saved.pth").rename(tmp_path / f"v2-{digest}.pth")
        return os.environ | {
            "MASKWRIGHT_COCO_URL": f"http://127.0.0.1:{server.server_port}/v2-{digest}.pth",
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "TORCH_HOME": str(tmp_path / "torch"),
            "no_proxy": "127.0.0.1",
        }

    yield put
    server.shutdown()


def test_predicts_as_torchvision_does_and_fine_tunes(maskwright, run, bin_dir, publish, tmp_path):
    torch.manual_seed(0)
    model = detection.maskrcnn_resnet50_fpn_v2(
        min_size=parity.HEIGHT,
        max_size=parity.WIDTH,
        rpn_post_nms_top_n_test=parity.PROPOSALS,
        box_detections_per_img=12,
    )
    images = list(parity.write_data(tmp_path, parity.COCO) / 255)
    deviations = {"cls_score": 5, "bbox_pred": 0.4, "mask_fcn_logits": 3}
    parity.shape_weights(model, lambda: model(images), deviations)
    model.roi_heads.box_predictor.cls_score.bias.data[list(COCO_UNUSED_IDS)] = -100
    options = {"env": publish(model.state_dict()), "cwd": tmp_path}

    (tmp_path / "coco").mkdir()  # As where the data set is kept.
    maskwright("inference", "-m", "coco", "-i", "0.png", "-o", "out", *LIMITS, **options)
    results = json.loads((tmp_path / "out/results.json").read_text())
    model.transform.postprocess = lambda result, *sizes: result  # Leaves the masks unpasted.
    with torch.no_grad():
        theirs = model(images)[0]
    assert [result["category_id"] for result in results] == theirs["labels"].tolist()
    boxes = box_convert(torch.tensor([result["bbox"] for result in results]), "xywh", "xyxy")
    torch.testing.assert_close(boxes, theirs["boxes"], atol=0.03, rtol=0)

    (stored,) = (tmp_path / "cache/maskwright/weights").iterdir()
    ours = parity.probe(run, bin_dir, stored, *LIMITS, folder=tmp_path)["fused"]
    ids = [category["id"] for category in parity.COCO]
    labels = torch.tensor([ids.index(label) + 1 for label in theirs["labels"].tolist()])
    parity.assert_same_detections(
        ours, 0, theirs["boxes"], theirs["scores"], labels, theirs["masks"][:, 0]
    )

    next(tmp_path.glob("v2-*")).unlink()  # The cache serves from now on.
    settings = ["model.pretrained=coco", "train.steps=1", "model.rois_per_image=16", "data.split=0"]
    done = maskwright("train", "data.json", "-d", "run", *settings, *LIMITS, **options)
    assert "afresh" not in done.stderr and "starting from coco" in done.stderr


@pytest.mark.parametrize(
    ("contents", "digest", "status", "cause"),
    [
        ({"a.weight": torch.ones(2)}, "0123abcd", 1, "SHA-256 does not start with 0123abcd"),
        ({"a.weight": torch.ones(2)}, None, 2, "a.weight is no part of"),
        ({"rpn.head.conv.weight": torch.ones(2)}, None, 2, "box_head.classes.weight is not that"),
        ({"a.weight": 0.5}, None, 2, "more than tensors"),
    ],
)
def test_another_file_is_not_kept(maskwright, publish, tmp_path, contents, digest, status, cause):
    options = {"env": publish(contents, digest), "cwd": tmp_path, "status": status}
    assert cause in maskwright("export", "-m", "coco", "-o", "a.onnx", **options).stderr
    assert not list(tmp_path.glob("cache/**/*.safetensors"))
