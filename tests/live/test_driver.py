"""Calls that go wrong: lost, late, failed, settled and reconciled."""

import asyncio
import tempfile
import threading
from functools import partial
from itertools import chain, repeat

import pytest
import till
import till_faults
from hypothesis import given, settings
from hypothesis import strategies as st
from till import Facts, Lookup, Order, Pay, Receipt, Refund
from till_rig import Clock, Desk, Gate, down, outcomes, then_lost, ticket, until

from peaslab import Failed, InputError, Limit, Once, Value, Verdict, load_task, replace, simulate
from peaslab.core import episode as core
from peaslab.core.trace import trace
from peaslab.core.values import plain
from peaslab.live import Inbox, Runtime, driver
from peaslab.live.driver import NO_REPLY
from peaslab.live.journal import Journal
from peaslab.policies import Proposal


def in_turn(*tools):
    """The last one takes all further calls."""
    turns = chain(tools, repeat(tools[-1]))
    return lambda call: next(turns)(call)


def declines(call):
    raise Failed("No funds.")


def has_room(desk, amount):
    return desk.submit(Pay("A", amount), task=till.task(threshold=100), id="probe").ok


def test_a_keyed_write_is_resent_under_its_key(desk):
    refund = in_turn(down, then_lost(desk.bank.refund), desk.bank.refund)
    result = desk.run(ticket("refund 10", "refund 20"), tools={"refund": refund})
    assert (result.status, result.external_actions) == ("closed", 2)
    assert desk.bank.keys("refund") == ["till:t:1", "till:t:1", "till:t:2"]
    assert desk.bank.paid() == [10, 20]


def test_a_read_without_a_reply_fails_after_its_attempts(desk):
    result = desk.run(ticket(), tools={"lookup": then_lost(desk.bank.lookup)}, attempts=4)
    assert outcomes(result) == ["lookup failed", "give_up give_up"]
    assert result.trace[0].message == NO_REPLY
    assert result.trace[0].error.startswith("ConnectionError: reset")
    assert len(desk.bank.keys("lookup")) == 4


def test_a_tool_that_did_not_act_frees_its_amount(desk):
    step = desk.run(ticket("pay 40"), tools={"pay": declines}).trace[1]
    assert (step.outcome, step.message) == ("failed", "No funds.")
    assert has_room(desk, 100)


def test_a_failed_resend_says_nothing_about_the_first_attempt(desk):
    refund = in_turn(then_lost(desk.bank.refund), declines)
    assert desk.run(ticket("refund 40"), tools={"refund": refund}).reason == "outcome-unknown"
    assert not has_room(desk, 61)


def test_a_failure_in_broken_text_is_still_a_failure(desk):
    def pay(call):
        raise Failed("half \ud800")

    assert desk.run(ticket("pay 40"), tools={"pay": pay}).trace[1].message == "half \\ud800"


@pytest.mark.parametrize("error", [SystemExit(1), KeyboardInterrupt(), asyncio.CancelledError()])
def test_whatever_else_a_write_raises_leaves_it_unknown(desk, error):
    def pay(call):
        raise error

    assert desk.run(ticket("pay 40"), tools={"pay": pay}).reason == "outcome-unknown"


@pytest.mark.parametrize(
    "reply", [None, {}, {"amount": "40"}, {"amount": 40, "x": 1}, Receipt(True), object(), [40]]
)
def test_an_invalid_result_leaves_a_write_unknown(desk, reply):
    result = desk.run(ticket("pay 40"), tools={"pay": lambda call: reply})
    assert result.reason == "outcome-unknown"
    assert "the result does not fit its type" in result.trace[1].error
    assert not has_room(desk, 61)


class Checked(Value):
    code: str

    def __post_init__(self):
        {"ok": True}[self.code]


class Post(Once):
    def on_result(self, facts: Facts, result: Checked | None) -> Facts:
        return facts


POSTING = replace(till.task(), actions=[*till.task().actions, Post], unguarded=[Post])


def test_a_result_that_its_own_type_chokes_on_is_unknown_and_may_be_settled_as_null(desk):
    tools = {"post": lambda call: {"code": "odd"}}
    first = desk.submit(Post(), task=POSTING, tools=tools)
    assert first.refusal.reason == "outcome-unknown"
    desk.answer("settle", first.ticket, True, None)
    assert desk.submit(Post(), task=POSTING, tools=tools).ok


