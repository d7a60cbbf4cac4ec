"""A wheel of the running Shardwright, for workers. It needs no source tree, tools or network."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Collection, Iterator
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from shardwright_transforms._errors import UsageError
from shardwright_transforms._release import RELEASE

_PACKAGES = ("shardwright", "shardwright_transforms")
_WORKER_EXTRAS = ("heif", "masks")
_WHEEL = "Wheel-Version: 1.0\nGenerator: shardwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: str | Path, extras: Collection[str] = ()) -> Path:
    """Its requirements are pinned to what is installed here. `extras` are Beam's."""
    info = f"shardwright-{RELEASE}.dist-info"
    head = ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {RELEASE}"]
    lines = [*head, *(f"Requires-Dist: {pin}" for pin in _pins(extras)), ""]
    files = dict(_sources())
    files[f"{info}/METADATA"] = "\n".join(lines).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = io.StringIO()
    rows = [(name, f"sha256={_digest(data)}", len(data)) for name, data in files.items()]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    files[f"{info}/RECORD"] = record.getvalue().encode()
    path = Path(folder, f"shardwright-{RELEASE}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            # Without times, the same code gives the same file, and Dataflow uploads it once.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def _sources() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        root = Path(import_module(package).__path__[0])
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root.parent)
            if path.is_file() and not any(p.startswith((".", "__pycache__")) for p in name.parts):
                yield name.as_posix(), path.read_bytes()


def _pins(extras: Collection[str]) -> Iterator[str]:
    try:
        declared = [Requirement(line) for line in metadata.requires("shardwright") or ()]
    except metadata.PackageNotFoundError:
        raise UsageError(
            "Shardwright is not installed, so its dependencies cannot be sent to the workers. "
            "Install it with pip, or give an --sdk_container_image that holds it."
        ) from None
    for each in declared:
        if each.marker and not any(each.marker.evaluate({"extra": e}) for e in _WORKER_EXTRAS):
            continue
        try:
            version = Version(metadata.version(each.name)).public
        except metadata.PackageNotFoundError:
            continue  # workers must do without it too, or they would write other bytes
        wanted = f"[{','.join(sorted(extras))}]" if extras and each.name == "apache-beam" else ""
        platform = f"; {each.marker}" if each.marker and "extra" not in str(each.marker) else ""
        yield f"{each.name}{wanted}=={version}{platform}"


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
