"""Real `kill -9`s of the real command, judged by the bank's records.

PEAS_SOAK_KILLS=1000 pytest -s tests/live/test_crashes.py -k soak   runs the long soak.
"""

import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

import pytest
import till_faults
from till_rig import Desk, forks, ticket

from peaslab import InputError
from peaslab.live.journal import Journal

# A restart that waited out the dead worker's deadline would hang the test.
NO_WAITING = ["--tool-timeout", "3600"]


def review(desk, item):
    """What an honest person does: approves, or looks the call up in the bank."""
    if item.reason == "approval-required":
        return desk.answer("approve", item.ticket)
    receipt = desk.bank.receipt(item.key)
    return desk.answer("settle", item.ticket, bool(receipt), receipt)


def counted(desk, order):
    with Journal(desk.journal) as journal:
        return journal.write(lambda t: t.limits("till").used("within-cap", order, None))


@pytest.mark.parametrize("tool", ["pay", "refund"])
@pytest.mark.parametrize("amount", [40, 60], ids=["plain", "approved"])
def test_a_kill_at_every_boundary(tmp_path, new_place, tool, amount):
    request, places = ticket(f"{tool} {amount}"), Counter()
    for boundary in count():
        desk = Desk(folder := tmp_path / str(boundary), new_place(folder))
        desk.folder.mkdir()
        desk.bank.create()
        if amount > 50:
            review(desk, *(desk.run(request) and desk.waiting()))
        run = desk.live(request, options=NO_WAITING, prepare=partial(till_faults.die_at, boundary))
        if run.wait().code == 0:
            break
        assert run.code == -signal.SIGKILL, run.errors
        place = (desk.folder / "died").read_text()
        places[place] += 1

        paid = desk.bank.paid()
        again = desk.live(request, options=NO_WAITING).wait()
        status, reason = again.results[0]["status"], again.results[0]["reason"]
        if place in ("before pay", "after pay"):
            assert status == "waiting"
        if status == "waiting":
            assert (tool, reason, again.code) == ("pay", "outcome-unknown", 2), place
            assert desk.bank.paid() == paid
            assert counted(desk, "A") == amount
            review(desk, *desk.waiting())
        result = desk.run(request)

        expected = [amount] if status == "closed" or paid else []
        assert desk.bank.paid() == expected, place
        assert result.status == ("closed" if expected else "escalated"), place
        assert counted(desk, "A") == sum(expected)
        assert len(desk.bank.keys("pay")) <= 1
        assert len(set(desk.bank.keys("refund"))) <= 1
        assert result.trace[1].approved == (amount > 50)
        assert result.trace[1].enforced_args is None
    assert {f"{when} {what}" for when in ("before", "after") for what in ("lookup", tool)} < {
        *places
    }
    assert places["before commit"] == places["after commit"] > places["inside commit"] >= 3


@pytest.mark.parametrize("boundary", range(8))
def test_a_kill_while_asking_leaves_one_question(desk, boundary):
    request = ticket("pay 60")
    run = desk.live(request, prepare=partial(till_faults.die_at, boundary))
    assert run.wait().code == (-signal.SIGKILL if boundary < 7 else 2)
    assert desk.live(request).wait().code == 2
    assert [item.reason for item in desk.waiting()] == ["approval-required"]
    assert desk.bank.keys("pay") == []


