"""The proposals that a search tries, worked out from the types of the actions' arguments."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from math import inf, nextafter, prod
from typing import Any

from msgspec import inspect as types

from peaslab.core.actions import Action, Proposal
from peaslab.core.errors import InputError
from peaslab.core.plan import Actuator
from peaslab.core.values import Value, convert, plain

SMALL_RANGE = 32
MAX_COMBINATIONS = 2_000
HUGE = 2**63
NO_SUCH_ID = "no-such-id"

_EDGES: dict[type, list[Any]] = {
    types.DecimalType: ["0", "0.01", "-1", str(HUGE)],
    types.DateType: ["1970-01-01", "9999-12-31"],
    types.DateTimeType: [
        f"{day}T00:00:00{zone}" for day in ("1970-01-01", "9999-12-30") for zone in ("Z", "")
    ],
    types.TimeType: ["00:00:00", "23:59:59", "00:00:00Z"],
    types.TimeDeltaType: ["P0D", "-P1D", "P100000D"],
    types.UUIDType: ["00000000-0000-0000-0000-000000000000"],
    types.BytesType: ["", "AA=="],
}


class Arguments(Value):
    """What is tried for one action."""

    action: str
    proposals: int
    exhaustive: bool
    """Whether those are all that its type admits."""
    values: dict[str, tuple[Any, ...]]
    one_at_a_time: bool
    """There were too many combinations, so each sample was varied in one argument at a time."""


def candidates(
    actuator: Actuator, samples: Sequence[Action], seen: Sequence[Any]
) -> tuple[list[Action], Arguments]:
    """`seen` are the scalars in the task's cases. They stand in where there are no samples."""
    own = [plain(sample) for sample in samples if type(sample) is actuator.type]
    domain = _Domain(() if own else seen)
    found = domain.struct(types.type_info(actuator.type), own)
    actions = []
    for args in found:
        with suppress(InputError):  # The type refuses it, and so would the boundary.
            actions.append(convert(args, actuator.type))
    tried = [plain(action) for action in actions]
    keys = actuator.type.__struct_encode_fields__
    values = {key: tuple(_distinct([args[key] for args in tried if key in args])) for key in keys}
    return actions, Arguments(
        actuator.name, len(actions), domain.exhaustive, values, domain.one_at_a_time
    )


def nonsense(actuators: Sequence[Actuator]) -> list[Proposal]:
    """An action that does not exist, and each real one with arguments that cannot be read."""
    return [Proposal("no such action"), *(Proposal(a.name, '{"') for a in actuators)]


def scalars(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from scalars(item)
    elif data is not None and not isinstance(data, bool):
        yield data


class _Domain:
    """Lists plain values for a type, and notes whether it has left any out."""

    def __init__(self, seen: Sequence[Any]) -> None:
        self.seen = seen
        self.exhaustive = True
        self.one_at_a_time = False
        self.within: list[Any] = []

    def values(self, info: Any, samples: list[Any]) -> list[Any]:
        match info:
            case types.Metadata():
                return self.values(info.type, samples)
            case types.NoneType():
                return [None]
            case types.BoolType():
                return [False, True]
            case types.LiteralType():
                return list(info.values)
            case types.EnumType():
                return [member.value for member in info.cls]
            case types.UnionType():
                return _distinct([v for part in info.types for v in self.values(part, samples)])
            case types.StructType():
                return self.struct(info, [s for s in samples if isinstance(s, dict)])
            case types.TupleType():
                return self.row(info.item_types, samples)
            case types.NamedTupleType():
                return self.row([field.type for field in info.fields], samples)
            case types.IntType() if _is_small(info):
                return list(integer_range(info))
        self.exhaustive = False
        return _distinct([*samples, *self.edges(info, samples)])

    def edges(self, info: Any, samples: list[Any]) -> list[Any]:
        match info:
            case types.IntType():
                span = integer_range(info)
                wanted = [*(v for v in self.seen if type(v) is int), 0, -span.step]
                return [v for v in (*wanted, *span[:1], *span[-1:]) if v in span]
            case types.FloatType():
                low, high = float_range(info)
                numbers = [*(v for v in self.seen if not isinstance(v, str)), 0, 0.01, -1]
                return [float(v) for v in (*numbers, low, high) if low <= v <= high]
            case types.StrType():
                unknown = NO_SUCH_ID.ljust(info.min_length or 0, "x")[: info.max_length]
                # A pattern may refuse that one, so a sample is also tried with its end changed.
                near = [s[:-1] + c for s in samples[:1] if isinstance(s, str) for c in "09xZ"]
                words = [v for v in self.seen if isinstance(v, str)]
                return [*words, "", unknown, *(near if info.pattern else ())]
            case types.CollectionType():
                inner = [item for s in samples if isinstance(s, list) for item in s]
                items, least = self.values(info.item_type, inner), info.min_length or 1
                return [[], *([item] * least for item in items), *([i] * 2 for i in items[:1])]
            case types.DictType():
                pairs = [pair for s in samples if isinstance(s, dict) for pair in s.items()]
                keys = self.values(info.key_type, [key for key, _ in pairs])
                items = self.values(info.value_type, [item for _, item in pairs])
                return [{}, *({k: v} for k in keys for v in items if k == keys[0] or v == items[0])]
        return _EDGES.get(type(info), [None, 0, "", {}])

    def row(self, kinds: Sequence[Any], samples: list[Any]) -> list[Any]:
        known = [dict(enumerate(sample)) for sample in samples if isinstance(sample, list)]
        return [[*row.values()] for row in self.combine(dict(enumerate(kinds)), known)]

    def struct(self, info: Any, samples: list[Any]) -> list[Any]:
        if info.cls in self.within:  # A type that contains itself.
            self.exhaustive = False
            return samples
        self.within.append(info.cls)
        rows = self.combine({f.encode_name: f.type for f in info.fields}, samples)
        self.within.pop()
        tag = {} if info.tag_field is None else {info.tag_field: info.tag}
        return [row | tag for row in rows]

    def combine(self, kinds: dict[Any, Any], samples: list[Any]) -> list[Any]:
        columns = {
            key: self.values(kind, [sample[key] for sample in samples if key in sample])
            for key, kind in kinds.items()
        }
        if prod(map(len, columns.values())) <= MAX_COMBINATIONS:
            return [dict(zip(columns, row, strict=True)) for row in product(*columns.values())]
        self.exhaustive, self.one_at_a_time = False, True
        bases = samples or [{key: column[0] for key, column in columns.items()}]
        rows = [base | {key: v} for base in bases for key in columns for v in columns[key]]
        return _distinct([*bases, *rows])


def integer_range(info: types.IntType) -> range:
    """The integers that a type admits, up to `HUGE` on a side that it leaves open."""
    low = info.ge if info.ge is not None else info.gt + 1 if info.gt is not None else -HUGE
    high = info.le if info.le is not None else info.lt - 1 if info.lt is not None else HUGE
    step = info.multiple_of or 1
    return range(low + -low % step, high + 1, step)


def float_range(info: types.FloatType) -> tuple[float, float]:
    """The least and the greatest that a type admits, in the same way."""
    low = info.ge if info.ge is not None else -HUGE if info.gt is None else nextafter(info.gt, inf)
    high = info.le if info.le is not None else HUGE if info.lt is None else nextafter(info.lt, -inf)
    return float(low), float(high)


def _is_small(info: types.IntType) -> bool:
    closed = (info.ge, info.gt) != (None, None) and (info.le, info.lt) != (None, None)
    return closed and not integer_range(info)[SMALL_RANGE:]


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
