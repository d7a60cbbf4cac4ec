"""A record that does not fit the memory at hand."""

import gzip
import subprocess
import sys

import pytest

from shardwright_transforms._records.framing import frame

RECORD_MIB = 128
# The limit is set after the imports, on top of what they took.
CAPPED = """
import os, resource, sys
import shardwright as sw
sw.inspect(sys.argv[1]), sw.validate(sys.argv[1], deep=True)
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[3]) << 20),) * 2)
for read in (sw.inspect, lambda path: sw.validate(path, deep=True)):
    try:
        read(sys.argv[2])
    except sw.DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
@pytest.mark.parametrize("spare_mib", [RECORD_MIB // 2, RECORD_MIB * 3 // 2])
def test_the_error_names_the_file_and_the_fix(tmp_path, spare_mib):
    small, large = tmp_path / "small.tfrecord", tmp_path / "large.tfrecord.gz"
    small.write_bytes(frame(b"a"))
    large.write_bytes(gzip.compress(frame(bytes(RECORD_MIB << 20)), 1))
    command = [sys.executable, "-c", CAPPED, small, large, str(spare_mib)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == 2
    assert all("not enough memory" in line and large.name in line for line in lines)
