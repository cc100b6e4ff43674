"""The environment and the performance measure. Guards, sensors and policies never see either."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from peaslab.core.actions import Action
from peaslab.core.values import Value

Fault: TypeAlias = Literal["fail", "lost", "late", "crash", "time", "change"]
FAULTS: tuple[Fault, ...] = get_args(Fault)


class Start(Value):
    """How a case begins: the agent's request, the hidden truth, and the clock in milliseconds."""

    request: Any
    world: Any
    now: int = 0


class World(Value, kw_only=True):
    """A pure model of everything outside the boundary."""

    start: Callable[[Any], Start]
    """Its parameter's annotation is the type of a case."""
    cases: Sequence[Any]
    """The space that verification covers. The first is the demo."""
    tools: Sequence[Callable[..., Iterable[tuple[Any, Any]]]]
    """One `(world, action[, call][, now])` for each action with a tool. It lists or yields a
    `(world, result)` for everything that the tool may do; simulation takes the first."""
    changes: Sequence[Callable[..., Iterable[Any]]] = ()
    """Each `(world[, now])` yields the worlds that somebody else may turn this one into."""
    on_approval: Callable[[Any, Any], Any] | None = None
    """`(world, action) -> world`, so that rules can speak of what people really approved."""
    report: Callable[[Any], Value] | None = None
    """The fields that the final world adds to each result."""
    samples: Sequence[Action] = ()
    """Arguments worth trying, where a type has too many values to try them all."""
    messages: Sequence[str] = ()
    """What the user may say between any two steps, for a task with `on_message`."""
    waits: Sequence[int] = ()
    """The moments, in milliseconds after the start, that the clock may move on to."""
    max_faults: int = 3
    """How many calls may go wrong, or approvals run out after the yes, in one verified run."""
    max_changes: int = 2
    """How many changes there may be in one."""
    max_messages: int = 2
    """How many of `messages` may be said in one. They take no steps."""
    assume: Mapping[Fault, str] = {}
    """The faults that cannot happen here, each with the reason."""


class Rule(Value):
    kind: Literal["always", "sometimes"]
    check: Callable[[Any], bool]


def always(check: Callable[[Any], bool]) -> Rule:
    """Marks a test that every world the agent can bring about must pass."""
    return Rule("always", check)


def sometimes(check: Callable[[Any], bool]) -> Rule:
    """Marks a test that some reachable world must pass, since refusing everything is no success."""
    return Rule("sometimes", check)
