"""Rows of plain data from JSON, JSON Lines or CSV, in constant memory."""

import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.files.csv_rows import read_csv
from peaslab.files.json_rows import read_json
from peaslab.files.text import MAX_ROW, checked, place_of, read_text


class Row(Value):
    file: str
    line: int
    """Where the row starts."""
    data: dict[str, Any]
    """As JSON would give it, and not yet validated."""
    nth: int = 1
    """Among the rows that start on its line. A whole JSON list may be on one."""

    def error(self, cause: object) -> InputError:
        which = f", object {self.nth}" if self.nth > 1 else ""
        return InputError(f"{self.file}, line {self.line}{which}: {cause}")


def read_rows(
    path: str,
    kind: type | None = None,
    *,
    extra: Mapping[str, Any] = {},
    progress: Callable[[int], None] | None = None,
) -> Generator[Row, None, None]:
    """Streams a file, or stdin for "-". Whatever is not a row is an `InputError`, never skipped.

    CSV takes its columns and their types from the fields of `kind`, and allows the flat, optional
    columns in `extra`. Without a `kind`, only JSON is read. `progress` gets the bytes read so far.
    """
    file = "<stdin>" if path == "-" else path
    last = nth = 0
    try:
        with closing(read_text(path, progress)) as pieces:
            start = _start(rest := checked(pieces))
            text = chain(start, rest)
            if kind is None or _is_json(path.lower(), start[-1].lstrip()):
                rows = read_json(text, MAX_ROW)
            else:
                rows = read_csv(text, kind, extra)
            for line, data in rows:
                last, nth = line, nth + 1 if line == last else 1
                yield Row(file, line, data, nth)
    except InputError as error:
        raise InputError(f"{place_of(error, file)}: {error}") from None
    if not last:
        raise InputError(f"{file}: there are no rows in it")


def _start(text: Iterator[str]) -> list[str]:
    """The pieces up to the first that is not blank."""
    pieces, size = [], 0
    for piece in text:
        pieces.append(piece)
        size += len(piece)
        if not piece.isspace() or size > MAX_ROW:
            return pieces
    raise InputError("it is empty")


def _is_json(name: str, start: str) -> bool:
    if name.endswith((".csv", ".tsv")):  # Here a bracket may begin a title, such as "[Draft]".
        return re.match(r'(\[\s*)?\{\s*"', start) is not None
    return name.endswith((".json", ".jsonl", ".ndjson")) or start.startswith(("{", "["))
