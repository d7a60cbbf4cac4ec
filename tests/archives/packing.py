"""Writing small archives, and running a source on them without Beam."""

import io
import pickle
import tarfile
import zipfile
from functools import reduce
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa

from building import picture
from shardwright_transforms._errors import BadInput
from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._sources import open_source, scanning
from shardwright_transforms._storage import mounts


def pack(path, files, method=zipfile.ZIP_DEFLATED):
    """An archive of the kind that its name says. A number stands for `picture(number)`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files = {name: picture(each) if isinstance(each, int) else each for name, each in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", method) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return path
    mode = {".tar": "w", ".zst": "w", ".tgz": "w:gz"}.get(path.suffix, f"w:{path.suffix[1:]}")
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    if path.suffix == ".zst":
        path.write_bytes(pa.compress(path.read_bytes(), "zstd", asbytes=True))
    return path


def read(path, previous=None, **options):
    """`examples` has (split, label) by id, and `images` their bytes."""
    recipe = make_recipe(None, {"source": path, **options})
    source = open_source(recipe, previous=previous and previous.detected)
    pickled = pickle.dumps(source)
    mounts._MOUNTS.clear()  # as in a worker
    source = pickle.loads(pickled)
    surveys = [source.survey(chunk) for start in source.starts() for chunk in source.chunks(start)]
    evidence = reduce(source.merge, [each.evidence for each in surveys])
    layout = scanning.resolve(scanning.Surveyed(source, evidence, 0, 0), recipe, {}, 0, 1).layout
    found = SimpleNamespace(examples={}, images={}, rejects={}, ignored={}, values={})
    found.layout, found.detected = layout, {"source": source.kind, "layout": layout.detected}
    usable = []
    for block in (block for each in surveys for block in source.read(each.chunk, layout)):
        for name, row in zip(block.names().to_pylist(), block.table.to_pylist(), strict=True):
            if row.get("reason"):
                (found.ignored if row.get("ignored") else found.rejects)[name] = row["reason"]
            else:
                found.examples[name] = row.get("split"), row.get("label")
        good = block.filter(block.reason.is_null().to_numpy(zero_copy_only=False))
        usable += [source.with_direct_paths(good.contiguous())] if len(good) else []
    for block in usable:
        for feature, column in source.load(block, layout).items():
            values = zip(block.names().to_pylist(), column.arrays(), strict=True)
            found.values.setdefault(feature, {}).update((n, v.tolist()) for n, v in values)
    mounts._MOUNTS.clear()  # images are read without any index
    for block in usable if layout.files else ():
        for name, files in zip(block.id.to_pylist(), source.read_files(block, layout), strict=True):
            if isinstance(files, BadInput):
                found.rejects[name] = files.reason
            else:
                found.images[name] = files.data["image"]
    return found
