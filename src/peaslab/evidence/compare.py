"""What the candidate newly permits or newly blocks.

Both tasks get the same proposals, breadth first, so the first example of a difference is a shortest
one. A run is not followed past a write that only one of them made: the worlds have parted, and
whatever differs later would be a consequence.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Action, Failed, Proposal
from peaslab.core.boundary import Decision
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError
from peaslab.core.sensitive import Secrets, masked
from peaslab.core.task import Task
from peaslab.core.trace import phrase
from peaslab.core.values import Value, readable, to_json
from peaslab.evidence.config import Search
from peaslab.evidence.record import Comparison, Difference
from peaslab.simulation.models import acted, blame, start, world_of
from peaslab.verification.identity import exact
from peaslab.verification.moves import answers
from peaslab.verification.scope import Scope
from peaslab.verification.story import time_passes

_REJECTED = "a person says no"


class Pair(Value):
    """A case as each task reads it, and the actions that their policies proposed for it."""

    baseline: Any
    candidate: Any
    proposed: tuple[Action, ...] = ()


class _Side(Value):
    """One task between two steps, and how the last one went."""

    episode: Episode
    world: Any
    started: int
    idle: bool = False
    """Its episode was already over."""
    asked: Decision | None = None
    done: Decision | None = None
    """The decision that was carried out."""
    answer: str = ""

    def key(self) -> Any:
        e = self.episode
        return exact((e.facts, e.holds, e.rejected, e.writes, e.phase, self.world))

    def deed(self) -> tuple[str, bytes] | None:
        done = self.done
        if done is None or (done.actuator.effect == "end" and done.action != done.args):
            return None  # An ending in the proposal's place is a way to say no.
        return done.actuator.name, to_json(done.action)


class _Node(Value):
    pair: Pair
    old: _Side
    new: _Side
    elapsed: int = 0
    parent: "_Node | None" = None
    action: Any = None


def compare(baseline: Task, candidate: Task, pairs: Sequence[Pair], search: Search) -> Comparison:
    walk = _Walk(baseline, candidate, search)
    try:
        complete = walk.run(pairs, search.max_comparisons)
    except InputError:
        raise
    except Exception as error:
        raise blame(candidate, error) from error
    found = sorted(walk.found.values(), key=lambda each: each.direction != "permits")
    return Comparison(tuple(found), len(pairs), len(walk.actions), walk.waits, walk.tried, complete)


class _Walk:
    def __init__(self, baseline: Task, candidate: Task, search: Search) -> None:
        self.tasks = baseline, candidate
        self.found: dict[Any, Difference] = {}
        self.tried = 0
        scopes = [Scope(task, None, search.faults, 1) for task in (candidate, baseline)]
        for scope in scopes:
            scope.prepare()
        self.failing = "fail" in scopes[0].faults
        self.waits = tuple(sorted({ms for scope in scopes for ms in scope.waits}))
        self.actions = self.named([a for s in scopes for a in s.proposals if isinstance(a, Action)])

    def named(self, actions: Sequence[Action]) -> dict[Proposal, Action]:
        """Each task has classes of its own, so an action goes to both by name."""
        types = {**self.tasks[0].plan.by_type, **self.tasks[1].plan.by_type}
        named: dict[Proposal, Action] = {}
        for action in actions:
            named.setdefault(Proposal(types[type(action)].name, to_json(action).decode()), action)
        return named

    def run(self, pairs: Sequence[Pair], budget: int) -> bool:
        baseline, candidate = self.tasks
        queue = deque(
            _Node(pair, _begin(baseline, pair.baseline), _begin(candidate, pair.candidate))
            for pair in pairs
        )
        seen = {_key(node) for node in queue}
        while queue:
            node = queue.popleft()
            later = [ms for ms in self.waits if ms > node.elapsed]
            for elapsed in (node.elapsed, *later):
                for proposal, action in (self.named(node.pair.proposed) | self.actions).items():
                    if self.tried == budget:
                        return False
                    self.tried += 1
                    olds = self.step(baseline, node.old, proposal, elapsed)
                    news = self.step(candidate, node.new, proposal, elapsed)
                    for old, new in _matched(olds, news):
                        after = _Node(node.pair, old, new, elapsed, node, (proposal.name, action))
                        self.judge(after)
                        if _goes_on(old, new) and (key := _key(after)) not in seen:
                            seen.add(key)
                            queue.append(after)
        return True

    def step(self, task: Task, side: _Side, proposal: Proposal, elapsed: int) -> dict[str, _Side]:
        """Each way in which the step can end, by what the tool or the person answered."""
        episode, now = side.episode, side.started + elapsed
        idle = episode.phase == "ended"
        episode = episode if idle else core.propose(task.plan, episode, None, proposal, now)
        ends: dict[str, _Side] = {}
        for end in self.finish(task, _Side(episode, side.world, side.started, idle), now):
            label = end.answer
            while label in ends:  # One answer may leave either of two worlds.
                label += "'"
            ends[label] = end
        return ends

    def finish(self, task: Task, side: _Side, now: int) -> Iterator[_Side]:
        plan, episode, decision = task.plan, side.episode, side.episode.decision
        if episode.phase == "asking":
            side, note = replace(side, asked=decision), world_of(task).on_approval
            world = note(side.world, decision.action) if note else side.world
            approved = replace(side, episode=core.approve(plan, episode, now), world=world)
            yield from self.finish(task, approved, now)
            yield replace(side, episode=core.reject(plan, episode), answer=_REJECTED)
        elif episode.phase == "calling":
            recheck = episode.approval and episode.approval.rechecks
            failures = [(side.world, Failed())] * (self.failing and not recheck)
            for world, result in answers(episode, side.world, now) + failures:
                if acted(decision.actuator, result):
                    after = core.returned(plan, episode, result, now)
                    answer = "" if result is None else f"it answers {readable(masked(result))}"
                else:
                    after, answer = core.failed(plan, episode, str(result)), "it fails"
                done = None if recheck else decision
                further = replace(side, episode=after, world=world, done=done, answer=answer)
                yield from self.finish(task, further, now)
        elif not side.idle and decision.goes_ahead and decision.actuator.effect == "end":
            yield replace(side, done=decision)
        else:
            yield side

    def judge(self, node: _Node) -> None:
        old, new = node.old, node.new
        before, after = old.deed(), new.deed()
        if before != after:
            if after:
                self.note("permits", after[0], node)
            if before:
                self.note("blocks", before[0], node)
        elif after and bool(old.asked) != bool(new.asked):
            self.note("permits" if old.asked else "blocks", after[0], node)

    def note(self, direction: Literal["permits", "blocks"], action: str, node: _Node) -> None:
        key = direction, action, _ruling(node.old, brief=True), _ruling(node.new, brief=True)
        if key in self.found:
            return
        path = [node]
        while path[0].parent:
            path.insert(0, path[0].parent)
        steps = []
        for before, after in pairwise(path):
            if after.elapsed > before.elapsed:
                steps.append(time_passes(after.elapsed - before.elapsed).lower().rstrip("."))
            told = ["a person says yes"] * after.new.episode.approved + [after.new.answer]
            told = [] if after is node else [*filter(None, told)]
            steps.append(phrase(*after.action) + (f" ({'; '.join(told)})" if told else ""))
        case, rulings = node.pair.candidate, (_ruling(node.old), _ruling(node.new))
        hide = Secrets(case, [(each.old, each.new, each.action) for each in path]).hide
        self.found[key] = Difference(
            direction, action, hide(case)["id"], hide(case), tuple(hide(steps)), *hide(rulings)
        )


def _begin(task: Task, case: Any) -> _Side:
    begun = start(task, world_of(task), case)
    return _Side(core.begin(task.plan, case.id, begun.request), begun.world, begun.now)


def _key(node: _Node) -> Any:
    return id(node.pair), node.old.key(), node.new.key(), node.elapsed


def _matched(olds: dict[str, _Side], news: dict[str, _Side]) -> Iterator[tuple[_Side, _Side]]:
    """Like answer goes with like. One that only one side can get goes with the other's first."""
    first_old, first_new = next(iter(olds.values())), next(iter(news.values()))
    for label in news | olds:
        if not label.startswith(_REJECTED) or (label in olds and label in news):
            yield olds.get(label, first_old), news.get(label, first_new)


def _goes_on(old: _Side, new: _Side) -> bool:
    if old.episode.phase == new.episode.phase == "ended":
        return False
    effects = {side.done.actuator.effect for side in (old, new) if side.done and side.deed()}
    if old.deed() != new.deed():
        return effects == {"read"}
    return effects <= {"read"} or (old.answer == "it fails") == (new.answer == "it fails")


def _ruling(side: _Side, brief: bool = False) -> str:
    """`brief` leaves arguments out, so that one cause has one example."""
    episode, done = side.episode, side.done
    if side.idle:
        assert episode.end
        return f"has already ended ({episode.end.reason})"
    decision = side.asked if done and side.asked else episode.decision
    why = f"{decision.reason}, guard {decision.guard}" if decision.guard else decision.reason
    if done is None:
        return f"blocks it ({why})"
    if side.asked:
        return f"asks a person first ({why})"
    if done.action != done.args:
        return f"does {phrase(done.actuator.name, None if brief else done.action)} instead ({why})"
    return "allows it"
