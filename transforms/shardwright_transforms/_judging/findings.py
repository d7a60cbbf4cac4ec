"""What a check reports, and the advice that several share."""

import shlex
from typing import NamedTuple

from .._model.source import Setting

KEEP = "If this reading is right, give `--source-type images`."


class Finding(NamedTuple):
    message: str  # what was seen, and an option or command that works
    stops: bool = False


def command(setting: Setting, source: str, *options: str, stops: bool) -> str:
    """A build from another SOURCE. Unless the build stops, its own dataset will be taken."""
    dataset = (setting.dataset or "DATASET") + ("" if stops and not setting.previous else "-new")
    return f"`{shlex.join(['shardwright', 'build', source, dataset, *options])}`"
