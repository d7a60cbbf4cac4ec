"""Placing annotations on the stored images. All objects of a block are handled at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._errors import BadInput
from ..._images.following import Frame, Geometry, fitted_boxes, turned_boxes
from ..._runtime.arrays import ArrowArray, Mask, Numbers, flags, is_set, numbers
from ..recipe import Recipe
from . import masks
from .columns import CORNERS, NOTE, PLACED, PLACED_OBJECT
from .features import BACKGROUND, BACKGROUND_OBJECT
from .frames import Drawing, drawing_of
from .nesting import field, nested, positions, struct_of, unnested

# In pixels. Rounding in an annotation file takes a box this far past the edge, which is no news.
_ROUNDING = 0.05


class Placement(NamedTuple):
    placed: ArrowArray  # a `PLACED` for each image; null if it has no annotation, or a mismatch
    outlines: ArrowArray | None  # with masks
    mismatches: list[str | None]  # why an annotation cannot be its image's
    kept: Numbers  # the positions of the placed objects among all that were given


@dataclass(frozen=True)
class Placer:
    frame: Frame | None = None
    classes: tuple[str, ...] | None = None  # if objects of other classes are dropped
    keep_classes: tuple[str, ...] | None = None  # likewise
    masks: bool = False

    @classmethod
    def of(cls, recipe: Recipe) -> "Placer":
        return cls(
            recipe.annotation_frame, recipe.classes, recipe.keep_classes, recipe.instance_masks
        )

    def place(self, annotations: ArrowArray, geometries: Sequence[Geometry]) -> Placement:
        """`annotations` has an `ANNOTATION` for each geometry."""
        declared = (numbers(field(annotations, side)).tolist() for side in ("height", "width"))
        each_image = zip(geometries, *declared, strict=True)
        drawings = [drawing_of(*each, self.frame) for each in each_image]
        relative = flags(field(annotations, "relative"))
        found = _Objects(annotations, geometries, drawings, relative)
        self._drop_classes(found)
        found.check_corners()
        stored, area = found.fit()
        outlines = found.outlines() if self.masks else None

        count, kept = len(geometries), np.flatnonzero(found.alive)
        has_objects = np.bincount(found.owners, minlength=count) > 0
        # Fractions are right at any size, so only pixels depend on the size that was declared.
        mismatches = [
            each.mismatch if matters else None
            for each, matters in zip(drawings, (has_objects & ~relative).tolist(), strict=True)
        ]
        columns = [found.names.take(kept), *stored[kept].T, area[kept].astype(np.float32)]
        columns += [flags(field(found.objects, name))[kept] for name in ("crowd", "difficult")]
        placed = [
            *np.array([each.canvas for each in geometries], np.int32).reshape(-1, 2).T,
            flags(field(annotations, "missing")),
            np.array([each.assumed for each in drawings], np.bool_) & has_objects,
            nested(found.owners[kept], struct_of(PLACED_OBJECT, columns), count),
            found.notes(),
        ]
        nulls = ~is_set(annotations) | np.array([bool(each) for each in mismatches], np.bool_)
        held = None if outlines is None else nested(found.owners[kept], outlines, count)
        return Placement(struct_of(PLACED, placed, nulls), held, mismatches, kept)

    def _drop_classes(self, found: "_Objects") -> None:
        for names, reason, detail in (
            (self.keep_classes, "not-kept", "its class is not in --keep-classes"),
            (self.classes, "unknown-class", "its class is not in --classes; add it there"),
        ):
            if names:
                allowed = pa.array(names, pa.string())
                found.drop(~flags(pc.is_in(found.names, allowed)), reason, detail)


def as_object_names(names: ArrowArray) -> ArrowArray:
    return pc.if_else(pc.equal(names, BACKGROUND), BACKGROUND_OBJECT, names)


def places_of(owners: Numbers, objects: ArrowArray) -> ArrowArray:
    """What the list of annotations calls each of a source's objects."""
    return pc.coalesce(field(objects, "place"), pa.array(positions(owners) + 1).cast(pa.string()))


