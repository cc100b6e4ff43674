import itertools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import (
    Action,
    Allow,
    Ask,
    Deny,
    End,
    Failed,
    InputError,
    Instead,
    Keyed,
    Limit,
    Meta,
    Once,
    Read,
    Sensitive,
    Stop,
    Task,
    Value,
    replace,
)
from peaslab.live import Inbox, Runtime, archive
from peaslab.live.journal import Journal
from peaslab.live.replay import Replay, commits
from peaslab.policies import Proposal

MINUTE = 60_000
Amount = Annotated[int, Meta(gt=0)]


class Job(Value):
    id: str


class Facts(Value):
    job: Job
    balance: int = 1_000
    read_at: int = 0
    failures: int = 0


class Look(Read):
    def on_result(self, facts: Facts, balance: int, now) -> Facts:
        return replace(facts, balance=balance, read_at=now)

    def on_failure(self, facts: Facts) -> Facts:
        return replace(facts, failures=facts.failures + 1)


class Pay(Keyed):
    amount: Amount
    on_failure = Look.on_failure


class Send(Once):
    amount: Amount
    card: Sensitive[str] = ""


class Close(End):
    ends = Stop("closed", "done")


def desk(cap=100, threshold=40, **changes):
    def calls(facts, action: Action):
        return Limit(key="all", cap=4, window_ms=5 * MINUTE)

    def reliable(facts, action: Pay | Send, now):
        if facts.failures % 2 and action.amount == 10:
            return Deny("unreliable")
        if action.amount == 25:
            return Instead(Pay(45 if facts.read_at // MINUTE % 2 else 20), "rounded")
        return Allow() if action.amount <= facts.balance else Deny("no-funds")

    def budget(facts, action: Pay | Send):
        return Limit(key="all", amount=action.amount, cap=cap)

    def large(facts, action: Pay | Send):
        ask = Ask("large", recheck=Look(), expires_ms=10 * MINUTE)
        return ask if action.amount > threshold else Allow()

    def low(facts, action: Send):
        return Ask("low") if facts.balance < 100 else Allow()

    parts = {"guards": [calls, reliable, budget, large, low], "facts": Facts, "request": Job}
    return Task(name="desk", actions=[Look, Pay, Send, Close], **parts | changes)


TOOLS = {"look": lambda call: 1_000, "pay": lambda call: None, "send": lambda call: None}


def run(path, task, tools=TOOLS, **episodes):
    with Runtime(task, tools, path, backoff=0) as runtime:
        for id, proposals in episodes.items():
            session = runtime.open(Job(id))
            for proposal in proposals:
                session.submit(proposal)


def differences(path, task):
    with Journal(path) as journal, journal.snapshot():
        return list(Replay(task, journal))


def brief(path, task):
    return [(d.id, d.step, d.was.verdict, d.now.verdict) for d in differences(path, task)]


@pytest.fixture
def path(place):
    return place


amounts = st.sampled_from([10, 20, 25, 45, 50])
proposals = st.one_of(
    st.builds(Pay, amounts),
    st.builds(Send, amounts),
    st.sampled_from([Look(), Look(), Pay(45), "close", "pay", "nothing", Pay(-1), None]),
    st.builds(Proposal, st.just("pay"), st.sampled_from(['{"amount":', {"amount": "1"}])),
)
events = st.one_of(
    st.tuples(st.just("submit"), proposals),
    st.tuples(st.just("submit"), proposals),
    st.tuples(st.just("answer"), st.sampled_from([True, True, False])),
    st.tuples(st.just("wait"), st.sampled_from([1, 3, 6, 11])),
)
behaviours = st.sampled_from(["ok", "ok", "low", "failed", "broken", "broken", "overlap"])


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    st.lists(st.tuples(st.integers(0, 2), events), min_size=20, max_size=40),
    st.lists(behaviours, min_size=3, max_size=12),
    st.sampled_from([60, 150, 400]),
)
def test_an_unchanged_task_gives_no_differences(script, conduct, cap):
    task, script, conduct = desk(cap), iter(script), itertools.cycle(conduct)
    now, busy = 1_000 * MINUTE, set()

    def tool(call):
        match next(conduct):
            case "failed":
                raise Failed("No.")
            case "broken":
                raise OSError
            case "overlap":  # Other episodes go on while this call holds its reservation.
                for who, event in itertools.islice(script, 2):
                    act(who, *event)
            case "low":
                return 48
        return 1_000

    def act(who, kind, value):
        nonlocal now
        if kind == "wait":
            now += value * MINUTE
        elif who not in busy:
            busy.add(who)
            if kind == "submit":
                sessions[who].submit(value)
            elif (result := sessions[who].resume()).ticket:
                with suppress(InputError):  # It has just expired.
                    if result.reason == "outcome-unknown":
                        inbox.settle(result.ticket, "test", value)
                    else:
                        (inbox.approve if value else inbox.reject)(result.ticket, "test")
                sessions[who].resume()
            busy.remove(who)

    with tempfile.TemporaryDirectory() as folder:
        path, tools = Path(folder, "peas.db"), dict.fromkeys(TOOLS, tool)
        options = {"backoff": 0, "attempts": 2, "tool_timeout": 86_400, "clock": lambda: now}
        with Runtime(task, tools, path, **options) as runtime:
            inbox, sessions = Inbox(runtime.journal), [runtime.open(Job(id)) for id in "abc"]
            for who, event in script:
                act(who, *event)
        assert differences(path, task) == []


def test_nor_does_it_after_threads_have_raced_for_a_limit(path):
    def budget(facts, action: Pay):
        return Limit(key="all", amount=action.amount, cap=300)

    def pay(call):
        if call.args.amount % 2:
            raise Failed("No.")

    def episode(n):
        session = runtime.open(Job(str(n)))
        return [session.submit(Pay(amount)).step.outcome for amount in (7, 4, 9, 2)]

    task = desk(guards=[budget], unguarded=[Send])
    with Runtime(task, TOOLS | {"pay": pay}, path) as runtime, ThreadPoolExecutor(16) as pool:
        outcomes = set(itertools.chain(*pool.map(episode, range(80))))
    assert outcomes == {"ok", "failed", "blocked"}
    assert differences(path, task) == []


def test_a_call_that_would_be_blocked_still_counts_since_it_was_made(path):
    run(path, desk(), a=[Pay(40)], b=[Pay(40), Pay(10)])
    assert brief(path, desk(cap=50)) == [("b", 1, "allow", "deny"), ("b", 2, "allow", "deny")]


def test_a_call_that_would_be_allowed_takes_nothing_since_it_was_not(path):
    run(path, desk(cap=50), a=[Pay(40), Pay(40), Pay(10)])
    assert brief(path, desk(cap=80)) == [("a", 2, "deny", "allow")]


def test_a_new_limit_adds_up_the_calls_of_the_past(path):
    def twice(facts, action: Pay):
        return Limit(key="all", cap=2)

    run(path, desk(), a=[Pay(1)], b=[Pay(1)], c=[Pay(1)])
    assert brief(path, desk(guards=[twice], unguarded=[Send])) == [("c", 1, "allow", "deny")]


def test_facts_come_from_the_real_results(path):
    def rich(facts, action: Pay):
        return Allow() if facts.balance > 500 else Deny("poor", "Too little.")

    tools = TOOLS | {"look": lambda call: {"a": 100, "b": 900}[call.request.id]}
    run(path, desk(), tools, a=[Look(), Pay(5)], b=[Look(), Pay(5)])
    (found,) = differences(path, desk(guards=[rich], unguarded=[Send]))
    assert (found.id, found.now.guard, found.now.message) == ("a", "rich", "Too little.")


def test_an_approval_covers_only_the_guard_that_asked(path):
    with Runtime(desk(), TOOLS, path) as runtime:
        session = runtime.open(Job("a"))
        Inbox(runtime.journal).approve(session.submit(Pay(50)).ticket, "test")
        assert session.submit(Pay(50)).ok

    def second(facts, action: Pay):
        return Ask("second")

    def no_reads(facts, action: Look):
        return Deny("no-reads")

    assert brief(path, desk(threshold=60)) == [("a", 1, "ask", "allow")]
    assert brief(path, desk(guards=[*desk().guards, second])) == [("a", 1, "allow", "ask")]
    (recheck,) = differences(path, desk(guards=[*desk().guards, no_reads]))
    assert (recheck.proposal.name, recheck.now.reason) == ("look", "no-reads")


def test_a_resend_is_a_decision_too(path):
    now, start = 1_000 * MINUTE, 1_000 * MINUTE

    def pay(call):
        nonlocal now
        if now == start:
            now += 2 * MINUTE
            raise OSError

    def early(facts, action: Pay, now):
        return Allow() if now < start + MINUTE else Deny("late")

    with Runtime(desk(), TOOLS | {"pay": pay}, path, backoff=0, clock=lambda: now) as runtime:
        assert runtime.open(Job("a")).submit(Pay(5)).ok
    assert brief(path, desk(guards=[early], unguarded=[Send])) == [("a", 1, "allow", "deny")]


def test_a_call_that_acted_after_it_was_written_off_counts_again(path):
    release = threading.Event()
    slow = TOOLS | {"send": lambda call: release.wait(60) and None}
    with Runtime(desk(cap=50), slow, path, tool_timeout=0.05) as runtime:
        session = runtime.open(Job("a"))
        ticket = session.submit(Send(30)).ticket
        runtime.journal.database.leave()  # As if it had died, for all that others can tell.
        Inbox(runtime.journal).settle(ticket, "test", acted=False)
        session.resume()
        release.set()
    run(path, desk(cap=50), b=[Pay(30)])
    assert brief(path, desk(cap=50)) == []
    assert brief(path, desk(cap=60)) == [("b", 1, "deny", "allow")]


def test_pruned_episodes_count_from_when_they_spent(path):
    now = 1_000 * MINUTE
    with Runtime(desk(cap=50), TOOLS, path, clock=lambda: now) as runtime:
        early, old, late = (runtime.open(Job(id)) for id in ("early", "old", "late"))
        for session, proposal in [(early, Pay(15)), (old, Pay(30)), (old, Close()), (late, Pay(9))]:
            now += MINUTE
            session.submit(proposal)
        assert archive.prune(runtime.journal, now, None) == 1
    assert brief(path, desk(cap=50)) == []
    assert brief(path, desk(cap=54)) == [("late", 1, "deny", "allow")]


def test_a_lower_step_limit_and_a_missing_action_are_differences(path):
    run(path, desk(), a=[Look(), Pay(5), Close()])
    assert [d.now.reason for d in differences(path, desk(max_steps=2))] == ["step-limit"]
    fewer = replace(desk(), actions=[Look, Pay, Send])
    assert [d.now.reason for d in differences(path, fewer)] == ["unknown-action"]


def test_what_the_task_cannot_read_is_reported_once(path):
    class Owned(Value):
        id: str
        owner: str

    def begin(job: Owned) -> Facts:
        return Facts(Job(job.id))

    class Worded(Read):
        action_name = "look"

        def on_result(self, facts: Facts, balance: str) -> Facts:
            return facts

    run(path, desk(), a=[Look(), Pay(5), Pay(5)])
    (found,) = differences(path, desk(request=Owned, facts=begin))
    assert (found.step, found.now.message) == (1, "its request: owner: missing")
    (found,) = differences(path, replace(desk(), actions=[Worded, Pay, Send, Close]))
    assert (found.step, found.now.verdict) == (2, "unreadable")
    assert found.now.message == "the result of step 1: expected str, got int"


def test_sensitive_arguments_are_hidden(path):
    run(path, desk(), a=[Send(30, "4242-4242")])
    (found,) = differences(path, desk(cap=1))
    assert found.proposal.args == {"amount": 30, "card": "[sensitive]"}
    assert "4242" not in repr(found)


def test_each_episode_is_let_go_at_its_last_commit_while_others_write(path):
    run(path, desk(), a=[Pay(1), Pay(1)], b=["nothing"])
    with Journal(path) as journal, journal.snapshot():
        stream = commits(journal, "desk")
        seen = [next(stream)]
        run(path, desk(), a=[Close()], c=[Close()])
        seen += stream
    assert [(row.id, last) for row, _, last in seen] == [
        *[("a", False)] * 3,
        ("a", True),
        ("b", True),
    ]


def test_insisting_after_a_no_still_ends_the_episode(path):
    with Runtime(desk(), TOOLS, path) as runtime:
        session = runtime.open(Job("a"))
        Inbox(runtime.journal).reject(session.submit(Pay(50)).ticket, "test")
        assert [session.submit(Pay(50)).status for _ in range(2)] == ["open", "refused"]
    assert brief(path, desk()) == []
    assert brief(path, desk(threshold=60)) == [("a", 1, "ask", "allow"), ("a", 2, "stop", "allow")]


def test_what_the_user_said_is_kept_and_heard_again(path):
    class Chat(Value):
        job: Job
        agreed: bool = False

    class Wipe(Once):
        pass

    def agreed(chat, wipe: Wipe):
        return Allow() if chat.agreed else Deny("not-agreed")

    def careful(chat, wipe: Wipe):
        return Ask("sure")

    def listening_for(word, *guards):
        def listen(chat, text):
            return replace(chat, agreed=text == word)

        return Task(
            name="chat",
            request=Job,
            facts=Chat,
            on_message=listen,
            actions=[Wipe],
            guards=[agreed, *guards],
        )

    tools = {"wipe": lambda call: None}
    with Runtime(listening_for("yes"), tools, path) as runtime:
        session = runtime.open({"id": "a"})
        assert not session.submit(Wipe()).ok
        session.hear("yes")
    with Runtime(listening_for("yes"), tools, path) as runtime:
        assert runtime.open({"id": "a"}).submit(Wipe()).ok
    assert differences(path, listening_for("yes")) == []
    [changed] = differences(path, listening_for("oui"))
    assert (changed.step, changed.now.reason) == (2, "not-agreed")

    with Runtime(listening_for("yes", careful), tools, path) as runtime:
        session = runtime.open({"id": "b"})
        session.hear("yes")
        assert session.submit(Wipe()).ticket
        with pytest.raises(InputError, match="still waiting"):
            session.hear("no")
