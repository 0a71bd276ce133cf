"""Labels as each tool saves them, through dataset_convert, score and check."""

import base64
import io
import json
import shutil
import unicodedata

import label_writers as tools
import numpy as np
import pytest
from label_writers import HEIGHT, WIDTH, save, save_image
from PIL import Image
from pycocotools import mask as coco_mask

WRITERS = [
    tools.labelme,
    tools.yolo,
    tools.via_1,
    tools.via_2,
    tools.via_3,
    tools.via_csv,
    tools.cvat,
    tools.label_studio,
    tools.voc,
]
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5


def random_scene(seed, parts=1):
    random = np.random.default_rng(seed)

    def polygon():
        points = random.uniform(0, [WIDTH, HEIGHT], (random.integers(4, 9), 2))
        return points.round(1).tolist()

    names = ["pêche", "a & <b>", "zebra"]
    scene = {
        image: [(name, [polygon() for _ in range(parts)]) for name in random.permutation(names)]
        for image in ["z.png", "frame 2.v1.png", "été.png"]
    }
    return {**scene, "empty.png": []}


def decode(annotation):
    shape = annotation["segmentation"]
    if isinstance(shape, list):
        shape = coco_mask.merge(coco_mask.frPyObjects(shape, HEIGHT, WIDTH))
    return coco_mask.decode(shape).astype(bool)


def objects_of(data):
    names = {category["id"]: category["name"] for category in data["categories"]}
    images = {image["id"]: image["file_name"] for image in data["images"]}
    found = {image: [] for image in images.values()}
    for one in data["annotations"]:
        found[images[one["image_id"]]].append((names[one["category_id"]], decode(one).tobytes()))
    return found


def load(file):
    return json.loads(file.read_text(encoding="utf-8"))


@pytest.fixture
def convert(maskwright, tmp_path):
    """Gives the COCO file that the labels become, or with a status the messages."""

    def run(labels, *flags, status=0):
        shutil.rmtree(tmp_path / "coco", ignore_errors=True)
        words = ["dataset_convert", "-a", labels, *flags, "-o", tmp_path / "coco", "--to", "coco"]
        done = maskwright(*words, status=status, env={"XDG_CACHE_HOME": tmp_path / "cache"})
        run.messages = done.stderr
        return done.stderr if status else load(tmp_path / "coco/annotations.json")

    return run


@pytest.fixture
def folder(tmp_path):
    save_image(tmp_path / "set/a.png")
    return tmp_path / "set"


def test_the_same_objects_give_the_same_data_set_in_any_format(convert, tmp_path):
    scene = random_scene(1)
    wanted = objects_of(load(tools.coco(tmp_path / "truth", scene)))
    first = None
    for write in WRITERS:
        labels = write(tmp_path / write.__name__, scene)
        data = convert(tmp_path / write.__name__ if write != tools.via_1 else labels)
        first = first or data
        assert objects_of(data) == wanted, write.__name__
        assert data == first, write.__name__
        assert "warning" not in convert.messages, write.__name__
    assert [image["file_name"] for image in first["images"]] == sorted(scene)
    assert [image["id"] for image in first["images"]] == [1, 2, 3, 4]
    assert first["categories"] == load(tmp_path / "truth/result.json")["categories"]


@pytest.mark.parametrize("write", [tools.labelme, tools.cvat, tools.voc])
def test_grouped_parts_are_one_object(convert, tmp_path, write):
    scene = random_scene(2, parts=3)
    wanted = objects_of(load(tools.coco(tmp_path / "truth", scene)))
    assert objects_of(convert(write(tmp_path / "set", scene))) == wanted


