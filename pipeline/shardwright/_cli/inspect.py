"""`shardwright inspect`."""

import argparse
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.wording import counted

from .._console.terminal import note, plain, say, say_json, size_text, table

Json = Mapping[str, Any]

_MOST_FILES = 8
_MOST_CLASSES = 12
_MOST_FEATURES = 60
_MOST_VALUES = 8
_RECORDS = {
    "example": "Example",
    "sequence_example": "SequenceExample",
    "tensor": "serialized tensor",
    "bytes": "plain bytes",
    "mixed": "of several kinds",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="A dataset, a version, or a TFRecord file, folder or glob.")
    add("--head", type=int, metavar="N", help="Show the first N records. Default: 3.")
    add("--parser", action="store_true", help="Print only TensorFlow code that reads the files.")
    add("--extract", metavar="DIR", help="Save the images: all, or those of --head N records.")
    add("--full", action="store_true", help="Describe every record and list every feature.")
    add("--version", metavar="N", help="A number or a tag. Default: the newest.")
    add("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._reading.foreign.inspection import damage_text, describe

    if args.parser and args.json:
        raise UsageError("Give --parser or --json, not both. The JSON has the code as `parser`.")
    result = describe(
        args.path, head=args.head, extract=args.extract, full=args.full, version=args.version
    )
    if args.json:
        say_json(result)
    elif args.parser:
        print(result["parser"], end="")
    elif any(group["described"] for group in result["groups"]) or not result["problems"]:
        say("\n".join(_lines(result, None if args.full else _MOST_FEATURES)))
    for warning in result["warnings"]:
        note(f"warning: {plain(warning)}")
    if args.parser and result["version"] is None:
        for group in result["groups"]:
            if group["described"] < group["examples"]:
                note(f"warning: {_sampled(group)}")
    if result["extracted"] is not None:
        note(f"Saved {counted(result['extracted'], 'image')} in {plain(args.extract)}.")
    if result["problems"]:
        raise DataError(plain(damage_text(result)))
    return 0


def _lines(result: Json, most: int | None) -> Iterator[str]:
    size = size_text(sum(file["bytes"] for file in result["files"]))
    damaged = " before the damage" if result["problems"] and result["version"] is None else ""
    counts = f"{counted(result['examples'], 'example' if result['version'] else 'record')}{damaged}"
    yield f"{plain(result['path'])}: {counts} in {counted(len(result['files']), 'file')}, {size}"
    if result["splits"]:
        yield "Splits: " + ", ".join(f"{plain(s)} {n:,}" for s, n in result["splits"].items())
    if classes := result["classes"]:
        names = [plain(name) for name in classes[:_MOST_CLASSES]]
        yield f"Classes ({len(classes):,}): {_joined(names, len(classes))}"
    for number, group in enumerate(result["groups"]):
        files, features, head = (
            [each for each in result[name] if each["group"] == number]
            for name in ("files", "features", "head")
        )
        yield ""
        yield from _files(files)
        if not features:
            continue
        yield f"\nRecords: {_RECORDS[group['record']]}"
        yield from _features(features, group["described"], most)
        if group["described"] < group["examples"]:
            yield f"  {_sampled(group)}"
        for record in head:
            yield f"\n{plain(record['file'])}, record {record['record']}"
            yield from _record(record, most)


def _sampled(group: Json) -> str:
    return (
        f"This describes {group['described']:,} of {group['examples']:,} records. --full reads all."
    )


def _files(files: Sequence[Json]) -> Iterator[str]:
    rows = [
        [file["file"], file["examples"], size_text(file["bytes"]), file["compression"] or "none"]
        for file in files[:_MOST_FILES]
    ]
    if rest := files[_MOST_FILES:]:
        size = size_text(sum(file["bytes"] for file in rest))
        rows.append([f"{len(rest):,} more", sum(file["examples"] for file in rest), size, ""])
    yield table([["file", "records", "size", "compression"], *rows], "  ")


def _features(features: Sequence[Json], records: int, most: int | None) -> Iterator[str]:
    rows = [["feature", "type", "length", "present", "content"]]
    for feature in features[:most]:
        length = _range(feature["length"])
        if feature["sequence"]:
            length = f"{_range(feature['steps'])} steps of {length}"
        present = "all" if feature["present"] == records else f"{feature['present']:,}"
        rows.append(
            [feature["name"], feature["type"] or "none", length, present, _content(feature)]
        )
    yield table(rows, "  ")
    if most and len(features) > most:
        yield f"  and {len(features) - most:,} more. --full lists all."


def _content(feature: Json) -> str:
    content, size = feature["content"], f"{_range(feature['bytes'])} bytes"
    shape = " x ".join(map(_range, feature["sides"] or ()))
    if content == "image":
        return f"{' or '.join(feature['formats']).upper()} image, {shape}"
    if content == "tensor":
        shape = "of several ranks" if feature["sides"] is None else f"[{shape}]"
        return f"serialized tensor, {' or '.join(feature['formats'])} {shape}"
    if content == "mixed":
        return ", ".join(f"{count:,} {kind}" for kind, count in feature["contents"].items())
    if content == "raw" and not feature["dtype"]:
        return f"raw bytes of unknown dtype, {size}"
    if content == "raw" and feature["dtype"] != "string":
        return f"raw {feature['dtype']} {_shape(feature['shape'])}"
    if content:
        return f"{content}, {size}"
    if feature["role"] and (len(feature["shape"]) > 1 or feature["type"] not in feature["dtype"]):
        return f"{feature['dtype']} {_shape(feature['shape'])}"
    return ""


def _record(record: Json, most: int | None) -> Iterator[str]:
    pairs = [*record["features"].items(), *record.get("feature_lists", {}).items()]
    width = min(32, max((len(plain(key)) for key, _ in pairs[:most]), default=0))
    for number, (key, listed) in enumerate(pairs[:most]):
        text = _values(listed["values"], listed["length"])
        single = listed["length"] == 1 and number < len(record["features"])
        yield f"  {plain(key):<{width}}  {plain(text if single else f'[{text}]')}"


def _values(values: Sequence[Any], length: int) -> str:
    return _joined([_value(value) for value in values[:_MOST_VALUES]], length)


def _value(value: Any) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if "length" in value:
        return f"[{_values(value['values'], value['length'])}]"
    if "dtype" in value:
        values = _values(value["values"], math.prod(value["shape"]))
        return f"{value['dtype']} {_shape(value['shape'])}: {values}"
    size = f"{value['bytes']:,} bytes"
    if value["content"] == "image":
        return f"<{value['format'].upper()} {_shape(value['shape'])[1:-1]}, {size}>"
    if value["content"] == "text":
        return f"{_value(value['start'])}... ({size})"
    return f"<{size}: {value['start']}{'...' * (2 * value['bytes'] > len(value['start']))}>"


def _joined(texts: Sequence[str], total: int) -> str:
    return ", ".join(texts) + (f", and {total - len(texts):,} more" if total > len(texts) else "")


def _shape(shape: Sequence[int | None]) -> str:
    return f"[{' x '.join('?' if side is None else str(side) for side in shape)}]"


def _range(span: Sequence[int] | None) -> str:
    least, most = span or (0, 0)
    return f"{least:,}" if least == most else f"{least:,}-{most:,}"
