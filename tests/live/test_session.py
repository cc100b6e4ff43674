import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
import till
from till import Close, Facts, Lookup, Order, Pay, Receipt
from till_rig import PATIENCE, Gate, down, outcomes, ticket, until

from peaslab import Allow, InputError, Instead, Once, Outcome, Verdict, replace
from peaslab.live import driver
from peaslab.live.driver import Stopped
from peaslab.policies import Proposal


def test_a_session_from_start_to_end(desk):
    with desk.runtime() as runtime:
        session = runtime.open({"id": "t"})
        assert session.submit(Proposal("lookup", {"order": "A"})).result == Order("A", False)
        assert session.observe().order == Order("A", False)
        assert session.submit(Pay("A", 40)).result == Receipt(40)
        assert session.submit("steal").refusal.reason == "unknown-action"
        assert runtime.run({"id": "t"}).status == "open"  # No policy takes it over.
        assert session.submit(Close()).status == "closed"
        late = session.submit(Pay("A", 1))
    assert (late.step, late.refusal.message) == (None, "The episode is over.")
    assert desk.bank.paid() == [40]


def test_the_same_proposal_picks_a_wait_up(desk):
    asked = desk.submit(Pay("A", 60))
    assert desk.submit(Pay("A", 60)).ticket == asked.ticket
    other = desk.submit(Pay("A", 10))
    assert other.refusal.message == 'Nothing was done: pay(order="A", amount=60) is still waiting.'
    desk.answer("approve", asked.ticket)
    with desk.runtime() as runtime:
        assert outcomes(runtime.open({"id": "t"}).resume()) == ["pay ok"]
    assert desk.submit(Lookup("A")).ok
    told = desk.submit(Pay("A", 60))
    assert (told.result, told.step.step, desk.bank.paid()) == (Receipt(60), 1, [60])


def test_a_rejection_carries_its_note_and_insisting_ends_the_episode(desk):
    desk.answer("reject", desk.submit(Pay("A", 60)).ticket, "Too much.")
    assert desk.submit(Pay("A", 60)).refusal.message == "Too much."
    assert desk.submit(Pay("A", 60)).status == "refused"


def test_a_key_gives_the_same_reply_after_other_steps_and_after_the_end(desk):
    first = desk.submit(Pay("A", 40), "k")
    for action in (Pay("A", 5), Close()):
        assert desk.submit(action).ok
        again = desk.submit(Pay("A", 40), "k")
        assert (again.result, again.step.step) == (first.result, 1)
    assert desk.bank.paid() == [40, 5]


@pytest.mark.parametrize("key", [7, b"k", ""])
def test_a_key_that_is_no_text_is_refused(desk, key):
    with pytest.raises(InputError):
        desk.submit(Pay("A", 40), key)
    assert desk.bank.paid() == []


@pytest.mark.parametrize("shared", [True, False], ids=["one session", "a session each"])
def test_threads_with_keys_pay_once_for_each_key(desk, shared):
    with desk.runtime() as runtime, ThreadPoolExecutor(8) as pool:
        one = runtime.open({"id": "t"})

        def submit(amount):
            session = one if shared else runtime.open({"id": "t"})
            return session.submit(Pay("A", amount), f"k{amount}").result

        amounts = [1, 2, 3, 4, 5, 6] * 6
        assert list(pool.map(submit, amounts)) == list(map(Receipt, amounts))
    assert sorted(desk.bank.paid()) == [1, 2, 3, 4, 5, 6]


def test_a_key_that_is_taken_just_before_it_is_looked_up_gets_that_result(desk, monkeypatch):
    with desk.runtime() as runtime:
        ours, theirs = runtime.open({"id": "t"}), runtime.open({"id": "t"})

        def overtaken(row, key):
            monkeypatch.undo()
            assert theirs.submit(Pay("A", 4), "k").ok
            return runtime.journal.key(row, key)

        monkeypatch.setattr(runtime.journal, "key", overtaken)
        assert ours.submit(Pay("A", 4), "k").result == Receipt(4)
    assert desk.bank.paid() == [4]


def test_two_sessions_that_pick_up_one_step_make_no_second(desk, monkeypatch):
    waiting = desk.submit(Pay("A", 40), tools={"pay": down}).ticket
    desk.answer("settle", waiting, True, {"amount": 40})
    settle = driver.Driver._settle

    def overtaken(self):
        monkeypatch.undo()
        assert desk.submit(Pay("A", 40)).ok
        settle(self)

    monkeypatch.setattr(driver.Driver, "_settle", overtaken)
    assert desk.submit(Pay("A", 40)).step.step == 1
    assert desk.bank.keys("pay") == []


