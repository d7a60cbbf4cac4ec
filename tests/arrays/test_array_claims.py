"""Small files whose headers claim huge arrays."""

import gzip
import io
import struct

import pytest
from numpy.lib import format as npy

import shardwright as sw


def header(shape, dtype="<f4"):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


CLAIMS = {
    "empty rows": ("x.npy", header((10**12, 0)), "without a single value"),
    "empty text": ("x.npy", header((10**12,), "|S0"), "without a single value"),
    "long rows of empty text": ("x.npy", header((2, 10**12), "|S0"), "smaller examples"),
    "gzip": ("x.npy.gz", gzip.compress(header((10**16, 2))), "cannot fit a file"),
    "long header": ("x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff" + bytes(99), "header of .* damaged"),
    "empty idx": ("x-idx2-ubyte", struct.pack(">3I", 0x802, 2**32 - 1, 0), "without a single"),
    "gzipped idx": (
        "x-idx2-ubyte.gz",
        gzip.compress(struct.pack(">3I", 0x802, 2**32 - 1, 2**23)),
        "cannot fit a file",
    ),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_it_is_refused_before_any_work(tmp_path, claim):
    name, content, message = CLAIMS[claim]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(sw.DataError, match=message):
        sw.build(tmp_path / name, tmp_path / "out", workers=1)
