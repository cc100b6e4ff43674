"""Turns a task into a plan, and collects every mistake in its definition on the way."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from peaslab.core.actions import Action, End, Keyed, Once, Read
from peaslab.core.errors import TaskError, suggest
from peaslab.core.hooks import Mistake, hook, members, summary
from peaslab.core.plan import Actuator, Effect, Hook, Plan
from peaslab.core.shapes import (
    require_frozen,
    require_instance,
    require_made_from,
    require_readable,
    require_value,
)
from peaslab.core.verdicts import Stop
from peaslab.core.world import FAULTS, Rule, World

if TYPE_CHECKING:
    from peaslab.core.task import Task

EFFECTS: dict[type[Action], Effect] = {Read: "read", Keyed: "keyed", Once: "once", End: "end"}
RESULT_KEYS = (
    "id",
    "status",
    "reason",
    "message",
    "trace",
    "externalActions",
    "brokenRules",
    "missed",
)
CASE_KEYS = ("expect", "answer")


def resolve(task: "Task") -> Plan:
    return _Resolver(task).plan()


class _Resolver:
    def __init__(self, task: "Task") -> None:
        self.task = task
        self.problems: list[str] = []
        self.facts: Any = Any
        listed = task.actions if isinstance(task.actions, list | tuple) else ()
        self.actions = [kind for kind in listed if isinstance(kind, type)]
        self.bases = {base for kind in self.actions for base in kind.__mro__}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A mistake ends this block alone, so that the rest of the task is still checked."""
        try:
            yield
        except Mistake as mistake:
            self.problems.append(str(mistake))

    def each(self, field: str, items: Any, read: Callable[[Any], Any]) -> list[Any]:
        if not isinstance(items, list | tuple):
            self.problems.append(f"`{field}` must be a list; write {field}=[...]")
            return []
        found = []
        for item in items:
            with self.noting():
                found.append(read(item))
        return found

    def plan(self) -> Plan:
        task = self.task
        begin = task.facts or _same
        sensor = hook("sensor", _same, ["facts"])
        with self.noting():
            require_value("the request", task.request)
            self.facts = task.request
        if task.facts is not None:
            with self.noting():
                self.facts = Any
                self.facts = self.first_facts(task.facts)
        if task.sensor is not None:
            with self.noting():
                sensor = self.on_facts(hook("sensor", task.sensor, ["facts"]), "sensor")
                require_frozen("the observation", sensor.returns)
        on_message = None
        if task.on_message is not None:
            with self.noting():
                found = hook("`on_message`", task.on_message, ["facts", "text"])
                on_message = self.on_facts(found, "`on_message`")
        if task.report is not None:
            with self.noting():
                _report_type(task.report, "facts")
        policy = None
        if task.policy is not None:
            with self.noting():
                policy = hook("policy", task.policy, ["observation"], ["refusal"], typed=False)

        actuators: list[Actuator] = self.each("actions", task.actions, self.actuator)
        guards: list[Hook] = self.each("guards", task.guards, self.guard)
        all_read = isinstance(task.guards, list | tuple) and len(guards) == len(task.guards)
        rules: list[tuple[str, Hook]] = self.each("rules", task.rules, _rule)
        self.distinct("actions", (actuator.name for actuator in actuators))
        self.distinct("guards", (guard.name for guard in guards))
        self.distinct("rules", (rule.name for _, rule in rules))
        covering = _covering(guards)
        actuators = [replace(a, guards=covering(a)) for a in actuators]
        self.settings(actuators if all_read else [])  # An unread guard may be the missing one.

        case, report, changes = None, None, []
        if isinstance(task.world, World):
            actuators = self.with_models(task.world, actuators)
            changes = self.each("changes", task.world.changes, _change)
            self.bounds(task.world)
            with self.noting():
                case = self.case(task.world)
            with self.noting():
                report = _report(task.world)
        elif task.world is not None:
            self.problems.append("`world` must be a World(start=..., cases=[...], tools=[...])")
        elif rules:
            self.problems.append("rules judge a world; give the task world=World(...)")

        if self.problems:
            raise TaskError(task.name, self.problems)
        return Plan(
            name=task.name,
            by_name={actuator.name: actuator for actuator in actuators},
            by_type={actuator.type: actuator for actuator in actuators},
            guards=tuple(guards),
            guards_read_clock=any(guard.timed for guard in guards),
            facts=self.facts,
            begin=begin,
            on_message=on_message,
            sensor=sensor,
            policy=policy,
            max_steps=task.max_steps,
            on_invalid=task.on_invalid,
            endings={a.ends.status: a for a in reversed(actuators) if a.ends and a.effect == "end"},
            always=tuple(rule for kind, rule in rules if kind == "always"),
            sometimes=tuple(rule for kind, rule in rules if kind == "sometimes"),
            changes=tuple(changes),
            case=case,
            report=report,
        )

    def first_facts(self, begin: Any) -> Any:
        role = "the facts (a class, or the return annotation of a function)"
        if isinstance(begin, type):
            require_value(role, begin)
            require_made_from(begin, self.task.request)
        kind = hook("`facts`", begin, ["request"], []).returns
        require_value(role, kind)
        return kind

    def on_facts(self, found: Hook, role: str, position: int = 0) -> Hook:
        expected = found.takes[position]
        known = all(isinstance(kind, type) and kind is not Any for kind in (expected, self.facts))
        if known and msgspec.Struct in expected.__mro__ and not issubclass(self.facts, expected):
            self.problems.append(
                f"{role} {found.name!r} takes {expected.__name__}, but the task's facts are "
                f"{self.facts.__name__}; change the annotation, or set facts={expected.__name__}"
            )
        return found

    def actuator(self, kind: Any) -> Actuator:
        if not (isinstance(kind, type) and issubclass(kind, Action)):
            raise Mistake(
                f"{getattr(kind, '__name__', None) or repr(kind)} is not an action class; "
                "list subclasses of Read, Keyed, Once or End, as in actions=[Lookup]"
            )
        name = vars(kind).get("action_name") or _snake_case(kind.__name__)
        if not isinstance(name, str):
            raise Mistake(f'{kind.__name__} needs `action_name = "..."`, with no annotation')
        effects = [effect for base, effect in EFFECTS.items() if issubclass(kind, base)]
        if len(effects) != 1:
            raise Mistake(f"action {name!r} needs one effect; subclass Read, Keyed, Once or End")
        with self.noting():
            require_frozen(f"action {name!r}", kind)

        ends = getattr(kind, "ends", None)
        if (effects == ["end"] or ends is not None) and not isinstance(ends, Stop):
            self.problems.append(
                f"action {name!r} needs `ends = Stop(status, reason)`, with no annotation"
            )
            ends = None
        methods = {} if effects == ["end"] else _METHODS
        found: dict[str, Hook] = {}
        for method in dir(kind):
            if method.startswith("on_") and callable(getattr(kind, method)):
                with self.noting():
                    if method not in methods:
                        hint = suggest(method, methods) if methods else "End calls no tool"
                        raise Mistake(f"nothing would call {kind.__name__}.{method}; {hint}")
                    role = f"{kind.__name__}'s method"
                    read = hook(role, getattr(kind, method), methods[method], name=method)
                    found[method] = self.on_facts(read, role, position=1)

        result = found["on_result"].takes[2] if "on_result" in found else Any
        with self.noting():
            require_readable(f"the result of {name!r}", result)
        return Actuator(
            name=name,
            doc=summary(kind),
            type=kind,
            effect=effects[0],
            bare=_bare(kind),
            result=result,
            on_result=found.get("on_result"),
            on_failure=found.get("on_failure"),
            ends=ends,
        )

    def guard(self, function: Any) -> Hook:
        return self.on_facts(self.aimed("guard", hook("guard", function, _GUARD)), "guard")

    def aimed(self, role: str, found: Hook) -> Hook:
        """Checks that the annotation of the second parameter picks out actions of this task."""
        actions = self.actions
        for target in members(found.takes[1]):
            if not (isinstance(target, type) and issubclass(target, Action)):
                raise Mistake(
                    f"{role} {found.name!r} does not say which action it is for; annotate its "
                    "second parameter with an action's class, a union of them, or `Action`"
                )
            if actions and target not in self.bases:
                raise Mistake(
                    f"{role} {found.name!r} is for {target.__name__}, which is not in `actions`; "
                    f"add it, or {suggest(target.__name__, (kind.__name__ for kind in actions))}"
                )
        return found

    def distinct(self, what: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.problems.append(f"{count} {what} are named {name!r}; rename or remove one")

    def settings(self, actuators: Sequence[Actuator]) -> None:
        task = self.task
        if not isinstance(task.name, str):
            self.problems.append("`name` must be a string")
        if not task.actions:
            self.problems.append("there are no actions; list them in actions=[...]")
        if type(task.max_steps) is not int or task.max_steps < 1:
            self.problems.append(f"max_steps is {task.max_steps!r}; use a whole number from 1 up")
        if not isinstance(task.on_invalid, Stop | None):
            self.problems.append("`on_invalid` must be a Stop(status, reason)")
        excused = self.each("unguarded", task.unguarded, _same)
        for a in actuators:
            if a.effect in ("keyed", "once") and not a.guards and a.type not in excused:
                self.problems.append(
                    f"action {a.name!r} writes, but has no guard; add one to `guards`, "
                    f"or say unguarded=[{a.type.__name__}] if anything goes"
                )

    def with_models(self, world: World, actuators: list[Actuator]) -> list[Actuator]:
        before = len(self.problems)
        models = self.each(
            "tools",
            world.tools,
            lambda f: self.aimed("model", hook("model", f, ["world", "action"], ["call", "now"])),
        )
        all_read = len(self.problems) == before
        attached, covering = [], _covering(models)
        for actuator in actuators:
            found = covering(actuator) if actuator.effect != "end" else ()
            if actuator.effect != "end" and len(found) != 1 and (found or all_read):
                self.problems.append(
                    f"action {actuator.name!r} has {len(found)} models; `tools` needs exactly one "
                    f"function of (world, action: {actuator.type.__name__})"
                )
            attached.append(replace(actuator, model=found[0] if found else None))
        return attached

    def case(self, world: World) -> Any:
        kind = hook("`start`", world.start, ["case"], []).takes[0]
        require_value("a case (the annotation of the parameter of `start`)", kind)
        names = kind.__struct_encode_fields__
        if "id" not in names:
            raise Mistake(f"{kind.__name__} is the type of a case; give it a field `id: str`")
        if taken := [name for name in CASE_KEYS if name in names]:
            raise Mistake(f"case files use the key {taken[0]!r}; rename it in {kind.__name__}")
        if not world.cases:
            raise Mistake(f"the world has no cases; list at least one {kind.__name__} in `cases`")
        self.each("cases", world.cases, lambda case: require_instance("case", case, [kind]))
        return kind

    def bounds(self, world: World) -> None:
        if self.actions:
            self.each(
                "samples", world.samples, lambda a: require_instance("sample", a, self.actions)
            )
        if any(type(ms) is not int or ms < 1 for ms in self.each("waits", world.waits, _same)):
            self.problems.append("`waits` must be whole numbers of milliseconds, from 1 up")
        if any(type(text) is not str for text in self.each("messages", world.messages, _same)):
            self.problems.append("`messages` must be strings")
        if world.messages and self.task.on_message is None:
            self.problems.append("nothing would hear `messages`; give the task `on_message`")
        for name in ("max_faults", "max_changes", "max_messages"):
            if type(getattr(world, name)) is not int or getattr(world, name) < 1:
                self.problems.append(f"`{name}` must be a whole number from 1 up")
        if not isinstance(world.assume, dict):
            self.problems.append('`assume` must give reasons, as in {"time": "clocks are fixed"}')
            return
        for fault in world.assume:
            if fault not in FAULTS:
                self.problems.append(f"{fault!r} is not a fault; {suggest(str(fault), FAULTS)}")


_GUARD = ["facts", "action"]
_METHODS = {"on_result": ["self", "facts", "result"], "on_failure": ["self", "facts"]}


def _same(value: Any) -> Any:
    return value


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _bare(kind: type[Action]) -> Action | None:
    try:
        return kind()
    except Exception:  # It needs arguments, or its `__post_init__` objects to the defaults.
        return None


def _covering(hooks: Sequence[Hook]) -> Callable[[Actuator], tuple[Hook, ...]]:
    """Finds those that are annotated with an action's class or one of its bases, in order."""
    places: dict[type, list[int]] = defaultdict(list)
    for place, found in enumerate(hooks):
        for target in members(found.takes[1]):
            places[target].append(place)
    return lambda actuator: tuple(
        hooks[place]
        for place in sorted({p for base in actuator.type.__mro__ for p in places[base]})
    )


def _rule(rule: Any) -> tuple[str, Hook]:
    if not isinstance(rule, Rule):
        name = getattr(rule, "__name__", rule)
        raise Mistake(f"rule {name!r} is of no kind; mark it @always or @sometimes")
    return rule.kind, hook("rule", rule.check, ["world"], [])


def _change(function: Any) -> Hook:
    return hook("change", function, ["world"])


def _report(world: World) -> Any:
    if world.on_approval is not None:
        hook("`on_approval`", world.on_approval, ["world", "action"], [])
    return None if world.report is None else _report_type(world.report, "world")


def _report_type(report: Any, subject: str) -> Any:
    kind = hook("`report`", report, [subject], []).returns
    require_value("a report (the return annotation of `report`)", kind)
    if taken := [name for name in RESULT_KEYS if name in kind.__struct_encode_fields__]:
        raise Mistake(f"every result has the key {taken[0]!r}; rename it in {kind.__name__}")
    return kind
