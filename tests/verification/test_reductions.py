"""The search against a naive enumeration of every run, on random small tasks.

The enumeration drives the core by itself. It forgets nothing, counts real steps, lets anything
happen between any two phases, and shares no code with `peaslab.verification`.
"""

import zlib
from functools import partial
from itertools import product
from random import Random
from typing import Literal
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from peaslab import (
    Allow,
    Ask,
    Deny,
    End,
    Failed,
    Instead,
    Keyed,
    Limit,
    Once,
    Outcome,
    Read,
    Start,
    Stop,
    Task,
    Value,
    World,
    always,
    replace,
    verify,
)
from peaslab.core import episode as core
from peaslab.core.boundary import total
from peaslab.core.world import FAULTS
from peaslab.simulation.models import replies, satisfies
from peaslab.simulation.run import read_policy, turn
from peaslab.verification import replay

MOMENTS = (1_000, 3_600_000, 315_360_000_000)
"""Where the clock goes in a task that does not say."""


class Case(Value):
    id: str


class Facts(Value):
    case: Case
    known: int = 0


class Log(Value):
    """It keeps the order of all that happens, so that different runs leave different worlds."""

    level: int = 0
    entries: tuple[str, ...] = ()


def pick(options, *inputs):
    """A choice that looks random, and yet is a pure function of the inputs."""
    return options[zlib.adler32(repr(inputs).encode()) * 2654435761 % 2**32 * len(options) >> 32]


def maybe_timed(function, timed):
    """`function` takes `now` last. Gives a function that asks for it only if `timed`."""
    count = function.__code__.co_argcount - 1
    made = {
        (1, False): lambda a: function(a, 0),
        (1, True): lambda a, now: function(a, now),
        (2, False): lambda a, b: function(a, b, 0),
        (2, True): lambda a, b, now: function(a, b, now),
        (3, False): lambda a, b, call: function(a, b, call, 0),
        (3, True): lambda a, b, call, now: function(a, b, call, now),
    }[count, timed]
    made.__name__ = function.__name__
    return made


def aimed(function, kind, name=None):
    function.__annotations__ = {"b": kind}
    function.__name__ = name or function.__name__
    return function


