"""Searches again with arguments that Hypothesis draws, and shrinks any that break a rule."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import inspect as types
from msgspec.structs import replace

from peaslab.core.actions import Action
from peaslab.core.errors import InputError, needs
from peaslab.core.task import Task
from peaslab.core.values import convert, plain
from peaslab.verification.arguments import float_range, integer_range

with needs("hypothesis"):
    import hypothesis
    from hypothesis import strategies as st
    from hypothesis.errors import NoSuchExample, Unsatisfiable

if TYPE_CHECKING:
    from peaslab.verification.verdict import Verification

MORE_AT_ONCE = 3


class _CutShort(BaseException):
    """Hypothesis would take an `Exception` for a finding, and go on to shrink it."""


def beyond(
    task: Task, search: Callable[[Sequence[Action]], "Verification"], rounds: int
) -> "Verification":
    first = search(())
    actuators = task.plan.by_name
    options = [
        _actions(actuators[told.action].type, told.values)
        for told in first.bounds.arguments
        if not told.exhaustive
    ]
    if not first or not options:
        return first

    found = first
    tried: set[str] = set()

    def spoils(more: list[Action]) -> bool:
        nonlocal found
        tried.add(repr(more))
        if result := search(more):
            return False
        found = result
        if result.verdict == "inconclusive":
            raise _CutShort
        return True

    settings = hypothesis.settings(
        max_examples=rounds, derandomize=True, database=None, deadline=None
    )
    with suppress(NoSuchExample, Unsatisfiable, _CutShort):
        drawn = st.lists(st.one_of(options), min_size=1, max_size=MORE_AT_ONCE)
        found = search(hypothesis.find(drawn, spoils, settings=settings))
    return replace(found, bounds=replace(found.bounds, fuzzed=len(tried)))


def _actions(kind: type[Action], known: dict[str, tuple[Any, ...]]) -> st.SearchStrategy[Any]:
    def read(args: Any) -> Action | None:
        with suppress(InputError):
            return convert(args, kind)
        return None

    fields = {}
    for field in types.type_info(kind).fields:  # type: ignore[attr-defined]
        values = known[field.encode_name]
        # Mostly the known values, or no drawn action would get past a guard on some other field.
        familiar = [st.sampled_from(values)] if values else []
        fields[field.encode_name] = st.one_of(_values(field.type, values, 3), *familiar)
    return st.fixed_dictionaries(fields).map(read).filter(lambda action: action is not None)


def _values(info: Any, known: Sequence[Any], depth: int) -> st.SearchStrategy[Any]:
    def inner(kind: Any) -> st.SearchStrategy[Any]:
        return _values(kind, known, depth - 1) if depth else st.none()

    match info:
        case types.Metadata():
            return _values(info.type, known, depth)
        case types.UnionType():
            return st.one_of([_values(part, known, depth) for part in info.types])
        case types.IntType():
            span = integer_range(info)
            usual = [abs(v) for v in known if type(v) is int and abs(v) < 2**32]
            reach = 2 * max([50, *usual])
            anywhere = st.integers(span[0] // span.step, span[-1] // span.step)
            near = st.integers(-reach if span[0] < 0 else 0, reach)
            return near | anywhere.map(lambda n: n * span.step)
        case types.FloatType():
            return st.floats(*float_range(info), allow_nan=False, allow_infinity=False)
        case types.DecimalType():
            return st.decimals(allow_nan=False, allow_infinity=False).map(str)
        case types.StrType(pattern=str(pattern)):
            return st.from_regex(pattern)
        case types.StrType():
            return st.text(min_size=info.min_length or 0, max_size=info.max_length)
        case types.BoolType():
            return st.booleans()
        case types.LiteralType():
            return st.sampled_from(info.values)
        case types.EnumType():
            return st.sampled_from(info.cls).map(plain)
        case types.DateType():
            return st.dates().map(plain)
        case types.DateTimeType():
            return st.datetimes().map(lambda moment: plain(moment) + "Z" * bool(info.tz))
        case types.DictType():
            return st.dictionaries(inner(info.key_type), inner(info.value_type), max_size=4)
        case types.CollectionType():
            return st.lists(inner(info.item_type), max_size=8)
        case types.TupleType():
            return st.tuples(*map(inner, info.item_types))
        case types.StructType():
            tag = {} if info.tag_field is None else {info.tag_field: st.just(info.tag)}
            return st.fixed_dictionaries({f.encode_name: inner(f.type) for f in info.fields} | tag)
    return st.none()
