"""Small annotation files, and a source of boxes taken as far as its references, without Beam."""

import json
from dataclasses import dataclass

from readings.judged import surveyed

CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass
class Scan:
    kind: str
    layout: object
    rows: dict  # the usable references, by id
    rejects: dict  # (reason, detail) by id
    ignored: dict

    @property
    def boxes(self):
        """(class, corners) of the objects that were read. None for an unlabelled image."""
        return {
            name: row["annotation"]
            and [
                (each["name"], *(round(each[corner], 4) for corner in CORNERS))
                for each in row["annotation"]["objects"]
                if not each["reason"]
            ]
            for name, row in self.rows.items()
        }

    @property
    def unread(self):
        objects = [o for row in self.rows.values() for o in row["annotation"]["objects"]]
        return {each["place"]: each["reason"] for each in objects if each["reason"]}

    @property
    def splits(self):
        return {name: row["split"] for name, row in self.rows.items()}

    @property
    def reasons(self):
        return {name: reason for name, (reason, _) in self.rejects.items()}

    @property
    def messages(self):
        return (*self.layout.warnings, *self.layout.doubts)

    @property
    def detected(self):
        return json.loads(json.dumps({"source": self.kind, "layout": self.layout.detected}))


def scan(source, previous=None, **options):
    scanned, surveys = surveyed(source, previous, **options)
    result = Scan(scanned.source.kind, scanned.layout, {}, {}, {})
    names = "id", "split", "group", "path", "image_id", "annotation", "reason", "detail", "ignored"
    for each in surveys:
        for block in scanned.source.read(each.chunk, scanned.layout):
            block = block.replace(id=block.names())
            for values in zip(*(block.column(name).to_pylist() for name in names), strict=True):
                row = dict(zip(names, values, strict=True))
                if row["ignored"]:
                    result.ignored[row["id"]] = row["reason"]
                elif row["reason"]:
                    result.rejects[row["id"]] = row["reason"], row["detail"]
                else:
                    assert result.rows.setdefault(row["id"], row) is row
    return result


def images(*names):
    """Files that only have to be there."""
    return dict.fromkeys(names, b"x")


def coco_document(objects, categories=None):
    """`objects` has a list of (category id, x, y, width, height) for each file name."""
    categories = categories or {3: "cat", 7: "dog"}
    boxes = [(n, box) for n, each in enumerate(objects.values(), 1) for box in each]
    return {
        "images": [
            {"id": n, "file_name": name, "width": 32, "height": 24}
            for n, name in enumerate(objects, 1)
        ],
        "annotations": [
            {"id": n, "image_id": image, "category_id": box[0], "bbox": box[1:]}
            for n, (image, box) in enumerate(boxes, 1)
        ],
        "categories": [{"id": n, "name": name} for n, name in categories.items()],
    }


def as_json(document):
    return json.dumps(document).encode()


def coco(objects, categories=None):
    return as_json(coco_document(objects, categories))


def voc_object(name, *corners, more=""):
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
    return f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object>"


def voc(*objects, filename="wrong.jpg", size=(32, 24)):
    inner = "".join(each if isinstance(each, str) else voc_object(*each) for each in objects)
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>{filename}</filename>{sides}{inner}</annotation>".encode()
