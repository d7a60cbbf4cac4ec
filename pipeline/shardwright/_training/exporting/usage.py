"""What the command prints: an export's inputs and outputs, and code that calls it."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright_transforms import _storage as storage

from ..._console.terminal import table
from .folder import DESCRIPTION, LABELS, TFLITE

_MOST_INPUTS = 30
_KINDS = {
    "file": "the bytes of JPEG, PNG, WebP, GIF or BMP files",
    "pixels": "pixels, with the channels last",
    "number": "NaN for a gap",
    "truth": "",
    "text": "'' for a gap",
    "date": "2024-03-05 or 2024-03-05T13:30:00Z, and '' for a gap",
    "list": "padded at the end with zeros or ''",
    "array": "",
}
_PREDICTIONS = {
    "classify": "the class's name",
    "multilabel": "the names of the classes that are present, best first, and then ''",
    "regress": "in the target's own units",
    "segment": f"each pixel's class, as a line of {LABELS} from 0",
}
_FITS = {
    "stretch": "stretch it to {}",
    "crop": "crop its centre to the proportions of {0}, and resize that to {0}",
    "pad": "shrink or enlarge it to fit in {}, and centre it between black bars",
    "inside": "shrink or enlarge it to fit in {}",
}


def how_to_call(description: Mapping[str, Any], folder: str) -> str:
    signature = description["signatures"]["serving_default"]
    is_lite = description["format"] == "tflite"
    parts = [
        f"Exported {'a TFLite model' if is_lite else 'a SavedModel'} to {folder}",
        _listing(signature, description["task"]),
        *(_caller_steps(signature["inputs"]) if is_lite else ()),
        "\n".join(f"  {line}".rstrip() for line in example(description, folder)),
    ]
    for other, takes in (("pixels", "decoded images"), ("encoded", "the bytes of image files")):
        if other in description["signatures"]:
            parts.append(f"The signature {other!r} takes {takes} instead.")
    return "\n\n".join(parts)


def _listing(signature: Mapping[str, Any], task: str) -> str:
    def row(role: str, name: str, tensor: Mapping[str, Any], meaning: str) -> list[str]:
        sides = ["batch", *(str(side or "any") for side in tensor["shape"][1:])]
        return [role, name, f"{tensor['dtype']} [{', '.join(sides)}]", meaning]

    inputs = signature["inputs"]
    rows = [row("input", name, each, _KINDS[each["kind"]]) for name, each in inputs.items()]
    if (more := len(rows) - _MOST_INPUTS) > 0:
        rows[_MOST_INPUTS:] = [["input", "...", "", f"{more:,} more, listed in {DESCRIPTION}"]]
    meanings = {"prediction": _PREDICTIONS[task], "scores": f"in the order of {LABELS}"}
    meanings["mask"] = "a grey PNG file of those classes, at the image's own size"
    rows += [
        row("output", name, each, meanings[name]) for name, each in signature["outputs"].items()
    ]
    return table(rows, "  ")


def _caller_steps(inputs: Mapping[str, Any]) -> Iterator[str]:
    for name, each in inputs.items():
        if each["kind"] != "pixels":
            continue
        steps, size = ["decode the file", "turn it upright"], each["shape"][1:3]
        if each["pixel_range"]:
            low, high = each["pixel_range"]
            steps.append(f"map {low:g} to 0 and {high:g} to {each['white']}, and clip")
        elif each["white"] == 1:
            steps.append("scale it so that white is 1")
        resize = each["resize"]
        if resize:
            fitting = _FITS[resize["fit"]].format("{}x{}".format(*resize["size"]))
            steps.append(f"{fitting} (--filter {resize['filter']})")
        if not resize or resize["size"] != size or resize["fit"] == "inside":
            steps.append("stretch it to {}x{} (bilinear, antialiased)".format(*size))
        yield f"TFLite has no decoder. For {name!r}, your code must:\n  - " + "\n  - ".join(steps)


def example(description: Mapping[str, Any], folder: str) -> Iterator[str]:
    """Lines of Python that run as they are, given a `photo.jpg`."""
    signature = description["signatures"]["serving_default"]
    inputs = signature["inputs"]
    if storage.is_remote(folder):
        yield "# First copy the folder to this machine."
        folder = storage.basename(folder)
    yield "import numpy as np"
    yield "import tensorflow as tf"
    yield ""
    if description["format"] == "tflite":
        yield f"model = tf.lite.Interpreter({storage.join(folder, TFLITE)!r})"
        yield "serve = model.get_signature_runner()"
    else:
        yield f"model = tf.saved_model.load({folder!r})"
        yield "serve = model.signatures['serving_default']"
    yield "inputs = {"
    for name, each in list(inputs.items())[:_MOST_INPUTS]:
        yield f"    {name!r}: {_some_value(each)},"
    if len(inputs) > _MOST_INPUTS:
        yield "    # and so on"
    yield "}"
    yield f"print(serve(**inputs)[{next(iter(signature['outputs']))!r}])"


def _some_value(tensor: Mapping[str, Any]) -> str:
    if tensor["kind"] == "file":
        return "tf.stack([tf.io.read_file('photo.jpg')])"
    shape = [1, *(side or 32 for side in tensor["shape"][1:])]
    if tensor["dtype"] == "string":
        return "tf.constant([''])" if len(shape) == 1 else f"tf.fill({shape}, '')"
    if len(shape) == 1:
        return f"np.array([0], {tensor['dtype']!r})"
    return f"np.zeros({shape}, {tensor['dtype']!r})"
