"""Options for tables and image manifests."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator

from .fields import Names, Options, Pairs, Text, option

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_TYPES = (
    *("string", "bool", "date", "float32", "float64", "float16"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (64, 32, 16, 8)),
)
_TYPE_ALIASES = {"str": "string", "text": "string", "int": "int64", "float": "float32"}
_TYPE_ALIASES |= {"datetime": "date", "timestamp": "date"}


def _delimiter(text: str) -> str:
    text = _DELIMITERS.get(text.lower(), text)
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n\0':
        raise ValueError("give one ASCII sign such as ';', or the word tab or space")
    return text


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError("name an encoding such as utf-8, cp1252, cp1251 or shift_jis") from None


def _types(types: dict[str, str]) -> dict[str, str]:
    result = {}
    for name, text in types.items():
        scalar = text.lower().removesuffix("[]")
        dtype = _TYPE_ALIASES.get(scalar, scalar)
        if dtype not in _TYPES:
            raise ValueError(f"{text!r} is none of {', '.join(_TYPES)}; add [] for a list")
        if dtype == "date" and scalar != text.lower():
            raise ValueError("a date is one value, so leave out the []")
        result[name] = dtype + text[len(scalar) :]
    return result


class TableOptions(Options):
    """Tables and image manifests"""

    id_column: Text | None = option(None, "The column that identifies a row.", "NAME")
    repeated_ids: Literal["first", "last"] = option(
        "first", "Which of the rows with one id stays. last lets a later file correct a row."
    )
    split_column: Text | None = option(None, "The column that names each row's split.", "NAME")
    columns: Names | None = option(None, "Store only these columns. * is a wildcard.", "A,B")
    drop_columns: Names = option((), "Leave these columns out.", "A,B")
    types: Annotated[Pairs, AfterValidator(_types)] = option(
        {},
        "Column types, such as zip=string,joined=date.",
        "NAME=TYPE,...",
    )
    missing: Names = option((), "More spellings of a missing value.", "A,B")
    blank_as_absent: bool = option(
        False, "In the columns of a multilabel or one-hot label, a blank cell marks no class."
    )
    image_column: Text | None = option(None, "The column with image paths.", "NAME")
    image_root: Text | None = option(None, "The folder that image paths are relative to.", "PATH")
    sheet: Text | None = option(None, "The sheet of a workbook to read.", "NAME")
    trim_spaces: bool | None = option(
        None, "Whether text loses the spaces around it, and keeps one between words."
    )
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = option(
        None, "What stands between cells, where that cannot be detected.", "SIGN|tab|space"
    )
    decimal_mark: Literal[".", ","] | None = option(None, "The sign before a number's fraction.")
    text_encoding: Annotated[str, AfterValidator(_text_encoding)] | None = option(
        None, "The encoding of text files, such as cp1251.", "NAME"
    )
    quotes: bool = option(True, "Without it, a double quote is a character like any other.")
    header: bool | None = option(None, "Whether the first row names the columns.")
    header_line: int | None = option(None, "The line that names the columns.", "N", ge=1)
    data_line: int | None = option(None, "The line of the first row of data.", "N", ge=1)
    column_names: Names | None = option(None, "Names for all the columns, in order.", "A,B")
