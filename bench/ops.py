#!/usr/bin/env python3
"""Times our ROI ops beside torchvision's on a GPU, at the sizes of a batch of 8 at 832 x 1344."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision.ops as tv
from torchvision.models.detection import _utils as detection

IMAGES, HEIGHT, WIDTH = 8, 832, 1344
Work = Callable[[], object]


def milliseconds(work: Work, repeats: int = 20) -> float:
    for _ in range(3):
        work()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats * 1e3


def random_boxes(count: int) -> torch.Tensor:
    """[IMAGES, count, 4], with sides from 16 to 512 pixels."""
    limit = torch.tensor([WIDTH, HEIGHT])
    centre = torch.rand(IMAGES, count, 2) * limit
    half = 8 * 32 ** torch.rand(IMAGES, count, 1) * (0.7 + 0.6 * torch.rand(IMAGES, count, 2))
    return torch.cat([(centre - half).clamp(min=0), (centre + half).minimum(limit)], 2)


def roi_align(count: int, size: int, backward: bool) -> tuple[Work, Work]:
    levels = [
        torch.randn(IMAGES, 256, HEIGHT // stride, WIDTH // stride, dtype=torch.bfloat16)
        .contiguous(memory_format=torch.channels_last)
        .requires_grad_(backward)
        for stride in (4, 8, 16, 32)
    ]
    boxes = random_boxes(count)
    named = dict(zip("abcd", levels, strict=True))
    pooler = tv.MultiScaleRoIAlign(list(named), size, 2)

    def finish(pooled: torch.Tensor) -> object:
        return torch.autograd.grad(pooled, levels, pooled) if backward else pooled

    def theirs() -> object:
        with torch.autocast("cuda", torch.bfloat16):
            return finish(pooler(named, list(boxes), [(HEIGHT, WIDTH)] * IMAGES))

    return lambda: finish(torch.ops.maskwright.roi_align(levels, boxes, size, 2, False)), theirs


def nms() -> tuple[Work, Work]:
    boxes = random_boxes(5 * 2000)
    scores = torch.linspace(1, 0, 2000).repeat(IMAGES, 5)
    level = torch.arange(5).repeat_interleave(2000)
    return (
        lambda: torch.ops.maskwright.nms(boxes.view(-1, 2000, 4), scores.view(-1, 2000), 0.7),
        lambda: [tv.batched_nms(b, s, level, 0.7) for b, s in zip(boxes, scores, strict=True)],
    )


def sample_anchors() -> tuple[Work, Work]:
    anchors, objects = random_boxes(279_279)[0], random_boxes(8)
    labels, keys = torch.ones(IMAGES, 8, dtype=torch.int32), torch.arange(IMAGES)
    matcher = detection.Matcher(0.7, 0.3, allow_low_quality_matches=True)
    sampler = detection.BalancedPositiveNegativeSampler(256, 0.5)
    return (
        lambda: torch.ops.maskwright.sample_boxes(
            anchors, objects, labels, keys, 256, 128, 0.7, 0.3, True
        ),
        lambda: sampler([matcher(tv.box_iou(boxes, anchors)) + 1 for boxes in objects]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libmaskwright.so")
    torch.ops.load_library(parser.parse_args().library)
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    cases = {
        "RoIAlign, 512 boxes an image to 7x7": roi_align(512, 7, backward=False),
        "the same, forward and backward": roi_align(512, 7, backward=True),
        "RoIAlign, 128 boxes an image to 14x14, forward and backward": roi_align(128, 14, True),
        "NMS, 5 levels of 2,000 boxes an image": nms(),
        "matching and sampling, 279,279 anchors and 8 objects an image": sample_anchors(),
    }
    print("| op | ours, ms | torchvision, ms |\n| --- | ---: | ---: |")
    for name, (ours, theirs) in cases.items():
        print(f"| {name} | {milliseconds(ours):.2f} | {milliseconds(theirs):.2f} |")


if __name__ == "__main__":
    main()
