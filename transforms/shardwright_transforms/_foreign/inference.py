"""A survey as the schema that reads those records. Nothing that the bytes leave open is guessed."""

from dataclasses import dataclass, field

from .._model.schema import Encoding, Feature, Schema
from .survey import Key, Survey

_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string", None: "string"}


@dataclass(frozen=True)
class Layout:
    """All that a parser has to know.

    Attributes:
        record: `example`, `sequence_example`, `tensor` or `bytes`.
        features: Of an `Example`, of a `SequenceExample`'s context, or the one bare value.
        lists: A `SequenceExample`'s feature lists. Their shapes are those of one step.
        notes: By name, what is known about a feature that stays bytes.
        unreadable: Keys whose type varies from record to record.
    """

    record: str
    features: tuple[Feature, ...]
    lists: tuple[Feature, ...] = ()
    notes: dict[str, str] = field(default_factory=dict)
    unreadable: tuple[str, ...] = ()

    @classmethod
    def of(cls, schema: Schema) -> "Layout":
        return cls(schema.record, schema._as_stored.features)


def infer(survey: Survey) -> Layout:
    record = survey.record or "bytes"
    if record == "mixed":
        name = survey.bare.name
        return Layout("bytes", (Feature(name, "string"),), notes={name: "records of several kinds"})
    keys = [key for key in survey.features or [survey.bare] if key.type != "mixed"]
    pairs = [(key, feature_of(key, survey.records)) for key in keys]
    notes = {key.name: _note(key) for key, feature in pairs if feature.encoding == "list"}
    return Layout(
        "bytes" if record == "tensor" and notes else record,
        tuple(feature for key, feature in pairs if not key.sequence),
        tuple(feature for key, feature in pairs if key.sequence),
        {name: note for name, note in notes.items() if note},
        tuple(key.name for key in survey.features if key.type == "mixed"),
    )


def feature_of(key: Key, records: int) -> Feature:
    length = key.lengths.fixed if key.sequence or key.present == records else None
    if length == 1 and not key.sequence and not key.contents["empty"] and key.sides is not None:
        shape = tuple(side.fixed for side in key.sides)
        forms = key.forms[key.content or ""]
        if key.content == "tensor" and len(forms) == 1:
            return Feature(key.name, min(forms), shape, "tensor")
        if key.content == "image" and forms <= {"jpeg", "png"} and not key.deep:
            encoding: Encoding = (
                "original" if len(forms) > 1 else "png" if "png" in forms else "jpeg"
            )
            channels = key.sides[2].most
            if channels < 4 or encoding == "png":
                return Feature(key.name, "uint8", (*shape[:2], channels), encoding, image=True)
    return Feature(key.name, _DTYPES[key.type], () if length == 1 else (length or None,))


def _note(key: Key) -> str:
    if key.content == "raw":
        return "raw bytes: the files do not say their dtype, which tf.io.decode_raw needs"
    if key.content == "image":
        return "image files, for tf.io.decode_image" + " with dtype=tf.uint16" * key.deep
    if key.content == "tensor":
        return "serialized tensors, for tf.io.parse_tensor"
    return "bytes of several kinds" if key.content == "mixed" else ""
