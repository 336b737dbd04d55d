"""Reading and writing Parquet, which needs the `parquet` extra."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import IO, Any

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.core.common.text import cause, shorten


def _arrow(what: str) -> tuple[Any, Any]:
    with needs(what, "parquet"):
        return import_module("pyarrow"), import_module("pyarrow.parquet")


@contextmanager
def open_parquet(stream: IO[bytes], name: str) -> Iterator[Any]:
    """A stream as a `ParquetFile`. Damage that shows while it is read is an error that names it."""
    arrow, parquet = _arrow(f"Reading {name}")
    try:
        yield parquet.ParquetFile(stream, buffer_size=limits.MIB, pre_buffer=False)
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a whole Parquet file: {shorten(cause(error))}.",
            "Fetch or write it again, and let the program that writes it finish.",
        ) from None


def parquet_bytes(columns: Mapping[str, Sequence[object]]) -> bytes:
    """A Parquet file of these columns, each of one type."""
    arrow, parquet = _arrow("Writing Parquet")
    parquet.write_table(arrow.table(columns), stream := io.BytesIO())
    return stream.getvalue()
