"""Streams rows from CSV as people and spreadsheets save it. The case's type says what a cell is."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec import inspect as types

from peaslab.core.errors import InputError, suggest
from peaslab.core.values import Value, parse_json
from peaslab.files.text import MAX_ROW, TOO_LONG, RowError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20

_ABSENT = object()


class _Column(Value):
    name: str
    path: tuple[str, ...]
    read: Callable[[str], Any]
    required: bool


def csv_rows(
    pieces: Iterator[str], kind: type, extra: Mapping[str, Any]
) -> Iterator[tuple[int, dict[str, Any]]]:
    known = [*_columns(types.type_info(kind), (), True, ())]
    known += [_Column(k, (k,), _reader(types.type_info(t), False), False) for k, t in extra.items()]
    lines = _lines(pieces)
    header_line, separator, names = _header(lines, known)
    columns = _match(header_line, names, known)
    width = max(place for place, _ in columns) + 1
    unnamed = [place for place in range(width) if place not in dict(columns)]

    csv.field_size_limit(MAX_ROW)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) < width:
                    raise InputError(f"{len(cells)} cells, but the header has {width}")
                if stray := "".join([*cells[width:], *(cells[p] for p in unnamed)]).strip():
                    raise InputError(f"{stray[:40]!r} is in a column that has no header")
                yield line, _row(cells, columns)
            line = header_line + reader.line_num + 1
    except (InputError, csv.Error) as error:
        hint = "; is a quote left open?" if isinstance(error, csv.Error) else ""
        raise RowError(line, f"{error}{hint}") from None


def _row(cells: list[str], columns: list[tuple[int, _Column]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for place, column in columns:
        try:
            value = column.read(cells[place].strip())
        except InputError as error:
            raise InputError(f"{column.name}: {error}") from None
        if value is not _ABSENT:
            inner = data
            for key in column.path[:-1]:
                inner = inner.setdefault(key, {})
            inner[column.path[-1]] = value
    return data


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    for number, line in enumerate(pieces, start=1):
        while line[-1] != "\n" and (piece := next(pieces, "")):
            line += piece
            if len(line) > MAX_ROW:
                raise RowError(number, TOO_LONG)
        yield line


def _header(lines: Iterator[str], known: list[_Column]) -> tuple[int, str, list[str]]:
    """The first line that names columns. What is above it may be a title, but not a row."""
    names = {_folded(column.name) for column in known}
    required = [column.name for column in known if column.required]
    enough = min(len(required), 2) or 1
    titles: list[tuple[int, str]] = []
    for number, line in enumerate(lines, start=1):
        if not line.strip(f'{SEPARATORS}" \n'):
            continue
        splits = {separator: _split(line, separator) for separator in SEPARATORS}
        hits = {s: sum(_folded(cell) in names for cell in splits[s]) for s in SEPARATORS}
        separator = max(SEPARATORS, key=hits.__getitem__)
        if hits[separator] >= enough:
            width = max(sum(map(bool, splits[separator])), 2)
            for above, title in titles:
                if sum(map(bool, _split(title, separator))) >= width:
                    raise RowError(
                        above, f"this looks like a row, but the header is on line {number}"
                    )
            return number, separator, splits[separator]
        titles.append((number, line))
        if len(titles) > MAX_TITLE_LINES:
            break
    cause = f"neither JSON, nor CSV with a header that names {', '.join(required)}"
    raise RowError(titles[0][0] if titles else 1, cause)


def _split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"))
        return [cell.strip() for cell in cells]
    return []


def _match(line: int, names: list[str], known: list[_Column]) -> list[tuple[int, _Column]]:
    by_name = {_folded(column.name): column for column in known}
    columns: list[tuple[int, _Column]] = []
    for place, name in enumerate(names):
        if not name:
            continue
        if (column := by_name.get(_folded(name))) is None:
            hint = suggest(name, [column.name for column in known])
            raise RowError(line, f"{name[:80]}: unknown column; {hint}")
        if any(_overlap(column, other) for _, other in columns):
            raise RowError(line, f"{column.name}: two columns give this field")
        columns.append((place, column))
    for column in known:
        if column.required and not any(_overlap(column, given) for _, given in columns):
            raise RowError(line, f"{column.name}: this column is missing")
    return columns


def _overlap(one: _Column, other: _Column) -> bool:
    return all(a == b for a, b in zip(one.path, other.path, strict=False))


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def _columns(
    info: Any, path: tuple[str, ...], required: bool, within: tuple[type, ...]
) -> Iterator[_Column]:
    """A nested value is JSON in one cell, or else a dotted column for each of its fields."""
    for field in info.fields:
        inner, needed = (*path, field.encode_name), required and field.required
        yield _Column(".".join(inner), inner, _reader(field.type, field.required), needed)
        for option in _options(field.type):
            if isinstance(option, types.StructType) and option.cls not in within:
                yield from _columns(option, inner, False, (*within, option.cls))


def _options(info: Any) -> list[Any]:
    if isinstance(info, types.Metadata):
        return _options(info.type)
    if isinstance(info, types.UnionType):
        return [option for part in info.types for option in _options(part)]
    return [info]


def _reader(info: Any, required: bool) -> Callable[[str], Any]:
    """A cell that fits no option stays text, for the case's own type to refuse."""
    options = _options(info)
    kinds = {type(option) for option in options}
    words: dict[str, Any] = {}
    for option in options:
        if isinstance(option, types.LiteralType | types.EnumType):
            values = (
                option.values
                if isinstance(option, types.LiteralType)
                else [m.value for m in option.cls]
            )
            words |= {str(value): value for value in values}
    nullable = types.NoneType in kinds or "None" in words
    loose = types.AnyType in kinds
    any_case: dict[str, Any] = (
        {"true": True, "false": False} if loose or types.BoolType in kinds else {}
    )
    if nullable and types.StrType not in kinds:
        any_case["null"] = None
    whole, fraction = types.IntType in kinds, types.FloatType in kinds
    nested = loose or any(hasattr(o, name) for o in options for name in _CONTAINERS)

    def read(cell: str) -> Any:
        if not cell:
            if required and not nullable:
                raise InputError("this cell is empty")
            return None if nullable else _ABSENT
        if cell in words:
            return words[cell]
        if any_case and cell.lower() in any_case:
            return any_case[cell.lower()]
        if (whole or fraction) and _WHOLE.fullmatch(cell):
            return int(cell)
        if fraction and _FRACTION.fullmatch(cell):
            return float(cell)
        if (whole or fraction) and types.StrType not in kinds:
            wanted = "a number such as 1234.5" if fraction else "a whole number in plain digits"
            raise InputError(f"expected {wanted}, got {cell[:40]!r}; format the column that way")
        if loose:
            with suppress(InputError):
                return parse_json(cell)
        elif nested and cell[0] in "[{":
            return parse_json(cell)
        return cell

    return read


_CONTAINERS = ("fields", "item_type", "item_types", "value_type")
_WHOLE = re.compile(r"[+-]?[0-9]{1,100}")
_FRACTION = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
