"""Image files, as the pixels that a build would have stored for them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError
from shardwright_transforms._images import (
    EXTENSIONS,
    HEAD_BYTES,
    Geometry,
    ImageOptions,
    glance,
    sniff,
)
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._model.source import Root, Setting
from shardwright_transforms._sources.image_files import read_input
from shardwright_transforms._sources.listing import entries, printable
from shardwright_transforms._steps.examples import Example, rejecting
from shardwright_transforms._steps.images import drops_fourth_band, image_options, picture_options
from shardwright_transforms._steps.serving import ServedSteps
from shardwright_transforms._storage.patterns import Selection

from ..._console.terminal import note
from ..._reading.serving import preprocess
from ..kinds import is_photo
from .items import Item, stepped


@dataclass(frozen=True)
class Images:
    """The way of one image to a model that takes nothing else."""

    manifest: Manifest
    steps: ServedSteps | None

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """What the model takes, or its steps do."""
        schema = Schema(self.steps.stepper.layout.features) if self.steps else self.manifest.schema
        return tuple(schema.inputs)

    @property
    def suffice(self) -> bool:
        feature, *others = self.inputs
        takes_files = self.steps.stepper.layout.files if self.steps else is_photo(feature)
        return bool(takes_files and not others)

    @cached_property
    def options(self) -> ImageOptions:
        return self.options_of(self.inputs[0].name)

    def options_of(self, name: str) -> ImageOptions:
        return (
            picture_options(self.manifest, name) or image_options(self.manifest) or ImageOptions()
        )

    def check(self, fact: str) -> None:
        """`fact` says that images were given."""
        if not self.suffice:
            wanted = ", ".join(each.name for each in self.inputs[:8])
            raise DataError(
                f"{fact}, and the model takes {wanted}{', ...' * (len(self.inputs) > 8)}. "
                "Give a table or arrays like those it was trained on."
            )
        if not self.steps:
            as_from_files(self.manifest, self.inputs[0])

    def items(self, key: str, read: Callable[[], bytes]) -> Iterator[Item]:
        """One, or with steps one for each tile."""
        if self.steps:
            example = Example(0, key)
            with rejecting(example):
                example.row |= {self.steps.stepper.layout.files[0]: read(), "source_id": key}
            yield from stepped([example], self.steps, self.manifest)
            return
        try:
            item = with_picture(Item(key), read(), self.manifest, self.inputs[0])
        except DataError as error:
            item = Item(key, error=str(error))
        yield item


def are_images(files: Selection, manifest: Manifest) -> bool:
    if manifest.detected["source"] in ("images", "webdataset"):
        return True
    some = [entry.name for entry in islice(files.entries(), 100) if not entry.problem]
    return 2 * sum(_is_image(files, name) for name in some) > len(some)


def _is_image(files: Selection, name: str) -> bool:
    if os.path.splitext(name)[1].lower() in EXTENSIONS:
        return True
    return sniff(storage.read(files.path(name), 0, HEAD_BYTES)) is not None


def file_items(path: str, files: Selection, images: Images) -> Iterator[Item]:
    """A file, or in name order those of a folder or glob that a build would take."""
    images.check(f"{path} holds images")
    if files.kind == "file":
        named = [(path, storage.basename(path), files.path(files.pattern))]
    else:
        root, folder = Root(files), _as_typed(files.folder, path)
        found = sorted(entries(root, Setting((root,), Recipe())))
        names = [each.name for each in found if not each.problem and _is_image(files, each.name)]
        if not names:
            raise DataError(f"{path} holds no images. Check the path, and that it is mounted.")
        if ignored := len(found) - len(names):
            note(f"{path}: ignored {ignored:,} that are hidden or are not images.")
        named = [(f"{folder}/{name}".removeprefix("./"), name, files.path(name)) for name in names]
    return (
        # A tile's id goes on after its file's.
        replace(item, name=printable(name) + item.id.removeprefix(printable(key)))
        for key, name, file in named
        for item in images.items(printable(key), partial(read_input, file))
    )


def _as_typed(folder: str, path: str) -> str:
    return folder if storage.is_remote(path) or os.path.isabs(path) else os.path.relpath(folder)


def with_picture(item: Item, data: bytes, manifest: Manifest, feature: Feature) -> Item:
    as_files = as_from_files(manifest, feature)
    pixels = preprocess(as_files, data)
    flat = len(feature.shape) < pixels.ndim
    item = replace(item, values=item.values | {feature.name: pixels[..., 0] if flat else pixels})
    if manifest.schema.task != "segment" or feature.name != "image":
        return item
    options = image_options(as_files)
    assert options is not None
    seen = glance(data, options)
    geometry = Geometry.of(seen.source_height, seen.source_width, seen.orientation, options)
    return replace(item, geometry=geometry)


def as_from_files(manifest: Manifest, feature: Feature) -> Manifest:
    """A model trained on arrays of pixels takes files too, brought to those arrays' shape."""
    if manifest.detected.get("image") and feature.name == "image":
        return manifest
    height, width, channels = (*feature.shape, 1)[:3]
    size = (height, width) if height and width else None
    plain = {"size": size, "channels": channels, "encoding": "raw"}
    options = manifest.detected.get("pictures", {}).get(feature.name, plain)
    if feature.dtype != "uint8" and options is plain:
        raise DataError(
            f"The model was trained on arrays of {feature.dtype}, and nothing says how an image "
            "file's pixels map to those. Give it such arrays."
        )
    schema = Schema((replace(feature, image=True, encoding=options["encoding"]),))
    options = options | {"size": options["size"] or size}  # arrays may be encoded and not resized
    detected = {"image": options, "drops_fourth_band": drops_fourth_band(manifest)}
    return replace(manifest, schema=schema, detected=detected)
