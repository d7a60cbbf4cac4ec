"""What an export takes, and how that becomes the features that the model was trained on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import tensorflow as tf

from shardwright_transforms._images import ImageOptions
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature, Shape
from shardwright_transforms._steps.images import picture_options

from ..._reading.pixels import resized
from ..kinds import is_photo
from ..run_folder import Record
from ..used_inputs import unused_inputs
from . import columns
from .dates import dates
from .limits import fits_a_file, is_from_files, options_of
from .pictures import Picture, Pictures

# How images arrive: as they did in the source, as files, as arrays of any size, or ready-made.
Form = Literal["source", "encoded", "pixels", "resized"]
Batch = Mapping[str, Any]


@dataclass(frozen=True)
class Input:
    """One argument of a signature. Its shape is without the batch's axis."""

    dtype: str
    shape: Shape
    kind: Literal["file", "pixels", "number", "truth", "text", "date", "list", "array"]

    def spec(self, name: str) -> Any:
        return tf.TensorSpec((None, *self.shape), self.dtype, name)


@dataclass
class Inputs:
    """The arguments by name. Only what the model's output depends on is among them."""

    model: Any
    record: Record
    form: Form
    wanted: dict[str, Input] = field(default_factory=dict)
    _makers: list[Callable[[Batch], dict[str, Any]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        manifest, model = self.record.manifest, self.model
        features = manifest.schema.inputs
        given = model.input if isinstance(model.input, dict) else {features[0].name: model.input}
        self._placeholders: Mapping[str, Any] = given
        self._size = self.record.settings["size"] and tuple(self.record.settings["size"])
        # After steps, the layout tells of what they were given, and not of what they gave.
        self._layout = {} if "steps" in manifest.detected else manifest.detected.get("layout") or {}
        self._flags = _gap_flags(manifest)
        used = given.keys() - unused_inputs(model).keys()
        flags = set(self._flags.values())
        for feature in (each for each in features if each.name not in flags):
            if feature.name in used or self._flags.get(feature.name) in used:
                self._add(feature)

    def features(self, batch: Batch) -> tuple[Any, Any]:
        """What the model is called with, and the sizes that its image came in, if it has one."""
        made = {name: value for make in self._makers for name, value in make(batch).items()}
        sizes = None
        for name, value in made.items():
            if isinstance(value, Pictures):
                made[name], sizes = value
        # Keras also wants the inputs that the model does not use.
        rows = tf.shape(next(iter(batch.values())))[0]
        features = {
            name: tf.cast(made[name], each.dtype)
            if name in made
            else tf.zeros([rows, *(side or 1 for side in each.shape[1:])], each.dtype)
            for name, each in self._placeholders.items()
        }
        is_named = isinstance(self.model.input, dict)
        return features if is_named else next(iter(features.values())), sizes

    def _add(self, feature: Feature) -> None:
        manifest, name = self.record.manifest, feature.name
        roles = self._layout.get("roles", {})
        is_file = is_from_files(manifest, feature)
        if is_photo(feature) and self.form == "resized":
            shape = tuple(self._placeholders[name].shape[1:])
            dtype = "uint8" if feature.dtype == "uint8" else "float32"
            self._take(name, Input(dtype, shape, "pixels"), lambda pixels: pixels)
        elif is_file or (is_photo(feature) and self.form == "encoded"):
            self._add_image(feature, is_file)
        elif name in roles.get("packed", ()):
            self._add_packed(feature, roles["features"][name])
        elif name in roles.get("features", ()) or name in self._flags or feature.date:
            self._add_column(feature)
        else:
            self._add_array(feature)

    def _take(self, name: str, wanted: Input, make: Callable[[Any], Any]) -> None:
        self.wanted[name] = wanted
        self._makers.append(lambda batch: {name: make(batch[name])})

    def _add_image(self, feature: Feature, is_file: bool) -> None:
        options, (height, width) = options_of(self.record.manifest, feature), feature.shape[:2]
        if not (is_file or options.size) and height and width:
            options = replace(options, size=(height, width))  # stretched to the arrays' shape
        if self.form == "encoded" or (self.form == "source" and fits_a_file(options)):
            picture = Picture(feature, options, self._size)
            self._take(feature.name, Input("string", (), "file"), picture.from_files)
        else:
            picture = Picture(feature, self._for_arrays(options), self._size)
            dtype = "float32" if options.uses_samples else "uint8"
            wanted = Input(dtype, (None, None, options.channels), "pixels")
            self._take(feature.name, wanted, picture.from_arrays)

    def _for_arrays(self, options: ImageOptions) -> ImageOptions:
        """What steps give has its channels last and its range mapped already."""
        has_steps = "steps" in self.record.manifest.detected
        return replace(options, pixel_range=None, channels_first=False) if has_steps else options

    def _add_array(self, feature: Feature) -> None:
        noted = {each["name"]: each for each in self._layout.get("inputs", {}).values()}
        source = noted.get(feature.name, {"dtype": feature.dtype, "shape": feature.shape})
        shape = tuple(source["shape"])
        options = picture_options(self.record.manifest, feature.name)
        if options and options.size and not self._declared_shape(feature):
            # It is resized inside, so it may come in any size.
            if self._for_arrays(options).channels_first:
                shape = (shape[0], None, None)
            elif len(shape) > 1:
                shape = (None, None, *shape[2:])
        elif None in shape and not options:
            shape = feature.shape
        kind: Any = "text" if feature.dtype == "string" and not shape else "array"
        wanted = Input(source["dtype"], shape, kind)
        self._take(feature.name, wanted, lambda values: self._shaped(values, feature))

    def _add_column(self, feature: Feature) -> None:
        name = feature.name
        read = self._reader(name, feature)

        def make(batch: Batch) -> dict[str, Any]:
            values, gaps = read(batch[name])
            return {name: self._shaped(values, feature)} | self._flagged(name, gaps)

        self._makers.append(make)

    def _add_packed(self, feature: Feature, names: list[str]) -> None:
        readers = {name: self._reader(name, feature) for name in names}

        def make(batch: Batch) -> dict[str, Any]:
            # All at once: there may be thousands, and they have one type.
            cells = tf.stack([batch[name] for name in names], 1)
            flat = readers[names[0]](tf.reshape(cells, [-1]))
            values, gaps = (tf.reshape(each, [-1, len(names)]) for each in flat)
            return {feature.name: self._shaped(values, feature)} | self._flagged(feature.name, gaps)

        self._makers.append(make)

    def _reader(self, column: str, feature: Feature) -> Callable[[Any], columns.Cells]:
        """Ask for a column, and give what reads its cells."""
        stored = self._layout.get("columns", {}).get(column)
        dtype = stored["dtype"] if stored else feature.dtype
        shape = tuple(stored["shape"]) if stored else feature.shape
        recipe = self.record.manifest.recipe if self._layout else {}
        if feature.date:
            self.wanted[column] = Input("string", (), "date")
            reading = stored["dates"] if stored else {}
            return lambda cells: dates(cells, column, reading, recipe)
        if shape:
            taken = self._placeholders[feature.name].dtype
            self.wanted[column] = Input(taken, shape, "list")
            return columns.lists
        if dtype == "string":
            self.wanted[column] = Input("string", (), "text")
            return lambda cells: columns.texts(cells, recipe)
        if dtype == "bool" and feature.name not in self._flags:
            self.wanted[column] = Input("bool", (), "truth")
            return lambda cells: columns.Cells(cells, tf.zeros_like(cells))
        # The model rounds every number to float32, however it was stored.
        self.wanted[column] = Input("float32", (), "number")
        return lambda cells: columns.numbers(cells, dtype, recipe)

    def _declared_shape(self, feature: Feature) -> Any:
        """The shape that a recipe gives the source's values."""
        return self.record.manifest.recipe.get("features", {}).get(feature.name, {}).get("shape")

    def _flagged(self, name: str, gaps: Any) -> dict[str, Any]:
        return {self._flags[name]: gaps} if name in self._flags else {}

    def _shaped(self, values: Any, feature: Feature) -> Any:
        """A source's values in the shape that was stored, and then at train's --size."""
        manifest = self.record.manifest
        if options := picture_options(manifest, feature.name):
            options = self._for_arrays(options)
            declared = self._declared_shape(feature)
            values = _reshaped(values, declared) if declared else values
            if options.channels_first:
                values = tf.transpose(values, [0, 2, 3, 1])
            values = values if values.shape.rank == 4 else values[..., None]
            return Picture(feature, options, self._size).from_arrays(values)
        if tuple(values.shape[1:]) != feature.shape:
            values = _reshaped(values, feature.shape)
        if not (self._size and is_photo(feature)):
            return values
        pixels = tf.cast(values if len(feature.shape) == 3 else values[..., None], feature.dtype)
        pixels = resized(pixels, self._size)
        return pixels if len(feature.shape) == 3 else pixels[..., 0]


def _reshaped(values: Any, shape: Shape) -> Any:
    return tf.reshape(values, [tf.shape(values)[0], *(side or -1 for side in shape)])


def _gap_flags(manifest: Manifest) -> dict[str, str]:
    """The name of the input that marks a feature's gaps, for each that has one."""
    names = {feature.name for feature in manifest.schema.inputs}
    if "steps" in manifest.detected:
        candidates = names
    else:
        candidates = set((manifest.detected.get("layout") or {}).get("flags", ()))
    return {name: f"{name}_missing" for name in candidates & names if f"{name}_missing" in names}