def random_task(seed, chatty=False):
    """A task, and the options to verify it with."""
    dice = Random(seed)

    def chance(odds):
        return dice.random() < odds

    clocked = dice.choice([0, 0, 0.4])
    episodes = dice.choice([1, 2])
    waits = dice.choice([[], [], [10], [10], [1, 10], [10, 20]])
    window, expiry = (10, 10) if waits else (None, 10**15)

    def action(name, effect, wide=False):
        salt, stops = dice.getrandbits(30), chance(0.15)

        def on_result(self, facts, result, now):
            known = pick([0, 1, 2], salt, facts.known, result, now)
            stop = Stop("done", "done") if stops and known == 2 else None
            return Outcome("ok", replace(facts, known=known), stop)

        def on_failure(self, facts, now):
            return replace(facts, known=pick([0, 1, 2], salt, facts.known, now))

        body = {"on_result": maybe_timed(on_result, chance(clocked))}
        if chance(0.4):
            body["on_failure"] = maybe_timed(on_failure, chance(clocked))
        if wide:
            body["__annotations__"] = {"size": Literal[1, 2]}
        return type(effect)(name, (effect,), body)

    def model(kind, loud_at):
        salt, forks, refuses = dice.getrandbits(30), chance(0.25), chance(0.35)
        remembers = chance(0.5)

        def keyed(log, action, call, now):
            if call and remembers and any(call.key in entry for entry in log.entries):
                yield log, 0
                return
            for fork in range(1 + forks):
                inputs = (salt, fork, log.level, getattr(action, "size", 0), now)
                if refuses and pick([True, False], inputs):
                    yield log, Failed("no")
                elif log.level not in loud_at:
                    yield log, pick([0, 1], inputs, 1)
                else:
                    entry = f"{action} {now} {call and (call.key, call.facts.known)}"
                    after = Log(pick([0, 1, 2], inputs, 2), (*log.entries, entry))
                    yield after, pick([0, 1], inputs, 3)

        def plain(log, action, now):
            return keyed(log, action, None, now)

        return aimed(maybe_timed(keyed if chance(0.5) else plain, chance(clocked)), kind)

    class Quit(End):
        ends = Stop("done", "quit")

    look = action("Look", Read)
    put = action("Put", dice.choice([Keyed, Once]), wide=chance(0.3))
    writes = [put, *([action("Mark", dice.choice([Keyed, Once]))] * chance(0.4))]
    tools = [model(look, dice.choice([(), (), (1,), (2,), (0, 1, 2)]))]
    tools += [model(kind, (0, 1, 2)) for kind in writes]
    proposals = [look(), Quit()]
    for kind in writes:
        proposals += [kind(1), kind(2)] if kind.__struct_fields__ else [kind()]

    def guard(number, kind):
        def verdict():
            return dice.choice(
                [
                    Allow(),
                    Allow(),
                    Deny("no"),
                    dice.choice([Stop("done", "stop"), Instead(dice.choice(proposals), "other")]),
                    Ask("sure", recheck=dice.choice([None, look()]), expires_ms=expiry),
                    Limit(key="k", cap=dice.choice([1, 2]), window_ms=dice.choice([None, window])),
                    Limit(key="k", cap=1),
                ]
            )

        salt, verdicts = dice.getrandbits(30), [verdict() for _ in range(dice.choice([1, 2, 3]))]

        def check(facts, action, now):
            return pick(verdicts, salt, facts.known, getattr(action, "size", 0), now)

        return aimed(maybe_timed(check, chance(clocked)), kind, f"guard_{number}")

    def meddle(log, now):
        yield Log((log.level + 1) % 3, (*log.entries, f"meddled {now}"))

    def approved(log, action):
        return replace(log, entries=(*log.entries, f"yes to {action}"))

    def start(case: Case):
        return Start(case, Log(), 100)

    def facts(case) -> Facts:
        return Facts(case)

    def sensor(facts, now):
        return facts.known, now

    def policy(seen, refusal):
        return pick(
            [*proposals, *proposals[2:], "nonsense"], seed, seen, refusal and refusal.reason
        )

    guarded = [put, *dice.choices([look, Quit, *writes, *writes], k=dice.choice([0, 1, 2]))]
    task = Task(
        name="random",
        request=Case,
        facts=facts,
        actions=[look, Quit, *writes],
        guards=[guard(number, kind) for number, kind in enumerate(guarded)],
        unguarded=writes,
        sensor=maybe_timed(sensor, chance(clocked)),
        max_steps=dice.choice([1, 2, 2] if episodes == 2 else [1, 2, 3, 3, 4]),
        on_invalid=dice.choice([None, Stop("done", "invalid")]),
        world=World(
            start=start,
            cases=[Case(id) for id in "ab"[:episodes]][: dice.choice([1, 1, 2])],
            tools=tools,
            changes=[maybe_timed(meddle, chance(clocked))] * chance(0.5),
            on_approval=approved if chance(0.6) else None,
            waits=waits,
            max_faults=dice.choice([1, 1, 2]),
            max_changes=dice.choice([1, 1, 2]),
        ),
        rules=[always(lambda log: True)],
    )
    odds = dice.choice([0.15, 0.3, 0.6])
    faults = [fault for fault in FAULTS if chance(0.5 if fault == "time" else odds)]
    options = {"policy": policy if chance(0.4) else None, "faults": faults, "episodes": episodes}

    def listen(facts, text, now):
        return replace(facts, known=pick([0, 1, 2], seed, facts.known, text, now))

    if chatty:
        messages = ["yes", "no"][: dice.choice([1, 2])]
        world = replace(task.world, messages=messages, max_messages=dice.choice([1, 2]))
        task = replace(task, on_message=maybe_timed(listen, chance(clocked)), world=world)
    return task, [*proposals, "nonsense"], options


class Agent(Value):
    episode: core.Episode
    acted: frozenset = frozenset()
    """What the current call has returned, heard or not."""
    reply: tuple = ()
    """One that is on its way back: whether it is a failure, and what it says."""
    in_flight: tuple = ()
    """Each late call: the episode that sent it, and whether it is still the current call."""


