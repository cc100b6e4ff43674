import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from peaslab import Failed, load_task
from peaslab.files.code import load_module
from peaslab.live import Runtime
from peaslab.policies import Proposal

REFUNDS = Path(__file__).parents[2] / "examples" / "refunds"
TASK, TOOLS = REFUNDS / "task.py", REFUNDS / "tools.py"


@pytest.fixture(autouse=True)
def _own_shop(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))


@pytest.fixture
def shop(tmp_path):
    def query(sql="SELECT order_id, amount FROM payments ORDER BY order_id"):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
            return db.execute(sql).fetchall()

    return query


@pytest.fixture
def live(peas, tmp_path):
    def run(*more):
        args = [TASK, REFUNDS / "requests.csv", "--tools", TOOLS, "--json", *more]
        done = peas("live", *args, cwd=tmp_path)
        results = map(json.loads, done.stdout.splitlines())
        return done.returncode, {result["id"]: result for result in results}

    return run


def test_a_large_refund_waits_for_the_inbox_and_nothing_is_paid_twice(live, shop, peas, tmp_path):
    code, results = live()
    statuses = [result["status"] for result in results.values()]
    assert (code, statuses) == (2, ["refunded", "waiting", "escalated", "escalated"])
    assert shop() == [("A-1", 40)]
    peas("inbox", "approve", results["large"]["ticket"], "--by", "test", cwd=tmp_path)
    for _ in range(2):
        code, results = live("--concurrency", "4")
        assert (code, results["large"]["status"]) == (0, "refunded")
        assert shop() == [("A-1", 40), ("A-2", 80)]
    assert peas("journal", "replay", TASK, cwd=tmp_path).returncode == 0


def test_an_approval_does_not_outrun_what_staff_did_meanwhile(live, shop, peas, tmp_path):
    peas("inbox", "approve", live()[1]["large"]["ticket"], "--by", "test", cwd=tmp_path)
    shop("UPDATE orders SET refunded_by_staff = 100, version = 2 WHERE id = 'A-2'")
    assert live()[1]["large"]["trace"][1]["guardReason"] == "limit-reached"
    assert shop() == [("A-1", 40)]


@pytest.fixture
def refund(tmp_path):
    """Refunds 40 by a function of the real tool and the call, and gives the reply."""
    real = load_module(str(TOOLS))

    def run(tool):
        tools = vars(real) | {"refund": lambda call: tool(real.refund, call)}
        with Runtime(load_task(str(TASK)), tools, tmp_path / "peas.db", backoff=0) as runtime:
            session = runtime.open({"id": "t", "customer": "ada", "order": "A-1", "asked": 40})
            session.submit(Proposal("lookup", {"order": "A-1"}))
            return session.submit(Proposal("refund", {"order": "A-1", "amount": 40}))

    return run


def test_the_shop_checks_the_version_as_it_pays(refund, shop):
    def raced(pay, call):
        shop("UPDATE orders SET version = 2")
        pay(call)

    assert refund(raced).refusal.message == "The order has changed. Look it up again."
    assert shop() == []


def test_when_every_reply_is_lost_it_pays_once_and_reconciles(refund, shop):
    def unheard(pay, call):
        pay(call)
        raise TimeoutError

    assert refund(unheard).status == "refunded"
    assert shop() == [("A-1", 40)]


def test_a_call_that_was_written_off_cannot_land_later(refund, shop):
    on_their_way = []

    def delayed(pay, call):
        on_their_way.append(lambda: pay(call))
        raise TimeoutError

    assert refund(delayed).refusal.message == "The shop never made this refund."
    with pytest.raises(Failed, match="called off"):
        on_their_way[0]()
    assert shop() == []
