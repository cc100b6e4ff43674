"""Finds what happened live that the task's world says cannot, and so undercuts a verification.

Real ids and amounts never equal the model's samples, so results are compared by shape: whatever
has finitely many values is kept, and any other scalar becomes the name of its type.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from time import monotonic
from typing import Any, Literal

from msgspec import inspect as types
from msgspec.structs import replace

from peaslab.core.actions import Action, Failed
from peaslab.core.errors import InputError
from peaslab.core.plan import Actuator, Hook, Plan
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, readable, to_json
from peaslab.core.world import Fault
from peaslab.live.journal import Journal
from peaslab.live.records import Entry
from peaslab.live.replay import commits
from peaslab.simulation.models import acted, blame, world_of
from peaslab.verification.purity import watching
from peaslab.verification.scope import Scope
from peaslab.verification.search import Budget, explore
from peaslab.verification.verdict import MAX_MEMORY_MIB

What = Literal["result", "failed", "unanswered", "late-reply", "reply-lost", "overruled", "changed"]

# A journal cannot tell these faults apart, so it takes only one of them to account for an event.
_EXPLAINED_BY: dict[What, tuple[Fault, ...]] = {
    "failed": ("fail",),
    "unanswered": ("fail", "lost", "late", "crash"),
    "late-reply": ("lost", "late"),
    "reply-lost": ("lost", "late", "crash"),
}
_WORDS: dict[What, str] = {
    "result": "returned",
    "failed": "failed",
    "unanswered": "went unanswered",
    "late-reply": "replied after its deadline",
    "reply-lost": "acted without a reply",
    "overruled": "acted after it was settled as not having acted",
    "changed": "gave two answers to the same read",
}


class Surprise(Value, tag="surprise", tag_field="kind"):
    """One kind of event that the world does not account for."""

    action: str
    what: What
    shape: str | None
    count: int
    first: str
    """The id of the first episode in which it happened."""
    certain: bool = True
    """False if the search did not get far enough to rule it out."""
    why: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.action, _WORDS[self.what], self.shape]))


def surprises(
    task: Task, journal: Journal, episodes: int, max_states: int, max_seconds: float | None = None
) -> list[Surprise]:
    """The last three bound the search, as they do for `verify`."""
    assumed = world_of(task).assume
    found, for_models = [], []
    for event in _events(task, journal):
        faults = _EXPLAINED_BY.get(event.what, ())
        if any(fault not in assumed for fault in faults):
            continue
        if event.what in ("result", "failed", "changed"):
            for_models.append(event)
        else:
            reasons = "; ".join(f"{fault}: {assumed[fault]}" for fault in faults)
            why = reasons or "that whoever settles a call tells the truth"
            found.append(replace(event, why=f"a verification assumes {why}"))
    if for_models:
        deadline = None if max_seconds is None else monotonic() + max_seconds
        survey = _Survey(task, for_models)
        found += survey.unexplained(episodes, Budget(max_states, deadline, MAX_MEMORY_MIB))
    return found


def shapes(value: Any, info: types.Type) -> set[str]:
    """The value's own shape, and that of each item in its collections, by the path to it."""
    found: set[str] = set()
    found.add(_shape(value, info, "", found))
    return found


def _shape(value: Any, info: types.Type, path: str, found: set[str]) -> str:
    for kind in _variants(info):
        match kind:
            case types.AnyType():
                return "anything"
            case types.LiteralType() if value in kind.values:
                return readable(value)
            case types.StructType() | types.DataclassType() | types.NamedTupleType() if isinstance(
                value, kind.cls
            ):
                fields = [
                    f"{f.name}={_shape(getattr(value, f.name), f.type, f'{path}.{f.name}', found)}"
                    for f in kind.fields
                ]
                return f"{kind.cls.__name__}({', '.join(fields)})"
            case types.TupleType() if isinstance(value, tuple):
                pairs = enumerate(zip(value, kind.item_types, strict=True))
                return f"({', '.join(_shape(*pair, f'{path}[{n}]', found) for n, pair in pairs)})"
            case types.CollectionType() if isinstance(value, tuple | list | frozenset | set):
                return _items(value, kind.item_type, path, found)
            case types.DictType() if isinstance(value, dict):
                return _items(value.values(), kind.value_type, path, found)
    finite = value is None or isinstance(value, bool | Enum)
    return readable(value) if finite else type(value).__name__


def _items(items: Any, info: types.Type, path: str, found: set[str]) -> str:
    """Each item stands alone, or else the model would have to give every mixture of them."""
    for item in items:
        found.add(f"{_shape(item, info, f'{path}[]', found)} in {path.lstrip('.') or 'a list'}")
    return "[...]" if items else "[]"


def _variants(info: types.Type) -> list[types.Type]:
    if isinstance(info, types.Metadata):
        return _variants(info.type)
    if isinstance(info, types.UnionType):
        return [kind for part in info.types for kind in _variants(part)]
    return [info]