class _Objects:
    """The objects of some images, end to end, and what has been noted about them."""

    def __init__(
        self,
        annotations: ArrowArray,
        geometries: Sequence[Geometry],
        drawings: list[Drawing],
        relative: Mask,
    ) -> None:
        self.geometries, self.drawings = geometries, drawings
        self.owners, self.objects = unnested(annotations)
        self.names = as_object_names(field(self.objects, "name"))
        self.relative = relative[self.owners]
        sizes = self._of_image((each.size for each in drawings), (2,))
        self.pixels = sizes[:, [1, 0, 1, 0]]  # the picture's width and height, for each corner
        self.given = np.stack([numbers(field(self.objects, n), np.nan) for n in CORNERS], axis=1)
        # As fractions of the picture that they were drawn on.
        self.corners = np.where(self.relative[:, None], self.given, self.given / self.pixels)
        self.alive = np.ones(len(self.owners), np.bool_)
        self._notes: list[tuple[int, str, str, str]] = []
        for at in np.flatnonzero(is_set(field(self.objects, "reason"))).tolist():
            unread = self.objects[at].as_py()
            self._notes.append((at, "dropped", unread["reason"], unread["detail"] or ""))
            self.alive[at] = False
        self.drop(~flags(pc.not_equal(self.names, "")), "no-class", "it has no class; give it one")

    def drop(self, which: Mask, reason: str, detail: str | Callable[[int], str]) -> None:
        self._note(which, "dropped", reason, detail)
        self.alive &= ~which

    def check_corners(self) -> None:
        """Put them in order, and within the picture."""
        given, finite = self.given, np.asarray(np.isfinite(self.corners).all(axis=1))
        self.drop(~finite, "not-a-number", self._saying("has a corner that is no number"))
        corners = np.where(finite[:, None], self.corners, 0)
        fractions = ((given >= 0) & (given <= 1)).all(axis=1) & (given != given.round()).any(axis=1)
        self.drop(
            fractions & ~self.relative,
            "within-a-pixel",
            self._saying("lies in the first pixel; if it is in fractions, see --box-format"),
        )
        low, high = np.sort(corners.reshape(-1, 2, 2), axis=1).transpose(1, 0, 2)
        self.drop((low == high).any(axis=1), "no-area", self._saying("has no area"))
        self.ordered = np.concatenate([low, high], axis=1)
        self.corners = np.clip(self.ordered, 0, 1)
        self.drop(_areas(self.corners) == 0, "outside", self._saying("is outside the {} image"))
        self._mend(self.ordered != corners, "swapped", "had its corners swapped")
        moved = abs(self.corners - self.ordered) * self.pixels > _ROUNDING
        self._mend(moved, "clipped", "went past the edge of the {} image")
        scaled = self._of_image(bool(each.scaled) for each in self.drawings) > 0
        self._note(
            scaled & ~self.relative,
            "mended",
            "scaled",
            lambda at: str(self.drawings[self.owners[at]].scaled),
        )

    def fit(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """The corners on the stored images, and the areas in their pixels."""
        each_image = zip(self.geometries, self.drawings, strict=True)
        turns = self._of_image(1 if d.upright else g.orientation for g, d in each_image)
        upright = self.corners.copy()
        for orientation in set(turns.tolist()) - {1}:
            turned = turns == orientation
            upright[turned] = turned_boxes(upright[turned], int(orientation))
        fractions = self._of_image((each.fractions for each in self.geometries), (2, 4))
        stored = fitted_boxes(upright, fractions).astype(np.float32)
        self.drop(_areas(stored) <= 0, "cropped-away", self._saying("is not in the stored image"))
        window = fractions[:, 0]
        visible = np.clip(upright, window[:, [0, 1, 0, 1]], window[:, [2, 3, 2, 3]])
        self._mend(visible != upright, "cropped", "was cut by --fit crop")

        # An area that the source gives, such as a polygon's, keeps its share of the box.
        with np.errstate(all="ignore"):
            box = _areas(self.ordered) * self.pixels[:, 0] * self.pixels[:, 1]
            share = numbers(field(self.objects, "area"), np.nan) / box
        share = np.where(np.isfinite(share) & (share > 0), share, 1)
        canvas = self._of_image(each.canvas[0] * each.canvas[1] for each in self.geometries)
        return stored, _areas(stored.astype(np.float64)) * canvas * share

    def outlines(self) -> ArrowArray:
        """For each object that is left, its mask as `masks` holds one."""
        held, given = [], field(self.objects, "outline").to_pylist()
        for at in np.flatnonzero(self.alive).tolist():
            size, upright, *_ = self.drawings[self.owners[at]]
            mask, reason, detail = None, "no-outline", "it has no outline"
            try:
                if given[at]:
                    mask = masks.from_outline(given[at], size, self.relative[at], upright)
            except BadInput as error:
                reason, detail = error.reason, error.detail
            if mask is None:
                self._notes.append((at, "mended", reason, f"{detail}, so its mask is its box"))
            held.append(mask or masks.from_box(self.corners[at], size, upright))
        return pa.array(held, pa.large_binary())

    def notes(self) -> ArrowArray:
        """A list for each image. What was mended and then dropped is only listed as dropped."""
        notes = sorted(each for each in self._notes if each[1] == "dropped" or self.alive[each[0]])
        at = np.array([each[0] for each in notes], np.int64)
        names = [places_of(self.owners, self.objects).take(at), self.names.take(at)]
        texts = [[each[part] for each in notes] for part in (1, 2, 3)]
        return nested(self.owners[at], struct_of(NOTE, [*names, *texts]), len(self.geometries))

    def _mend(self, corners: Mask, reason: str, problem: str) -> None:
        self._note(np.asarray(corners.any(axis=1)), "mended", reason, self._saying(problem))

    def _note(
        self, which: Mask, action: str, reason: str, detail: str | Callable[[int], str]
    ) -> None:
        for at in np.flatnonzero(which & self.alive).tolist():
            text = detail if isinstance(detail, str) else detail(at)
            self._notes.append((at, action, reason, text))

    def _saying(self, problem: str) -> Callable[[int], str]:
        def detail(at: int) -> str:
            corners = ", ".join(f"{corner:g}" for corner in self.given[at].tolist())
            size = "{:g}x{:g}".format(*self.pixels[at].tolist())
            return f"the box ({corners}) {problem.format(size)}"

        return detail

    def _of_image(self, values: Iterable[Any], shape: tuple[int, ...] = ()) -> NDArray[np.float64]:
        """For each object, the value of its image."""
        return np.array(list(values), np.float64).reshape(-1, *shape)[self.owners]


def _areas(corners: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1]))
