"""`verify`: runs the search, and says no more than it has shown."""

import gc
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core.actions import Action
from peaslab.core.errors import InputError, TaskError, suggest
from peaslab.core.task import Task
from peaslab.core.values import Value, plain
from peaslab.core.world import Rule
from peaslab.simulation.models import blame
from peaslab.simulation.run import Policy
from peaslab.verification import moves
from peaslab.verification.counterexample import Counterexample, replay
from peaslab.verification.identity import Mutable
from peaslab.verification.purity import watching
from peaslab.verification.scope import Bounds, Scope
from peaslab.verification.search import Budget, Search, explore
from peaslab.verification.story import Scene

MAX_STATES = 5_000_000
MAX_MEMORY_MIB = 4096


class Violation(Value):
    rule: str
    kind: Literal["always", "sometimes"]
    doc: str
    steps: tuple[Scene, ...]
    """A shortest run that breaks an `always` rule. For a `sometimes` rule, no run meets it."""
    counterexample: Counterexample | None


class Verification(Value):
    task: str
    verdict: Literal["holds", "violated", "inconclusive"]
    states: int
    transitions: int
    bounds: Bounds
    violations: tuple[Violation, ...] = ()
    why: str | None = None
    """Why it is inconclusive."""
    idle_guards: tuple[str, ...] = ()
    """The guards that allowed everything that reached them, in a search that ran to its end."""
    warnings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        """So that `assert verify(task)` cannot pass by accident."""
        return self.verdict == "holds"

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = plain(self)
        return data


def verify(
    task: Task,
    policy: Policy | None = None,
    *,
    faults: str | Collection[str] | None = None,
    episodes: int = 1,
    without: str | Sequence[str] = (),
    rules: str | Sequence[str] = (),
    fuzz: int = 0,
    max_states: int = MAX_STATES,
    max_seconds: float | None = None,
    max_memory_mib: int = MAX_MEMORY_MIB,
    progress: Callable[[int], None] | None = None,
) -> Verification:
    """Checks the rules against every policy, or against `policy` alone.

    `faults` is "all", "none" or a list; by default, all that the task does not assume away.
    `without` takes guards out, `rules` checks only those named, and `fuzz` is how many further
    searches to run with arguments that Hypothesis draws. `progress` is told the count of states.
    """
    without = (without,) if isinstance(without, str) else tuple(without)
    checked = _only(task, (rules,) if isinstance(rules, str) else rules)
    for guard in without:
        checked = checked.without(guard)
    deadline = None if max_seconds is None else monotonic() + max_seconds
    budget = Budget(max_states, deadline, max_memory_mib)

    def search(more: Sequence[Action] = ()) -> Verification:
        return _search(Scope(checked, policy, faults, episodes, more), budget, progress)

    if fuzz and policy is not None:
        raise InputError("a given policy chooses its own arguments, so there are none to fuzz")
    if fuzz:
        from peaslab.verification.fuzz import beyond

        found = beyond(checked, search, fuzz)
    else:
        found = search()
    return replace(
        found,
        bounds=replace(found.bounds, without=without),
        warnings=(*found.warnings, *_left_out(task)),
        violations=tuple(
            replace(
                v, counterexample=v.counterexample and replace(v.counterexample, without=without)
            )
            for v in found.violations
        ),
    )


def _only(task: Task, names: Sequence[str]) -> Task:
    if not task.rules:
        raise TaskError(task.name, ["it has no rules to verify; add an @always rule and a world"])
    known = {hook.function: hook.name for hook in task.plan.always + task.plan.sometimes}
    for name in names:
        if name not in known.values():
            raise InputError(f"{task.name!r} has no rule {name!r}; {suggest(name, known.values())}")
    kept = [rule for rule in task.rules if known[rule.check] in names]
    return replace(task, rules=kept) if names else task


def _left_out(task: Task) -> list[str]:
    """A rule that was written beside the task's own, but never added to it, is not checked."""
    scopes = [getattr(rule.check, "__globals__", {}) for rule in task.rules]
    names = [n for s in scopes for n, r in s.items() if type(r) is Rule and r not in task.rules]
    return [f"the rule {name} is not in the task's `rules`" for name in dict.fromkeys(names)]


def _search(scope: Scope, budget: Budget, progress: Callable[[int], None] | None) -> Verification:
    task = scope.task
    with watching(task.name, scope.functions), _no_collection():
        try:
            search, stopped = explore(scope, budget, progress)
            path = search.shortest() if search.broken and not stopped else None
        except Mutable as error:
            where = ".".join(name for name in error.path if name != "episode") or "the world"
            fix = "use a tuple, a frozenset or a subclass of Value"
            raise TaskError(
                task.name, [f"`{where}` is a {error.kind}, which can change; {fix}"]
            ) from None
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise blame(task, error) from error

    found = Verification(
        task.name,
        "holds",
        len(search.seen),
        search.transitions,
        scope.bounds(),
        warnings=tuple(scope.errors.values()),
    )
    if stopped:
        return replace(found, verdict="inconclusive", why=f"the search was stopped by {stopped}")
    return _violated(found, task, *path) if path else _complete(found, scope, search)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A search keeps all that it makes, so looking for garbage would only cost a third more."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _violated(
    found: Verification, task: Task, cases: Sequence[Any], events: Sequence[Any]
) -> Verification:
    """The run is played again, step by step and with nothing left out, before it is believed."""
    cases = plain(moves.told_apart(task, cases))
    stored = Counterexample(task=task.name, rule="", cases=tuple(cases), events=tuple(events))
    played = replay(task, stored)
    violations = tuple(
        Violation(rule.name, "always", rule.doc, played.steps, replace(stored, rule=rule.name))
        for rule in task.plan.always
        if rule.name in played.broken_rules
    )
    if not violations:
        why = "the search found a broken rule, but the run that it found does not repeat that"
        return replace(found, verdict="inconclusive", why=why)
    return replace(found, verdict="violated", violations=violations)


def _complete(found: Verification, scope: Scope, search: Search) -> Verification:
    idle = tuple(guard.name for guard in scope.plan.guards if guard.name not in scope.fired)
    unused = [a for a in scope.tools if a.name not in scope.performed and not scope.policy]
    warnings = (
        *found.warnings,
        *(f"the guard {guard} never fires" for guard in idle),
        *(f"the action {a.name} is never allowed" for a in unused),
    )
    found = replace(found, idle_guards=idle, warnings=warnings)
    if "policy-timeout" in scope.errors:
        why = "the policy ran out of time, so what it would have proposed is unknown"
        return replace(found, verdict="inconclusive", why=why)
    if scope.plan.on_message and not scope.world.messages:
        why = "the task listens to its user, who never spoke; add some World(messages=...)"
        return replace(found, verdict="inconclusive", why=why)
    if search.unmet:
        unmet = tuple(Violation(r.name, "sometimes", r.doc, (), None) for r in search.unmet)
        if scope.waits and not scope.world.waits:
            hint = "the clock's moments were guessed; list those that matter in World(waits=...)"
            found = replace(found, warnings=(*warnings, hint))
        return replace(found, verdict="violated", violations=unmet)
    # Edge values alone may all be refused, and then nothing has been learnt about the action.
    sampled = {type(sample) for sample in scope.world.samples}
    guessed = {told.action for told in scope.arguments if not told.exhaustive}
    if blind := [a.name for a in unused if a.name in guessed and a.type not in sampled]:
        why = f"no arguments that were tried for {', '.join(blind)} got past the guards; "
        return replace(found, verdict="inconclusive", why=why + "add some to World(samples=...)")
    return found
