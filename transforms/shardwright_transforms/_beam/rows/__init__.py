"""The plain functions behind the public transforms. They work on one example at a time."""

from typing import Any, NamedTuple

Row = dict[str, Any]


class Reject(NamedTuple):
    """An input that was left out: its `source_id`, a short reason, and what to do about it."""

    id: str
    reason: str
    detail: str
