"""The fast scan accepts what we write, and never a record that the parser would refuse."""

import io

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright_transforms._model.encoding import frame_block
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._records.columns import Column
from shardwright_transforms._records.framing import frame, read_batches
from shardwright_transforms._validation.scanning import scan

SCHEMA = Schema(
    (
        Feature("a", "int64"),
        Feature("b", "float32"),
        Feature("c", "float32", (2,)),
        Feature("floats", "float32", (None,)),
        Feature("narrow", "int8", (2,)),
        Feature("numbers", "int64", (None,)),
        Feature("raw", "int16", (None, 3), "raw"),
        Feature("text", "string"),
    )
)


def batch_of(seed, count, longest):
    random = np.random.default_rng(seed)

    def lists(make):
        return Column.from_arrays([make(random.integers(0, longest)) for _ in range(count)])

    def integers(n):
        return random.integers(-(2**63), 2**63, n) >> random.integers(0, 64, n)

    columns = {
        "a": Column.from_numpy(integers(count)),
        "b": Column.from_numpy(random.random(count, np.float32)),
        "c": Column.from_numpy(random.random((count, 2), np.float32)),
        "floats": lists(lambda n: random.random(n, np.float32)),
        "narrow": Column.from_numpy(random.integers(-128, 128, (count, 2), np.int8)),
        "numbers": lists(integers),
        "raw": lists(lambda n: np.ones((n, 3), np.int16)),
        "text": Column.from_arrow(
            pa.array(["é" * random.integers(0, longest) for _ in range(count)])
        ),
    }
    [framed] = frame_block(SCHEMA, columns)
    return next(read_batches(io.BytesIO(framed.data.tobytes()), "file")), columns


@given(st.integers(0, 2**32), st.integers(1, 40), st.sampled_from([1, 3, 70, 3000]))
def test_it_reads_what_was_written(seed, count, longest):
    batch, columns = batch_of(seed, count, longest)
    found = scan(batch, SCHEMA, {"a", "floats", "numbers", "text"})
    for name, column in found.items():
        assert [a.ravel().tolist() for a in column.arrays()] == [
            a.ravel().tolist() for a in columns[name].arrays()
        ]
    assert len(found) == 4


@settings(max_examples=600)
@given(st.integers(0, 20), st.integers(0, 10**6), st.integers(0, 255))
def test_what_it_accepts_after_a_mutation_is_valid(seed, place, byte):
    payload = bytearray(batch_of(seed, 1, 4)[0][0])
    payload[place % len(payload)] = byte
    batch = next(read_batches(io.BytesIO(frame(bytes(payload))), "file"))
    if (found := scan(batch, SCHEMA, {"numbers"})) is not None:
        assert (
            SCHEMA._decode([bytes(payload)])["numbers"].tolist() == found["numbers"].values.tolist()
        )
