"""What the comparisons with torchvision and detectron2 share."""

import json

import numpy as np
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from torchvision.ops import box_iou

from scripts.importer.__main__ import main as import_main
from scripts.importer.classes import coco_classes

# Multiples of 64, so that no library pads and all agree on the coarsest level's stride.
HEIGHT, WIDTH = 192, 256
PROPOSALS = 40
COCO = [vars(category) for category in coco_classes()]
OUTLINES = [
    [[20, 30, 90, 24, 70, 100], [120, 60, 150, 50, 160, 90, 125, 95], [9, 150, 30, 140, 25, 170]],
    [[8, 10, 240, 20, 250, 180, 130, 120, 15, 185], [100, 130, 170, 140, 120, 188]],
]


def write_data(folder, categories):
    """Two images of polygons on smooth noise, as data.json. Returns uint8 [2, 3, H, W]."""
    noise = np.random.default_rng(0)
    images, annotations, pixels = [], [], []
    for i, outlines in enumerate(OUTLINES):
        image = Image.fromarray(noise.integers(0, 256, (24, 32, 3), np.uint8)).resize(
            (WIDTH, HEIGHT)
        )
        for j, outline in enumerate(outlines):
            ImageDraw.Draw(image).polygon(outline, tuple(noise.integers(0, 256, 3).tolist()))
            annotations.append(
                {"image_id": i, "category_id": categories[j]["id"], "segmentation": [outline]}
            )
        # Flat areas would give ties, which each library breaks in its own way.
        pixels.append(
            (np.array(image) * 0.9 + noise.uniform(0, 25, (HEIGHT, WIDTH, 3))).astype(np.uint8)
        )
        Image.fromarray(pixels[-1]).save(folder / f"{i}.png")
        images.append({"id": i, "file_name": f"{i}.png"})
    contents = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "data.json").write_text(json.dumps(contents))
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)


def numbered(count):
    return [{"id": i + 1, "name": f"class {i + 1}"} for i in range(count)]


@torch.no_grad()
def shape_weights(model, forward, deviations):
    """Makes fresh weights behave like trained ones, as no trained ones come with the tests.

    In one pass, each BatchNorm takes on the statistics of its input and a random scale and shift,
    and each other layer is scaled until its outputs vary by `deviations[name]`, or else by 1.
    """
    done = set()

    def before_norm(norm, inputs):
        if norm not in done:
            done.add(norm)
            norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
            norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.05)
            norm.weight.uniform_(0.3, 0.8)
            norm.bias.normal_(0.2, 0.2)

    def after_layer(name):
        def hook(layer, inputs, output):
            if layer in done or layer.bias is None:
                return output
            done.add(layer)
            others = [d for d in range(output.dim()) if d != 1]
            mean = output.mean(others)
            factor = deviations.get(name, 1) / output.std(others).mean()
            layer.weight *= factor
            layer.bias.copy_((layer.bias - mean) * factor + 0.05 * torch.randn_like(mean))
            return layer.forward(*inputs)

        return hook

    hooks = []
    for name, module in model.named_modules():
        if hasattr(module, "running_var"):
            hooks.append(module.register_forward_pre_hook(before_norm))
        elif isinstance(module, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear):
            hooks.append(module.register_forward_hook(after_layer(name.rpartition(".")[2])))
    model.eval()
    forward()
    for hook in hooks:
        hook.remove()


def import_weights(file, *arguments):
    checkpoint = file.with_name("imported.safetensors")
    size = f"data.image_size=[{HEIGHT},{WIDTH}]"
    assert import_main([str(part) for part in (file, "-o", checkpoint, size, *arguments)]) == 0
    return checkpoint


def probe(run, bin_dir, checkpoint, *overrides, folder=None):
    """The tensors that tests/probes/mask_rcnn.cpp writes, by path and name."""
    folder = folder or checkpoint.parent
    data = [f"data.train.annotations={folder / 'data.json'}", f"data.train.images={folder}"]
    run(
        bin_dir / "probe-mask-rcnn",
        checkpoint,
        folder / "dump",
        *data,
        "model.rois_per_image=32",
        *overrides,
    )
    parts = {}
    for name, tensor in load_file(folder / "dump").items():
        part, _, rest = name.partition("/")
        parts.setdefault(part, {})[rest] = tensor
    return parts


def assert_same_detections(ours, image, boxes, scores, labels, masks):
    """masks: probabilities over each box, [D, M, M]; None without a mask head."""
    assert (scores > 0.7).sum() >= 3 and len(labels.unique()) > 1, "nothing confident to compare"
    found = ours["labels"][image] > 0
    assert found.sum() == len(boxes)
    # Pairs them up, since scores that nearly tie may come in either order.
    order = (
        box_iou(boxes, ours["boxes"][image]) + (labels[:, None] == ours["labels"][image])
    ).argmax(1)
    assert torch.equal(ours["labels"][image][order].long(), labels)
    torch.testing.assert_close(ours["boxes"][image][order], boxes, atol=0.02, rtol=0)
    torch.testing.assert_close(ours["scores"][image][order], scores, atol=1e-3, rtol=0)
    if masks is None:
        assert "masks" not in ours
        return
    assert (masks > 0.9).any() and (masks < 0.1).any()
    torch.testing.assert_close(ours["masks"][image][order].sigmoid(), masks, atol=3e-3, rtol=0)
