"""Matches a CSV header to a type's fields, and builds each row's data from its cells."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import inspect as types

from peaslab.core.errors import InputError, suggest
from peaslab.files.cells import admits_none, members, parser
from peaslab.files.text import quoted

Builder = Callable[[list[str]], dict[str, Any]]


class Column(NamedTuple):
    name: str
    """The whole dotted name."""
    key: str
    type: types.Type
    required: bool
    nullable: bool
    inside: tuple["Column", ...] = ()


class Columns:
    """The columns that a file of `kind` may have."""

    def __init__(self, kind: type, extra: Mapping[str, Any]) -> None:
        own = _fields(types.type_info(kind), "", ())
        taken = {column.name for column in _flatten(own)}
        self.top = own + tuple(
            Column(name, name, types.type_info(hint), required=False, nullable=False)
            for name, hint in extra.items()
            if name not in taken
        )
        self.by_name = {column.name: column for column in _flatten(self.top)}
        self._by_loose: dict[str, str | None] = {}
        for name in self.by_name:  # Names that differ only in case must be spelled exactly.
            self._by_loose[_loose(name)] = None if _loose(name) in self._by_loose else name

    def find(self, heading: str) -> str | None:
        return heading if heading in self.by_name else self._by_loose.get(_loose(heading))

    def place(self, header: list[str]) -> dict[str, int]:
        """Each column's index in the header. Blank headings are passed over."""
        places: dict[str, int] = {}
        for index, heading in enumerate(header):
            if not heading:
                continue
            name = self.find(heading)
            if name is None:
                hint = suggest(heading.lower(), self.by_name)
                raise InputError(f"unknown column {quoted(heading)}; {hint}")
            if name in places:
                raise InputError(f"column {name!r} appears twice; remove or rename one")
            places[name] = index
        return places


def builder(columns: tuple[Column, ...], places: dict[str, int], separator: str) -> Builder:
    """A function from a row's stripped cells to its data."""
    flat, nested, missing = [], [], []
    for column in columns:
        dotted = [inner.name for inner in _flatten(column.inside) if inner.name in places]
        if column.name in places:
            if dotted:
                raise InputError(f"columns {column.name!r} and {dotted[0]!r} overlap; keep one")
            flat.append((column.key, places[column.name], parser(column.type, separator), column))
        elif dotted:
            indexes = [places[name] for name in dotted]
            nested.append((column, indexes, builder(column.inside, places, separator)))
        elif column.required:
            missing.append(repr(column.name))
    if missing:
        raise InputError(f"missing column{'s' * (len(missing) > 1)} {', '.join(missing)}")

    def build(cells: list[str]) -> dict[str, Any]:
        data = {}
        for key, index, parse, column in flat:
            if cell := cells[index]:
                try:
                    data[key] = parse(cell)
                except InputError as error:
                    raise InputError(f"{column.name}: {error}") from None
            elif column.nullable:
                data[key] = None
            elif column.required:
                raise InputError(f"{column.name}: the cell is empty, and a value is needed")
        for column, indexes, build_inside in nested:
            filled = any(cells[index] for index in indexes)
            if column.nullable and not filled:
                data[column.key] = None
            elif column.required or filled:
                data[column.key] = build_inside(cells)
        return data

    return build


def _fields(info: types.Type, prefix: str, outer: tuple[type, ...]) -> tuple[Column, ...]:
    """A struct's columns. A choice of structs, or one inside itself, needs JSON in a cell."""
    match [member for member in members(info) if not isinstance(member, types.NoneType)]:
        case [types.StructType(cls=cls, fields=fields, array_like=False)] if cls not in outer:
            return tuple(
                Column(
                    name := prefix + field.encode_name,
                    field.encode_name,
                    field.type,
                    field.required,
                    admits_none(field.type),
                    _fields(field.type, f"{name}.", (*outer, cls)),
                )
                for field in fields
            )
    return ()


def _flatten(columns: tuple[Column, ...]) -> Iterator[Column]:
    for column in columns:
        yield column
        yield from _flatten(column.inside)


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name).casefold()
