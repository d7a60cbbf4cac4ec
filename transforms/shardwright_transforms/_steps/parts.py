"""Converting some inputs into a part. Each leaves a receipt, so that a later run can skip it."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import _storage as storage
from .._errors import DataError
from .._images import brightness_of, signatures
from .._model.hashing import hash_categories, hash_text, mix
from .._model.references import References
from .._runtime.arrays import Hashes, count_values, find, is_set, numbers
from .._runtime.scratch import deserialize, serialize
from .._sharding.parts import Held, append, to_carry
from .._versions import output
from .converter import Converter
from .examples import Example
from .pixel_losses import PixelLosses
from .value_types import ValueTypes

# In the carried columns of a receipt: the position of each row's input.
INPUT = "input"

_FINDINGS = (
    "fingerprint", "source_format", "source_height", "source_width", "piece", "label",
    "filtered_by", "orientation",
)  # fmt: skip
_OF_ANNOTATED = ("placed", "outlines", "stored_height", "stored_width", "mask_summary")
# Rejects that say nothing about a file's bytes, so another try may go otherwise.
_PASSING_REASONS = {"missing", "unreadable"}


@dataclass(frozen=True)
class Found:
    formats: Counter[str] = field(default_factory=Counter)  # by the files' contents
    reference_bytes: int = 0
    reused: int = 0  # examples whose values the previous version holds

    @classmethod
    def of(cls, references: References) -> "Found":
        return cls(count_values(references.source_format.drop_null()), references.table.nbytes)

    def __add__(self, other: "Found") -> "Found":
        return Found(**{name: value + vars(other)[name] for name, value in vars(self).items()})


@dataclass(frozen=True)
class DistinctFormats:
    """Like `Found.formats`, with identical files counted once."""

    formats: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "DistinctFormats") -> "DistinctFormats":
        return DistinctFormats(self.formats + other.formats)


def convert_to_part(
    converter: Converter,
    inputs: References,
    folder: str,
    name: str | None = None,
    check_running: Callable[[], None] = lambda: None,
) -> tuple[References, ValueTypes, PixelLosses]:
    """A row for each example, reject and filtered piece. With a `name` it leaves a receipt."""
    path = storage.join(folder, f"{name}.receipt")
    if name and (finished := _read_receipt(path, folder)):
        return finished
    # Each attempt has a file of its own, since a step need not give the same bytes twice.
    file, examples, types = f"{os.urandom(8).hex()}-{len(inputs)}.values", [], ValueTypes()
    last, images = None, {*converter.images, *["mask"] * bool(converter.masks)}
    with output.create(storage.join(folder, file), lasting=False) as part:
        for example, its_types in converter.convert(inputs):
            example.row = {
                key: append(part, value) if _is_bulky(value, key in images) else value
                for key, value in (example.row.items() if example.is_alive else ())
            }
            examples.append(example)
            if its_types and its_types != last:
                types, last = types + its_types, its_types
            if images and len(examples) % 16 == 0:
                check_running()
    rows: list[dict[str, Held]] = [example.row for example in examples]
    receipt = receipt_of(examples).replace(part=file).carrying(to_carry(rows))
    losses = PixelLosses.of(examples)
    if name:
        about = {"checksum": part.checksum, "types": json.dumps(types.to_json())}
        about["losses"] = json.dumps(losses.to_json())
        storage.write(path, serialize(receipt.compact().replace_schema_metadata(about)))
    return receipt, types, losses


def receipt_of(found: Iterable[Example]) -> References:
    examples = list(found)
    columns = {name: [getattr(each, name) for each in examples] for name in _FINDINGS}
    for name in _OF_ANNOTATED:
        if any(getattr(each, name) is not None for each in examples):
            columns[name] = [getattr(each, name) for each in examples]
    return References.of(
        len(examples),
        reason=[each.reject and str(each.reject.reason) for each in examples],
        detail=[each.reject and str(each.reject.detail) for each in examples],
        signature=signatures([each.thumbnail for each in examples]),
        brightness=pa.array(brightness_of([each.grid for each in examples]), from_pandas=True),
        **columns,
    ).carrying({INPUT: pa.array([each.input for each in examples], pa.int64())})


def with_findings(inputs: References, receipt: References, keeps_carried: bool) -> References:
    """Each row of a receipt, with all that was known of its input."""
    rows = (inputs if keeps_carried else inputs.without_carried()).take(
        numbers(receipt.carried(INPUT))
    )
    found = [n for n in (*_FINDINGS, "reason", "detail", "signature", "part") if n != "label"]
    found.append("brightness")
    found += [name for name in _OF_ANNOTATED if name in receipt.table.schema.names]
    held = {name: receipt.carried(name) for name in receipt.carried_names() if name != INPUT}
    return rows.replace(**{name: receipt.column(name) for name in found}).carrying(held)


def step_hashes(inputs: References, identity: str) -> Hashes:
    """A hash of the steps, and of all that they are given beside the fingerprinted values."""
    hashes = mix(numbers(inputs.metadata_hash), int(identity[:16], 16))
    return mix(mix(hashes, hash_text(inputs.id)), hash_categories(inputs.label))


def convert_again(converter: Converter, folder: str, examples: References) -> References:
    """The same examples, with values that were converted just now.

    A dry run's inputs have not been through the steps, and give whatever those make of them,
    with the labels that they had before.
    """
    stepped = is_set(examples.pieces)
    labels = pc.if_else(stepped, examples.input_label, examples.label)
    inputs = examples.replace(
        id=examples.input_ids(), label=labels, piece=None, previous_shard=None
    )
    receipt = convert_to_part(converter, inputs, folder)[0]
    made = with_findings(inputs, receipt, keeps_carried=True)
    is_example = ~is_set(made.reason) & ~is_set(made.filtered_by)
    if not is_set(examples.previous_shard).any():
        return made.filter(is_example)
    owners = numbers(receipt.carried(INPUT)).astype(np.uint64)
    wanted = mix(np.arange(len(examples), dtype=np.uint64), hash_categories(examples.piece))
    found = find(wanted, mix(owners, hash_categories(made.piece))[is_example])
    made = made.filter(is_example).take(found[found >= 0])
    if len(made) < len(examples) or not made.fingerprint.equals(examples.fingerprint):
        raise DataError(
            "A record of the previous version is damaged, and its input no longer gives the same "
            "example. Run the command again with --rehash."
        )
    return made.replace(id=examples.id, label=examples.label)


def _is_bulky(value: object, is_image: bool) -> bool:
    return isinstance(value, np.ndarray) or (is_image and value is not None)


def _read_receipt(path: str, folder: str) -> tuple[References, ValueTypes, PixelLosses] | None:
    """What an earlier run found, if its part is still whole."""
    with suppress(FileNotFoundError, pa.ArrowException, ValueError, TypeError, KeyError):
        table = deserialize(storage.read(path))
        about, receipt = table.schema.metadata, References(table.replace_schema_metadata())
        checksum = output.checksum_of(storage.join(folder, receipt.part[0].as_py()))
        is_passing = _PASSING_REASONS & set(receipt.reason.to_pylist())
        if checksum == about[b"checksum"].decode() and not is_passing:
            types = ValueTypes.from_json(json.loads(about[b"types"]))
            return receipt, types, PixelLosses.from_json(json.loads(about[b"losses"]))
    return None
