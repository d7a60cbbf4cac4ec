"""Every option of a build, once. The command line and TOML files are read into this."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from ..functions import name_of
from .amounts import Limit, Shares, as_borders, as_bytes, as_range, as_shares, as_size, split_name
from .annotations import AnnotationOptions
from .arrays import ArrayOptions
from .fields import Names, Options, Pairs, Text, as_names, as_pairs, as_text, option
from .tables import TableOptions


def _limit(text: str) -> str:
    Limit.parse(text)
    return text


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    if not groups:
        raise ValueError("put the label in parentheses, as in '^([a-z]+)_'")
    return text


def _date_format(text: str) -> str:
    try:
        datetime.strptime(f"{datetime.now(UTC):{text}}", text)
    except (ValueError, re.error) as error:
        raise ValueError(f"strptime cannot use it ({error})") from None
    if "%" not in text:
        raise ValueError("give strptime codes, such as %d/%m/%Y")
    return text


def _classes(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or "" in names or len(set(names)) < len(names):
        raise ValueError("name each class once, and leave none empty")
    return names


def _added(paths: dict[str, str]) -> dict[str, str]:
    return {split_name(name): path for name, path in paths.items()}


def _renames(renames: dict[str, str]) -> dict[str, str]:
    renames = {old: new for old, new in renames.items() if old != new}
    for old, new in renames.items():
        if not new:
            raise ValueError(f"{old!r} has no new name; --keep-classes leaves classes out")
        if new in renames:
            raise ValueError(f"{new!r} is both an old and a new name; give each its final name")
    return renames


def _as_renames(value: Any) -> Any:
    """Keys may be numbers, and one flag may hold several pairs if each has its `=`."""
    if isinstance(value, dict):
        return {as_text(old): new for old, new in value.items()}
    if not isinstance(value, str | list):
        return value
    pairs = []
    for item in map(str, [value] if isinstance(value, str) else value):
        parts = item.split(",")
        pairs += parts if all("=" in part for part in parts) else [item]
    return as_pairs(pairs)


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdigit() else value


def _none(value: Any) -> Any:
    return None if value == "none" else value


def _as_steps(value: Any) -> Any:
    return (value,) if isinstance(value, str) or callable(value) else value or ()


def _function(value: Any) -> Any:
    if not (isinstance(value, str) or callable(value)):
        raise ValueError("give a function, or its name as module:function")
    name_of(value)
    return value


# A marked function or its name. A dataset stores only the name.
_Function = Annotated[Any, AfterValidator(_function), PlainSerializer(name_of, when_used="json")]
_Steps = Annotated[tuple[_Function, ...], BeforeValidator(_as_steps)]
_Side = Annotated[int, Field(ge=1, le=65500)]
_Classes = Annotated[tuple[Text, ...], BeforeValidator(as_names), AfterValidator(_classes)]
_LimitText = Annotated[str, BeforeValidator(as_text), AfterValidator(_limit)]
_Dtype = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128", "string",
]  # fmt: skip


class FeatureOptions(Options):
    """How one feature is stored: a `[features.NAME]` table of a recipe."""

    key: Annotated[str, Field(min_length=1)] | None = None
    dtype: _Dtype | None = None
    encoding: Literal["list", "raw", "tensor", "jpeg", "png"] | None = None
    shape: tuple[Annotated[int, Field(ge=-1)], ...] | None = None  # -1 varies
    shape_key: Annotated[str, Field(min_length=1)] | None = None
    columns: Names | None = None  # table columns packed into it: names, globs, or "*" for the rest
    image: bool | None = None
    scale: bool = False
    drop: bool = False


class SourceOptions(Options):
    """Source"""

    source: Text | None = None
    dataset: Text | None = None
    source_function: _Function | None = option(
        None, "In place of SOURCE, a function marked with @shardwright.source.", "MODULE:FUNCTION"
    )
    source_type: (
        Literal[
            "images",
            "table",
            "manifest",
            "arrays",
            "idx",
            "cifar",
            "webdataset",
            "records",
            "boxes",
        ]
        | None
    ) = option(None, "What the source holds, where that cannot be detected.")
    add_split: Annotated[Pairs, AfterValidator(_added)] = option(
        {}, "Another source as a split of its own, labelled or not. Repeat for more.", "NAME=PATH"
    )
    limit: int | None = option(None, "Use a stratified subset of this many inputs.", "N", ge=1)


class PixelOptions(Options):
    """Images"""

    size: Annotated[tuple[_Side, _Side] | None, BeforeValidator(as_size)] = option(
        None, "Output size. Without it, images keep theirs.", "N|HxW"
    )
    fit: Literal["stretch", "crop", "pad", "inside"] = option(
        "stretch", "How the aspect ratio is met."
    )
    filter: Literal["bilinear", "nearest", "bicubic", "lanczos", "tf-bilinear"] = option(
        "bilinear", "The resize filter. tf-bilinear is tf.image.resize's default."
    )
    channels: Annotated[Literal[1, 3, 4, "all"] | None, BeforeValidator(_number)] = option(
        None, "Grey, RGB, RGBA, or every band as it is. Image files default to 3."
    )
    encoding: Literal["jpeg", "png", "raw", "original"] | None = option(
        None, "How pixels are stored. Image files default to jpeg if most are JPEG, else png."
    )
    quality: int = option(95, "JPEG quality.", "N", ge=1, le=100)
    max_pixels: int | None = option(None, "Reject larger images before decoding.", "N", ge=1)
    depth: Annotated[Literal[8, 16, "float"] | None, BeforeValidator(_number)] = option(
        None, "16 and float keep the files' values, as uint16 and float32. Default: 8."
    )
    pixel_range: Annotated[
        tuple[float, float] | Literal["auto"] | None, BeforeValidator(as_range)
    ] = option(
        None,
        "The values that become black and white in all images. auto finds the least and greatest.",
        "LOW:HIGH|auto",
    )
    srgb: bool | None = option(None, "Apply ICC colour profiles. Default: no.")

    @property
    def _uses_samples(self) -> bool:
        """Whether the work starts from the numbers in an image, and not from 8-bit colour."""
        return self.depth not in (None, 8) or bool(self.pixel_range) or self.channels == "all"

    @property
    def _converts_arrays(self) -> bool:
        """Whether images that come as arrays are changed, and not just stored."""
        asked = self.size or self.channels or self.encoding in ("jpeg", "png")
        return bool(asked) or self._uses_samples


class StepOptions(Options):
    """Your own steps"""

    steps: _Steps = option(
        (), "A function marked with @shardwright.step. Repeat for more.", "MODULE:FUNCTION"
    )


class LabelOptions(Options):
    """Labels"""

    label_column: Text | None = option(None, "The column or array with the label.", "NAME")
    label_pattern: Annotated[str, AfterValidator(_pattern)] | None = option(
        None, "A regular expression whose first group finds the label in a file's name.", "REGEX"
    )
    label_value: Text | None = option(None, "One label for every input.", "LABEL")
    unlabelled: bool = option(False, "Store no label.")
    task: Literal["classify", "multilabel", "regress", "detect", "segment"] | None = option(
        None, "What the label means. Text and integers classify, and floats regress."
    )
    label_separator: Annotated[str, Field(min_length=1)] | None = option(
        None, "What stands between the labels of one input, for multilabel.", "TEXT"
    )
    classes: _Classes | None = option(
        None, "The classes in order. Other labels become rejects.", "A,B|FILE"
    )
    keep_classes: _Classes | None = option(
        None, "Use only these classes. The others are left out, and are no rejects.", "A,B|FILE"
    )
    rename_class: Annotated[
        dict[str, Text], BeforeValidator(_as_renames), AfterValidator(_renames)
    ] = option({}, "Rename a class, or merge it into another. Repeat for more.", "OLD=NEW")
    label_as_id: bool = option(False, "Whole-number labels are their own class ids.")
    one_hot: bool | None = option(None, "Store a one-hot label. Default: up to 1,000 classes.")


class SplitOptions(Options):
    """Splits and order"""

    split: Annotated[Shares | Literal["none"] | None, BeforeValidator(as_shares)] = option(
        None,
        "Fractions, whole counts or rest; none puts all in train. Default: "
        "train=0.8,validation=0.1,test=0.1, unless the source is already split.",
        "NAME=SHARE,...",
    )
    duplicates: Literal["together", "drop", "ignore"] = option(
        "together", "What happens to identical inputs."
    )
    near_duplicates: Literal["together", "report", "drop", "ignore"] | None = option(
        None,
        "What happens to image files that show the same picture. Default: together, or ignore "
        "with --duplicates ignore.",
    )
    group_by: Text | None = option(
        None, "A column, or a regular expression on paths, whose members share a split.", "KEY"
    )
    order_by: Text | None = option(
        None, "A column of times or numbers. The latest rows go to validation and test.", "COLUMN"
    )
    split_at: Annotated[dict[str, str] | None, BeforeValidator(as_borders)] = option(
        None, "In place of shares, the value of that column where each begins.", "NAME=VALUE,..."
    )
    date_format: Annotated[str, AfterValidator(_date_format)] | None = option(
        None, "How dates are written, for --order-by and --types. Example: %d/%m/%Y.", "FORMAT"
    )
    folds: int | None = option(
        None, "Divide train and validation into fold1 to foldK instead.", "K", ge=2, le=100
    )
    seed: int = option(0, "The seed of splits and order.", "N")
    shuffle: bool = option(True, "Without it, splits are consecutive runs in the order named.")

    @property
    def _near_duplicates(self) -> Literal["together", "report", "drop", "ignore"]:
        return self.near_duplicates or ("ignore" if self.duplicates == "ignore" else "together")


class OutputOptions(Options):
    """Output"""

    shards: int | None = option(None, "Shards in each split.", "N", ge=1, le=99999)
    shard_size: Annotated[int | None, BeforeValidator(as_bytes)] = option(
        None, "The size of a shard before compression. Default: 128MiB.", "SIZE", ge=1
    )
    compression: Annotated[Literal["gzip", "zlib"] | None, BeforeValidator(_none)] = option(
        None, "Compress the shards. TFDS and random access need them plain."
    )
    append: bool | None = option(
        None, "A refresh keeps unchanged shards, and puts new examples in new ones. Default: no."
    )
    max_rejects: _LimitText = option("5%", "Past this, nothing is published.", "SHARE|N")
    on_drift: Literal["warn", "stop", "ignore"] = option(
        "warn", "What a refresh does when new examples differ from the earlier ones."
    )
    sink: Literal["ordered", "beam"] = option(
        "ordered", "beam writes with beam.io.WriteToTFRecord, in no fixed order."
    )
    record: Literal["example", "tensor"] = option(
        "example", "tensor writes each feature to its own files, as bare serialized tensors."
    )
    features: dict[str, FeatureOptions] = Field(default_factory=dict)


class RunOptions(Options):
    """This run"""

    workers: int | None = option(None, "Local workers. Default: all cores.", "N", ge=1)
    dry_run: bool = option(False, "Print the plan and a size estimate, and write nothing.")
    rehash: bool = option(False, "Read files again even if their size and time are the same.")
    repair: bool = option(False, "Go on from a version whose index or manifest is damaged.")
    resplit: bool = option(False, "Forget the splits of the previous version.")
    reshuffle: bool = option(False, "Shuffle the whole version, and keep no shard for --append.")
    accept_drift: bool = option(False, "Publish this once, although --on-drift stop would not.")
    drop_empty_classes: bool = option(
        False, "Remove the classes that have no example. Later classes then get other ids."
    )
    max_loss: _LimitText = option(
        "20%", "Stop if more of the previous version's examples are gone.", "SHARE|N"
    )


GROUPS: tuple[type[Options], ...] = (
    SourceOptions,
    PixelOptions,
    StepOptions,
    LabelOptions,
    AnnotationOptions,
    SplitOptions,
    TableOptions,
    ArrayOptions,
    OutputOptions,
    RunOptions,
)

# Of each of these, a recipe has at most one.
EXCLUSIVE = (
    ("label_column", "label_pattern", "label_value", "unlabelled"),
    ("shards", "shard_size"),
    ("classes", "label_as_id"),
    ("task", "unlabelled"),
    ("split", "split_at"),
    ("folds", "split_at"),
    ("keep_classes", "unlabelled"),
)
FOR_CLASSES = ("classes", "keep_classes", "rename_class", "one_hot", "label_as_id")


class Recipe(
    RunOptions,
    OutputOptions,
    ArrayOptions,
    TableOptions,
    SplitOptions,
    AnnotationOptions,
    LabelOptions,
    StepOptions,
    PixelOptions,
    SourceOptions,
):
    """The options of a build, under the names that `build` and TOML recipes use."""

    _drops_fourth_band: bool = False  # no option: a refresh takes it from the dataset
    _png_by_zlib: bool = False  # likewise

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for names in EXCLUSIVE:
            self._at_most_one(*names)
        if self.drop_empty_classes and self.label_as_id:
            raise ValueError(
                "--drop-empty-classes changes the ids that --label-as-id keeps. Leave out "
                "--label-as-id, or keep the empty classes."
            )
        if self.encoding == "jpeg" and self.channels == 4:
            raise ValueError("JPEG cannot hold 4 channels. Use --encoding png.")
        if self.srgb and self._uses_samples:
            raise ValueError(
                "--srgb changes colours, and --depth, --pixel-range and --channels all take the "
                "numbers as they are. Keep one or the other."
            )
        if self.encoding == "original" and self.size:
            raise ValueError("--encoding original keeps each file's size. Leave out --size.")
        if self.task == "regress" and any(getattr(self, name) for name in FOR_CLASSES):
            raise ValueError("--task regress has no classes. Leave out the options for them.")
        if self.sink == "beam" and self.record == "tensor":
            raise ValueError("--sink beam keeps no order, so paired files would not line up.")
        if self.sink == "beam" and self.append:
            raise ValueError("--sink beam writes every shard, so it cannot --append. Keep one.")
        if self.sink == "beam" and self.shard_size:
            raise ValueError("--sink beam cannot cut shards by size. Use --shards, or neither.")
        for name, named in (("--split", self.split), ("--split-at", self.split_at)):
            if isinstance(named, dict) and (both := set(named) & set(self.add_split)):
                raise ValueError(f"{min(both)!r} is in both {name} and --add-split. Keep one.")
        return self

    def _at_most_one(self, *names: str) -> None:
        given = [flag(name) for name in names if getattr(self, name) not in (None, False)]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} exclude each other. Keep one.")

    @property
    def _may_filter(self) -> bool:
        """Whether inputs may be left out on purpose, so that a version has a list of them."""
        return bool(self.steps or self.keep_classes or self.limit)

    def _run_flags(self) -> tuple[str, ...]:
        """This run's own options, as the words of a command."""
        given = self.model_dump(exclude_defaults=True, include=set(RunOptions.model_fields))
        return tuple(
            flag(n) if value is True else f"{flag(n)}={value}" for n, value in given.items()
        )

    def _declared(self) -> dict[str, Any]:
        """What a dataset stores: the options that differ from their defaults, less this run's."""
        leave_out = {*RunOptions.model_fields, "dataset"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=leave_out)


def flag(name: str) -> str:
    return "--step" if name == "steps" else "--" + name.replace("_", "-")