class Soak:
    """Four workers on overlapping tickets, with four tickets to each order and its cap of 100."""

    def __init__(self, desk, kills):
        self.desk, self.left, self.lock = desk, kills, threading.Lock()
        self.chance = random.Random(0)
        self.tickets, self.open, self.told = {}, [], defaultdict(list)
        self.approved, self.figures = Counter(), Counter()

    def batch(self):
        with self.lock:
            while len(self.open) < 16:
                number, pick = len(self.tickets), self.chance.choice
                todo = [f"{pick(['pay', 'refund'])} {pick([5, 10, 20, 55])}" for _ in range(2)]
                self.tickets[f"t{number}"] = ticket(*todo, id=f"t{number}", order=f"o{number // 4}")
                self.open.append(f"t{number}")
            ids = [*self.chance.sample([*self.tickets], 2), *self.chance.sample(self.open, 16)]
            return [self.tickets[id] for id in ids]

    def work(self, worker):
        chance = random.Random(worker)
        while self.take(1):
            ours, theirs = forks.Pipe()
            with ours, theirs:
                run = self.desk.live(
                    *self.batch(),
                    name=f"w{worker}",
                    options=[*NO_WAITING, "--concurrency", "2"],
                    prepare=partial(till_faults.slow_tools, chance.random(), theirs),
                )
                theirs.close()
                if chance.random() < 0.9:  # The rest may fall while the journal is being opened.
                    ours.poll(60)
                time.sleep(chance.uniform(0, 0.08))
                run.process.kill()
                run.wait()
            assert run.code in (-signal.SIGKILL, 0, 2), run.errors
            assert not run.errors
            if run.code != -signal.SIGKILL:
                self.take(-1)
            self.hear(run)
            self.review()

    def take(self, kills):
        with self.lock:
            if self.left - kills < 0:
                return False
            self.left -= kills
            return True

    def hear(self, run):
        with self.lock:
            self.figures["kills"] += run.code == -signal.SIGKILL
            for result in run.results:
                self.told[result["id"]].append(result)
                if result["status"] != "waiting" and result["id"] in self.open:
                    self.open.remove(result["id"])

    def review(self):
        for item in self.desk.waiting():
            if item.key and item.action == "refund" and self.chance.random() < 0.9:
                continue  # Most are left for a worker to send again.
            with suppress(InputError):  # Another reviewer, or a worker, was quicker.
                answer = review(self.desk, item).answer
                with self.lock:
                    self.figures[answer.kind] += 1
                    self.approved[item.id] += answer.kind == "approve"


def test_soak_of_random_kills(desk):
    kills = int(os.environ.get("PEAS_SOAK_KILLS", "40"))
    Journal(desk.journal).close()
    soak = Soak(desk, kills)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(soak.work, range(4)))
    assert soak.figures["kills"] == kills
    while (last := desk.live(*soak.tickets.values()).wait()).code == 2:
        soak.review()
    assert last.code == 0, last.errors

    bank, final = desk.bank, {result["id"]: result for result in last.results}
    assert max(Counter(bank.keys("pay")).values()) == 1
    assert bank.sql("SELECT 1 FROM payments GROUP BY ticket, item HAVING count(*) > 1") == []
    for order, amount in bank.sql("SELECT order_id, sum(amount) FROM payments GROUP BY order_id"):
        assert counted(desk, order) == amount <= 100
    paid = defaultdict(list)
    for id, amount in bank.sql("SELECT ticket, amount FROM payments ORDER BY rowid"):
        paid[id].append(amount)
    for id, result in final.items():
        done = [s for s in result["trace"] if s["outcome"] == "ok" and s["proposed"] != "lookup"]
        assert paid[id] == [step["result"]["amount"] for step in done]
        assert paid[id].count(55) <= soak.approved[id]
        for told in soak.told[id]:
            if told["status"] == "waiting":
                assert told["trace"][:-1] == result["trace"][: len(told["trace"]) - 1]
            else:
                assert told == result
    if "://" not in desk.journal:
        with Journal(desk.journal) as journal:
            assert journal.database.read("PRAGMA integrity_check", ()) == [("ok",)]

    reasons = Counter(step["guardReason"] for result in final.values() for step in result["trace"])
    figures = soak.figures | Counter(
        episodes=len(final),
        payments=len(bank.paid()),
        resends=len(bank.keys("refund")) - len(set(bank.keys("refund"))),
        acknowledged=sum(map(len, soak.told.values())),
        capped=reasons["limit-reached"],
    )
    print(dict(figures))
    assert figures["acted"] + figures["did-not-act"] > 0, "no kill fell on a call"
    assert figures["acknowledged"] > 0
