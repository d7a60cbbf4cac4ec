"""The objects of detection records: lengths, ranges, class ids and the sizes of masks."""

import struct
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError
from .._images import decode_stored
from .._model.objects.records import object_columns
from .._model.references import References
from .._records.columns import Column
from .._runtime.arrays import Mask, Numbers, flags

_BOX = [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
_OTHERS = ("class_names", "area", "is_crowd", "difficult", "masks")
# The start of a PNG file: signature and first chunk's name, width, height, bits and colour type.
_PNG_HEAD = struct.Struct(">16sIIBB")
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"

Fault = tuple[int, str]


class ObjectChecker:
    """It also counts, for each class, its objects and the images that have any."""

    def __init__(self, classes: Sequence[str], deep: bool) -> None:
        self._classes, self._deep = classes, deep
        self._names = pa.array(classes, pa.large_binary())
        self.objects, self.images = np.zeros((2, len(classes)), np.int64)

    def check(self, columns: Mapping[str, Column], index: References | None) -> Iterator[Fault]:
        counts, ids = columns["labels"].shapes[:, 0], columns["labels"].values
        lists = [columns[name] for name in (*_BOX, *_OTHERS) if name in columns]
        if (uneven := np.any([each.shapes[:, 0] != counts for each in lists], axis=0)).any():
            problem = "its lists of boxes, classes and masks differ in length"
            yield from ((at, problem) for at in np.flatnonzero(uneven).tolist())
            return
        owners = np.repeat(np.arange(len(counts)), counts)
        boxes = np.stack([columns[key].values for key in _BOX], axis=1)
        known = (ids >= 0) & (ids < len(self._classes))
        names = self._names.take(pa.array(ids, mask=~known))
        marks = np.stack([columns[name].values for name in ("is_crowd", "difficult")])
        sound = {
            "a box is not within 0 to 1": ((boxes >= 0) & (boxes <= 1)).all(axis=1),
            "a box has no area, or swapped corners": (boxes[:, :2] < boxes[:, 2:]).all(axis=1),
            "a class id is not one of the dataset's": known,
            "a class's name is not that of its id": flags(
                pc.equal(names, columns["class_names"].values)
            ),
            "an area is negative, or no number": columns["area"].values >= 0,
            "is_crowd or difficult is neither 0 nor 1": np.isin(marks, (0, 1)).all(axis=0),
        }
        if "masks" in columns:
            problem = "a mask is not a grey PNG of 0 and 1 that has the size of the image"
            sound[problem] = self._sound_masks(columns, owners)
        if index is not None:
            listed = object_columns(index.placed, self._classes)
            problem = "its objects are not those in the index"
            if (uneven := listed["labels"].shapes[:, 0] != counts).any():
                yield from ((at, problem) for at in np.flatnonzero(uneven).tolist())
                return
            same = (listed["boxes"].values.reshape(-1, 4) == boxes).all(axis=1)
            sound[problem] = same & (listed["labels"].values == ids)
        faults: dict[int, str] = {}
        for problem, is_sound in reversed(sound.items()):  # a record's first problem is named
            faults |= dict.fromkeys(owners[~is_sound].tolist(), problem)
        yield from sorted(faults.items())
        size = len(self._classes)
        self.objects += np.bincount(ids[known], minlength=size)
        self.images += np.bincount(np.unique((owners * size + ids)[known]) % size, minlength=size)

    def _sound_masks(self, columns: Mapping[str, Column], owners: Numbers) -> Mask:
        sides = (columns[name].values[owners].tolist() for name in ("width", "height"))
        each_mask = zip(columns["masks"].values.to_pylist(), *sides, strict=True)
        return np.array([self._is_sound(*each) for each in each_mask], np.bool_)

    def _is_sound(self, file: bytes, width: int, height: int) -> bool:
        try:
            has_size = _PNG_HEAD.unpack_from(file) == (_PNG_START, width, height, 8, 0)
            return has_size and (not self._deep or bool(decode_stored(file, 1).max() <= 1))
        except (struct.error, DataError):
            return False
