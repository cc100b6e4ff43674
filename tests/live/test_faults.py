"""Failures that users of agent tools have met, each as a scenario on a refund desk."""

from functools import partial

import pytest
import till
import till_faults
from till import Close, Facts, Lookup, Pay, Refund
from till_rig import Gate, outcomes, then_lost, ticket, until

from peaslab import InputError, Task, Verdict, replace
from peaslab.core.errors import TaskError
from peaslab.live.session import KeyReused
from peaslab.policies import Proposal


def test_a_voucher_is_issued_once_across_three_pauses(desk):
    request, roomy = ticket("pay 5", "pay 60", "refund 61", "pay 62"), ["--set", "cap=500"]
    for _ in range(3):
        run = desk.live(request, options=roomy).wait()
        assert (run.code, run.results[0]["reason"]) == (2, "approval-required")
        desk.answer("approve", run.results[0]["ticket"])
    assert desk.live(request, options=roomy).wait().code == 0
    assert desk.bank.paid() == [5, 60, 61, 62]


def test_a_spent_approval_is_not_used_again(desk):
    asked = desk.submit(Pay("A", 51))
    desk.answer("approve", asked.ticket)
    assert desk.at_once(("submit", Pay("A", 51)))[0].ok
    assert desk.at_once(("submit", Lookup("B")))[0].ok
    again = desk.submit(Pay("B", 51))
    assert again.refusal.reason == "approval-required"
    assert again.ticket != asked.ticket
    assert desk.bank.paid() == [51]


@pytest.mark.parametrize("action", [Pay("A", 40), Refund("A", 40)])
def test_a_retry_under_a_new_call_id_pays_once_and_a_rightful_repeat_works(desk, action):
    lossy = {"pay": then_lost(desk.bank.pay), "refund": then_lost(desk.bank.refund)}
    first = desk.submit(action, "call-1", tools=lossy)
    assert first.refusal.reason == "outcome-unknown"
    if type(action) is Pay:
        assert desk.at_once(("submit", action, "call-2"))[0].refusal == first.refusal
        desk.answer("settle", first.ticket, True, {"amount": 40})
    (retry,) = desk.at_once(("submit", action, "call-3"))
    assert (retry.ok, retry.step.step, desk.bank.paid()) == (True, 1, [40])
    assert desk.submit(action, "call-4").ok
    assert desk.bank.paid() == [40, 40]


def test_a_second_worker_sends_nothing_while_a_slow_payment_runs(desk):
    request = ticket("pay 40")
    held = partial(till_faults.hold, "pay")
    first = desk.live(request, name="first", options=["--tool-timeout", "0.5"], prepare=held)
    until((desk.folder / "reached").exists)
    second = desk.live(request, name="second").wait()
    assert second.results[0]["reason"] == "outcome-unknown"
    assert desk.bank.keys("pay") == []
    (desk.folder / "go").touch()
    first.wait()
    assert len(desk.bank.keys("pay")) <= 1


def test_parallel_calls_from_processes_keep_to_the_cap(desk):
    results = desk.at_once(*[("run", ticket("pay 40", id=f"t{n}")) for n in range(6)])
    assert sorted(result.status for result in results) == ["closed"] * 2 + ["escalated"] * 4
    assert desk.bank.paid() == [40, 40]


def test_parallel_calls_in_one_batch_keep_to_the_cap(desk):
    requests = [ticket("refund 40", id=f"t{n}") for n in range(12)]
    assert desk.live(*requests, options=["--concurrency", "12"]).wait().code == 0
    assert desk.bank.paid() == [40, 40]


@pytest.mark.parametrize("other", [Pay("A", 99), Pay("B", 60)])
def test_an_approval_covers_only_its_own_arguments(desk, other):
    asked = desk.submit(Pay("A", 60))
    desk.answer("approve", asked.ticket)
    (reply,) = desk.at_once(("submit", other))
    assert reply.refusal.reason == "approval-required"
    assert [item.args for item in desk.waiting()] == [
        {"order": other.order, "amount": other.amount}
    ]
    with pytest.raises(InputError, match="already approved"):
        desk.answer("approve", asked.ticket)
    assert desk.bank.keys("pay") == []


