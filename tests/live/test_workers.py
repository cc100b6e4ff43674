"""`peas worker` in real processes, on a real PostgreSQL and Temporal, all of which crash.

PEAS_SOAK_EPISODES=1000 pytest -s tests/live/test_workers.py -k soak   runs the long soak.
"""

import os
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import servers
from till_rig import PATIENCE, TASK, TOOLS, Desk, ticket, until

from peaslab import InputError, load_task
from peaslab.live import Inbox
from peaslab.live.journal import Journal

SLOW_TOOLS = Path(TOOLS).with_name("till_slow_bank.py")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def start_worker(stack, desk, temporal, *options, tools=SLOW_TOOLS):
    command = [sys.executable, "-m", "peaslab", "worker", TASK, "--tools", tools, *options]
    command += ["--journal", desk.journal, "--temporal", temporal.address]
    with (desk.folder / "workers.log").open("a") as log:
        worker = stack.enter_context(subprocess.Popen(command, cwd=desk.folder, stderr=log))
    stack.callback(worker.kill)
    return worker


def test_waiting_episodes_hold_no_worker_and_a_signal_lets_calls_finish(desk, temporal, stack):
    inbox, task = Inbox(stack.enter_context(Journal(desk.journal))), load_task(TASK)
    worker = start_worker(stack, desk, temporal, "--concurrency", "1")
    for n in range(3):
        inbox.submit(task, ticket("pay 60", id=f"asks-{n}"))
    until(lambda: len(desk.waiting()) == 3)
    inbox.submit(task, ticket(*["pay 1"] * 10))
    until(desk.bank.paid)
    worker.terminate()
    assert worker.wait(PATIENCE) == 0
    assert len(desk.waiting()) == 3

    start_worker(stack, desk, temporal, tools=TOOLS)
    assert until(lambda: inbox.find("t").state.end).status == "closed"
    assert desk.bank.paid() == [1] * 10


def test_a_temporal_that_is_not_there(peas, tmp_path):
    with socket.socket() as ours:  # It is bound, so that the port is nobody else's.
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        done = peas("worker", TASK, "--tools", TOOLS, "--temporal", address, cwd=tmp_path)
    assert (done.returncode, f"cannot reach Temporal at {address}" in done.stderr) == (4, True)


def test_soak_of_crashing_workers_and_servers(tmp_path, program, stack):
    count, chance = int(os.environ.get("PEAS_SOAK_EPISODES", "150")), random.Random(0)
    program("initdb", servers.PATH), program("temporal", servers.PATH)
    postgres, temporal = map(stack.enter_context, (servers.Postgres(), servers.Temporal()))
    desk = Desk(tmp_path, postgres.new_database())
    bank, journal = desk.bank.create(), stack.enter_context(Journal(desk.journal))
    inbox, task, figures, approved = Inbox(journal), load_task(TASK), Counter(), Counter()
    for n in range(count):  # Four tickets to each order, and to its cap of 100.
        todo = [f"{chance.choice(['pay', 'refund'])} {chance.choice([5, 20, 55])}" for _ in "12"]
        inbox.submit(task, ticket(*todo, id=f"t{n}", order=f"o{n // 4}"))

    def unsettled():
        """All but those that have ended, or whose `once` call only a person can settle."""
        rows = journal.unfinished(("ready", "calling", "asking", "unknown"))
        return [row for row in rows if (row.state.phase, row.state.effect) != ("unknown", "once")]

    workers = [start_worker(stack, desk, temporal) for _ in range(3)]
    crashes = {count // 4: postgres, count // 2: temporal}
    started = moved = time.monotonic()
    last, next_kill = count, 10
    while left := len(unsettled()):
        if left != last:
            last, moved = left, time.monotonic()
        assert time.monotonic() - moved < 2 * PATIENCE, (tmp_path / "workers.log").read_text()
        if (calls := bank.sql("SELECT count(*) FROM calls")[0][0]) >= next_kill:
            next_kill = calls + chance.randrange(20, 100)
            (victim := chance.choice(workers)).kill()
            figures["kills"] += victim.wait() == -9
        if crashes and count - left >= min(crashes):
            server = crashes.pop(min(crashes))
            server.stop()
            time.sleep(1)
            server.start()
        workers = [w if w.poll() is None else start_worker(stack, desk, temporal) for w in workers]
        for item in inbox.waiting():
            if item.reason == "approval-required" and not item.answer:
                with suppress(InputError):  # A worker has moved it on.
                    approved[inbox.approve(item.ticket, "reviewer").id] += 1
        time.sleep(0.1)
    assert not crashes
    for worker in workers:
        worker.terminate()
        worker.wait(PATIENCE)

    assert max(Counter(bank.keys("pay")).values()) == 1
    assert bank.sql("SELECT 1 FROM payments GROUP BY ticket, item HAVING count(*) > 1") == []
    for order, amount in bank.sql("SELECT order_id, sum(amount) FROM payments GROUP BY order_id"):
        assert (
            amount
            <= journal.write(lambda t, key=order: t.limits("till").used("within-cap", key, None))
            <= 100
        )
    for row in journal.episodes():
        paid = [n for (n,) in bank.sql("SELECT amount FROM payments WHERE ticket = ?", row.id)]
        steps = inbox.history(row)[0]
        done = [s.result["amount"] for s in steps if s.result and s.proposed != "lookup"]
        assert paid[: len(done)] == done
        assert len(paid) - len(done) <= (row.state.phase == "unknown")
        assert paid.count(55) <= approved[row.id]
        figures[row.state.ending.status] += 1
        figures["capped"] += any(step.guard_reason == "limit-reached" for step in steps)
    figures["resends"] = len(bank.keys("refund")) - len(set(bank.keys("refund")))
    print(dict(figures), len(bank.paid()), "payments", round(time.monotonic() - started), "s")
    assert figures["closed"] + figures["escalated"] + figures["waiting"] == count
    assert figures["capped"] > 0
    assert figures["waiting"] + figures["resends"] > 0, "no kill fell on a call"