def test_failures_that_come_late_do_not_renew_the_attempts(desk, monkeypatch):
    """As from a client whose own timeout is the deadline. Each lands during the backoff."""
    gates, pause = [], driver.Driver._pause

    def refund(call):
        assert len(gates) < 10
        gates.append(Gate(down))
        return gates[-1](call)

    def fail_meanwhile(self, seconds):
        if gates and not gates[-1].opened.is_set():
            gates[-1].opened.set()
            until(lambda: self.journal.version(self.row) != self.row.version)
        pause(self, seconds)

    monkeypatch.setattr(driver.Driver, "_pause", fail_meanwhile)
    with desk.runtime(tools={"refund": refund}, tool_timeout=0.2) as runtime:
        assert runtime.open({"id": "t"}).submit(Refund("A", 40)).reason == "outcome-unknown"
        assert len(gates) == 3
        gates[-1].opened.set()


def test_a_failure_is_recorded_although_somebody_wrote_meanwhile(desk):
    def refund(call):
        other.open({"id": "t"}).record_refused(Lookup("A"), "busy")
        down(call)

    tools = {"refund": in_turn(down, refund)}
    with desk.runtime() as other:
        reply = desk.submit(Refund("A", 40), tools=tools, attempts=2, tool_timeout=5)
    assert reply.step.error.startswith("ConnectionError: refused")


def test_a_late_failure_frees_the_amount(desk):
    slow = Gate(declines)
    with desk.runtime(tools={"pay": slow}, tool_timeout=0.2) as runtime:
        assert runtime.open({"id": "t"}).submit(Pay("A", 40)).reason == "outcome-unknown"
        slow.opened.set()
    assert desk.submit(Pay("A", 40)).refusal.message == "No funds."
    assert has_room(desk, 100)


def test_a_late_result_after_a_settlement_counts_once(desk):
    request, slow = ticket("pay 40"), Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": slow}, tool_timeout=0.5) as runtime:
        waiting = runtime.run(request).ticket
        with pytest.raises(InputError, match="still running"):
            desk.answer("settle", waiting, False)
        desk.answer("settle", waiting, True, {"amount": 40})
        settled = runtime.run(request)
        slow.opened.set()
    assert plain(desk.run(request)) == plain(settled)
    assert (settled.status, desk.bank.paid()) == ("closed", [40])
    assert has_room(desk, 60)


def test_a_late_result_overrules_a_wrong_settlement(desk):
    request, slow = ticket("pay 40"), Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": slow}, tool_timeout=0.5) as runtime:
        waiting = runtime.run(request).ticket
        runtime.journal.database.leave()  # As if a cleaner had removed its lock file.
        desk.answer("settle", waiting, False)
        assert runtime.run(request).status == "escalated"
        slow.opened.set()
    assert "acted after all" in desk.run(request).trace[1].error
    assert not has_room(desk, 61)


def test_a_call_is_not_written_off_while_an_earlier_attempt_runs_elsewhere(desk):
    request, slow = ticket("refund 40"), Gate(desk.bank.refund)
    with desk.runtime(tools={"refund": slow}, tool_timeout=0.5, attempts=1) as first:
        first.run(request)
        second = desk.run(request, tools={"refund": down, "reconcile_refund": declines})
        assert second.reason == "outcome-unknown"
        with pytest.raises(InputError, match="still running"):
            desk.answer("settle", second.ticket, False)
        slow.opened.set()
    assert desk.run(request).status == "closed"
    assert desk.bank.paid() == [40]


@pytest.mark.parametrize("acted", [True, False])
def test_a_settlement_is_not_taken_for_the_reply_of_a_later_read(desk, acted):
    waiting = desk.submit(Pay("A", 40), tools={"pay": down}).ticket
    desk.answer("settle", waiting, acted, {"amount": 40} if acted else None)
    reply = desk.submit(Lookup("A"), tools={"lookup": in_turn(down, desk.bank.lookup)})
    assert reply.result == Order("A", closed=False)


def test_a_settlement_that_does_not_fit_is_asked_for_again(desk):
    request = ticket("pay 40")
    waiting = desk.run(request, tools={"pay": down}).ticket
    with pytest.raises(InputError, match="needs the result"):
        desk.answer("settle", waiting, True)
    desk.answer("settle", waiting, True, {"amount": "forty"})
    assert desk.run(request).ticket == waiting
    assert "the result that reviewer gave does not fit" in desk.waiting()[0].why
    desk.answer("settle", waiting, True, {"amount": 40})
    assert desk.run(request).status == "closed"


