"""How large a table's parts may be. Each limit is far above real use."""

from ..._errors import DataError

MAX_ROW_BYTES = 64 << 20
MAX_COLUMNS = 100_000
MAX_NESTING = 16
MAX_SPLITS = 100
MAX_WORKBOOK_BYTES = 1 << 30  # unpacked


def check_width(count: int, file: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{file} has more than {MAX_COLUMNS:,} columns, which is the limit. Check its line "
            "ends, or save the values as one list column or as a NumPy array."
        )