def test_round_and_turned_shapes(convert, folder):
    angle = np.radians(30)
    along = (X - 48) * np.cos(angle) + (Y - 32) * np.sin(angle)
    across = (Y - 32) * np.cos(angle) - (X - 48) * np.sin(angle)
    ellipse = (along / 30) ** 2 + (across / 12) ** 2 < 1
    bar = (abs(along) < 30) & (abs(across) < 12)
    circle = (X - 48) ** 2 + (Y - 32) ** 2 < 20**2
    box = (abs(X - 48) < 30) & (abs(Y - 32) < 12)

    def percent(**pixels):
        sides = [WIDTH, HEIGHT, WIDTH, HEIGHT]
        return {
            key: 100 * value / side
            for (key, value), side in zip(pixels.items(), sides, strict=False)
        }

    left = 48 - 30 * np.cos(angle) + 12 * np.sin(angle)
    top = 32 - 30 * np.sin(angle) - 12 * np.cos(angle)
    studio = [
        {**percent(x=48, y=32, radiusX=30, radiusY=12), "rotation": 30},
        {**percent(x=left, y=top, width=60, height=24), "rotation": 30},
    ]
    labelme = [
        {"label": "a", "shape_type": "circle", "points": [[48, 32], [60, 48]]},
        {"label": "a", "shape_type": "rectangle", "points": [[78, 20], [18, 44]]},
        {"label": "a", "shape_type": "point", "points": [[5, 5]]},
    ]
    via = [
        {"name": "ellipse", "cx": 48, "cy": 32, "rx": 30, "ry": 12, "theta": angle},
        {"name": "circle", "cx": 48, "cy": 32, "r": 20},
        {"name": "rect", "x": 18, "y": 20, "width": 60, "height": 24},
    ]
    via = {"a.png1": {"filename": "a.png", "regions": [{"shape_attributes": s} for s in via]}}
    via_3 = [[3, 48, 32, 20], [9, 28, 32, 48, 12, 60, 48], [2, 18, 20, 60, 24]]
    cvat = """<ellipse label="a" cx="48" cy="32" rx="30" ry="12" rotation="30"/>
        <box label="a" xtl="18" ytl="20" xbr="78" ybr="44" rotation="30"/>"""
    turned = f"<robndbox><cx>48</cx><cy>32</cy><w>60</w><h>24</h><angle>{angle}</angle></robndbox>"
    for name, labels, wanted in [
        ("studio.json", [tools.label_studio_task("a.png", studio)], [ellipse, bar]),
        ("a.json", tools.labelme_file(labelme), [circle, box]),
        ("via.json", via, [ellipse, circle, box]),
        (
            "via3.json",
            tools.via_3_project(["a.png"], ["a"], [(0, 0, xy) for xy in via_3]),
            [circle, circle, box],
        ),
        ("cvat.xml", tools.cvat_file({"a.png": cvat}), [ellipse, bar]),
        ("a.xml", tools.voc_file([("a", turned)]), [bar]),
    ]:
        found = [decode(one) for one in convert(save(folder / name, labels))["annotations"]]
        assert len(found) == len(wanted), name
        for mask, true in zip(found, wanted, strict=False):
            assert (mask & true).sum() / (mask | true).sum() > 0.98, name


def base64_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def test_painted_masks_keep_every_pixel(convert, folder):
    patch = np.random.default_rng(3).integers(0, 2, (20, 30), np.uint8)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[7:27, 50:80] = patch
    edges = np.flatnonzero(np.diff([0, *patch.ravel().tolist(), 2]))
    runs = ", ".join(map(str, np.diff([0, *edges])))
    cvat = f'<mask label="a" rle="{runs}" left="50" top="7" width="30" height="20"/>'
    brush = {"format": "rle", "rle": tools.brush_rle(mask), "brushlabels": ["a"]}
    shape = {"label": "a", "shape_type": "mask", "points": [[50, 7], [79, 26]]}
    for name, labels in [
        ("cvat.xml", tools.cvat_file({"a.png": cvat})),
        ("studio.json", [tools.label_studio_task("a.png", [brush])]),
        ("short.json", [{"image": "a.png", "tag": [{**brush, "original_width": WIDTH}]}]),
        ("a.json", tools.labelme_file([{**shape, "mask": base64_png(patch)}])),
    ]:
        assert objects_of(convert(save(folder / name, labels))) == {
            "a.png": [("a", mask.tobytes())]
        }


def three_objects():
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    ids[5:20, 5:30], ids[5:20, 30:50], ids[40:60, 60:90] = 1, 2, 3
    ids[45:50, 70:80] = 0
    return ids


