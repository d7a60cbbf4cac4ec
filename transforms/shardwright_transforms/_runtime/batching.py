"""How much of a wide table is worked on at once."""

_BYTES_PER_COLUMN = 8192  # about a thousand rows


def batch_bytes(usual: int, columns: int) -> int:
    """The size of a batch: the usual one, or more for a table with thousands of columns.

    Each column of a batch costs a fixed time. If batches had a fixed size, a table with twice the
    columns would also have twice the batches, and take four times as long.
    """
    return max(usual, _BYTES_PER_COLUMN * columns)
