"""Writes one scene as each labelling tool would save it, for test_label_formats.py.

A scene maps an image's name to its objects: (class, [polygon, ...]), each as [[x, y], ...].
"""

import csv
import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 96, 64


def save(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    file.write_text(text, encoding="utf-8")
    return file


def save_image(file, pixels=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.zeros((HEIGHT, WIDTH), np.uint8) if pixels is None else pixels).save(file)


def classes_of(scene):
    return sorted({name for objects in scene.values() for name, _ in objects})


def stem(name):
    return name.rsplit(".", 1)[0]


def coco(folder, scene):
    names = classes_of(scene)
    images, annotations = [], []
    for number, (image, objects) in enumerate(scene.items(), 1):
        save_image(folder / "images" / image)
        images.append({"id": number, "file_name": image, "width": WIDTH, "height": HEIGHT})
        for name, parts in objects:
            link = {"image_id": number, "category_id": names.index(name) + 1}
            annotations.append({**link, "segmentation": [np.ravel(p).tolist() for p in parts]})
    categories = [{"id": k, "name": name} for k, name in enumerate(names, 1)]
    data = {"images": images, "annotations": annotations, "categories": categories}
    return save(folder / "result.json", data)


def labelme_file(shapes, image="a.png", **more):
    size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return {"version": "5.2.1", "flags": {}, "shapes": shapes, "imagePath": image, **size, **more}


def labelme(folder, scene):
    for image, objects in scene.items():
        save_image(folder / image)
        shapes = [
            {"label": name, "points": part, "group_id": k if len(parts) > 1 else None}
            for k, (name, parts) in enumerate(objects)
            for part in parts
        ]
        save(folder / f"{stem(image)}.json", labelme_file(shapes, f"..\\old\\{image}"))
    return folder


def yolo(folder, scene):
    names = classes_of(scene)
    for image, objects in scene.items():
        save_image(folder / "images" / image)
        rows = [
            " ".join([str(names.index(name)), *(f"{v:.6f}" for v in shares.ravel())])
            for name, (part,) in objects
            for shares in [np.array(part) / [WIDTH, HEIGHT]]
        ]
        save(folder / "labels" / f"{stem(image)}.txt", "\r\n".join(rows))
    listed = json.dumps(names, ensure_ascii=False)
    return save(folder / "data.yaml", f"path: C:\\set\ntrain: images\nval: images\nnames: {listed}")


def via_regions(objects):
    return [
        {
            "shape_attributes": {"name": "polygon", "all_points_x": xs, "all_points_y": ys},
            "region_attributes": {"class": name, "note": "seen"},
        }
        for name, (part,) in objects
        for xs, ys in [zip(*part, strict=False)]
    ]


def via_entries(folder, scene, regions=via_regions):
    for image in scene:
        save_image(folder / image)
    return {
        f"{i}123": {"filename": i, "size": 123, "regions": regions(o)} for i, o in scene.items()
    }


def via_1(folder, scene):
    entries = via_entries(folder, scene, lambda objects: dict(enumerate(via_regions(objects))))
    return save(folder / "via_region_data.json", entries)


def via_2(folder, scene):
    project = {"_via_settings": {}, "_via_img_metadata": via_entries(folder, scene)}
    return save(folder / "via_project.json", project)


def via_csv(folder, scene):
    entries = via_entries(folder, scene)
    with (folder / "via.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["#filename", "file_size", "region_shape_attributes", "region_attributes"])
        for entry in entries.values():
            for region in entry["regions"] or [{"shape": {}, "attributes": {}}]:
                rows.writerow([entry["filename"], 123, *map(json.dumps, region.values())])
    return folder / "via.csv"


def via_3_project(images, names, regions):
    """regions: (index of the image, index of the class, xy)."""
    return {
        "project": {"data_format_version": "3.1.1"},
        "attribute": {"1": {"aname": "what", "type": 4, "options": dict(enumerate(names))}},
        "file": {i: {"fid": i, "fname": image, "type": 2} for i, image in enumerate(images)},
        "metadata": {
            f"m{n}": {"vid": str(i + 7), "z": [], "xy": xy, "av": {"1": str(k)}}
            for n, (i, k, xy) in enumerate(regions)
        },
        "view": {i + 7: {"fid_list": [i]} for i in range(len(images))},
    }


def via_3(folder, scene):
    names = classes_of(scene)
    via_entries(folder, scene)
    regions = [
        (i, names.index(name), [7, *np.ravel(part).tolist()])
        for i, objects in enumerate(scene.values())
        for name, (part,) in objects
    ]
    return save(folder / "project.json", via_3_project(list(scene), names, regions))


def cvat_file(shapes_by_image):
    images = "".join(
        f'<image name={quoteattr(image)} width="{WIDTH}" height="{HEIGHT}">{shapes}</image>\n'
        for image, shapes in shapes_by_image.items()
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n{images}</annotations>'


def cvat(folder, scene):
    shapes = {}
    for image, objects in scene.items():
        save_image(folder / "images" / image)
        shapes[image] = "".join(
            f'<polygon label={quoteattr(name)} points="{points}" group_id="{k + 1}"/>'
            for k, (name, parts) in enumerate(objects)
            for points in [";".join(f"{x},{y}" for x, y in part) for part in parts]
        )
    return save(folder / "annotations.xml", cvat_file(shapes))


def label_studio_task(image, values):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    result = [{"id": f"r{k}", **size, "value": value} for k, value in enumerate(values)]
    data = {"image": f"/data/upload/3/0a1b2c3d-{image.replace(' ', '_')}"}
    return {"id": 1, "annotations": [{"result": result, "was_cancelled": False}], "data": data}


def label_studio(folder, scene):
    tasks = []
    for image, objects in scene.items():
        save_image(folder / "images" / image)
        values = [
            {"points": (100 * np.array(part) / [WIDTH, HEIGHT]).tolist(), "polygonlabels": [name]}
            for name, (part,) in objects
        ]
        tasks.append(label_studio_task(image, values))
    return save(folder / "project-3-at-2024.json", tasks)


def brush_rle(mask):
    """Stretches of one value each, over the picture's RGBA bytes."""
    values = np.repeat(mask.ravel() * 255, 4)
    starts = [0, *(np.flatnonzero(np.diff(values)) + 1), len(values)]
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{n - 1:04b}" for n in (3, 4, 8, 16))
    for start, end in zip(starts, starts[1:], strict=False):
        bits += f"111{end - start - 1:016b}{values[start]:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def voc_file(objects, image="a.png"):
    """objects: (class, the XML of its shape)."""
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    body = "".join(f"<object><name>{escape(name)}</name>{xml}</object>" for name, xml in objects)
    return f"<annotation><filename>{escape(image)}</filename>{size}{body}</annotation>"


def voc(folder, scene):
    def polygon(part):
        pairs = (f"<x{i}>{x}</x{i}><y{i}>{y}</y{i}>" for i, (x, y) in enumerate(part, 1))
        return f"<polygon>{''.join(pairs)}</polygon>"

    for image, objects in scene.items():
        save_image(folder / "JPEGImages" / image)
        shapes = [(name, "".join(map(polygon, parts))) for name, parts in objects]
        save(folder / "Annotations" / f"{stem(image)}.xml", voc_file(shapes, image))
    return folder
