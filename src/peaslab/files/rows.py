"""Streams the rows of a JSON, JSON Lines or CSV file. None is ever passed over in silence."""

from collections.abc import Callable, Generator, Mapping
from itertools import chain
from pathlib import PurePath
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.files.json_rows import json_rows
from peaslab.files.text import RowError, pieces


class Row(Value):
    file: str
    line: int
    data: dict[str, Any]
    """Plain data, which nothing has checked yet."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {cause}")


def read_rows(
    path: str,
    kind: type | None = None,
    *,
    extra: Mapping[str, Any] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Generator[Row, None, None]:
    """`path` may be "-" for stdin. `progress` is told now and then how many bytes are read.

    CSV is read only given `kind`, the type of a row, and any `extra` columns with their types.
    """
    file, suffix = "<stdin>" if path == "-" else path, PurePath(path).suffix.lower()
    line = 0
    with pieces(path, progress) as text:
        try:
            blank = 0
            for first in text:
                if first.strip():
                    break
                blank += first[-1] == "\n"
            else:
                raise InputError(f"{file}: this file is empty")
            whole = chain(["\n"] * blank, [first], text)
            is_json = suffix in (".json", ".jsonl", ".ndjson") or (
                suffix not in (".csv", ".tsv") and first.lstrip()[0] in "[{"
            )
            if kind is None or is_json:
                rows = json_rows(whole)
            else:
                from peaslab.files.csv_rows import csv_rows

                rows = csv_rows(whole, kind, extra or {})
            for line, data in rows:
                yield Row(file, line, data)
        except RowError as error:
            raise Row(file, error.args[0], {}).error(error.args[1]) from None
    if not line:
        raise InputError(f"{file}: this file has no rows")
