"""Make the archive of tiny datasets that pins a format: python make_stored_datasets.py FILE.zip

Run it once for a new format version. The archive of an earlier one is never made again.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import shardwright as sw
from shardwright_transforms._model.manifest import Manifest

COUNT = 10
KINDS = {
    "images": {"size": 4},
    "compressed": {"encoding": "raw", "compression": "gzip"},
    "tensors": {"size": 4, "record": "tensor"},
    "manifest": {"size": 4},
    "table": {"label_column": "label"},
    "sequences": {"label_column": "label"},
    "arrays": {},
    "idx": {},
}
SOURCES = {
    **dict.fromkeys(["images", "compressed", "tensors"], "photos"),
    "manifest": "listed/labels.csv",
    "table": "table.csv",
    "sequences": "lists.jsonl",
    "arrays": "arrays.npz",
    "idx": "idx",
}


def write_sources(folder):
    random, labels = np.random.default_rng(0), np.arange(COUNT, dtype=np.uint8) % 2
    pixels = random.integers(0, 256, (COUNT, 5, 6, 3), np.uint8)
    for name in ("photos/0", "photos/1", "listed", "idx"):
        (folder / name).mkdir(parents=True)
    for n, label in enumerate(labels):
        for name in (f"photos/{label}/{n}.png", f"listed/{n}.png"):
            Image.fromarray(pixels[n]).save(folder / name)
    texts = {
        "listed/labels.csv": ["path,label", *(f"{n}.png,{n % 2}" for n in range(COUNT))],
        "table.csv": ["x,n,s,label", *(f"{n / 4},{n or ''},é{n},{n % 2}" for n in range(COUNT))],
        "lists.jsonl": [json.dumps({"t": [*range(n)], "label": n % 2}) for n in range(COUNT)],
    }
    for name, lines in texts.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    np.savez(folder / "arrays.npz", x=random.random((COUNT, 2, 2)), y=labels)
    for name, array in {"images-idx3": pixels[..., 0], "labels-idx1": labels}.items():
        head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"idx/train-{name}-ubyte").write_bytes(head + array.tobytes())


def values_of(dataset):
    def plain(row):
        return {name: repr(np.asarray(value).tolist()) for name, value in row.items()}

    return {split: [plain(row) for row in dataset.records(split)] for split in dataset.splits}


def main(archive):
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(archive, "w", zipfile.ZIP_LZMA) as out,
    ):
        folder = Path(scratch)
        write_sources(folder / "sources")
        for kind, options in KINDS.items():
            source = folder / "sources" / SOURCES[kind]
            built = sw.build(source, folder / kind, split="train=0.6,test=0.4", **options)
            (folder / f"{kind}.json").write_text(json.dumps(values_of(built)))
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            content = path.read_bytes()
            if path.name == "manifest.json":
                content = content.replace(scratch.encode(), b"")
                content = Manifest.from_bytes(content, str(path)).to_bytes()  # a new checksum
            out.writestr(path.relative_to(folder).as_posix(), content)


if __name__ == "__main__":
    main(sys.argv[1])