@pytest.mark.parametrize("acted", [True, False])
def test_a_reconcile_function_settles_by_the_backend(desk, acted):
    tools = {
        "pay": then_lost(desk.bank.pay) if acted else down,
        "reconcile_pay": lambda call: desk.bank.receipt(call.key) or declines(call),
    }
    result = desk.run(ticket("pay 40"), tools=tools)
    assert result.trace[1].outcome == ("ok" if acted else "failed")
    assert desk.bank.paid() == [40] * acted
    assert has_room(desk, 100) != acted


@pytest.mark.parametrize("check", [down, lambda call: False, Gate(down)])
def test_a_reconcile_function_that_cannot_tell_leaves_the_call_unknown(desk, check):
    tools = {"pay": down, "reconcile_pay": check}
    assert desk.submit(Pay("A", 40), tools=tools, tool_timeout=0.3).reason == "outcome-unknown"
    assert not has_room(desk, 61)


def test_a_call_that_still_runs_in_another_process_is_not_reconciled_away(desk):
    request, held = ticket("pay 40"), partial(till_faults.hold, "pay")
    run, clock = desk.live(request, prepare=held), Clock()
    until((desk.folder / "reached").exists)
    clock.offset = 60_000
    result = desk.run(request, tools={"reconcile_pay": declines}, clock=clock)
    assert result.reason == "outcome-unknown"
    (desk.folder / "go").touch()
    assert run.wait().results[0]["status"] == "closed"
    assert desk.bank.paid() == [40]


@pytest.mark.parametrize("answered", [True, False])
def test_an_approval_expires(desk, answered):
    request, clock = ticket("pay 60"), Clock()
    waiting = desk.run(request).ticket
    if answered:
        desk.answer("approve", waiting)
    clock.offset = 3_600_001
    assert desk.run(request, clock=clock).trace[1].guard_reason == "approval-expired"
    assert desk.bank.keys("pay") == []


def test_an_approval_that_expires_during_the_recheck_is_void(desk):
    request, clock = ticket("pay 60"), Clock()
    desk.answer("approve", desk.run(request).ticket)

    def lookup(call):
        clock.offset = 3_600_001
        return desk.bank.lookup(call)

    result = desk.run(request, tools={"lookup": lookup}, clock=clock)
    assert (result.trace[1].guard_reason, desk.bank.paid()) == ("approval-expired", [])


def test_an_expired_question_cannot_be_approved(desk):
    waiting, clock = desk.run(ticket("pay 60")).ticket, Clock()
    clock.offset = 3_600_001
    with Journal(desk.journal, clock=clock) as journal, pytest.raises(InputError, match="expired"):
        Inbox(journal).approve(waiting, "reviewer")


def test_amounts_leave_a_window_but_an_unknown_one_stays(desk):
    clock, task = Clock(), till.task(window_ms=3_600_000)

    def pay(id, amount, **options):
        return desk.submit(Pay("A", amount), task=task, id=id, clock=clock, **options)

    assert pay("a", 50).ok
    assert pay("b", 50, tools={"pay": down}).reason == "outcome-unknown"
    clock.offset = 3_000_000
    assert pay("c", 1).refusal.reason == "limit-reached"
    clock.offset = 3_700_000
    assert pay("a", 50).ok
    assert pay("d", 1).refusal.reason == "limit-reached"
    assert desk.bank.paid() == [50, 50]


