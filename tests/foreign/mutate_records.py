"""Mutated TFRecord files against everything that reads other people's files.

python tests/foreign/mutate_records.py SECONDS [FIRST_SEED]
"""

import contextlib
import gzip
import io
import json
import random
import shutil
import sys
import tempfile
import time
import tracemalloc
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import shardwright as sw
from building import picture
from foreign.foreign_files import example, framed, sequence
from shardwright._cli import main
from shardwright_transforms._records.tensors import tensor_header

MOST_BYTES = 64 << 20
AWKWARD = [b"\0", b"\xff", b"\x7f", b"\x80", b"\xff\xff\xff\xff\x07", b"\xff" * 9 + b"\x01"]


def tensors():
    for dtype in ("uint8", "float32", "float16", "bool", "complex64", "int64"):
        yield tensor_header(dtype, (2, 2, 3)) + np.ones(12, dtype).tobytes()
    yield tensor_header("string", (2,)) + b"\x42\x01a\x42\x01b"
    yield b"\x08\x03\x12\x04\x12\x02\x08\x03\x3a\x02\x01\x02"  # int32s as a list


def originals():
    images = [picture(1, kind, (8, 8)) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")]
    yield [example(x=[n, -1], y=0.5, name=b"abc", none=None) for n in range(3)]
    for steps in range(4):
        yield [sequence({"id": steps}, xy=[[1.0, 2.0]] * steps, words=[[b"a", b"b"]])]
    for value in [*images, *tensors()]:
        yield [value] * 2
        yield [example(value=value)] * 2


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([24, 200, 10**6])) + 1)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(4), rng.choice(AWKWARD)])
        stop = rng.choice([at + len(patch)] * 5 + [at, at + rng.randrange(12), len(data)])
        data[at:stop] = rng.choice([patch] * 5 + [b""])
    return bytes(data)


def command(*words):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return main([str(word) for word in words]), out.getvalue()


def check_container(records, rng, folder):
    """A damaged file is refused, unless it still holds the first of the same records."""
    squeeze = rng.choice([bytes, lambda data: gzip.compress(data, mtime=0), zlib.compress])
    path = folder / "a.tfrecord"
    path.write_bytes(mutate(squeeze(framed(records)), rng))
    result = sw.validate(path)
    status, text = command("inspect", path, "--json")
    assert (status, json.loads(text)["examples"]) == (int(not result.ok), result.examples)
    if result.ok:
        assert command("inspect", path)[0] == 0
        unpack = {b"\x1f": gzip.decompress, b"\x78": zlib.decompress}
        data = path.read_bytes()
        plain = (
            data if squeeze is bytes or not data else unpack.get(data[:1], zlib.decompress)(data)
        )
        assert plain == framed(records[: result.examples])
    return result.ok


def check_payloads(records, rng, folder):
    """With true CRCs, whatever the records hold is described."""
    path = folder / "a.tfrecord"
    path.write_bytes(framed(mutate(r, rng) if rng.random() < 0.8 else r for r in records))
    shutil.rmtree(folder / "images", ignore_errors=True)
    status, text = command("inspect", path, "--json", "--extract", folder / "images")
    result = json.loads(text)
    assert (status, result["examples"]) == (0, len(records))
    compile(result["parser"], "parser", "exec")
    assert command("inspect", path)[0] == 0
    assert sw.validate(path, deep=True).examples == len(records)
    return result["record"]


def trial(seed, samples, folder):
    rng = random.Random(seed)
    check = check_payloads if seed % 3 else check_container
    tracemalloc.start()
    try:
        outcome = check(rng.choice(samples), rng, folder)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    except BaseException as error:
        error.add_note(f"seed {seed}")
        raise
    finally:
        tracemalloc.stop()
    return outcome


if __name__ == "__main__":
    seed = first = int(sys.argv[2]) if sys.argv[2:] else 0
    samples = list(originals())
    with tempfile.TemporaryDirectory() as scratch:
        while time.process_time() < float(sys.argv[1]):
            trial(seed, samples, Path(scratch))
            seed += 1
    print(f"{seed - first:,} files, and no fault")
