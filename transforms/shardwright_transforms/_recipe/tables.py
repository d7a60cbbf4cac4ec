"""Options for tables and image manifests."""

from .fields import Names, Options, Pairs, Text, option


class TableOptions(Options):
    """Tables and image manifests"""

    id_column: Text | None = option(None, "The column that identifies a row.", "NAME")
    split_column: Text | None = option(None, "The column that names each row's split.", "NAME")
    columns: Names | None = option(None, "Store only these columns.", "A,B")
    drop_columns: Names = option((), "Leave these columns out.", "A,B")
    types: Pairs = option({}, "Column types, instead of the inferred ones.", "NAME=TYPE,...")
    missing: Names = option((), "More spellings of a missing value.", "A,B")
    image_column: Text | None = option(None, "The column with image paths.", "NAME")
    image_root: Text | None = option(None, "The folder that image paths are relative to.", "PATH")
