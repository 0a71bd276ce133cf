#!/usr/bin/env python3
"""Trains and times a plain PyTorch UNet with the shape and the recipe of bench/unet.yaml.

The peer runs at its best: bf16, channels-last, cuDNN autotuning, fused AdamW, no read-back in a
step, and all images already resized and on the GPU. Prints one JSON line.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn

MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.05
WARMUP_STEPS = 50
CLIP_NORM = 10
UNTIMED_STEPS = 40  # cuDNN tunes itself in these.


def with_norm(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    taps = (conv.kernel_size[0] / conv.stride[0]) ** 2
    nn.init.normal_(conv.weight, std=math.sqrt(2 / (conv.in_channels * taps)))
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True))


class DecoderStep(nn.Module):
    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.up = with_norm(nn.ConvTranspose2d(coarse, width, 4, 2, 1, bias=False))
        self.conv1 = with_norm(nn.Conv2d(width + skip, width, 3, padding=1, bias=False))

    def forward(self, x: Tensor, skip: Tensor | None) -> Tensor:
        x = self.up(x)
        return self.conv1(x if skip is None else torch.cat([x, skip], 1))


class Unet(nn.Module):
    def __init__(self, classes: int = 2) -> None:
        super().__init__()
        self.backbone = torchvision.models.resnet18()
        del self.backbone.fc
        steps = [(512, 256, 256), (256, 128, 128), (128, 64, 64), (64, 64, 32), (32, 0, 32)]
        self.decoder = nn.ModuleList(DecoderStep(*step) for step in steps)
        self.head = nn.Conv2d(32, classes, 1)
        nn.init.kaiming_normal_(self.head.weight)
        self.head.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, images: Tensor) -> Tensor:
        net = self.backbone
        stem = net.relu(net.bn1(net.conv1(images)))
        maps = [None, stem, net.layer1(net.maxpool(stem))]
        for stage in (net.layer2, net.layer3, net.layer4):
            maps.append(stage(maps[-1]))
        x = maps.pop()
        for step in self.decoder:
            x = step(x, maps.pop())
        return self.head(x)


def cross_dice_sum(logits: Tensor, labels: Tensor) -> Tensor:
    logits = logits.float()
    probabilities = logits.softmax(1)
    truth = torch.zeros_like(probabilities).scatter_(1, labels[:, None], 1)
    overlap = (probabilities * truth).sum((0, 2, 3))
    dice = (2 * overlap + 1) / ((probabilities + truth).sum((0, 2, 3)) + 1)
    return F.cross_entropy(logits, labels) + 1 - dice.mean()


def resize_labels(labels: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(labels[None, None].byte(), size, mode="nearest-exact")[0, 0].long()


def read_split(data: Path, split: str, side: int) -> tuple[Tensor, list[Tensor]]:
    """Returns the normalized images at the network's size and the 0/1 masks at their own."""
    mask_files = {file.stem: file for file in (data / "masks" / split).iterdir()}
    images, masks = [], []
    for file in sorted((data / "images" / split).iterdir()):
        image = Image.open(file).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        images.append(
            (torch.tensor(np.array(image)) - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        )
        masks.append(torch.tensor(np.array(Image.open(mask_files[file.stem]).convert("L")) >= 128))
    return torch.stack(images).permute(0, 3, 1, 2), masks


def batches(
    images: Tensor, labels: Tensor, steps: int, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Shuffles each epoch and flips at random. All flips are stored, so a batch is one gather."""
    count = len(images)
    flips: list[list[int]] = [[], [-1], [-2], [-2, -1]]
    pixels = torch.cat([images.flip(axes) for axes in flips]).permute(0, 2, 3, 1).contiguous()
    labels = torch.cat([labels.flip(axes) for axes in flips])
    epochs = math.ceil(steps * batch_size / count)
    order = torch.cat([torch.randperm(count) for _ in range(epochs)])[: steps * batch_size]
    order += count * torch.randint(len(flips), order.shape)
    for chosen in order.to(images.device).view(steps, batch_size):
        yield pixels[chosen].permute(0, 3, 1, 2), labels[chosen]


def learning_rate(step: int, steps: int) -> float:
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    return LEARNING_RATE * cosine * min(1, (step + 1) / WARMUP_STEPS)


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def train(model: nn.Module, images: Tensor, labels: Tensor, steps: int, batch_size: int) -> float:
    """Returns images a second."""
    parameters = list(model.parameters())
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    untimed = min(UNTIMED_STEPS, steps // 2)
    for step, (pixels, truth) in enumerate(batches(images, labels, steps, batch_size)):
        if step == untimed:
            start = clock(images.device)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, steps)
        with autocast(images.device):
            logits = model(pixels)
        cross_dice_sum(logits, truth).backward()
        nn.utils.clip_grad_norm_(parameters, CLIP_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    return (steps - untimed) * batch_size / (clock(images.device) - start)


@torch.no_grad()
def foreground_dice(model: nn.Module, images: Tensor, masks: list[Tensor]) -> float:
    """Over all pixels of the set, each image at its own size."""
    model.eval()
    overlap = total = 0
    for image, mask in zip(images, masks, strict=True):
        with autocast(images.device):
            labels = model(image[None]).argmax(1)[0].cpu()
        found = resize_labels(labels, mask.shape).bool()
        overlap += int((found & mask).sum())
        total += int(found.sum() + mask.sum())
    return 2 * overlap / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds {images,masks}/{train,val}; masks are 0/255")
    parser.add_argument("--weights", type=Path, required=True, help="ResNet-18, as safetensors")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--size", type=int, default=320, help="a multiple of 32")
    parser.add_argument("--seed", type=int, default=123)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--compile", action="store_true", help="torch.compile with CUDA graphs")
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    model = Unet()
    weights = load_file(args.weights)
    model.backbone.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})
    model.to(args.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    images, masks = read_split(args.data, "train", args.size)
    labels = torch.stack([resize_labels(mask, (args.size, args.size)) for mask in masks])
    if args.compile:
        model.compile(mode="reduce-overhead")
    speed = train(
        model, images.to(args.device), labels.to(args.device), args.steps, args.batch_size
    )
    images, masks = read_split(args.data, "val", args.size)
    dice = foreground_dice(model, images.to(args.device), masks)
    figures = {"peer": "pytorch", "compile": args.compile, "seed": args.seed, "steps": args.steps}
    print(json.dumps({**figures, "images_per_second": round(speed, 1), "foreground_dice": dice}))


if __name__ == "__main__":
    main()
