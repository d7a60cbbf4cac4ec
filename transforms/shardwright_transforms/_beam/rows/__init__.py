"""Transforms on single rows, and the plain functions behind them. They make no dataset."""

from typing import Any, NamedTuple

Row = dict[str, Any]


class Reject(NamedTuple):
    """An input that was left out: its `source_id`, a short reason, and what to do about it."""

    id: str
    reason: str
    detail: str