def test_a_limit_on_reads_holds_across_threads(desk):
    def few_lookups(facts: Facts, action: Lookup) -> Verdict:
        return Limit(key="all", cap=5)

    with desk.runtime(replace(till.task(), guards=[*till.task().guards, few_lookups])) as runtime:
        threads = [threading.Thread(target=runtime.run, args=[{"id": f"t{n}"}]) for n in range(20)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert len(desk.bank.keys("lookup")) == 5


def test_guards_see_the_clock_after_a_slow_policy(tmp_path):
    task, clock, drafts = load_task("freshness"), Clock(), []

    def slow(seen):
        clock.offset += 61_000
        return task.policy(seen)

    tools = {"lookup": lambda _: {"status": "ok", "recordedAtMs": clock()}, "draft": drafts.append}
    with Runtime(task, tools, tmp_path / "j", clock=clock) as runtime:
        request = {"id": "a", "hasLocation": True, "requestedAction": "prepare-draft"}
        step = runtime.run(request, slow).trace[1]
    assert (step.proposed, step.guard_reason, drafts) == ("draft", "freshness-stale", [])


def test_every_maintenance_case_goes_as_in_simulation(tmp_path):
    task = load_task("maintenance")
    records = {case.id: task.world.start(case).world.record for case in task.world.cases}
    tools = {"lookup": lambda call: records[call.request.id], "draft": lambda call: None}
    with Runtime(task, tools, tmp_path / "j") as runtime:
        for case in task.world.cases:
            live, simulated = runtime.run(task.world.start(case).request), simulate(task, case)
            assert (live.status, live.reason) == (simulated.status, simulated.reason)
            assert plain(live.trace) == plain(simulated.trace)


def by_the_core(plan, proposals, replies, answers):
    """The same script, with no journal, threads or restarts."""
    history, sent = [episode := core.begin(plan, "till:t", till.Ticket("t"))], []
    attempts = 0
    while (phase := episode.phase) != "ended":
        if phase == "ready":
            episode = core.propose(plan, episode, episode.facts, next(proposals), 0)
        elif phase == "asking":
            episode = (
                core.approve(plan, episode, 0) if next(answers) else core.reject(plan, episode)
            )
        elif phase == "calling":
            attempts = attempts + 1 if episode.resent else 1
            call = core.call(episode)
            sent.append((call.args, call.key))
            match next(replies):
                case "ok":
                    episode = core.returned(plan, episode, reply_to(call.args), 0)
                case "failed":
                    episode = core.failed(plan, episode, "No funds.")
                case _:
                    episode = core.unanswered(episode, NO_REPLY)
        elif attempts < 2 and (again := core.resend(plan, episode, 0)) is not episode:
            episode = again
        elif episode.decision.actuator.effect == "read":
            episode = core.dismiss(plan, episode, NO_REPLY)
        elif next(answers):
            episode = core.returned(plan, episode, reply_to(episode.decision.action), 0)
        else:
            episode = core.dismiss(plan, episode, "Not in the books.")
        history.append(episode)
    return episode.end, trace(history), sent


def reply_to(action):
    return Order(action.order, action.order == "Z") if type(action) is Lookup else Receipt(1)


ORDERS, AMOUNTS = st.sampled_from("AAAZ"), st.sampled_from([10, 45, 60])
PROPOSALS = st.one_of(
    st.builds(Lookup, ORDERS),
    st.builds(Pay, ORDERS, AMOUNTS),
    st.builds(Refund, ORDERS, AMOUNTS),
    st.sampled_from(["steal", Proposal("pay", "{")]),
)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    st.lists(PROPOSALS, min_size=2, max_size=8),
    st.lists(st.sampled_from(["ok", "ok", "failed", "lost", "invalid"]), min_size=4, max_size=20),
    st.lists(st.booleans(), max_size=8),
)
def test_a_live_run_with_faults_and_restarts_is_the_core_driven_directly(proposals, replies, says):
    def script():
        parts = (proposals, "close"), (replies, "ok"), (says, True)
        return [chain(start, repeat(rest)) for start, rest in parts]

    task = till.task()
    end, steps, calls = by_the_core(task.plan, *script())
    (next_proposal, next_reply, next_answer), sent = script(), []

    def tool(call):
        sent.append((call.args, call.key))
        ways = {"failed": declines, "lost": down, "invalid": lambda _: "?"}
        return ways.get(next(next_reply), lambda call: reply_to(call.args))(call)

    def policy(facts):
        return next(next_proposal)

    tools = dict.fromkeys(["lookup", "pay", "refund"], tool)
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(folder)
        while (result := desk.run({"id": "t"}, task, tools, policy, attempts=2)).ticket:
            with Inbox(desk.journal) as inbox:
                (item,), yes = inbox.waiting(), next(next_answer)
                if item.reason == "approval-required":
                    (inbox.approve if yes else inbox.reject)(item.ticket, "reviewer")
                else:
                    inbox.settle(item.ticket, "reviewer", yes, Receipt(1), "Not in the books.")
        stored = desk.run({"id": "t"}, task, tools, policy)
    assert (result.status, result.reason, sent) == (end.status, end.reason, calls)
    assert plain([replace(step, error=None) for step in result.trace]) == plain(steps)
    assert stored.to_dict() == result.to_dict()
