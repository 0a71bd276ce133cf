"""Images and UNet masks as tools really save them, held against Pillow."""

import json
import struct

import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image, ImageOps

NOISE = np.random.default_rng(1).integers(0, 256, (24, 40, 3), dtype=np.uint8)
RGB = Image.fromarray(NOISE)
LABELS = np.repeat(np.array([0, 1, 2, 0, 1], np.uint8), 8)[None].repeat(24, axis=0)
BINARY = (LABELS > 0).astype(np.uint8)
COLORS = np.array([[0, 0, 0], [200, 0, 0], [0, 90, 40]], np.uint8)


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags


@pytest.fixture
def decode(run, bin_dir, tmp_path):
    def decode_file(name, status=0, **size):
        coco = {"images": [{"id": 1, "file_name": name, **size}], "categories": []}
        (tmp_path / "set.json").write_text(json.dumps(coco))
        out = tmp_path / "out"
        done = run(bin_dir / "test-dump", tmp_path / "set.json", tmp_path, out, status=status)
        return (None if status else np.array(Image.open(out / "0.png"), int)), done.stderr

    return decode_file


@pytest.mark.parametrize(
    "case",
    [f"{mode}.jpg" for mode in ("RGB", "L", "CMYK")]
    + [f"{mode}.png" for mode in ("RGB", "L", "P", "RGBA", "LA", "1")]
    + ["RGB.bmp", "P.bmp", "RGB.tif", "RGB.webp"],
)
def test_gives_the_rgb_copy(decode, tmp_path, case):
    image = RGB.convert(case.split(".")[0])
    if "A" in image.mode:
        image.putalpha(90)
    image.save(tmp_path / case, lossless=True)
    wanted = np.array(Image.open(tmp_path / case).convert("RGB"))
    assert np.abs(decode(case)[0] - wanted).max() <= (2 if case.endswith("jpg") else 0)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_are_scaled(decode, tmp_path, name):
    Image.fromarray(NOISE[..., 0].astype(np.uint16) * 257).save(tmp_path / name)
    assert (decode(name)[0] == NOISE[..., :1]).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turns_upright(decode, tmp_path, name, orientation):
    RGB.save(tmp_path / name, exif=exif(orientation), lossless=True)
    wanted = np.array(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    assert np.abs(decode(name)[0] - wanted).max() <= 2


def test_keeps_the_stored_pixels_if_they_were_labelled(decode, tmp_path):
    RGB.save(tmp_path / "a.jpg", exif=exif(6), progressive=True)
    pixels, warnings = decode("a.jpg", width=40, height=24)
    assert np.abs(pixels - np.array(Image.open(tmp_path / "a.jpg"))).max() <= 2
    assert "EXIF" in warnings


def test_data_after_a_jpeg_does_no_harm(decode, tmp_path):
    RGB.save(tmp_path / "a.jpg")
    clean = decode("a.jpg")[0]
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes() + b"video" * 2000)
    assert (decode("a.jpg")[0] == clean).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp"])