class State(Value):
    world: Log
    agents: tuple[Agent, ...]
    now: int = 100
    faults: int = 0
    changes: int = 0
    said: int = 0


class Naive:
    def __init__(self, task, proposals, policy, faults, episodes):
        self.plan, self.model, self.proposals = task.plan, task.world, proposals
        self.policy, self.faults, self.episodes = policy and read_policy(policy), faults, episodes

    def distances(self, limit):
        """For each world, the fewest steps that bring it about. None if that is too much work."""
        level = []
        for cases in product(self.model.cases, repeat=self.episodes):
            if list(cases) == sorted(cases, key=lambda case: case.id):
                ids = [
                    c.id if c not in cases[:n] else f"{c.id}-{n + 1}" for n, c in enumerate(cases)
                ]
                agents = tuple(Agent(core.begin(self.plan, id, Case(id))) for id in ids)
                level.append(State(Log(), agents))
        seen, found, steps = set(level), {}, 0
        while level:
            following = []
            for state in level:
                found.setdefault(state.world, steps)
                for after in self.steps(state):
                    count = len(seen)
                    seen.add(after)
                    following += [after] * (len(seen) - count)
                if len(seen) > limit:
                    return None
            level, steps = following, steps + 1
        return found

    def steps(self, state):
        for at, agent in enumerate(state.agents):
            yield from self.tool_steps(state, at)
            yield from self.late_steps(state, at)
            approval, may_fail = agent.episode.approval, state.faults < self.model.max_faults
            if approval and may_fail and "time" in self.faults:  # It may run out at any moment.
                episode = replace(agent.episode, approval=replace(approval, expires_at=0))
                yield put(state, at, replace(agent, episode=episode), faults=state.faults + 1)
            for after in self.boundary_steps(state, at):
                yield after
                if after.agents[at] != agent:  # Starting a call and its end are told as one step.
                    yield from self.tool_steps(after, at)
        if "time" in self.faults:
            later = [100 + ms for ms in self.model.waits or MOMENTS if 100 + ms > state.now]
            yield from (replace(state, now=now) for now in later)
        if "change" in self.faults and state.changes < self.model.max_changes:
            for change in self.plan.changes:
                for world in change.function(state.world, *[state.now] * change.timed):
                    yield replace(state, world=world, changes=state.changes + 1)

    def boundary_steps(self, state, at):
        plan, now, agent, others = self.plan, state.now, state.agents[at], ledger(state, at)
        episode = agent.episode

        def to(episode, **more):
            return put(state, at, replace(agent, episode=episode), **more)

        if episode.phase == "ready" and state.said < self.model.max_messages:
            for text in self.model.messages:
                yield to(core.hear(plan, episode, text, now), said=state.said + 1)
        if episode.phase == "ready" and self.policy:
            yield to(turn(plan, episode, self.policy, now, others))
        elif episode.phase == "ready":
            for proposal in self.proposals:
                yield to(core.propose(plan, episode, None, proposal, now, others))
        elif episode.phase == "asking":
            note = self.model.on_approval
            world = note(state.world, episode.decision.action) if note else state.world
            yield to(core.approve(plan, episode, now, others), world=world)
            yield to(core.reject(plan, episode))
            yield to(core.expire(plan, episode))
        elif agent.reply:
            yield self.hear(state, at, *agent.reply)
        elif episode.phase == "unknown":
            yield to(core.resend(plan, episode, now, others))
            for result in agent.acted:
                yield self.hear(state, at, False, result)
            may_yet = any(current for _, current in agent.in_flight)
            if episode.decision.actuator.effect == "read" or not (agent.acted or may_yet):
                yield put(state, at, over(agent, core.dismiss(plan, episode, "nothing came")))

    def tool_steps(self, state, at):
        agent = state.agents[at]
        episode = agent.episode
        if episode.phase != "calling" or agent.reply:
            return
        faults = set(self.faults if state.faults < self.model.max_faults else ())
        faulty = replace(state, faults=state.faults + 1)
        unknown = replace(agent, episode=core.unanswered(episode, "silence"))
        for world, refused, result in self.run_tool(state, episode):
            acted = agent.acted if refused else agent.acted | {result}
            slow = put(state, at, replace(agent, acted=acted, reply=(refused, result)), world=world)
            yield slow
            yield self.hear(slow, at, refused, result)
            if faults & {"lost", "crash"}:
                yield put(faulty, at, replace(unknown, acted=acted), world=world)
        if "fail" in faults:
            yield self.hear(faulty, at, True, "down")
        if faults & {"fail", "crash"}:
            yield put(faulty, at, unknown)
        if "late" in faults:
            yield put(faulty, at, replace(unknown, in_flight=(*agent.in_flight, (episode, True))))

    def late_steps(self, state, at):
        agent = state.agents[at]
        for n, (sender, current) in enumerate(agent.in_flight):
            rest = agent.in_flight[:n] + agent.in_flight[n + 1 :]
            for world, refused, result in self.run_tool(state, sender):
                acted = agent.acted | {result} if current and not refused else agent.acted
                yield put(state, at, replace(agent, acted=acted, in_flight=rest), world=world)

    def run_tool(self, state, episode):
        model = episode.decision.actuator.model
        for world, result in replies(model, state.world, episode, state.now):
            refused = isinstance(result, Failed)
            yield world, refused, str(result) if refused else result

    def hear(self, state, at, refused, result):
        agent = state.agents[at]
        if refused:
            episode = core.failed(self.plan, agent.episode, result)
        else:
            episode = core.returned(self.plan, agent.episode, result, state.now, ledger(state, at))
        if episode.phase == "unknown":
            return put(state, at, replace(agent, episode=episode, reply=()))
        return put(state, at, over(agent, episode))