def test_of_two_deciders_one_stands_and_the_other_is_told(desk):
    request = ticket("pay 60")
    asked = desk.run(request).ticket
    answers = desk.at_once(("answer", "approve", asked), ("answer", "reject", asked))
    (told,) = [answer for answer in answers if isinstance(answer, InputError)]
    (stands,) = [answer.answer for answer in answers if answer is not told]
    assert str(told) == f"{asked} was already {stands.done} by reviewer"
    desk.run(request)
    assert desk.bank.paid() == [60] * (stands.kind == "approve")


def test_a_record_that_changes_during_the_wait_is_refused_by_the_guards(desk):
    request = ticket("pay 60")
    desk.answer("approve", desk.run(request).ticket)
    desk.bank.close_order("A")
    assert desk.live(request).wait().results[0]["trace"][1]["guardReason"] == "order-closed"
    assert desk.bank.keys("pay") == []


def test_a_record_that_changes_after_the_last_check_is_refused_by_the_backend(desk):
    request = ticket("pay 60")
    desk.answer("approve", desk.run(request).ticket)
    run = desk.live(request, prepare=partial(till_faults.hold, "pay"))
    until((desk.folder / "reached").exists)
    desk.bank.close_order("A")
    (desk.folder / "go").touch()
    step = run.wait().results[0]["trace"][1]
    assert (step["outcome"], step["message"]) == ("failed", "The order has been closed.")
    assert desk.bank.paid() == []


def test_a_refusal_loop_asks_once_and_ends(desk):
    request, stubborn = ticket("pay 60"), ["--policy", f"{till.__file__}:stubborn"]
    desk.answer("reject", desk.live(request, options=stubborn).wait().results[0]["ticket"])
    (result,) = desk.live(request, options=stubborn).wait().results
    assert (result["status"], result["reason"]) == ("refused", "approval-rejected")
    assert (desk.waiting(), desk.bank.keys("pay")) == ([], [])


@pytest.mark.parametrize(
    "raw",
    ['{"order": "A", "amo', "", "null", "[40]"]
    + [f'{{"order": "A", "amount": {amount}}}' for amount in ("NaN", "true", "null", "[40]", '""')],
)
def test_malformed_arguments_are_blocked_and_kept(desk, raw):
    reply = desk.submit(Proposal("pay", raw))
    assert (reply.refusal.reason, reply.step.guard) == ("malformed-arguments", None)
    assert desk.run({"id": "t"}).trace[0].raw == raw
    assert desk.bank.keys("pay") == []


@pytest.mark.parametrize("verdict", [None, "deny", True])
def test_an_odd_verdict_blocks_and_names_its_guard(desk, verdict):
    def odd(facts: Facts, action: Pay) -> Verdict:
        return verdict

    task = till.task()
    step = desk.run(ticket("pay 40"), replace(task, guards=[*task.guards, odd])).trace[1]
    assert (step.outcome, step.guard, step.guard_reason) == ("blocked", "odd", "guard-error")
    assert desk.bank.keys("pay") == []


def test_a_blocking_tool_cannot_ignore_its_deadline(desk):
    request, slow = ticket("pay 40"), Gate(desk.bank.pay)
    task = till.task(cap=50)
    with desk.runtime(task, {"pay": slow}, tool_timeout=0.5) as runtime:
        assert runtime.run(request).reason == "outcome-unknown"
        assert runtime.run(request).reason == "outcome-unknown"
        assert desk.run(ticket("pay 40", id="other"), task).trace[1].guard_reason == "limit-reached"
        slow.opened.set()
        until(lambda: not desk.waiting())
    assert outcomes(desk.run(request, task)) == ["lookup ok", "pay ok", "close close"]
    assert desk.bank.keys("pay") == ["till:t:1"]


def test_a_guard_for_a_misspelt_action_fails_at_load():
    def typo(facts: Facts, action: "Refnud") -> Verdict: ...  # noqa: F821

    with pytest.raises(TaskError, match="did you mean 'Refund'"):
        Task(name="till", facts=Facts, request=till.Ticket, actions=[Refund, Close], guards=[typo])


def test_the_same_key_has_one_effect_and_no_other_arguments(desk):
    first, again = desk.at_once(*[("submit", Pay("A", 40), "k")] * 2)
    assert first.result == again.result == till.Receipt(40)
    with pytest.raises(KeyReused, match="'k' was already used for a different call"):
        desk.submit(Pay("A", 41), "k")
    assert desk.bank.paid() == [40]
