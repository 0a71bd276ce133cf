"""The ops as Python sees them after torch.ops.load_library, against torchvision's."""

import pytest
import torch
import torchvision.ops as tv


@pytest.fixture(scope="module")
def ops(bin_dir):
    torch.ops.load_library(bin_dir.parent / "lib/libmaskwright.so")
    return torch.ops.maskwright


def random_boxes(count, extent):
    centre = torch.rand(count, 2) * extent
    size = extent ** torch.rand(count, 1) * (0.5 + torch.rand(count, 2))
    return torch.cat([centre - size / 2, centre + size / 2], 1)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("channels", "size", "ratio"), [(8, 7, 2), (3, 14, 1), (16, 5, 3)])
def test_roi_align_and_its_gradient(ops, aligned, channels, size, ratio):
    torch.manual_seed(size)
    levels = [torch.randn(2, channels, s, s + 1, requires_grad=True) for s in (160, 80, 40, 20)]
    boxes = torch.stack([random_boxes(120, 640), random_boxes(120, 640)])
    got = ops.roi_align(levels, boxes, size, ratio, aligned)

    level = tv.poolers.LevelMapper(2, 5)(list(boxes))
    assert set(level.tolist()) == {0, 1, 2, 3}
    wanted = sum(
        tv.roi_align(m, list(boxes), size, 0.25 / 2**i, ratio, aligned)
        * (level == i).view(-1, 1, 1, 1)
        for i, m in enumerate(levels)
    )
    seed = torch.randn_like(wanted)
    torch.testing.assert_close(got, wanted, atol=2e-4, rtol=0)
    for ours, theirs in zip(
        torch.autograd.grad(got, levels, seed),
        torch.autograd.grad(wanted, levels, seed),
        strict=True,
    ):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_nms(ops, seed):
    torch.manual_seed(seed)
    boxes, labels = random_boxes(700, 100), torch.randint(3, (700,))
    scores = torch.linspace(1, 0, 700)
    kept = ops.nms(boxes[None], scores[None], 0.4, labels[None])[0].isfinite().nonzero()[:, 0]
    assert 50 < len(kept) < 650
    assert kept.tolist() == tv.batched_nms(boxes, scores, labels, 0.4).tolist()


def test_matching(ops):
    from torchvision.models.detection._utils import Matcher

    torch.manual_seed(0)
    candidates, objects = random_boxes(3000, 200), random_boxes(12, 200)
    labels, keys = torch.ones(1, 12), torch.zeros(1)
    indices, _, matched, _ = ops.sample_boxes(
        candidates, objects[None], labels, keys, 3000, 3000, 0.6, 0.3, True
    )
    got = torch.full((3000,), Matcher.BETWEEN_THRESHOLDS)
    got[indices[indices >= 0]] = matched[indices >= 0].long()
    wanted = Matcher(0.6, 0.3, allow_low_quality_matches=True)(tv.box_iou(objects, candidates))
    assert (wanted >= 0).sum() > 12
    assert got.tolist() == wanted.tolist()


def test_a_wrong_shape_is_named(ops):
    with pytest.raises(RuntimeError, match=r"roi_align: got boxes \[5, 4\], want \[N, R, 4\]"):
        ops.roi_align([torch.zeros(1, 8, 4, 4)], torch.zeros(5, 4))
