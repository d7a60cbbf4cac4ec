"""Options for NumPy and idx arrays."""

from .fields import Options, option


class ArrayOptions(Options):
    """Arrays"""

    per_file: bool | None = option(
        None,
        "Each NumPy file is one example, not a stack of them. Default: when the files are "
        "numbered or in class folders.",
    )
