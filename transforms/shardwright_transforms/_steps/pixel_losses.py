"""What converting lost of a dataset's images, counted and put into words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._images import Range, Trait
from .._model.recipe import Recipe
from .examples import Example

# Photos from the web have a few wide profiles among them, and such sets are ordinary.
_WIDE_GAMUT_SHARE = 0.1


@dataclass(frozen=True)
class PixelLosses:
    images: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # by `Trait`
    examples: Mapping[str, str] = field(default_factory=dict)  # the first name with each
    values: Range | None = None  # of the images that were crushed or clipped
    # The first and the last of the ranges that were guessed for single files, each with a name.
    guesses: tuple[tuple[float, float, str], ...] = ()

    @classmethod
    def of(cls, examples: Iterable[Example]) -> "PixelLosses":
        inputs = {each.input: each for each in examples if each.is_alive and each.observed}
        total = cls(sum(len(each.observed) for each in inputs.values()))
        for each in inputs.values():
            for seen in (seen for seen in each.observed if seen.traits):
                traits = list(map(str, seen.traits))
                values = seen.values if seen.traits & {Trait.CRUSHED, Trait.CLIPPED} else None
                guesses = ((*seen.guessed_range, each.name),) if seen.guessed_range else ()
                total += cls(0, Counter(traits), dict.fromkeys(traits, each.name), values, guesses)
        return total

    def __add__(self, other: "PixelLosses") -> "PixelLosses":
        guesses = sorted({*self.guesses, *other.guesses})
        return PixelLosses(
            self.images + other.images,
            self.counts + other.counts,
            dict(sorted([*self.examples.items(), *other.examples.items()], reverse=True)),
            widest(self.values, other.values),
            (*guesses[:1], *guesses[1:][-1:]),
        )

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"counts": dict(sorted(self.counts.items()))}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "PixelLosses":
        return cls(
            value["images"],
            Counter(value["counts"]),
            value["examples"],
            value["values"] and tuple(value["values"]),
            tuple(map(tuple, value["guesses"])),
        )

    def doubts(self, recipe: Recipe, given: Mapping[str, Any]) -> Iterator[str]:
        """An option that the user has `given` removes the doubt about the loss that it asks for."""
        counts = self.counts
        depth = "float" if counts[Trait.NEEDS_FLOAT] else "16"
        fixes = (
            f"Keep the values with --depth {depth}, or map one range for all images with "
            "--pixel-range auto or --pixel-range LOW:HIGH. --depth 8 accepts the loss."
        )
        if "depth" not in given and len({guess[:2] for guess in self.guesses}) > 1:
            first, last = (f"{low:g} to {high:g} in {name}" for low, high, name in self.guesses)
            yield (
                f"Each image got a scale of its own: black to white is {first}, but {last}. So "
                f"one value becomes different greys. {fixes}"
            )
        elif "depth" not in given and 2 * counts[Trait.CRUSHED] > counts[Trait.DEEP]:
            yield (
                f"Scaling to 8 bits left few levels in {self._some(Trait.CRUSHED)}, whose values "
                f"only go from {self._extremes}. {fixes}"
            )
        if recipe.depth == 16 and not recipe.pixel_range and 0 < counts[Trait.DEEP] < self.images:
            yield (
                f"Only {self._some(Trait.DEEP)} have more than 8 bits. The others keep their "
                "values of 0 to 255, and may be far darker. Save all at one depth, or scale each "
                "by its own with --depth 8."
            )
        if counts[Trait.CLIPPED] and given["pixel_range"] == "auto":
            yield self._clipping(recipe)
        if 2 * counts[Trait.BAND_AS_ALPHA] > self.images:
            yield (
                f"The alpha channel is hardly anywhere opaque in {self._some(Trait.BAND_AS_ALPHA)}"
                ", so putting them on white washed them out. If it is a measured band, such as "
                "infrared, keep it with --channels all. If it is alpha, --channels 4 keeps it."
            )
        if counts[Trait.BANDS_DROPPED] and recipe.channels is None:
            yield (
                f"Bands beyond red, green and blue were left out of "
                f"{self._some(Trait.BANDS_DROPPED)}. Keep them with --channels all. --channels 3 "
                "accepts the loss."
            )
        if counts[Trait.BANDS_DROPPED] and recipe._drops_fourth_band:
            yield (
                f"The fourth band of {self._some(Trait.BANDS_DROPPED)} is not marked as alpha, and "
                "was stored as 255, as this dataset always has. To keep it, build a new dataset."
            )
        wide = counts[Trait.WIDE_GAMUT]
        if recipe.srgb is None and wide and wide >= _WIDE_GAMUT_SHARE * self.images:
            yield (
                f"A wide-gamut colour profile was not applied to {self._some(Trait.WIDE_GAMUT)}, "
                "so their colours are duller than they should be. Convert them with --srgb, or "
                "keep their numbers with --no-srgb."
            )

    def warnings(self, recipe: Recipe, given: Mapping[str, Any]) -> Iterator[str]:
        if self.counts[Trait.CLIPPED] and given["pixel_range"] != "auto":
            yield self._clipping(recipe)
        if self.counts[Trait.BAD_PROFILE]:
            yield (
                f"The colour profile is damaged, or is for other channels, in "
                f"{self._some(Trait.BAD_PROFILE)}. They were taken to be sRGB."
            )

    def _clipping(self, recipe: Recipe) -> str:
        assert isinstance(recipe.pixel_range, tuple)
        low, high = recipe.pixel_range
        least, greatest = widest(self.values, recipe.pixel_range) or recipe.pixel_range
        return (
            f"Values outside the pixel range {low:g}:{high:g} were clipped in "
            f"{self._some(Trait.CLIPPED)}. To keep them, build with "
            f"--pixel-range={_exact(least)}:{_exact(greatest)}"
        )

    def _some(self, trait: Trait) -> str:
        return f"{self.counts[trait]:,} of {self.images:,} images (such as {self.examples[trait]})"

    @property
    def _extremes(self) -> str:
        return " to ".join(f"{value:g}" for value in self.values or ())


def widest(*ranges: Range | None) -> Range | None:
    known = [each for each in ranges if each]
    return (min(low for low, _ in known), max(high for _, high in known)) if known else None


def _exact(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
