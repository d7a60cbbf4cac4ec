"""What validation finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One fault. `record` counts from 0, and `offset` is in the uncompressed file."""

    message: str
    file: str | None = None
    record: int | None = None
    offset: int | None = None

    def __str__(self) -> str:
        if self.record is not None:
            return f"{self.file}, record {self.record} at byte {self.offset}: {self.message}"
        return f"{self.file}: {self.message}" if self.file else self.message
