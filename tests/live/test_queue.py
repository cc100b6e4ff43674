"""Episodes go on by themselves, in this process and on Temporal alike."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
import till
from till import Pay
from till_rig import TASK, TOOLS, Gate, down, ticket, until

from peaslab import InputError, replace
from peaslab.connect import temporal as on_temporal
from peaslab.live import Inbox, queue
from peaslab.live.journal import Journal
from peaslab.live.queue import Runner, run_locally


def run_on_temporal(address, runner, stop):
    async def main():
        working = asyncio.create_task(
            on_temporal.work(await on_temporal.connect(address), runner, 4)
        )
        while not (stop.is_set() or working.done()):
            await asyncio.sleep(0.01)
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working

    asyncio.run(main())


@pytest.fixture(params=["locally", "temporal"])
def working(request, desk):
    address = request.param == "temporal" and request.getfixturevalue("temporal").address

    @contextmanager
    def work(*args, **options):
        stop = threading.Event()
        with desk.runtime(*args, **options) as runtime, ThreadPoolExecutor() as pool:
            runner = Runner(runtime)
            job = (run_on_temporal, address, runner) if address else (run_locally, runner, 4)
            done = pool.submit(*job, stop)
            try:
                yield runner
            finally:
                stop.set()
                done.result()

    return work


@pytest.fixture
def inbox(desk):
    with Journal(desk.journal) as journal:
        yield Inbox(journal)


def ending(inbox, id="t"):
    return until(lambda: inbox.find(id).state.end).status


def test_a_request_and_then_an_answer_each_get_a_turn(desk, inbox, working):
    with working():
        inbox.submit(till.task(), ticket("pay 60"), "app")
        inbox.approve(until(desk.waiting)[0].ticket, "ada")
        assert ending(inbox) == "closed"
    assert desk.bank.paid() == [60]
    assert inbox.journal.queued("till", 10) == []


def test_a_question_expires_with_nobody_there(desk, inbox, working):
    with working(till.task(expires_ms=300)):
        inbox.submit(till.task(), ticket("pay 60"))
        assert ending(inbox) == "escalated"
    assert inbox.history(inbox.find("t"))[0][1].guard_reason == "approval-expired"


def test_a_late_result_carries_the_episode_on(desk, inbox, working):
    gate = Gate(desk.bank.pay)
    with working(tools={"pay": gate}, tool_timeout=0.2):
        inbox.submit(till.task(), ticket("pay 10"))
        until(desk.waiting)
        gate.opened.set()
        assert ending(inbox) == "closed"


def test_a_keyed_write_is_tried_until_its_backend_is_back(desk, inbox, working, monkeypatch):
    monkeypatch.setattr(queue, "LEAST_SECONDS", 0.05)
    ways = iter([down, down, desk.bank.refund])
    with working(tools={"refund": lambda call: next(ways)(call)}, attempts=1):
        inbox.submit(till.task(), ticket("refund 10"))
        assert ending(inbox) == "closed"
    assert desk.bank.paid() == [10]


def test_what_was_taken_from_the_queue_and_forgotten_is_found_again(desk, inbox, working):
    inbox.submit(till.task(), ticket("pay 10"))
    inbox.journal.write(lambda t: t.dequeue(inbox.journal.queued("till", 10)))
    with working():
        assert ending(inbox) == "closed"


def test_an_applications_episode_has_its_call_made_and_no_policy_takes_over(desk, inbox, working):
    inbox.approve(desk.submit(Pay("A", 60)).ticket, "ada")
    with working(replace(till.task(), policy=None)):
        until(lambda: inbox.find("t").state.phase == "ready")
    assert desk.submit(Pay("A", 60)).ok
    assert desk.bank.paid() == [60]


def test_an_answer_given_during_a_hand_over_stays_queued(desk, inbox):
    inbox.submit(till.task(), ticket("pay 60"))
    taken = inbox.journal.queued("till", 10)
    inbox.approve(desk.run(ticket("pay 60")).ticket, "ada")
    inbox.journal.write(lambda t: t.dequeue(taken))
    assert len(inbox.journal.queued("till", 10)) == 1


def test_the_submit_command_checks_a_file_whole(desk, peas):
    good = '{"id": "a", "todo": ["pay 60"]}\n'
    (file := desk.folder / "requests.jsonl").write_text(f'{good}{{"id": 1}}\n')
    assert "line 2: id: expected str" in peas("inbox", "submit", TASK, file).stderr
    with Journal(desk.journal) as journal:
        assert journal.queued("till", 10) == []
    for _ in range(2):
        done = peas("inbox", "submit", TASK, "-", "--by", "ada", "--json", input=good)
        assert done.stdout == '{"episode":1,"id":"a"}\n'
    assert peas("live", TASK, "--tools", TOOLS, cwd=desk.folder).returncode == 2
    with pytest.raises(InputError, match="somebody else must answer"):
        desk.answer("approve", desk.waiting()[0].ticket, by="ada")


def test_temporal_is_told_nothing_of_a_request_even_by_an_error(desk, inbox, temporal, caplog):
    class Breaking(Runner):
        def turn(self, number):
            if number == 2:
                raise ValueError("secret-error")
            return super().turn(number)

    async def histories(name):
        client = await on_temporal.connect(temporal.address)
        handles = [client.get_workflow_handle(f"{name}/{number}") for number in (1, 2)]
        events = [e for handle in handles for e in (await handle.fetch_history()).events]
        pending = (await handles[1].describe()).raw_description
        return b"".join(message.SerializeToString() for message in [*events, pending])

    stop, task = threading.Event(), till.task()
    with ExitStack() as stack:
        runner = Breaking(stack.enter_context(desk.runtime(task)))
        stack.enter_context(ThreadPoolExecutor()).submit(
            run_on_temporal, temporal.address, runner, stop
        )
        stack.callback(stop.set)
        for id in ("secret-id", "secret-broken"):
            inbox.submit(task, ticket("pay 60", id=id, order="secret-order"), "secret-owner")
        inbox.reject(until(desk.waiting)[0].ticket, "secret-name", "secret-note")
        ending(inbox, "secret-id")
        until(lambda: "secret-error" in caplog.text)
        name = on_temporal.queue_name(runner)
        told = until(lambda: b"worker's log" in (told := asyncio.run(histories(name))) and told)
    assert b"secret" not in told