def _events(task: Task, journal: Journal) -> list[Surprise]:
    """Each kind of thing that a call has come to in the journal."""
    tally: dict[tuple[str, What, str | None], tuple[int, str]] = {}
    reads: dict[int, dict[bytes, Any]] = defaultdict(dict)
    infos = {name: types.type_info(a.result) for name, a in task.plan.by_name.items()}
    for row, entries, last in commits(journal, task.name):
        for entry in entries:
            step = entry.step
            name = entry.action.name if entry.action else step and step.enforced
            if actuator := task.plan.by_name.get(name or ""):
                for what, shape in _read(entry, actuator, infos[actuator.name], reads[row.number]):
                    count, first = tally.get((actuator.name, what, shape), (0, row.id))
                    tally[actuator.name, what, shape] = count + 1, first
        if last:
            reads.pop(row.number, None)
    return [Surprise(*key, *tally[key]) for key in sorted(tally, key=str)]


def _read(
    entry: Entry, actuator: Actuator, info: types.Type, answers: dict[bytes, Any]
) -> Iterator[tuple[What, str | None]]:
    """`answers` has the last answer to each of the episode's reads."""
    match entry.kind:
        case "failed" | "unanswered" | "overruled" as what:
            yield what, None
        case "returned":
            if entry.by:
                yield "late-reply" if entry.by == "a late reply" else "reply-lost", None
            try:
                result = convert(entry.result, actuator.result)
            except InputError:
                yield "result", "something that does not fit its type"
                return
            yield from (("result", shape) for shape in shapes(result, info))
            if actuator.effect == "read":
                read = to_json(entry.action)
                if answers.get(read, result) != result:
                    yield "changed", None
                answers[read] = result


class _AllExplained(BaseException):
    """Ends the search. It is no `Exception`, which would be taken for an error of the task."""


class _Survey:
    """Watches the world's models over a search with no rule to stop it, and ticks events off."""

    def __init__(self, task: Task, events: list[Surprise]) -> None:
        self.task = task
        self.open = {(event.action, event.what, event.shape): event for event in events}
        self.results: dict[str, set[bytes | None]] = defaultdict(set)
        self.reads: dict[str, dict[bytes, Action]] = defaultdict(dict)
        self.moves: list[tuple[Any, Any]] = []

    def unexplained(self, episodes: int, budget: Budget) -> Iterator[Surprise]:
        scope = Scope(self.task, None, None, episodes)
        scope.plan = self._recording(scope.plan)
        with watching(self.task.name, scope.functions):
            try:
                _, stopped = explore(scope, budget)
            except _AllExplained:
                return
            except InputError:
                raise
            except Exception as error:
                raise blame(self.task, error) from error
        for event in self.open.values():
            changed = event.what == "changed"
            if changed and self._may_change(self.task.plan.by_name[event.action]):
                continue
            if stopped:
                yield replace(event, certain=False, why=f"the search was stopped by {stopped}")
            elif event.action not in self.results:
                yield replace(event, certain=False, why="the search never got to call it")
            else:
                why = "nothing in the world changes it" if changed else "its model never does"
                yield replace(event, why=why)

    def _tick(self, actuator: Actuator, result: Any) -> None:
        if not acted(actuator, result):
            self.open.pop((actuator.name, "failed", None), None)
            return
        typed = convert(result, actuator.result)
        for shape in shapes(typed, types.type_info(actuator.result)):
            self.open.pop((actuator.name, "result", shape), None)

    def _may_change(self, actuator: Actuator) -> bool:
        """Whether a write or a change, by anybody, can alter what this read answers."""
        if actuator.model.wants:
            return True

        def answers(world: Any, action: Action) -> list[Any]:
            listed = actuator.model.function(world, action)
            return [result for _, result in listed if not isinstance(result, Failed)]

        try:
            return any(
                answers(before, action) != answers(after, action)
                for before, after in self.moves
                for action in self.reads[actuator.name].values()
            )
        except Exception:  # A world in which the guards never let this read be made.
            return True

    def _recording(self, plan: Plan) -> Plan:
        by_name = {
            name: replace(a, model=self._model(a)) if a.model else a
            for name, a in plan.by_name.items()
        }
        return replace(
            plan,
            by_name=by_name,
            by_type={a.type: a for a in by_name.values()},
            changes=tuple(map(self._change, plan.changes)),
            always=(),
            sometimes=(),
        )

    def _model(self, actuator: Actuator) -> Hook:
        name, model = actuator.name, actuator.model

        def recorded(world: Any, action: Action, *rest: Any) -> Any:
            listed = model.function(world, action, *rest)
            results = {None if isinstance(r, Failed) else to_json(r): r for _, r in listed}
            for key in results.keys() - self.results[name]:
                self.results[name].add(key)
                self._tick(actuator, results[key])
            self.moves += [(world, after) for after, _ in listed if after is not world]
            if actuator.effect == "read":
                self.reads[name][to_json(action)] = action
                if len(results.keys() - {None}) > 1:
                    self.open.pop((name, "changed", None), None)
            if not self.open:
                raise _AllExplained
            return listed

        recording: Hook = replace(model, function=recorded)
        return recording

    def _change(self, change: Hook) -> Hook:
        def recorded(world: Any, *rest: Any) -> Any:
            listed = change.function(world, *rest)
            self.moves += [(world, after) for after in listed]
            return listed

        return replace(change, function=recorded)
