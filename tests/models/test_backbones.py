"""ConvNeXt, DINOv2 and DETR's ResNet compute what timm and transformers compute."""

import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn import functional

X = torch.randn(2, 3, 96, 160, generator=torch.Generator().manual_seed(0))
SHRUNK = functional.interpolate(X, scale_factor=14 / 16, mode="bilinear")


@pytest.fixture
def assert_same_maps(run, bin_dir, tmp_path):
    def check(backbone, weights, wanted):
        files = [tmp_path / f"{name}.safetensors" for name in ("weights", "in", "out")]
        save_file({name: tensor.contiguous() for name, tensor in weights.items()}, files[0])
        save_file({"x": X}, files[1])
        run(bin_dir / "probe-backbone", backbone, *files)
        ours = load_file(files[2])
        for path in ("false", "true"):
            maps = [ours[name] for name in sorted(ours) if name.startswith(path)]
            for got, theirs in zip(maps[-len(wanted) :], wanted, strict=True):
                assert theirs.std() > 0.1
                assert (got - theirs).abs().max() < 1e-3 * theirs.std()

    return check


@torch.no_grad()
def stirred(model):
    """Fresh factors are 0 or 1 and shifts are 0, which would hide a layer that is left out."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.squeeze().dim() == 1:
            shift = name.endswith(("bias", "mean", "token"))
            tensor.normal_(0, 0.1) if shift else tensor.uniform_(0.5, 1)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("size", ["atto", "tiny"])  # With convolutions, and with linear layers.
def test_convnext(assert_same_maps, size):
    model = stirred(timm.create_model(f"convnext_{size}"))
    maps = model.forward_intermediates(X, intermediates_only=True)[-4:]
    normed = [functional.layer_norm(m.movedim(1, -1), m.shape[1:2], eps=1e-6) for m in maps]
    assert_same_maps(f"convnext_{size}", model.state_dict(), [m.movedim(-1, 1) for m in normed])


def as_map(tokens):
    return tokens[:, 1:].unflatten(1, (6, 10)).movedim(-1, 1)


@pytest.mark.parametrize(("size", "width"), [("small", 384), ("base", 768)])
def test_dinov2_of_transformers(assert_same_maps, tmp_path, size, width):
    config = transformers.Dinov2Config(
        hidden_size=width, num_attention_heads=width // 64, image_size=518
    )
    model = stirred(transformers.Dinov2Model(config))
    model.save_pretrained(tmp_path / "saved")
    weights = load_file(tmp_path / "saved/model.safetensors")
    assert_same_maps(f"dinov2_{size}", weights, [as_map(model(SHRUNK).last_hidden_state)])


def test_dinov2_of_timm(assert_same_maps):
    model = stirred(timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True))
    model.pos_embed[:, 1:] = model.pos_embed[:, 1:2].clone()  # timm resamples them otherwise.
    assert_same_maps("dinov2_small", model.state_dict(), [as_map(model.forward_features(SHRUNK))])


def test_the_resnet_in_detr(assert_same_maps):
    model = stirred(timm.create_model("resnet50", features_only=True))
    start = "model.backbone.conv_encoder.model."
    weights = {start + name: tensor for name, tensor in model.state_dict().items()}
    assert_same_maps("resnet50", weights | {"bbox_predictor.bias": torch.ones(4)}, model(X))
