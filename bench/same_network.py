#!/usr/bin/env python3
"""Times torchvision's Mask R-CNN in the shape of one of ours, and prints a JSON line.

    bench/same_network.py fast DATA --size 256 256 --batch 2 --device cpu
    bench/same_network.py dinov2 DATA --size 512 704 --batch 8

Its weights are random without --weights, its images are already resized and on the device, and on a
GPU it runs in bf16. The rate is that of the median step of the second half.
"""

import argparse
import json
import random
import time
from pathlib import Path

import peers
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet18
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.vision_transformer import EncoderBlock
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool


def fast(classes: int, weights: Path | None) -> MaskRCNN:
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    if weights:
        body.load_state_dict(load_file(weights))
    for frozen in (body.conv1, body.layer1):
        frozen.requires_grad_(False)
    levels = {f"layer{i + 1}": str(i) for i in range(4)}
    return MaskRCNN(
        BackboneWithFPN(body, levels, [64, 128, 256, 512], 64),
        box_head=TwoMLPHead(64 * 7 * 7, 512),
        box_predictor=FastRCNNPredictor(512, classes),
        mask_head=MaskRCNNHeads(64, [64] * 4, 1),
        mask_predictor=MaskRCNNPredictor(64, 64, classes),
        box_batch_size_per_image=256,
    )


class SmallVit(nn.Module):
    """DINOv2-S under our pyramid, with the stem and the first three blocks frozen."""

    out_channels = 256

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 384, 14, 14).requires_grad_(False)
        self.blocks = nn.Sequential(*(EncoderBlock(6, 384, 1536, 0, 0) for _ in range(12)))
        self.blocks[:3].requires_grad_(False)
        self.norm = nn.LayerNorm(384)
        self.growers = nn.ModuleList(nn.ConvTranspose2d(wide, 256, 2, 2) for wide in (384, 256))
        self.neck = FeaturePyramidNetwork([256, 256, 384, 384], 256, LastLevelMaxPool())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        patches = self.patches(F.interpolate(images, scale_factor=14 / 16, mode="bilinear"))
        tokens = self.norm(self.blocks(F.pad(patches.flatten(2).transpose(1, 2), (0, 0, 1, 0))))
        maps = [tokens[:, 1:].transpose(1, 2).reshape(patches.shape)]
        maps.append(F.max_pool2d(maps[0], 2))
        for grower in self.growers:
            maps.insert(0, F.gelu(grower(maps[0])))
        return self.neck({str(level): one for level, one in enumerate(maps)})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("network", choices=["fast", "dinov2"])
    parser.add_argument("data", type=Path, help="folder with images/ and train.json")
    parser.add_argument("--size", type=int, nargs=2, required=True, metavar=("H", "W"))
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--weights", type=Path, help="for fast: timm's ResNet-18, as safetensors")
    args = parser.parse_args()
    peers.DEVICE = args.device
    random.seed(0)
    coco = peers.read_coco(args.data / "train.json")
    samples = peers.load(coco, args.data / "images", args.size, sorted(coco.cats))
    samples = [sample for sample in samples if len(sample.labels)]
    classes = len(coco.cats) + 1
    model = fast(classes, args.weights) if args.network == "fast" else MaskRCNN(SmallVit(), classes)
    model.transform.resize = lambda image, target=None: (image, target)
    model.transform.batch_images = lambda images, **_: torch.stack(
        [
            F.pad(one, (0, args.size[1] - one.shape[2], 0, args.size[0] - one.shape[1]))
            for one in images
        ]
    ).contiguous(memory_format=torch.channels_last)
    model.to(args.device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], 1e-4, fused=True
    )
    seconds = []
    for _ in range(args.steps):
        start = time.perf_counter()
        batch = random.choices(samples, k=args.batch)
        targets = [{"boxes": s.boxes, "labels": s.labels + 1, "masks": s.masks} for s in batch]
        with torch.autocast(args.device, torch.bfloat16, enabled=args.device == "cuda"):
            losses = model([s.image / 255 for s in batch], targets)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    step = sorted(seconds[args.steps // 2 :])[args.steps // 4]
    print(json.dumps({"network": args.network, "train_images_per_s": round(args.batch / step, 2)}))


if __name__ == "__main__":
    main()
