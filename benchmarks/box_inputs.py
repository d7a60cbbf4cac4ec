"""Seeded boxes for the benchmarks' photos, in each format that is read."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

CLASSES = [f"class {n}" for n in range(80)]
CATEGORIES = [{"id": n, "name": name} for n, name in enumerate(CLASSES, 1)]


class Photo(NamedTuple):
    name: str
    width: int
    height: int
    boxes: list[tuple[int, float, float, float, float]]  # class, x, y, width and height


def annotated(photos: Path, format: str, folder: Path) -> None:
    """Links to the photos in `images/`, with 7 and 8 boxes in turn."""
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    random, found = np.random.default_rng(0), []
    for number, path in enumerate(sorted(photos.glob("*/*.jpg"))):
        os.link(path, folder / "images" / path.name)
        with Image.open(path) as image:
            size = image.size
        count = 7 + number % 2
        numbers = (random.uniform(0.05, 0.5, (count, 4)) * np.tile(size, 2)).round(2).tolist()
        labels = random.integers(0, len(CLASSES), count).tolist()
        boxes = [(label, *box) for label, box in zip(labels, numbers, strict=True)]
        found.append(Photo(path.name, *size, boxes))
    for name, text in FORMATS[format](found):
        (folder / "labels" / name).write_text(text)


def _coco(photos: list[Photo]) -> Iterator[tuple[str, str]]:
    images = [
        {"id": n, "file_name": photo.name, "width": photo.width, "height": photo.height}
        for n, photo in enumerate(photos)
    ]
    boxes = [(n, box) for n, photo in enumerate(photos) for box in photo.boxes]
    annotations = [
        {"id": n, "image_id": image, "category_id": label + 1, "bbox": box, "iscrowd": 0}
        | {"area": round(box[2] * box[3], 2)}
        for n, (image, (label, *box)) in enumerate(boxes)
    ]
    document = {"images": images, "annotations": annotations, "categories": CATEGORIES}
    yield "instances.json", json.dumps(document)


def _voc(photos: list[Photo]) -> Iterator[tuple[str, str]]:
    for photo in photos:
        objects = "".join(
            f"<object><name>{CLASSES[label]}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + w:.2f}</xmax><ymax>{y + h:.2f}</ymax></bndbox></object>"
            for label, x, y, w, h in photo.boxes
        )
        size = f"<size><width>{photo.width}</width><height>{photo.height}</height></size>"
        yield photo.name.replace(".jpg", ".xml"), f"<annotation>{size}{objects}</annotation>"


def _yolo(photos: list[Photo]) -> Iterator[tuple[str, str]]:
    yield "classes.txt", "\n".join(CLASSES)
    for name, width, height, boxes in photos:
        lines = (
            f"{label} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} "
            f"{h / height:.6f}\n"
            for label, x, y, w, h in boxes
        )
        yield name.replace(".jpg", ".txt"), "".join(lines)


def _table(photos: list[Photo]) -> Iterator[tuple[str, str]]:
    lines = (
        f"{name},{width},{height},{CLASSES[label]},{x},{y},{x + w:.2f},{y + h:.2f}\n"
        for name, width, height, boxes in photos
        for label, x, y, w, h in boxes
    )
    yield "boxes.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(lines)


FORMATS = {"coco": _coco, "voc": _voc, "yolo": _yolo, "table": _table}


def large_coco(folder: Path, megabytes: int) -> None:
    """As in COCO's training set, a megabyte holds about 250 images and 1,800 polygons."""
    (folder / "images").mkdir(parents=True)
    random, count, side = np.random.default_rng(0), 250 * megabytes, 64
    for number in range(count):
        cells = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        cells.resize((side, side)).save(folder / "images" / f"{number}.jpg")
    turns = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    with (folder / "instances.json").open("w") as file:
        file.write('{"annotations": [')
        number = 0
        while file.tell() < megabytes * 1_000_000:
            x, y, radius = random.uniform([20, 20, 4], [44, 44, 16]).round(2).tolist()
            polygon = (circle * radius + [x, y]).round(2).ravel().tolist()
            box = [round(x - radius, 2), round(y - radius, 2), 2 * radius, 2 * radius]
            annotation = {"id": number, "image_id": int(random.integers(count)), "bbox": box}
            annotation |= {"category_id": number % 80 + 1, "iscrowd": 0, "segmentation": [polygon]}
            file.write(", " * bool(number) + json.dumps(annotation))
            number += 1
        images = [
            {"id": n, "file_name": f"{n}.jpg", "width": side, "height": side} for n in range(count)
        ]
        file.write(f'], "images": {json.dumps(images)}, "categories": {json.dumps(CATEGORIES)}}}')
