"""The pixel options that only the images can settle: one range, the bands, and a depth for them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import BadInput
from .._images import Range, Trait
from .._model.manifest import Manifest
from .._model.recipe import Recipe
from .._model.source import Layout
from .examples import Example
from .images import ImageStep
from .pixel_losses import widest

Kind = tuple[str, int]  # a feature's name and a number of bands


@dataclass(frozen=True)
class Measurements:
    """What a pass over the images found, before any was converted."""

    counts: Counter[Kind] = field(default_factory=Counter)
    ranges: Mapping[Kind, Range | None] = field(default_factory=dict)
    traits: Mapping[Kind, frozenset[Trait]] = field(default_factory=dict)

    @classmethod
    def of(cls, examples: Iterable[Example], images: Mapping[str, ImageStep]) -> "Measurements":
        total = cls()
        for example in filter(lambda each: each.is_alive, examples):
            for name in images.keys() & example.row.keys():
                with suppress(BadInput):  # converting will reject it
                    seen = images[name].measure(example.row[name])
                    kind = name, seen.bands if images[name].options.all_bands else 0
                    total += cls(Counter([kind]), {kind: seen.values}, {kind: seen.traits})
        return total

    def __add__(self, other: "Measurements") -> "Measurements":
        counts, none = self.counts + other.counts, frozenset[Trait]()
        return Measurements(
            counts,
            {kind: widest(self.ranges.get(kind), other.ranges.get(kind)) for kind in counts},
            {kind: self.traits.get(kind, none) | other.traits.get(kind, none) for kind in counts},
        )


@dataclass(frozen=True)
class PixelChoices:
    """Values for the options that a recipe leaves open, by the options' names.

    That of `channels` is each feature's number of bands.
    """

    values: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def kept(cls, recipe: Recipe, manifest: Manifest | None) -> "PixelChoices":
        """Those that a dataset has made. It keeps them for as long as they are left open."""
        pictures = (manifest and manifest.detected.get("pictures")) or {}
        if manifest is None or not pictures:
            return cls()
        first = next(iter(pictures.values()))
        stored = {
            "pixel_range": tuple(first.get("pixel_range", ())),
            "depth": first.get("depth", 8),
            "channels": {name: options["channels"] for name, options in pictures.items()},
        }
        names = open_options(recipe._declared()) & open_options(manifest.recipe)
        return cls({name: stored[name] for name in sorted(names)})

    def completed(self, declared: Mapping[str, Any], found: Measurements) -> "PixelChoices":
        """Images with an unusual number of bands have no say, since they will be rejected."""
        bands = dict(sorted(found.counts, key=lambda kind: (found.counts[kind], kind)))
        low, high = widest(*map(found.ranges.get, bands.items())) or (0.0, 1.0)
        traits = {trait for kind in bands.items() for trait in found.traits[kind]}
        depth: Any = 16 if Trait.DEEP in traits else 8
        if Trait.NEEDS_FLOAT in traits:
            depth = "float" if declared.get("channels") == "all" else 8
        chosen = {
            "pixel_range": (low, high if low < high else low + max(1, abs(low))),
            "depth": depth,
            "channels": bands,
        }
        names = sorted(open_options(declared))
        return PixelChoices({name: self.values.get(name, chosen[name]) for name in names})

    def are_complete(self, declared: Mapping[str, Any]) -> bool:
        return open_options(declared) <= self.values.keys()

    def applied(self, recipe: Recipe, layout: Layout) -> tuple[Recipe, Layout]:
        """Arrays have their bands in their shape. Image files get theirs here."""
        if not self.values:
            return recipe, layout
        bands = self.values.get("channels", {})
        features = tuple(
            replace(f, shape=(*f.shape[:2], bands[f.name]))
            if f.name in bands and f.name in layout.files
            else f
            for f in layout.features
        )
        options = {name: value for name, value in self.values.items() if name != "channels"}
        return recipe.model_copy(update=options), replace(layout, features=features)


def open_options(declared: Mapping[str, Any]) -> set[str]:
    """Those that need a look at the images. `declared` is a recipe as a manifest stores it."""
    all_bands = declared.get("channels") == "all"
    features = declared.get("features", {})
    is_sixteen = features.get("image", {}).get("dtype") == "uint16"
    is_open = {
        "pixel_range": declared.get("pixel_range") == "auto",
        "channels": all_bands,
        "depth": (all_bands or is_sixteen) and not {"depth", "pixel_range", "srgb"} & set(declared),
    }
    return {name for name in is_open if is_open[name]}
