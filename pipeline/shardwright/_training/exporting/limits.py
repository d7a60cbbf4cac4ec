"""What an export cannot carry: a refusal where its answers would be wrong, and else a warning."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._images import ImageOptions
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._steps.images import picture_options
from shardwright_transforms._versions import locate

from ..._reading.splits import read_table
from ..run_folder import Record

_DECODED = {"jpeg", "png", "gif", "bmp", "webp", "pixels"}
_MOST_INDEXES = 50  # of a large dataset, these are a fair sample


def is_from_files(manifest: Manifest, feature: Feature) -> bool:
    """Whether the source held image files for a feature, and not arrays or columns."""
    packed = (manifest.detected.get("layout") or {}).get("roles", {}).get("packed", ())
    is_picture = picture_options(manifest, feature.name) is not None
    return is_picture and bool(manifest.detected.get("image")) and feature.name not in packed


def options_of(manifest: Manifest, feature: Feature) -> ImageOptions:
    """What a feature's images went through. Arrays that were stored as they came have none."""
    plain = ImageOptions(channels=(*feature.shape, 1)[2] or 3, encoding="raw")
    return picture_options(manifest, feature.name) or plain


def fits_a_file(options: ImageOptions) -> bool:
    """Whether a format that TensorFlow decodes can hold such images."""
    return options.depth != "float" and options.channels in (1, 3, 4)


def check_steps(manifest: Manifest, without_steps: bool) -> None:
    if "steps" in manifest.detected and not without_steps:
        raise UsageError(
            f"The dataset was built with {_steps(manifest)}, and an export cannot carry Python "
            "code. With --without-steps it takes what the steps give, so its caller must apply "
            "any that change an input."
        )
    if without_steps and "steps" not in manifest.detected:
        raise UsageError("The dataset was built without steps. Leave out --without-steps.")


def _steps(manifest: Manifest) -> str:
    names = [name for name, _ in manifest.detected["steps"]["functions"]]
    return f"the step{'s' * (len(names) > 1)} {', '.join(names)}"


def warnings_about(record: Record, signatures: Mapping[str, Any]) -> Iterator[str]:
    manifest, inputs = record.manifest, signatures["serving_default"]["inputs"]
    decodes = any(each["kind"] == "file" for each in inputs.values())
    for name, each in inputs.items():
        if "column" in each:
            yield (
                f"The column {each['column']!r} is the input {name!r}, since TensorFlow would "
                "take its own name for another argument's."
            )
    if "steps" in manifest.detected:
        yield (
            f"The export lacks {_steps(manifest)}. Apply any that change an input before you "
            "call it."
        )
    files = [each for each in manifest.schema.inputs if is_from_files(manifest, each)]
    if any(options_of(manifest, each).srgb for each in files):
        yield (
            "The dataset was built with --srgb, and an export does not apply colour profiles. "
            "Convert images that have one to sRGB before you call it."
        )
    formats = _source_formats(record) if decodes and files else Counter()
    if formats["gif"]:
        yield (
            f"{formats['gif']:,} of {formats.total():,} images in the dataset came as GIF. Its "
            "transparent parts were white in training, and are black in the export."
        )
    if others := {name: count for name, count in formats.items() if name not in _DECODED}:
        yield (
            f"{sum(others.values()):,} of {formats.total():,} images in the dataset came as "
            f"{' or '.join(sorted(name.upper() for name in others))}, which TensorFlow cannot "
            "decode. Convert such files to PNG, or give their pixels to the signature `pixels`."
        )


def _source_formats(record: Record) -> Counter[str]:
    """Empty when the dataset is out of reach: an export needs only the run."""
    formats = Counter[str]()
    try:
        version = locate(record.dataset)
        splits = version.manifest.splits.values()
        indexes = [shards[0].index for split in splits for shards in split._aligned()]
        for index in indexes[:_MOST_INDEXES]:
            column = read_table(version, index, ["source_format"])["source_format"]
            formats.update(column.drop_null().to_pylist())
    except (ShardwrightError, OSError):
        return Counter()
    return formats
