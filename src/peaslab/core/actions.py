"""Actuators. An action is a class: its fields are its arguments and its base is its effect.

An action with a tool may define two pure methods, each returning new facts or an `Outcome`:

    def on_result(self, facts: Facts, result: Order) -> Facts: ...
    def on_failure(self, facts: Facts) -> Facts: ...

The annotation of `result` is the type that the tool's reply must have. With
`ends = Stop(...)`, a call that succeeds also ends the episode.
"""

from types import GenericAlias
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from peaslab.core.values import Value

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from peaslab.core.verdicts import Stop

    F = TypeVar("F", default=Any)
    A = TypeVar("A", default=Any)
    R = TypeVar("R", default=Any)
else:
    from typing import TypeVar

    F, A, R = TypeVar("F"), TypeVar("A"), TypeVar("R")


class Action(Value):
    """Any action. It is named after its class in snake_case, unless it sets `action_name`."""

    action_name: ClassVar[str]
    if TYPE_CHECKING:
        ends: ClassVar[Stop]


class Read(Action):
    """An action whose tool is safe to call again."""


class Keyed(Action):
    """A write whose backend ignores a repeat of the same key, so that it may be resent."""


class Once(Action):
    """A write that is never resent."""


class End(Action):
    """An action that calls no tool and ends the episode as its `ends` says."""


class Proposal(Value):
    """An action as a model gives it: a name, and arguments as a mapping or as JSON text."""

    name: str
    args: Any = "{}"


class Outcome(Value):
    """Names how a call went in the trace, and may change the facts or end the episode."""

    name: str
    facts: Any = None
    stop: "Stop | None" = None


class Call(Value, Generic[F, A, R]):
    """What a tool is given. Annotate it as `Call[Facts]`, `Call[Facts, Action]` or in full."""

    request: R
    args: A
    key: str
    """The same on every resend of this call, and on no other write."""
    deadline: int
    """Unix milliseconds after which nobody is waiting for the reply."""
    facts: F
    """What the guards saw when they allowed the call: the basis for a conditional write."""

    if not TYPE_CHECKING:  # Python 3.11 has no defaults for type parameters.
        __class_getitem__ = classmethod(GenericAlias)


class Failed(Exception):
    """Raised by a tool, or yielded by its model, to say that it definitely did not act."""