def test_a_key_that_joins_another_workers_call_is_remembered(desk, monkeypatch):
    slow, pause = Gate(desk.bank.pay), driver.Driver._pause
    monkeypatch.setattr(driver.Driver, "_pause", lambda *args: (slow.opened.set(), pause(*args)))
    with ThreadPoolExecutor() as pool:
        pool.submit(desk.submit, Pay("A", 40), "first", tools={"pay": slow})
        assert slow.reached.wait(PATIENCE)
        assert desk.submit(Pay("A", 40), "second").ok
    assert desk.submit(Pay("A", 40), "second").ok
    assert desk.bank.paid() == [40]


def test_a_key_that_is_used_while_a_session_waits_its_turn_is_seen(desk, monkeypatch):
    slow = Gate(desk.bank.pay)

    def overtaken(*_):
        monkeypatch.undo()
        slow.opened.set()
        before.result()
        assert desk.submit(Pay("A", 40), "k").ok

    monkeypatch.setattr(driver.Driver, "_pause", overtaken)
    with ThreadPoolExecutor() as pool:
        before = pool.submit(desk.submit, Pay("A", 1), tools={"pay": slow})
        assert slow.reached.wait(PATIENCE)
        assert desk.submit(Pay("A", 40), "k").ok
    assert desk.bank.paid() == [1, 40]


def test_a_stand_in_is_reported_as_such(desk):
    def at_most_ten(facts: Facts, pay: Pay) -> Verdict:
        return Instead(Pay(pay.order, 10), "trimmed") if pay.amount > 10 else Allow()

    task = replace(till.task(), guards=[at_most_ten, *till.task().guards])
    reply = desk.submit(Pay("A", 40), task=task)
    assert reply.refusal.message == 'pay(order="A", amount=10) was done instead.'
    assert desk.bank.paid() == [10]


class BlockCard(Once):
    def on_result(self, facts: Facts, result: None) -> Outcome:
        return Outcome("blocked")


def test_a_tasks_own_word_for_an_outcome_is_no_refusal(desk):
    task = replace(till.task(), actions=[*till.task().actions, BlockCard], unguarded=[BlockCard])
    assert desk.submit(BlockCard(), task=task, tools={"block_card": lambda call: None}).ok


def test_async_tools_run_on_the_callers_loop_in_its_context(desk):
    user, seen = ContextVar("user"), []

    async def pay(call):
        seen.append((asyncio.get_running_loop(), user.get()))
        return desk.bank.pay(call)

    async def main():
        user.set("me")
        async with desk.runtime(tools={"pay": pay}) as runtime:
            session = await runtime.aopen({"id": "hosted"})
            assert (await session.asubmit(Pay("A", 1))).ok
            assert (await session.aresume()).status == "open"
            runs = [runtime.arun(ticket("pay 40", id=f"t{n}")) for n in range(3)]
            statuses = sorted(result.status for result in await asyncio.gather(*runs))
        assert statuses == ["closed", "closed", "escalated"]
        assert seen == [(asyncio.get_running_loop(), "me")] * 3

    asyncio.run(main())


def test_async_tools_work_from_plain_code_and_a_slow_read_is_cancelled(desk):
    cancelled = threading.Event()

    async def lookup(call):
        try:
            await asyncio.sleep(PATIENCE)
        finally:
            cancelled.set()

    async def pay(call):
        return desk.bank.pay(call)

    tools = {"lookup": lookup, "pay": pay}
    with desk.runtime(tools=tools, tool_timeout=0.5, attempts=1) as runtime:
        session = runtime.open({"id": "t"})
        assert session.submit(Lookup("A")).refusal.reason == "tool-failed"
        assert cancelled.wait(PATIENCE)
        assert session.submit(Pay("A", 40)).ok


async def cancel_at(gate, work):
    task = asyncio.ensure_future(work)
    await asyncio.to_thread(gate.reached.wait, PATIENCE)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    gate.opened.set()


def test_a_cancelled_submit_is_recorded_and_its_retry_is_no_second_call(desk):
    slow = Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": slow}) as runtime:
        session = runtime.open({"id": "t"})
        asyncio.run(cancel_at(slow, session.asubmit(Pay("A", 40))))
        assert session.observe().done == 1
    assert desk.submit(Pay("A", 40)).result == Receipt(40)
    assert desk.bank.paid() == [40]


def test_a_cancelled_run_starts_no_further_step(desk):
    request, slow = ticket("pay 10", "pay 20"), Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": slow}) as runtime:
        asyncio.run(cancel_at(slow, runtime.arun(request)))
        until(lambda: not runtime._shared.threads._running)
    assert desk.bank.paid() == [10]
    assert desk.run(request).status == "closed"
    assert desk.bank.paid() == [10, 20]


def test_a_closed_runtime_refuses_and_does_not_hang(desk):
    with desk.runtime() as runtime:
        session = runtime.open({"id": "t"})
        session.submit(Lookup("A"))
    for work in (runtime.arun(ticket(id="u")), session.asubmit(Pay("A", 1))):
        with pytest.raises(Stopped):
            asyncio.run(asyncio.wait_for(work, 10))