@pytest.mark.parametrize(
    "name, pixels",
    [
        ("instances/a.png", three_objects() * 85),
        ("masks/a.tif", three_objects().astype(np.uint16) * 20000),
        ("labels/a.tif", three_objects().astype(np.int32) * 100000),
        (
            "masks/a_mask.png",
            np.uint8([[0, 0, 0], [0, 0, 9], [0, 9, 0], [9, 0, 0]])[three_objects()],
        ),
        ("images/a_cp_masks.png", three_objects().astype(np.uint16)),
    ],
)
def test_images_of_ids(convert, tmp_path, name, pixels):
    save_image(tmp_path / "set/images/a.png")
    save_image(tmp_path / "set" / name, pixels)
    wanted = [("object", (three_objects() == k).tobytes()) for k in (1, 2, 3)]
    assert objects_of(convert(tmp_path / "set")) == {"a.png": wanted}


@pytest.mark.parametrize("named_by", ["xml", "labelmap"])
def test_voc_masks(convert, tmp_path, named_by):
    root, ids, names = tmp_path / "VOC2012", three_objects(), ["dog", "cat", "dog"]
    save_image(root / "JPEGImages/a.jpg")
    rimmed = Image.fromarray(np.where(Y < 2, 255, ids).astype(np.uint8))
    rimmed.putpalette([7] * 768)
    (root / "SegmentationObject").mkdir()
    rimmed.save(root / "SegmentationObject/a.png")
    if named_by == "xml":
        corners = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        boxes = [
            corners.format(*box) for box in [(5, 5, 30, 20), (30, 5, 50, 20), (60, 40, 90, 60)]
        ]
        save(root / "Annotations/a.xml", tools.voc_file(zip(names, boxes, strict=False), "a.jpg"))
    else:
        colours = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255], [250, 50, 83]])
        save_image(root / "SegmentationClass/a.png", colours[ids])
        lines = "# label:color_rgb:parts:actions\nbackground:0,0,0::\n"
        save(root / "labelmap.txt", lines + "cat:51,221,255::\ndog:250,50,83::\n")
    wanted = [(name, (ids == k).tobytes()) for k, name in enumerate(names, 1)]
    assert objects_of(convert(root)) == {"a.jpg": wanted}


def test_an_image_that_lies_only_in_its_labelme_file(convert, tmp_path):
    shapes = [{"label": "a", "points": [[1, 1], [30, 2], [9, 40]]}]
    data = tools.labelme_file(shapes, imageData=base64_png(three_objects()))
    assert len(convert(save(tmp_path / "set/a.json", data).parent)["annotations"]) == 1
    assert np.array_equal(Image.open(tmp_path / "coco/images/a.png"), three_objects())


@pytest.mark.parametrize("to", ["yolo", "labelme"])
def test_conversion_keeps_pixels_classes_and_splits(convert, maskwright, tmp_path, to):
    data = load(tools.coco(tmp_path / "set", random_scene(4, parts=2)))
    holed = coco_mask.encode(np.asfortranarray(three_objects().clip(0, 1)))
    data["annotations"][0]["segmentation"] = {**holed, "counts": holed["counts"].decode()}
    data["categories"][0]["name"], data["categories"][2]["name"] = "z: 'last'", "1"
    for split, ids in ("train", {1, 2, 4}), ("val", {3}):
        images = [image for image in data["images"] if image["id"] in ids]
        annotations = [one for one in data["annotations"] if one["image_id"] in ids]
        save(tmp_path / f"set/{split}.json", {**data, "images": images, "annotations": annotations})
    (tmp_path / "set/result.json").unlink()
    maskwright("dataset_convert", "-a", tmp_path / "set", "-o", tmp_path / to, "--to", to)
    back = convert(tmp_path / to)
    assert objects_of(back) == objects_of(data)
    assert back["categories"] == data["categories"]
    assert list(objects_of(load(tmp_path / "coco/val.json"))) == ["été.png"]


