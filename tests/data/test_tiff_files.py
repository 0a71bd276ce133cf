"""TIFF in every layout, as tifffile and Pillow write it, and what a model gets of deep samples."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(7)
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
RGB = RANDOM.integers(0, 256, (24, 40, 3), np.uint8)
GREY = {"photometric": "minisblack"}
BANDS = {**GREY, "planarconfig": "contig"}


def noise(random, shape, kind):
    if kind[0] == "f":
        return random.normal(0, 100, shape).astype(kind)
    limits = np.iinfo(kind)
    return random.integers(max(limits.min, -(2**52)), min(limits.max, 2**52), shape, kind)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def read(run, bin_dir):
    """read(file, *settings) gives [pages, H, W, C], or with a `status` the message."""

    def read_file(file, *settings, status=0):
        for old in file.parent.glob("*.npy"):
            old.unlink()
        done = run(bin_dir / "probe-image", file, *settings, status=status)
        if status:
            assert file.name in done.stderr and len(done.stderr.splitlines()) == 1
            return done.stderr
        count = len(list(file.parent.glob("*.npy")))
        return np.stack([np.load(f"{file}.{page + 1}.npy") for page in range(count)])

    return read_file


@pytest.mark.parametrize("seed", range(44))
def test_any_layout_gives_the_samples_as_stored(read, file, seed):
    random = np.random.default_rng(seed)
    kind = TYPES[seed % len(TYPES)]
    pages, channels = random.choice([1, 1, 3]), random.choice([1, 2, 3, 4, 5, 16])
    samples = noise(random, (pages, *random.integers(17, 70, 2), channels), kind)
    planar = channels > 1 and random.random() < 0.5
    compression = random.choice([None, "zlib", "lzw", "packbits", "zstd", "lzma"])
    options = {
        "photometric": "rgb" if channels in (3, 4) and random.random() < 0.5 else "minisblack",
        "planarconfig": None if channels == 1 else "separate" if planar else "contig",
        "compression": compression,
        "predictor": compression in ("zlib", "lzw") and kind[1] != "8" and random.random() < 0.7,
        **random.choice([{}, {"tile": (16, 32)}, {"rowsperstrip": 5}]),
    }
    with tifffile.TiffWriter(
        file, bigtiff=random.random() < 0.3, byteorder=random.choice(["<", ">"])
    ) as writer:
        for page in samples:
            writer.write(np.moveaxis(page, 2, 0) if planar else page.squeeze(), **options)
    assert np.array_equal(read(file), samples), options


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}])
def test_packed_samples(read, file, bits, layout):
    samples = RANDOM.integers(0, 2**bits, (21, 37), np.uint16)
    tifffile.imwrite(file, samples, bitspersample=bits, **layout)
    assert np.array_equal(read(file)[0, ..., 0], samples)


@pytest.mark.parametrize(
    "case",
    ["1 raw", "1 group4", "L tiff_lzw", "P raw", "LA raw", "RGBA tiff_adobe_deflate", "CMYK raw"]
    + ["RGB jpeg", "YCbCr jpeg", "L jpeg"],
)
def test_colours_are_those_of_pillow(read, file, case):
    mode, compression = case.split()
    image = Image.fromarray(RGB).resize((64, 48)).convert(mode)
    if "A" in mode:
        image.putalpha(90)
    image.save(file, compression=compression)
    wanted = np.array(Image.open(file).convert("RGB"), int)
    assert np.abs(read(file, "seed=1")[0] - wanted).max() <= (2 if compression == "jpeg" else 0)


def test_other_colour_spaces(read, file):
    tifffile.imwrite(file, RGB[..., 0], photometric="miniswhite")
    assert np.array_equal(read(file)[0], 255 - RGB[..., :1])
    tifffile.imwrite(file, RGB[..., 0] >> 4, bitspersample=4)
    assert np.array_equal(read(file)[0], (RGB[..., :1] >> 4) * 17)
    inks = np.dstack([255 - RGB, 0 * RGB[..., 0]]).astype(np.uint16) * 257
    tifffile.imwrite(file, inks, photometric="separated")
    assert np.array_equal(read(file, "seed=1")[0], RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_many_channels_turn_upright(read, file, orientation):
    samples = noise(RANDOM, (20, 30, 5), "u2")
    tifffile.imwrite(file, samples, extratags=[(274, "H", 1, orientation)], **BANDS)
    places = Image.fromarray(np.arange(600, dtype=np.int32).reshape(20, 30))
    places.getexif()[274] = orientation
    wanted = samples.reshape(600, 5)[np.array(ImageOps.exif_transpose(places))]
    assert np.array_equal(read(file)[0], wanted)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True}),
        ("ZCYX", {"ome": True}),
        ("CZYX", {"ome": True}),
        ("ZCYX", {}),
        ("CZYX", {"truncate": True}),
        ("ZYXC", {}),
    ],
)
def test_channels_on_pages_of_their_own(read, file, axes, options):
    samples = noise(RANDOM, (2, 20, 30, 5), "u2")
    ordered = samples.transpose(["ZYXC".index(axis) for axis in axes])
    tifffile.imwrite(file, ordered, metadata={"axes": axes}, **GREY, **options)
    assert np.array_equal(read(file), samples)


def test_arrays_saved_without_a_word_on_their_axes(read, file):
    samples = noise(RANDOM, (20, 30, 5), "f4")
    tifffile.imwrite(file, samples)
    assert np.array_equal(read(file)[0], samples)
    planes = np.moveaxis(samples, 2, 0)
    tifffile.imwrite(file, planes)
    assert np.array_equal(read(file)[..., 0], planes)
    settings = ["model.input_channels=5", "data.pixel_range=[[0, 255]]"]
    assert np.array_equal(read(file, *settings, "data.pages_as_channels=true")[0], samples)


def test_overviews_are_no_pages(read, file):
    with tifffile.TiffWriter(file) as writer:
        writer.write(RGB, tile=(16, 16))
        writer.write(RGB[::2, ::2], tile=(16, 16), subfiletype=1)
    assert np.array_equal(read(file), RGB[None])


@pytest.mark.parametrize(
    ("kind", "gap", "tag"),
    [("i2", -9999, "-9999"), ("f4", -0.1, "-0.1"), ("f4", np.nan, None), ("f4", -3.4e38, None)],
)
def test_no_data_is_black_and_sets_no_range(read, file, kind, gap, tag):
    samples = RGB[..., :1].astype(kind)
    samples[0, 0], samples[5:9] = 255, gap
    tifffile.imwrite(file, samples[..., 0], extratags=[(42113, "s", 0, tag)] if tag else [])
    wanted = RGB[..., :1].copy()
    wanted[0, 0], wanted[5:9] = 255, 0
    for limits in ("auto", "[]", "[[0, 255]]"):
        found = read(file, "model.input_channels=1", f"data.pixel_range={limits}")
        assert np.array_equal(found[0], wanted)


def test_blocks_that_are_left_out_are_no_data(read, file):
    tiles = iter([np.full((16, 16), 7, np.int16), None])
    tags = [(42113, "s", 0, "-1")]
    tifffile.imwrite(file, tiles, shape=(16, 32), dtype="i2", tile=(16, 16), extratags=tags)
    (found,) = read(file)
    assert (found[:, :16] == 7).all() and np.isnan(found[:, 16:]).all()


def test_a_range_keeps_every_level_and_what_lies_beyond_it(read, file):
    samples = (3_000_000_000 + np.arange(4000, dtype=np.uint32)).reshape(50, 80)
    tifffile.imwrite(file, samples)
    found = read(file, "model.input_channels=1", "data.pixel_range=[[3000001000, 3000003000]]")
    assert np.allclose(found.ravel(), (np.arange(4000) - 1000) * 255 / 2000, atol=1e-4)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_models_without_a_range(read, tmp_path, name):
    file = tmp_path / name
    samples = RGB[..., :1].astype(np.uint16) * 16
    Image.fromarray(samples[..., 0]).save(file)
    grey = "model.input_channels=1"
    assert np.array_equal(read(file, grey)[0], np.round(samples / 257))  # As release 0.1 did.
    assert np.abs(read(file, grey, "data.pixel_range=[]")[0] - samples / 16).max() <= 1
    dark = RGB[..., :1] // 20
    Image.fromarray(dark[..., 0].astype(np.uint16) * 257).save(file)
    assert np.array_equal(read(file, grey, "data.pixel_range=[]")[0], dark)


def test_channels_are_picked_or_refused(read, file, tmp_path):
    samples = noise(RANDOM, (20, 30, 20), "u1")
    tifffile.imwrite(file, samples, **BANDS)
    assert "20 channels, but the model takes 3" in read(file, "seed=1", status=2)
    assert "number 20" in read(file, "data.channels=[0, 1, 20]", status=2)
    assert np.array_equal(read(file, "data.channels=[19, 2, 4]")[0], samples[..., [19, 2, 4]])
    for count in (2, 4):
        Image.fromarray(samples[..., :count]).save(tmp_path / "a.png")
        found = read(tmp_path / "a.png", f"model.input_channels={count}")
        assert np.array_equal(found[0], samples[..., :count])


@pytest.mark.parametrize(
    ("cause", "write"),
    [
        ("complex", lambda file: tifffile.imwrite(file, RGB[..., 0].astype(np.complex64))),
        ("compression", lambda file: tifffile.imwrite(file, RGB, compression="png")),
        ("volume", lambda file: tifffile.imwrite(file, np.stack([RGB] * 2), volumetric=True)),
        ("limit", lambda file: tifffile.imwrite(file, np.zeros((2, 2, 600), "u1"), **BANDS)),
        ("GIF", lambda file: Image.fromarray(RGB).save(file, "GIF")),
        ("NumPy", lambda file: np.save(file.open("wb"), RGB)),
        ("git lfs pull", lambda file: file.write_text("version https://git-lfs.github.com/spec")),
        (
            "animated",
            lambda file: Image.fromarray(RGB).save(
                file, "WEBP", save_all=True, append_images=[Image.fromarray(~RGB)]
            ),
        ),
    ],
)
def test_a_sound_file_is_never_called_damaged(read, file, cause, write):
    write(file)
    message = read(file, status=2)
    assert cause in message.split("a.tif")[-1] and "damaged" not in message.split("a.tif")[-1]


@pytest.mark.parametrize("pages", [1, 4])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}])
def test_a_cut_file_is_called_truncated(read, file, pages, options):
    tifffile.imwrite(file, np.stack([RGB] * pages), **options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    assert "truncated" in read(file, status=2).split("a.tif")[-1]


def test_damage_inside_is_found(read, file):
    tifffile.imwrite(file, RGB, compression="zlib")
    whole = file.read_bytes()
    file.write_bytes(whole[:-900] + bytes(600) + whole[-300:])
    assert "damaged" in read(file, status=2).split("a.tif")[-1]
