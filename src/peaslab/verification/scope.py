"""What one search covers, and what it notices on the way."""

from collections.abc import Callable, Collection, Sequence
from itertools import combinations_with_replacement
from typing import Any

from msgspec.structs import replace

from peaslab.core.actions import Action
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, suggest
from peaslab.core.plan import Actuator, Hook, Plan
from peaslab.core.task import Task
from peaslab.core.values import MAX_MILLIS, Value, plain
from peaslab.core.verdicts import Allow, Limit
from peaslab.core.world import FAULTS, Fault
from peaslab.simulation.models import acted, start, world_of
from peaslab.simulation.run import Policy, read_policy
from peaslab.verification.arguments import Arguments, candidates, nonsense, scalars
from peaslab.verification.identity import exact
from peaslab.verification.purity import repeated

MAX_EPISODES = 8
MAX_STARTS = 1_000_000
MAX_MOMENTS = 4
DEFAULT_WAITS = (1_000, 3_600_000, 10 * 365 * 86_400_000)


class User(Value):
    """What the user may say between two steps, and how many times in a run."""

    messages: tuple[str, ...]
    max_messages: int


class Bounds(Value, omit_defaults=True):
    """All that a verdict rests on."""

    policy: str
    cases: int
    episodes: int
    max_steps: int
    max_faults: int
    max_changes: int
    faults: tuple[str, ...]
    assumptions: dict[str, str]
    """Each fault that was left out, and why."""
    waits: tuple[int, ...]
    """The moments that the clock moved on to. There are none if nothing reads it."""
    changes: tuple[str, ...]
    arguments: tuple[Arguments, ...]
    rules: tuple[str, ...]
    without: tuple[str, ...]
    fuzzed: int
    lapses: bool
    """Whether approvals ran out after the yes. Each time counts towards `max_faults`."""
    user: User | None = None
    """Left out if the task listens to nobody."""


class Widen(BaseException):
    """The search has met something that one of its reductions ruled out, and must start again."""

    def __init__(self, loud: str | None = None, window: int | None = None) -> None:
        self.loud, self.window = loud, window