def test_conversion_replaces_only_its_own_unchanged_files(maskwright, tmp_path):
    def to_yolo(seed, status=0):
        labels = tools.labelme(tmp_path / "set", random_scene(seed))
        words = ["dataset_convert", "-a", labels, "-o", tmp_path / "out", "--to", "yolo"]
        return maskwright(*words, status=status).stderr

    rows = tmp_path / "out/labels/z.txt"
    to_yolo(5)
    first = rows.read_text()
    to_yolo(6)
    assert rows.read_text() != first
    rows.write_text("0 0 0 1 0 1 1\n")
    assert "z.txt: is in the way" in to_yolo(5, status=2)
    assert rows.read_text() == "0 0 0 1 0 1 1\n"
    words = ["dataset_convert", "-a", tmp_path / "set", "-o", tmp_path / "set", "--to", "labelme"]
    assert "is read by this command" in maskwright(*words, status=2).stderr


def test_scoring_against_labels_without_ids(convert, run, bin_dir, tmp_path):
    labels = tools.labelme(tmp_path / "set", random_scene(7))
    data = convert(labels)
    numbered = [{**one, "score": 0.9} for one in data["annotations"]]
    named = [
        {
            **one,
            "image_id": 1,
            "category_id": 1,
            "file_name": "photos/" + data["images"][one["image_id"] - 1]["file_name"],
            "category_name": data["categories"][one["category_id"] - 1]["name"],
        }
        for one in numbered
    ]
    score = [bin_dir / "maskwright-score", "--results", tmp_path / "results.json", "--truth"]
    for results in numbered, named:
        save(tmp_path / "results.json", results)
        run(*score, labels, "--json", tmp_path / "figures.json")
        assert load(tmp_path / "figures.json")["mask_AP"] == pytest.approx(1)
    assert "is read by" in run(*score, labels, "--json", labels / "z.json", status=2).stderr
    warnings = run(*score, tmp_path / "coco/annotations.json").stderr
    assert "category_name" in warnings and "file_name" in warnings


