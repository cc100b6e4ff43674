"""Counterexamples: stored as events, run again through the core, and told as a story."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Proposal
from peaslab.core.boundary import total
from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.simulation.models import blame, world_of
from peaslab.simulation.result import Result
from peaslab.verification import moves, story
from peaslab.verification.moves import Event
from peaslab.verification.story import Scene


class Counterexample(Value, kw_only=True):
    format: Literal["peaslab-counterexample"] = "peaslab-counterexample"
    version: Literal[1] = 1
    task: str
    settings: Mapping[str, Any] = {}
    """The task's parameters, for `peas run` to set again."""
    max_steps: int | None = None
    without: tuple[str, ...] = ()
    rule: str
    cases: tuple[Any, ...]
    """One for each episode."""
    events: tuple[Event, ...]


class Replay(Value):
    steps: tuple[Scene, ...]
    results: tuple[Result, ...]
    """One for each episode."""
    broken_rules: tuple[str, ...]


def replay(task: Task, counterexample: Counterexample | Mapping[str, Any]) -> Replay:
    """Lets the same things happen again. What a changed task no longer allows is left out."""
    stored = convert(counterexample, Counterexample)
    for guard in stored.without:
        task = task.without(guard)
    world_of(task)
    cases = [convert(case, task.plan.case) for case in stored.cases]
    if not cases or any(not 0 <= event.episode < len(cases) for event in stored.events):
        raise InputError("the counterexample has an event for an episode that has no case")
    try:
        run = _Run(task, cases)
        for event in stored.events:
            run.play(event)
    except Exception as error:
        raise blame(task, error) from error
    results = tuple(Result(task, history, run.worlds) for history in run.histories)
    return Replay(tuple(run.scenes), results, results[0].broken_rules)


class _Run:
    def __init__(self, task: Task, cases: list[Any]) -> None:
        self.plan, self.model = task.plan, world_of(task)
        begun, self.seats = moves.seats(task, task.plan, cases)
        self.started = self.now = begun.now
        self.worlds = [begun.world]
        self.histories = [[seat.episode] for seat in self.seats]
        self.scenes: list[Scene] = []
        self.caller: int | None = None  # The episode whose call the last scene started.

    def play(self, event: Event) -> None:
        before = self.worlds[-1]
        outside = event.kind in ("time", "change")
        index = None if outside else event.episode
        goes_on = self.caller == event.episode and event.kind in story.ENDS_CALL
        text = self.outside(event) if outside else self.inside(event, goes_on)
        if text is None:
            return
        changes = story.differences(before, self.worlds[-1])
        if goes_on:
            last = self.scenes[-1]
            self.scenes[-1] = replace(last, text=f"{last.text} {text}", world=last.world + changes)
            self.caller = None
        else:
            self.scenes.append(Scene(index, event.kind, text, changes))
            calling = not outside and self.seats[event.episode].episode.phase == "calling"
            starts = event.kind in ("propose", *moves.BETWEEN_CALLS)
            self.caller = index if calling and starts else None

    def outside(self, event: Event) -> str | None:
        if event.kind == "time":
            if (passed := self.started + event.ms - self.now) <= 0:
                return None
            self.now += passed
            return story.time_passes(passed)
        for change in self.plan.changes:
            if change.name == event.name:
                worlds = moves.changed(change, self.worlds[-1], self.now)
                if 0 <= event.choice < len(worlds):
                    self.worlds.append(worlds[event.choice])
                    return story.change_happens(change)
        return None

    def inside(self, event: Event, goes_on: bool) -> str | None:
        plan, now, kind, seat = self.plan, self.now, event.kind, self.seats[event.episode]
        if (kind, event.which) not in moves.possible(seat):
            return None
        others = [other for other in self.seats if other is not seat]
        ledger = partial(total, [hold for other in others for hold in core.reserved(other.episode)])
        episode, result = seat.episode, event.name if kind == "say" else None
        if kind == "propose":
            sensor = plan.sensor
            seen = sensor.function(episode.facts, *[now] * sensor.timed)
            proposal = Proposal(event.name, {} if event.args is None else event.args)
            after = replace(seat, episode=core.propose(plan, episode, seen, proposal, now, ledger))
        else:
            if kind == "approve" and self.model.on_approval:
                self.worlds.append(self.model.on_approval(self.worlds[-1], episode.decision.action))
            if kind in moves.RUNS_TOOL:
                listed = moves.answers(moves.sender(seat, kind, event.which), self.worlds[-1], now)
                world, result = listed[event.choice if 0 <= event.choice < len(listed) else 0]
                self.worlds.append(world)
            after = moves.advance(plan, seat, kind, event.which, result, now, ledger)
        self.seats[event.episode] = after
        self.histories[event.episode].append(after.episode)
        return story.tell(event, seat, after, result, goes_on)
