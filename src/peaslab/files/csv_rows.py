"""Rows from CSV as spreadsheets and people save it.

The header is the row near the top that names the most known columns, which also settles the
separator. Rows above it are titles, unless they could be data.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from peaslab.core.errors import InputError
from peaslab.files.cells import parser
from peaslab.files.columns import Builder, Columns, builder
from peaslab.files.text import MAX_ROW, LineError, lines, quoted, too_long

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100

_UNCLOSED = 'check for a quote (") that is never closed'


def read_csv(
    text: Iterator[str], kind: type, extra: Mapping[str, Any]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's data, with the line where it starts."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_ROW))
    columns, rest = Columns(kind, extra), lines(text, MAX_ROW)
    head = _head(rest)
    separators = SEPARATORS
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*$', head[0], re.IGNORECASE):
        separators, head[0] = stated[1].strip('" ') or SEPARATORS, "\n"
    separator, top = _find_header(head, separators, columns)

    records = _records(chain(head[top:], rest), separator, top + 1)
    line, header = next(records)
    try:
        places = columns.place(header)
        build = builder(columns.top, places, separator)
    except InputError as error:
        raise LineError(line, error) from None
    for index, cells in _skim(head[:top], separator):
        if _could_be_data(cells, columns, places, separator, build):
            cause = f"this could be data, but the header is on line {line}; move or remove it"
            raise LineError(index + 1, cause)

    needed, width = max(places.values()) + 1, 0
    unnamed = [index for index in range(needed) if not header[index]]
    for line, cells in records:
        try:
            # Empty cells beyond the header are fine on every row. On only some, they are the
            # sign of a stray separator that has moved the values along.
            reach = max(len(cells), len(header))
            width = width or reach
            if len(cells) < needed or reach != width or any(cells[needed:]):
                raise _misfit(len(cells), needed if reach == width else width, separator)
            for index in unnamed:
                if cells[index]:
                    raise InputError(f"{quoted(cells[index])} is in a column with no heading")
            if cells == header:
                raise InputError("the header appears again; remove this line")
            data = build(cells)
        except InputError as error:
            raise LineError(line, error) from None
        yield line, data


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in islice(lines, HEADER_WITHIN):
        head.append(line)
        size += len(line)
        if size > 2**20:
            break
    return head


def _skim(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's index and cells, however bad its quoting: it may be a title."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    index = 0
    for cells in reader:
        yield index, list(map(str.strip, cells))
        index = reader.line_num


def _find_header(head: list[str], separators: str, columns: Columns) -> tuple[str, int]:
    """The separator, and the index of the header's line."""
    best, found = 0, None
    for separator in separators:
        for index, cells in _skim([line[: 2**16] for line in head], separator):
            known = sum(columns.find(cell) is not None for cell in set(cells))
            if known > best:
                best, found = known, (separator, index)
    if found is None:
        names = ", ".join(column.name for column in columns.top if column.required)
        names = names or ", ".join(columns.by_name)
        raise LineError(1, f"expected JSON, or CSV with a header that names its columns: {names}")
    return found


def _could_be_data(
    cells: list[str], columns: Columns, places: dict[str, int], separator: str, build: Builder
) -> bool:
    """Whether it fills most columns, has a value that suits a typed column, or reads as a row."""
    filled = sum(map(bool, cells))
    if filled > max(1, len(places) / 2):
        return True
    for name, index in places.items():
        parse = parser(columns.by_name[name].type, separator)
        with suppress(InputError, IndexError):
            if cells[index] and not isinstance(parse(cells[index]), str):
                return True
    with suppress(InputError, IndexError):
        build(cells)
        return filled > 0
    return False


def _records(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """The line and stripped cells of each row that is not blank."""
    line, size = first, 0
    padded = re.compile(rf'(?<![^{re.escape(separator)}]) *+("[^"]*+(?:""[^"]*+)*+"?) *')

    def measured() -> Iterator[str]:
        nonlocal size
        for text in lines:
            opens_row = not size
            size += len(text)
            if size > MAX_ROW + 1:
                raise LineError(line, too_long(MAX_ROW) + ("" if opens_row else f"; {_UNCLOSED}"))
            # A strict reader takes no spaces after a closing quote.
            yield padded.sub(r"\1", text) if opens_row and '" ' in text else text

    # Strict, or an unclosed quote would swallow the rows after it.
    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            if any(cells):
                yield line, cells
            line, size = first + reader.line_num, 0
    except csv.Error:
        cause = f'bad quoting; {_UNCLOSED}, and write a quote inside a quoted cell as ""'
        raise LineError(line, cause) from None


def _misfit(count: int, expected: int, separator: str) -> InputError:
    if count < expected:
        fix = f"give every column a cell, even an empty one, with {separator!r} between them"
    else:
        fix = f"give every column a heading, and quote any cell that contains {separator!r}"
    return InputError(f"expected {expected} cells, got {count}; {fix}")