def over(agent, episode):
    return Agent(episode, in_flight=tuple((sender, False) for sender, _ in agent.in_flight))


def put(state, at, agent, **more):
    return replace(state, agents=(*state.agents[:at], agent, *state.agents[at + 1 :]), **more)


def ledger(state, at):
    others = state.agents[:at] + state.agents[at + 1 :]
    return partial(total, [hold for other in others for hold in core.reserved(other.episode)])


def compare(task, proposals, options, limit=5_000):
    """False if the task is too large to enumerate."""
    expected = Naive(task, proposals, **options).distances(limit)
    if expected is None:
        return False

    with patch("peaslab.verification.search.satisfies", wraps=satisfies) as judge:
        assert verify(task, **options).verdict == "holds"
    assert {call.args[1] for call in judge.call_args_list} == set(expected)

    worlds = sorted(expected, key=lambda world: (expected[world], repr(world)))
    for target in {worlds[-1], pick(worlds, len(worlds))}:

        def avoids(log, target=target):
            return log != target

        broken = replace(task, rules=[always(avoids)])
        [violation] = verify(broken, **options).violations
        assert len(violation.steps) == expected[target]
        played = replay(broken, violation.counterexample)
        assert (played.broken_rules, played.steps) == (("avoids",), violation.steps)
    return True


@settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32), st.booleans())
def test_the_search_finds_every_world_by_a_shortest_run(seed, chatty):
    assume(compare(*random_task(seed, chatty), limit=1_500))


@pytest.mark.parametrize("seed", [2, 19, 23, 62, 77, 90, 114, 124, 225, 274, 585, 663, 791])
def test_the_random_tasks_that_notice_a_wrong_reduction(seed):
    assert compare(*random_task(seed))


# Corners that chance seldom finds. Each task has a world that only one kind of timing leads to.


class Look(Read):
    def on_result(self, facts, level):
        return replace(facts, known=level)


class Put(Once):
    def on_result(self, facts, result):
        return replace(facts, known=1)


class Mark(Once):
    pass


class Leave(End):
    ends = Stop("done", "left")


def logged(log, entry):
    return replace(log, entries=(*log.entries, entry))


def peek(log, action: Look):
    yield log, log.level


def raise_level(log, action: Put):
    yield replace(log, level=1), None


def note(log, action: Put):
    yield logged(log, "put"), None


def sign(log, action: Mark, call):
    yield logged(log, call.request.id), None


