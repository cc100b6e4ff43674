"""A task's PEAS table, read off the task itself."""

from typing import Any

import msgspec

from peaslab.core.hooks import summary
from peaslab.core.plan import Hook
from peaslab.core.task import Task
from peaslab.core.values import Value


class Entry(Value):
    name: str
    doc: str


class RuleEntry(Entry):
    kind: str


class ActionEntry(Entry):
    effect: str
    args: tuple[str, ...]
    guards: tuple[str, ...]


class GuardEntry(Entry):
    actions: tuple[str, ...]


class Environment(Value):
    doc: str
    case: tuple[str, ...]
    cases: int
    changes: tuple[Entry, ...]
    assumes: dict[str, str]


class Description(Value):
    name: str
    request: tuple[str, ...]
    max_steps: int
    performance: tuple[RuleEntry, ...]
    environment: Environment | None
    actuators: tuple[ActionEntry, ...]
    sensors: tuple[str, ...]
    guards: tuple[GuardEntry, ...]


def describe(task: Task) -> Description:
    plan = task.plan
    actuators = plan.by_name.values()

    def rules(kind: str, hooks: tuple[Hook, ...]) -> list[RuleEntry]:
        return [RuleEntry(rule.name, rule.doc, kind) for rule in hooks]

    return Description(
        name=task.name,
        request=_keys(task.request),
        max_steps=task.max_steps,
        performance=(*rules("always", plan.always), *rules("sometimes", plan.sometimes)),
        environment=_environment(task),
        actuators=tuple(
            ActionEntry(a.name, a.doc, a.effect, _keys(a.type), tuple(g.name for g in a.guards))
            for a in actuators
        ),
        sensors=_keys(plan.sensor.returns if task.sensor else plan.facts) or (plan.sensor.name,),
        guards=tuple(
            GuardEntry(g.name, g.doc, tuple(a.name for a in actuators if g in a.guards))
            for g in plan.guards
        ),
    )


def _environment(task: Task) -> Environment | None:
    world, plan = task.world, task.plan
    if world is None:
        return None
    kinds = [a.model.takes[0] for a in plan.by_name.values() if a.model]
    docs = [summary(kind) for kind in kinds if _keys(kind)]
    return Environment(
        doc=docs[0] if docs else "",
        case=_keys(plan.case),
        cases=len(world.cases),
        changes=tuple(Entry(change.name, change.doc) for change in plan.changes),
        assumes={str(fault): reason for fault, reason in world.assume.items()},
    )


def _keys(kind: Any) -> tuple[str, ...]:
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    return tuple(kind.__struct_encode_fields__) if is_struct else ()