def test_both_tasks_take_each_split_of_one_data_yaml(maskwright, tmp_path):
    scene = random_scene(8)
    tools.yolo(tmp_path / "train", scene)
    tools.yolo(tmp_path / "valid", {"v.png": scene["z.png"], "w.png": scene["été.png"]})
    save(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [a, b, c]")
    spec = "data: {train: {annotations: data.yaml}, val: {annotations: data.yaml}}"
    for task in "mask_rcnn", "unet":
        done = maskwright(
            "check", "-e", save(tmp_path / "s.yaml", f"task: {task}\n{spec}"), cwd=tmp_path
        )
        assert "4 usable images" in done.stdout and "2 usable images" in done.stdout


def test_coco_names_that_lead_nowhere(convert, tmp_path):
    scene = random_scene(9)
    labels = tools.coco(tmp_path / "set", scene)
    data = load(labels)
    data["images"][0]["file_name"] = "..\\..\\media\\upload\\7\\z.png"
    data["images"][1]["file_name"] = "http://localhost/data/local-files/?d=x/frame%202.v1.png"
    data["images"][2]["file_name"] = unicodedata.normalize("NFD", "été.png")
    assert len(convert(save(labels, data))["images"]) == 4
    data["images"][3]["file_name"] = "elsewhere/z.png"
    assert "is missing" in convert(save(labels, data), status=2)


def test_coco_points_in_pairs_and_turned_boxes(convert, tmp_path):
    scene = random_scene(10)
    labels = tools.coco(tmp_path / "set", scene)
    data = load(labels)
    wanted = objects_of(data)
    pairs = [part for _, (part,) in scene["z.png"]]
    for one, form in zip(
        data["annotations"], [pairs[0], [pairs[1]], [[[p] for p in pairs[2]]]], strict=False
    ):
        one["segmentation"] = form
    turned = {"bbox": [12, 28, 40, 8], "segmentation": [], "attributes": {"rotation": 270}}
    data["annotations"].append({"image_id": 4, "category_id": 1, **turned})
    found = convert(save(labels, data))
    assert found["annotations"].pop()["bbox"] == [28, 12, 8, 40]
    assert objects_of(found) == wanted


def test_masks_beside_their_images(maskwright, tmp_path):
    for i in range(2):
        save_image(tmp_path / f"train/p{i}.rf.0a.jpg")
        save_image(tmp_path / f"train/p{i}.rf.0a_mask.png", (X < WIDTH / 4).astype(np.uint8))
    save(tmp_path / "train/_classes.csv", "Pixel Value, Class\n0, background\n1, weed\n")
    spec = save(tmp_path / "s.yaml", "task: unet\ndata: {train: {images: train, masks: train}}")
    report = maskwright("check", "-e", spec, cwd=tmp_path).stdout
    assert "2 usable images" in report and "weed" in report and "25.00%" in report


TRIANGLE = {"name": "polygon", "all_points_x": [1, 30, 9], "all_points_y": [1, 2, 40]}
TWO_ATTRIBUTES = {"shape_attributes": TRIANGLE, "region_attributes": {"kind": "a", "age": "3"}}
SHORT_RLE = '<mask label="a" rle="1, 2" left="0" top="0" width="9" height="9"/>'


@pytest.mark.parametrize(
    "files, said",
    [
        ({"notes.txt": "to do"}, ["no labels", "COCO", "YOLO", "LabelMe", "VIA", "CVAT", "VOC"]),
        ({"a.txt": "0 .1 .1 .9 .1 .5 .9\n0 10 10 50 10 30 40"}, ["a.txt: line 2", "from 0 to 1"]),
        ({"a.txt": "2 .1 .1 .9 .1 .5 .9", "classes.txt": "a\nb"}, ["class 2", "2 classes"]),
        ({"a.txt": "0 .1 .1 .9 .1 .5 .9 .8"}, ["line 1", "confidence"]),
        ({"a.json": '{"shapes": [\n{"label": "a",'}, ["a.json", "cut off", "line 2"]),
        ({"a.json": '{"shapes": ' + "[" * 99 + "]" * 99 + "}"}, ["limit of 64"]),
        ({"a.json": tools.labelme_file([{"points": [[0, 0], [9, 0], [5, 5]]}])}, ["no class"]),
        ({"a.json": tools.labelme_file([{"points": [[1e7, 0]]}])}, ["shape 1", "limit"]),
        ({"a.json": tools.labelme_file([], imageWidth=10**7)}, ["limits"]),
        ({"a.json": tools.labelme_file([], imageWidth=48)}, ["labelled as 48x64"]),
        ({"c.xml": tools.cvat_file({"a.png": SHORT_RLE})}, ["shape 1 of image a.png", "9x9"]),
        ({"c.xml": tools.cvat_file({"a.png": ""})[:-20]}, ["c.xml:3", "cut off"]),
        ({"s.json": [tools.label_studio_task("a.png", [{"rle": [0, 0, 96, 0]}])]}, ["cut off"]),
        ({"v.json": {"a.png": {"filename": "a.png", "regions": [TWO_ATTRIBUTES]}}}, ["age, kind"]),
        ({"x.xml": tools.cvat_file({}), "y.xml": tools.cvat_file({})}, ["two sets", "y.xml"]),
    ],
)
def test_faulty_labels_are_refused_with_the_cause(convert, folder, tmp_path, files, said):
    for name, contents in files.items():
        save(folder / name, contents)
    message = convert(folder, status=2)
    assert all(words in message for words in said), message
    assert not (tmp_path / "coco").exists()


def test_stacks_of_ids_go_page_by_page(convert, maskwright, tmp_path):
    ids = [((10 * count > Y) * (Y // 10 + 1)).astype(np.uint8) for count in (1, 2, 3)]
    for name in ("images", "instances"):
        (tmp_path / "set" / name).mkdir(parents=True)
        first, *others = map(Image.fromarray, ids)
        first.save(tmp_path / "set" / name / "a.tif", save_all=True, append_images=others)
    counts = {name: len(found) for name, found in objects_of(convert(tmp_path / "set")).items()}
    assert counts == {"a.tif#1": 1, "a.tif#2": 2, "a.tif#3": 3}
    assert [file.name for file in (tmp_path / "coco/images").iterdir()] == ["a.tif"]
    words = ["dataset_convert", "-a", tmp_path / "coco", "-o", tmp_path / "yolo", "--to", "yolo"]
    assert "page of a stack" in maskwright(*words, status=2).stderr