@pytest.mark.parametrize("damage", ["cut", "hole", "zeros", "empty", "text"])
def test_refuses_damaged_images(decode, tmp_path, name, damage):
    RGB.save(tmp_path / name, quality=95)
    whole = (tmp_path / name).read_bytes()
    kept = whole[: len(whole) * 2 // 3]
    tail = bytes(len(whole) - len(kept) - (name == "a.bmp"))
    damaged = {"cut": kept, "hole": kept + whole[-12:], "zeros": kept + tail, "text": b"<html>"}
    (tmp_path / name).write_bytes(damaged.get(damage, b""))
    assert name in decode(name, status=2)[1]


def test_refuses_an_image_past_the_limit(decode, tmp_path):
    RGB.save(tmp_path / "a.png")
    whole = (tmp_path / "a.png").read_bytes()
    (tmp_path / "a.png").write_bytes(whole[:16] + struct.pack(">II", 70000, 70000) + whole[24:])
    assert "limit" in decode("a.png", status=2)[1]


@pytest.fixture
def label(run, bin_dir, tmp_path):
    """label(mask, ...) gives the labels of images/a.png, the classes' names and stderr."""
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    RGB.save(tmp_path / "images/a.png")

    def read_labels(mask, name="a.png", status=0, **data):
        (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(
            tmp_path / "masks" / name
        )
        spec = {"task": "unet", "data": {"train": {"images": "images", "masks": "masks"}, **data}}
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
        done = run(bin_dir / "test-dump", tmp_path / "spec.yaml", tmp_path / "out", status=status)
        if status:
            return done.stderr
        names = [name for _, name in json.loads(done.stdout)["classes"]]
        return np.array(Image.open(tmp_path / "out/0.png")), names, done.stderr

    return read_labels


class Saved:
    """A mask that tifffile writes."""

    def __init__(self, mask, extratags=(), **options):
        self.save = lambda file: tifffile.imwrite(file, mask, extratags=extratags, **options)


def classes(*values, colors=False):
    listed = [{"name": f"c{value}", "value": value} for value in values]
    return [{**c, "color": COLORS[c["value"]].tolist()} for c in listed] if colors else listed


def palette_image(indices, colors):
    image = Image.fromarray(indices)
    image.putpalette(colors.tobytes())
    return image


@pytest.mark.parametrize("listed", [[], classes(0, 1), classes(255, 0)])
@pytest.mark.parametrize(
    "mask",
    [
        BINARY,
        BINARY * 255,
        BINARY > 0,
        BINARY.astype(np.uint16) * 65535,
        np.dstack([BINARY * 255] * 3),
    ],
)
def test_two_classes_in_any_form(label, mask, listed):
    labels, names, _ = label(mask, classes=listed)
    assert (labels == BINARY).all()
    assert len(names) == 2


@pytest.mark.parametrize(
    "mask",
    [
        LABELS,
        LABELS.astype(np.uint16),
        np.dstack([LABELS] * 3),
        palette_image(LABELS, COLORS),
        LABELS * 100,
    ],
)
def test_more_classes_in_any_form(label, mask):
    labels, names, _ = label(mask)
    assert (labels == LABELS).all()
    assert len(names) == 3


@pytest.mark.parametrize("clean", [BINARY, LABELS])
def test_255_beside_other_values_is_ignored(label, clean):
    mask = clean.copy()
    mask[:2] = 255
    labels, names, _ = label(mask)
    assert (labels == mask).all()
    assert len(names) == clean.max() + 1


@pytest.mark.parametrize("kind", ["u2", "i4", "u4", "i8", "f4", "palette"])
def test_tiff_masks_of_any_type(label, kind):
    mask = palette_image(LABELS, COLORS) if kind == "palette" else Saved(LABELS.astype(kind))
    assert (label(mask, "a.tif")[0] == LABELS).all()


def test_no_data_in_a_mask_is_ignored(label):
    mask = Saved(np.where(LABELS == 2, -9999, LABELS.astype("i2")), [(42113, "s", 0, "-9999")])
    assert (label(mask, "a.tif")[0] == np.where(LABELS == 2, 255, LABELS)).all()


def test_stacks_pair_page_by_page(label, tmp_path):
    (tmp_path / "images/a.png").unlink()
    masks = np.stack([BINARY, LABELS, BINARY, BINARY, BINARY])
    for options in ({}, {"imagej": True}):  # ImageJ's form calls these slices channels.
        tifffile.imwrite(tmp_path / "images/a.tif", masks * 50, **options)
        label(Saved(masks, **options), "a.tif")
        for page, mask in enumerate(masks):
            assert (np.array(Image.open(tmp_path / f"out/{page}.png")) == mask).all()
    tifffile.imwrite(tmp_path / "images/a.tif", masks * 50)
    assert "has 2 pages" in label(Saved(masks[:2]), "a.tif", status=2)
    assert "pages_as_channels" in label(Saved(LABELS), "a.tif")[2]


def test_colours_need_a_table(label):
    assert "no colour table" in label(COLORS[LABELS], status=2)
    table = classes(0, 1, 2, colors=True)
    assert (label(COLORS[LABELS], classes=table)[0] == LABELS).all()
    assert (label(palette_image(2 - LABELS, COLORS[::-1]), classes=table)[0] == LABELS).all()
    assert "[0, 90, 40]" in label(COLORS[LABELS], classes=table[:2], status=2)


def test_jpeg_holds_two_classes_only(label):
    labels, _, warnings = label(np.dstack([BINARY * 255] * 3), "a.jpg")
    assert (labels == BINARY).all()
    assert "thresholded" in warnings
    assert "JPEG" in label(LABELS, "a.jpg", classes=classes(0, 1, 2), status=2)


def test_classes_merge_and_follow_their_values(label):
    listed = [{"name": "face", "value": 2, "maps_to": "c1"}, *classes(1, 0)]
    labels, names, _ = label(LABELS, classes=listed)
    assert (labels == BINARY).all()
    assert names == ["c0", "c1"]


def test_refuses_values_that_it_cannot_place(label):
    assert "a.png: has the value 2" in label(LABELS, classes=classes(0, 1), status=2)
    assert "blurred" in label(NOISE[..., 0], status=2)
    assert "list data.classes" in label(np.array([0, 128, 255], np.uint8)[LABELS], status=2)


def test_refuses_a_missing_or_misfit_mask(label):
    for message in (label(LABELS, "b.png", status=2), label(LABELS[:20], status=2)):
        assert "images/a.png" in message
        assert "masks/a.png" in message


def test_pairs_by_name_not_by_order(label, tmp_path):
    Image.fromarray(BINARY).save(tmp_path / "masks/0-stray.png")
    (tmp_path / "images/._a.png").write_text("macOS")
    (tmp_path / "images/Thumbs.db").write_text("Windows")
    labels, _, warnings = label(LABELS, "a_mask.PNG")
    assert (labels == LABELS).all()
    assert "0-stray.png" in warnings


def test_lists_pair_by_line(label, tmp_path):
    (tmp_path / "images.txt").write_bytes(b"\xef\xbb\xbfimages\\a.png\r\nimages/gone.png\r\n\r\n")
    (tmp_path / "masks.txt").write_text(f"{tmp_path}/masks/other.png\nmasks/gone.png")
    lists = {"image_lists": ["images.txt"], "mask_lists": ["masks.txt"]}
    assert "gone.png" in label(LABELS, "other.png", train=lists, status=2)
    assert (label(LABELS, "other.png", train=lists, skip_missing=True)[0] == LABELS).all()


@pytest.mark.parametrize("name", ["isbi", "kvasir-mini"])
def test_real_masks(label, shared, name):
    folders = {kind: shared / "data" / name / kind / "val" for kind in ("images", "masks")}
    labels, names, _ = label(LABELS, train={kind: str(path) for kind, path in folders.items()})
    first = Image.open(min(folders["masks"].iterdir())).convert("L")
    assert (labels == (np.array(first) >= 128)).all()
    assert names == ["background", "foreground"]
