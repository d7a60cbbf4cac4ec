import gzip
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright_transforms._records import framing
from shardwright_transforms._records.files import read_file, read_stream

payload_lists = st.lists(st.binary(max_size=300), max_size=8)


def read(data):
    return [payload for batch in read_stream(io.BytesIO(data), "f") for payload in batch]


@given(payload_lists, st.sampled_from(["", "GZIP", "ZLIB"]))
def test_we_read_what_tensorflow_writes(tmp_path_factory, payloads, compression):
    import tensorflow as tf

    path = tmp_path_factory.mktemp("framing") / "file"
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    assert [payload for batch in read_file(str(path)) for payload in batch] == payloads
    if not compression:
        assert path.read_bytes() == b"".join(map(framing.frame, payloads))


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=6), st.data())
def test_any_flipped_bit_is_pinned_to_its_record(payloads, data):
    frames = [framing.frame(payload) for payload in payloads]
    victim = data.draw(st.integers(0, len(frames) - 1))
    offset = sum(map(len, frames[:victim]))
    damaged = bytearray(b"".join(frames))
    damaged[offset + data.draw(st.integers(0, len(frames[victim]) - 1))] ^= 1 << data.draw(
        st.integers(0, 7)
    )
    with pytest.raises(framing.DamagedRecord) as caught:
        read(bytes(damaged))
    assert (caught.value.record, caught.value.offset) == (victim, offset)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_every_cut_inside_a_file_is_noticed(pack):
    whole = pack(framing.frame(b"0123456789" * 3))
    for length in range(1, len(whole)):
        with pytest.raises(framing.DamagedRecord):
            read(whole[:length])


def test_a_length_past_the_end_is_refused_unread():
    with pytest.raises(framing.DamagedRecord, match=r"record 1 at byte 17.*claims 1099511627776"):
        read(framing.frame(b"a") + framing.header(2**40) + b"rest")


def test_records_across_read_borders_and_joined_gzip_streams():
    payloads = [bytes([n]) * (3 << 20) for n in range(4)] + [b"", b"x" * (9 << 20)]
    assert read(b"".join(map(framing.frame, payloads))) == payloads
    assert read(b"".join(gzip.compress(framing.frame(p), 1) for p in payloads)) == payloads


@pytest.mark.parametrize("signature", [b"\x1f\x8b\x08\x00", b"\x78\x9c\x00\x00"])
def test_a_plain_file_that_starts_like_a_compressed_one(signature):
    payload = bytes(struct.unpack("<I", signature)[0])
    assert read(framing.frame(payload)) == [payload]


@given(st.lists(st.binary(max_size=9), min_size=1, max_size=6), st.data())
def test_one_call_checks_the_data_of_every_record(payloads, data):
    frames = [bytearray(framing.frame(payload)) for payload in payloads]
    bounds = np.cumsum([0, *map(len, frames)])
    spans = bounds[:-1] + framing.HEADER_BYTES, bounds[1:] - framing.FOOTER_BYTES
    assert framing._data_crcs_hold(b"".join(frames), *spans)
    # The same damage in several records must not cancel out.
    place, bit = data.draw(st.integers(12, 15)), data.draw(st.integers(0, 7))
    for victim in data.draw(st.sets(st.integers(0, len(frames) - 1), min_size=1)):
        frames[victim][place] ^= 1 << bit
    assert not framing._data_crcs_hold(b"".join(frames), *spans)


@given(payload_lists, st.integers(0, 8), st.lists(st.integers(-(2**63), 2**63 - 1), max_size=2))
def test_a_wrong_guess_at_the_lengths_changes_nothing(payloads, right, wrong):
    frames = [framing.frame(payload) for payload in payloads]
    guess = np.array([*map(len, frames[:right]), *wrong], np.int64)
    batches = framing.read_batches(io.BytesIO(b"".join(frames)), "f", guess=lambda: guess)
    assert [payload for batch in batches for payload in batch] == payloads