class Scope:
    def __init__(
        self,
        task: Task,
        policy: Policy | None,
        faults: str | Collection[str] | None,
        episodes: int,
        more: Sequence[Action] = (),
    ) -> None:
        if type(episodes) is not int or not 1 <= episodes <= MAX_EPISODES:
            raise InputError(f"episodes: expected 1 to {MAX_EPISODES}, got {episodes!r}")
        self.task, self.world, self.episodes = task, world_of(task), episodes
        self.faults = _faults(faults, self.world.assume)
        self.functions: dict[str, Callable[..., Any]] = {"`start`": self.world.start}
        self.plan = self._checked_plan(task.plan)
        self.tools = [a for a in self.plan.by_name.values() if a.model]
        # Past the cache, since a callable object need not be hashable.
        agent = None if policy is None else read_policy(policy)
        self.policy = self._checked("the policy", agent)
        noted = self.world.on_approval
        self.on_approval = noted and self._watch("`on_approval`", noted)
        self.more = more
        self.changing = "change" in self.faults and bool(self.plan.changes)
        self.quiet = {a.name for a in self.tools if a.effect == "read"}  # Until shown otherwise.
        self.windows: set[int] = set()
        self.moments: list[int] = []  # Just past the times that the cases mention.
        self.asked = False
        self.fired: set[str] = set()
        self.performed: set[str] = set()
        self.errors: dict[str, str] = {}
        self._results: set[Any] = set()
        self._set_clock()

    def prepare(self) -> list[Sequence[Any]]:
        """Works out the proposals. Returns each way to start: one case for each episode."""
        groups: dict[Any, list[Any]] = {}
        seen: dict[str, Any] = {}
        ahead: set[int] = set()
        for case in self.world.cases:
            begun = start(self.task, self.world, case)
            groups.setdefault(exact((begun.world, begun.now)), []).append(case)
            request = {key: v for key, v in plain(begun.request).items() if key != "id"}
            values = list(scalars([request, plain(begun.world)]))
            seen |= {repr(value): value for value in values}
            ahead |= {value - begun.now for value in values if type(value) is int}
        later = sorted(ms + 1 for ms in ahead if DEFAULT_WAITS[0] <= ms < MAX_MILLIS)
        self.moments = later[:MAX_MOMENTS]
        self._set_clock()
        actuators = list(self.plan.by_name.values())
        found = [candidates(a, self.world.samples, [*seen.values()]) for a in actuators]
        self.arguments = tuple(told for _, told in found)
        self.proposals = [a for actions, _ in found for a in actions] + [
            *self.more,
            *nonsense(actuators),
        ]
        starts: list[Sequence[Any]] = []
        for cases in groups.values():
            for combination in combinations_with_replacement(cases, self.episodes):
                starts.append(combination)
                if len(starts) > MAX_STARTS:
                    raise InputError(f"over {MAX_STARTS:,} ways to start; use fewer episodes")
        return starts

    def widen(self, how: Widen) -> None:
        self.quiet -= {how.loud}
        self.windows |= {how.window} if how.window else set()
        self._set_clock()

    def bounds(self) -> Bounds:
        plan, world = self.plan, self.world
        return Bounds(
            policy=self.policy.name if self.policy else "any",
            cases=len(world.cases),
            episodes=self.episodes,
            max_steps=plan.max_steps,
            max_faults=world.max_faults,
            max_changes=world.max_changes,
            faults=tuple(fault for fault in FAULTS if fault in self.faults),
            assumptions={
                fault: world.assume.get(fault, "left out of this search")
                for fault in FAULTS
                if fault not in self.faults
            },
            waits=self.waits,
            changes=tuple(change.name for change in plan.changes if self.changing),
            arguments=() if self.policy else self.arguments,
            rules=tuple(rule.name for rule in plan.always + plan.sometimes),
            without=(),
            fuzzed=0,
            lapses=self.asked and "time" in self.faults,
            user=User(tuple(world.messages), world.max_messages) if world.messages else None,
        )

    def note(self, episode: Episode) -> None:
        decision, end = episode.decision, episode.end
        if end and end.reason in ("task-error", "policy-error", "policy-timeout"):
            self.errors.setdefault(end.reason, f"an episode ends as {end.reason}: {end.message}")
        if decision is None:
            return
        self.asked |= episode.phase == "asking"
        if decision.guard:
            self.fired.add(decision.guard)
        if decision.error:
            text = f"the guard {decision.guard} breaks, and so blocks: {decision.error}"
            self.errors.setdefault(decision.guard, text)
        if decision.goes_ahead:
            self.performed.add(decision.actuator.name)

    def check_result(self, actuator: Actuator, number: int, result: Any) -> None:
        if (actuator.name, number) not in self._results:
            self._results.add((actuator.name, number))
            acted(actuator, result)

    def _set_clock(self) -> None:
        plan = self.plan
        hooks = [*plan.guards, *(plan.changes if self.changing else ())]
        hooks += [h for a in self.tools for h in (a.on_result, a.on_failure, a.model) if h]
        hooks += [plan.on_message] if plan.on_message else []
        timed = any(hook.timed for hook in hooks + [plan.sensor] * bool(self.policy))
        waits = {*(self.world.waits or (*DEFAULT_WAITS, *self.moments) * timed)}
        self.waits = tuple(sorted(waits | self.windows)) if "time" in self.faults else ()
        self.interleaves = (
            self.episodes > 1 or self.changing or bool(self.waits) or "late" in self.faults
        )

    def _watch(self, label: str, function: Callable[..., Any], lists: bool = False) -> Any:
        self.functions[label] = function
        return repeated(label, function, lists)

    def _checked(self, label: str, hook: Any, lists: bool = False) -> Any:
        return hook and replace(hook, function=self._watch(label, hook.function, lists))

    def _checked_guard(self, guard: Hook) -> Hook:
        check = self._watch(f"the guard {guard.name!r}", guard.function)

        def observed(*args: Any) -> Any:
            verdict = check(*args)
            if type(verdict) is Limit:
                window = verdict.window_ms
                if type(window) is int and window > 0 and window not in self.windows:
                    raise Widen(window=window)
            elif type(verdict) is not Allow:
                self.fired.add(guard.name)
            return verdict

        return replace(guard, function=observed)

    def _checked_plan(self, plan: Plan) -> Plan:
        """The same plan, with each of the author's functions checked for purity as it runs."""
        guards = {guard.name: self._checked_guard(guard) for guard in plan.guards}
        by_name = {
            name: replace(
                a,
                guards=tuple(guards[guard.name] for guard in a.guards),
                on_result=self._checked(f"{a.type.__name__}.on_result", a.on_result),
                on_failure=self._checked(f"{a.type.__name__}.on_failure", a.on_failure),
                model=self._checked(f"the model of {name!r}", a.model, lists=True),
            )
            for name, a in plan.by_name.items()
        }

        def each(role: str, hooks: Sequence[Hook], lists: bool = False) -> tuple[Hook, ...]:
            return tuple(self._checked(f"the {role} {hook.name!r}", hook, lists) for hook in hooks)

        return replace(
            plan,
            by_name=by_name,
            by_type={a.type: a for a in by_name.values()},
            guards=tuple(guards.values()),
            begin=self._watch("`facts`", plan.begin),
            on_message=self._checked("`on_message`", plan.on_message),
            sensor=self._checked("the sensor", plan.sensor),
            always=each("rule", plan.always),
            sometimes=each("rule", plan.sometimes),
            changes=each("change", plan.changes, lists=True),
        )


def _faults(wanted: str | Collection[str] | None, assumed: Collection[Fault]) -> set[Fault]:
    if wanted is None:
        return set(FAULTS) - set(assumed)
    if wanted in ("all", "none"):
        return set(FAULTS) if wanted == "all" else set()
    names = [name.strip() for name in wanted.split(",")] if isinstance(wanted, str) else wanted
    for name in names:
        if name not in FAULTS:
            raise InputError(f"{name!r} is not a fault; {suggest(name, FAULTS)}")
    return {fault for fault in FAULTS if fault in names}
