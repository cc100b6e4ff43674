"""The text of one CSV cell as the plain value that its field's type calls for."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import inspect as types

from peaslab.core.errors import InputError, suggest
from peaslab.core.values import parse_json
from peaslab.files.text import quoted

Parser = Callable[[str], Any]

_BOOLS = {"true": True, "false": False}
_NESTED = (
    types.CollectionType,
    types.TupleType,
    types.DictType,
    types.StructType,
    types.DataclassType,
    types.NamedTupleType,
    types.TypedDictType,
)

# pandas adds ".0" to a column that has gaps. Three zeros could be a thousand, so they are refused.
_whole = re.compile(r"([+-]?[0-9]{1,100})(?:[.,]00?)?")
_number = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_thousands = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def members(info: types.Type) -> list[types.Type]:
    """The alternatives of a union, or else the type itself, without any metadata."""
    if isinstance(info, types.Metadata):
        return members(info.type)
    if isinstance(info, types.UnionType):
        return [member for inner in info.types for member in members(inner)]
    return [info]


def admits_none(info: types.Type) -> bool:
    return any(
        isinstance(member, types.NoneType | types.AnyType) or None in getattr(member, "values", ())
        for member in members(info)
    )


def parser(info: types.Type, separator: str) -> Parser:
    """Reads a cell that is stripped and not empty. Bounds and patterns are left to `convert`."""
    # Null goes late so that a failure is explained by the real type. Text takes anything.
    kinds = sorted(members(info), key=lambda member: isinstance(member, types.NoneType))
    parsers = sorted((_parser(kind, separator) for kind in kinds), key=lambda parse: parse is str)
    if str in parsers and _null in parsers:
        parsers.remove(_null)  # Where text is allowed, "null" is a word like any other.
    return parsers[0] if len(parsers) == 1 else partial(_first, parsers)


def _parser(info: types.Type, separator: str) -> Parser:
    match info:
        case types.BoolType():
            return _bool
        case types.IntType():
            return _int
        case types.FloatType():
            return lambda cell: float(_decimal(separator, cell))
        case types.DecimalType():
            return partial(_decimal, separator)
        case types.NoneType():
            return _null
        case types.LiteralType(values=values):
            return partial(_choice, {_spelling(value): value for value in values})
        case types.EnumType(cls=cls):
            return partial(_choice, {_spelling(member.value): member.value for member in cls})
        case types.AnyType():
            return _anything
    return parse_json if isinstance(info, _NESTED) else str  # Dates and the like are text in JSON.


def _first(parsers: list[Parser], cell: str) -> Any:
    try:
        return parsers[0](cell)
    except InputError:
        for parse in parsers[1:]:
            with suppress(InputError):
                return parse(cell)
        raise


def _bool(cell: str) -> bool:
    value = _BOOLS.get(cell.lower())
    if value is None:
        raise InputError(f"expected true or false, got {quoted(cell)}")
    return value


def _null(cell: str) -> None:
    if cell.lower() != "null":
        raise InputError(f"expected an empty cell, got {quoted(cell)}")


def _int(cell: str) -> int:
    if whole := _whole.fullmatch(cell):
        return int(whole[1])
    number = _number.fullmatch(cell)
    if number and number[1]:
        fix = "format the column as a number with no decimals, and enter every digit"
        raise InputError(f"{quoted(cell)} may have lost digits; {fix}")
    fix = "write digits only, with no separators or units"
    raise InputError(f"expected a whole number, got {quoted(cell)}; {fix}")


def _decimal(separator: str, cell: str) -> str:
    if not _number.fullmatch(cell):
        fix = "write it like 1234.5, with no thousands separators or units"
        raise InputError(f"expected a number, got {quoted(cell)}; {fix}")
    # Semicolons come from the countries where a point groups thousands.
    if (grouped := _thousands.fullmatch(cell)) and (grouped[1] == "," or separator == ";"):
        whole, fraction = cell.replace(grouped[1], ""), f"{cell}0"
        raise InputError(f"{quoted(cell)} can be read in two ways; write {whole} or {fraction}")
    return cell.replace(",", ".")


def _spelling(value: object) -> str:
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


def _choice(choices: dict[str, Any], cell: str) -> Any:
    if cell in choices:
        return choices[cell]
    if cell.lower() in _BOOLS and cell.lower() in choices:
        return choices[cell.lower()]
    raise InputError(f"{quoted(cell)} is not allowed; {suggest(cell.lower(), choices)}")


def _anything(cell: str) -> Any:
    try:
        return parse_json(cell)
    except InputError:
        return _BOOLS.get(cell.lower(), cell)  # Excel saves true as TRUE.