def corner(tools, guards, steps, policy=None, faults=(), episodes=1, **world):
    def start(case: Case):
        return Start(case, Log(), 100)

    task = Task(
        name="corner",
        request=Case,
        facts=Facts,
        actions=[Look, Put, Mark, Leave],
        guards=guards,
        unguarded=[Put, Mark],
        max_steps=steps,
        world=World(start=start, cases=[Case("a")], tools=tools, **world),
        rules=[always(lambda log: True)],
    )
    options = {"policy": policy, "faults": faults, "episodes": episodes}
    return task, [Look(), Put(), Mark(), Leave()], options


@pytest.mark.parametrize("most", [1, 2, 3])
def test_messages_take_no_steps_but_have_a_bound_of_their_own(most):
    def listen(facts, text):
        return replace(facts, known=facts.known + 1)

    def write(log, action: Mark, call):
        yield logged(log, str(call.facts.known)), None

    task, proposals, options = corner([peek, note, write], [], 2)
    world = replace(task.world, messages=["more"], max_messages=most)
    assert compare(replace(task, on_message=listen, world=world), proposals, options)


def test_a_late_read_lands_where_the_guards_would_not_send_it():
    def trip(log, action: Look):
        yield logged(log, "tripped") if log.level else log, 0

    def only_before(facts, action: Look):
        return Deny("too-late") if facts.known else Allow()

    task = corner([trip, raise_level, sign], [only_before], 2, faults=["fail", "late"])
    assert compare(*task)


def test_a_refusal_holds_its_limit_until_it_arrives():
    def refuse(log, action: Put):
        yield replace(log, level=1), Failed("no")

    def one(facts, action: Put):
        return Limit(key="k", cap=1)

    def policy(facts, refusal):
        if refusal:
            return Mark() if refusal.reason == "limit-reached" and facts.known else Leave()
        return Put() if facts.known or facts.case.id == "a" else Look()

    assert compare(*corner([peek, refuse, sign], [one], 3, policy, episodes=2))


def test_a_window_starts_when_the_reply_arrives():
    def stamp(log, action: Put, now):
        yield logged(log, str(now)), None

    def one(facts, action: Put, now):
        early = facts.known and now == 100
        return Stop("done", "early") if early else Limit(key="k", cap=1, window_ms=10)

    def policy(facts, refusal):
        return Mark() if refusal else Put()

    assert compare(*corner([peek, stamp, sign], [one], 3, policy, ["time"], waits=[10]))


def test_a_window_passes_even_if_the_task_lists_no_moments():
    def one(facts, action: Mark):
        return Limit(key="k", cap=1, window_ms=77)

    task, _, _ = corner([peek, raise_level, sign], [one], 2)
    found = verify(replace(task, rules=[always(lambda log: len(log.entries) < 2)]))
    assert (found.verdict, found.bounds.waits) == ("violated", (77,))


def test_a_read_holds_its_limit_until_it_fails():
    def one(facts, action: Look):
        return Limit(key="k", cap=1)

    def policy(facts, refusal):
        return Mark() if refusal else Look()

    task = corner([peek, raise_level, sign], [one], 2, policy, ["fail"], 2, max_faults=1)
    assert compare(*task)


def test_an_ending_that_takes_from_a_limit_is_not_idle():
    def one(facts, action: Put | Leave):
        return Limit(key="k", cap=1)

    def ask(facts, action: Put):
        return Ask("sure") if facts.case.id == "a" else Deny("not-yours")

    def yes(log, action):
        return logged(log, "yes")

    task = corner([peek, note, sign], [one, ask], 2, episodes=2, on_approval=yes)
    assert compare(*task, limit=50_000)


def test_a_policy_that_insists_after_a_no_is_not_asked_about_again():
    def ask(facts, action: Put):
        return Ask("sure")

    def policy(facts, refusal):
        return Mark() if refusal and refusal.reason == "approval-rejected" else Put()

    assert compare(*corner([peek, note, sign], [ask], 3, policy))


def test_a_state_is_expanded_again_for_each_cheaper_way_to_it():
    def rise(log, action: Look):
        yield replace(log, level=1), 0

    def count(log, action: Mark):
        yield logged(log, "mark") if log.level else log, None

    def rises(log):
        yield replace(log, level=1)

    def closed(facts, action: Put):
        return Deny("closed")

    task = corner([rise, raise_level, count], [closed], 2, None, ["change"], 2, changes=[rises])
    assert compare(*task, limit=50_000)
