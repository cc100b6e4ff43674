"""A task: the whole of PEAS in one value, checked when it is built."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from peaslab.core.actions import Action
from peaslab.core.boundary import Decision, decide
from peaslab.core.definition import resolve
from peaslab.core.errors import InputError, suggest
from peaslab.core.plan import Plan
from peaslab.core.values import Value
from peaslab.core.verdicts import Stop, Verdict
from peaslab.core.world import Rule, World


class Request(Value):
    """The request of a task that declares none."""

    id: str


class Task(Value, kw_only=True, dict=True, eq=False, gc=True):
    """Raises `TaskError` with every mistake in the definition. `replace` makes a variant."""

    name: str
    actions: Sequence[type[Action]]
    guards: Sequence[Callable[..., Verdict]] = ()
    """Each `(facts, action[, now])`, in the order in which they decide. The annotation of `action`
    says what it guards: one action, a union, or a base class such as `Action`."""
    request: type[Value] = Request
    facts: Callable[[Any], Any] | None = None
    """Makes the first facts from the request. By default they are the request."""
    on_message: Callable[..., Any] | None = None
    """`(facts, text[, now]) -> facts`, for what the user of a chat says."""
    sensor: Callable[..., Any] | None = None
    """`(facts[, now]) -> observation`. By default a policy observes the facts."""
    policy: Callable[..., Any] | None = None
    """`(observation[, refusal]) -> proposal`, for runs that are given no other."""
    report: Callable[[Any], Value] | None = None
    """The fields that the facts add to each live result. A simulation reports from its world."""
    world: World | None = None
    rules: Sequence[Rule] = ()
    max_steps: int = 20
    on_invalid: Stop | None = None
    """Ends the episode on an unknown or malformed proposal, which by default is only denied."""
    unguarded: Sequence[type[Action]] = ()
    """The writes that have no guard on purpose."""

    if TYPE_CHECKING:

        @property
        def plan(self) -> Plan: ...

    def __post_init__(self) -> None:
        self.__dict__["plan"] = resolve(self)

    def decide(
        self,
        facts: Any,
        proposal: object,
        now: int | None = None,
        used: Mapping[str, int] | None = None,
    ) -> Decision:
        """What the guards make of one proposal. Nothing is called, reserved or remembered, so a
        `Limit` needs `used`: the total so far, by its guard's name."""
        plan = self.plan
        if now is None and plan.guards_read_clock:
            raise InputError(f"the guards of {self.name!r} read the clock; pass `now`")
        ledger = _no_totals if used is None else lambda guard, *_: used.get(guard, 0)
        return decide(plan, facts, proposal, now or 0, (), ledger)

    def without(self, guard: str) -> "Task":
        """This task with one guard taken out, to see what that guard is for."""
        names = [known.name for known in self.plan.guards]
        if guard not in names:
            raise InputError(f"{self.name!r} has no guard {guard!r}; {suggest(guard, names)}")
        kept = [check for name, check in zip(names, self.guards, strict=True) if name != guard]
        return replace(self, guards=kept, unguarded=self.actions)


def _no_totals(guard: str, *_: object) -> int:
    raise InputError(
        f"the guard {guard} has a Limit, and `decide` keeps no totals; use `Runtime.open`, which "
        f"does, or pass used={{{guard!r}: TOTAL}}"
    )
