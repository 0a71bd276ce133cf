"""Boundary AP against pycocotools' matching, with the IoU of Cheng et al. worked out in NumPy."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HEIGHT, WIDTH = 135, 180  # 2% of the diagonal is 4.5, which Python rounds to 4.


def boundary(rle):
    mask = inner = coco_mask.decode(rle)
    for _ in range(round(0.02 * np.hypot(HEIGHT, WIDTH))):
        inner = np.lib.stride_tricks.sliding_window_view(np.pad(inner, 1), (3, 3)).min((2, 3))
    return coco_mask.encode(np.asfortranarray(mask - inner))


class BoundaryEval(COCOeval):
    def computeIoU(self, image, category):  # noqa: N802
        ious = super().computeIoU(image, category)
        found = sorted(self._dts[image, category], key=lambda one: -one["score"])
        for j, truth in enumerate(self._gts[image, category]):
            if found and not truth["iscrowd"]:
                edges = [boundary(one["segmentation"]) for one in found]
                of_edges = coco_mask.iou(edges, [boundary(truth["segmentation"])], [0])
                ious[:, j] = np.minimum(ious[:, j], of_edges[:, 0])
        return ious


def blob(box, image):
    picture = Image.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(picture).ellipse([*box[:2], *(box[:2] + np.abs(box[2:]))], 1)
    rle = coco_mask.encode(np.asfortranarray(picture))
    place = {"bbox": coco_mask.toBbox(rle).tolist(), "area": int(coco_mask.area(rle))}
    rle["counts"] = rle["counts"].decode()
    return {"image_id": image, "category_id": 1, "segmentation": rle} | place


@pytest.mark.parametrize("seed", range(3))
def test_boundary_ap(maskwright, tmp_path, seed):
    random = np.random.default_rng(seed)
    objects, results = [], []
    for i in range(60):
        box = np.r_[random.uniform(-5, 110, 2), random.uniform(12, 130, 1).repeat(2)]
        objects.append(blob(box, i % 12) | {"id": i + 1, "iscrowd": int(i % 11 == 0)})
        for _ in range(2):
            results.append(blob(box + random.normal(0, 1, 4), i % 12) | {"score": random.random()})
    images = [{"id": i, "height": HEIGHT, "width": WIDTH} for i in range(12)]
    categories = [{"id": 1, "name": "blob"}]
    truth = {"info": {}, "images": images, "annotations": objects, "categories": categories}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "results.json").write_text(json.dumps(results))
    files = ["--truth", "truth.json", "--results", "results.json", "--json", "out.json"]
    assert "boundaries" in maskwright("score", *files, "--boundary", cwd=tmp_path).stdout
    ours = json.loads((tmp_path / "out.json").read_text())

    coco = COCO(tmp_path / "truth.json")
    theirs = BoundaryEval(coco, coco.loadRes(results), "segm")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    figures = [value for name, value in ours.items() if name.startswith("boundary_")]
    assert figures == pytest.approx(theirs.stats, abs=1e-9)
    assert 0.05 < ours["boundary_AP"] < ours["mask_AP"] - 0.1
