"""Values as one of the three typed lists of a `tf.train.Feature`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .base import ArrayKind, Keys, ListType, values_at

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature


class ListKind(ArrayKind):
    def list_type(self, feature: "Feature") -> ListType:
        if feature.dtype == "string":
            return "bytes_list"
        return "float_list" if feature.dtype.startswith("float") else "int64_list"

    def payloads(self, feature: "Feature", column: "Column") -> "Stored":
        from ..._records import payloads

        if feature.dtype == "string":
            return payloads.one_string(column) if feature._size == 1 else payloads.strings(column)
        return (payloads.floats if feature.dtype.startswith("float") else payloads.integers)(column)

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        list_type = self.list_type(feature)
        values = values_at(feature, keys, feature.key, list_type)
        if list_type == "bytes_list":
            flat = np.array(list(values), object)
        elif list_type == "float_list":
            flat = np.array(values, np.float32).astype(feature.dtype)
        else:
            wide = np.array(values, np.int64)
            flat = wide.astype(feature.dtype)
            if not np.array_equal(flat.astype(np.int64), wide):
                raise feature._error(f"it holds a value that {feature.dtype} cannot")
        return self.shaped(feature, flat, keys)
