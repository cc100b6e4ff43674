"""What a change of the task does to open episodes, and what counts as one."""

import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest
import till
from till import Facts, Lookup, Pay, Refund
from till_rig import TASK, TOOLS, Command, Gate, down, outcomes, then_lost, ticket

from peaslab import Allow, Ask, InputError, Verdict, load_task, replace
from peaslab.live.source import source_hash
from peaslab.policies import Proposal


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """The till's task, with pieces of its source replaced."""

    def load(*pairs):
        text = Path(TASK).read_text()
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new)
        module = ModuleType("edited_till")
        module.__file__ = str(tmp_path / "edited_till.py")
        Path(module.__file__).write_text(text)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(text, vars(module))
        return module.task()

    return load


RENAMED = ("order: Order | None = None", "found: Order | None = None")
NEW_FIELD = ("    done: int = 0\n", "    done: int = 0\n    note: str = ''\n")


@pytest.mark.parametrize("answered", [True, False])
def test_a_question_is_asked_again_under_new_rules(desk, answered):
    request = ticket("pay 60")
    old = desk.run(request).ticket
    if answered:
        desk.answer("approve", old)
    (new,) = desk.live(request, options=["--set", "threshold=55"]).wait().results
    assert (new["reason"], desk.bank.paid()) == ("approval-required", [])
    with pytest.raises(InputError, match=f"already approved|{new['ticket']}"):
        desk.answer("approve", old)
    desk.answer("approve", new["ticket"])
    assert desk.live(request, options=["--set", "threshold=55"]).wait().code == 0
    assert desk.bank.paid() == [60]


@pytest.mark.parametrize(("rules", "paid"), [({"threshold": 70}, [60]), ({"cap": 59}, [])])
def test_new_rules_may_answer_an_open_question_themselves(desk, rules, paid):
    desk.run(ticket("pay 60"))
    assert desk.run(ticket("pay 60"), till.task(**rules)).ticket is None
    assert desk.bank.paid() == paid


def test_a_no_stands_under_new_rules(desk):
    desk.answer("reject", desk.run(ticket("pay 60")).ticket)
    assert desk.run(ticket("pay 60"), till.task(threshold=70)).status == "escalated"
    assert desk.bank.paid() == []


def test_an_unrelated_commit_does_not_pass_an_old_question_off_as_new(desk):
    desk.submit(Pay("A", 60))
    with desk.runtime(till.task(cap=59)) as runtime:
        session = runtime.open({"id": "t"})
        session.record_refused(Lookup("A"), "busy")
        assert session.resume().trace[0].guard_reason == "limit-reached"


def test_a_yes_to_old_rules_does_not_cover_a_resend(desk):
    request = ticket("refund 60")
    desk.answer("approve", desk.run(request).ticket)
    desk.run(request, tools={"refund": down})
    assert desk.run(request, till.task(threshold=55)).reason == "outcome-unknown"
    assert desk.bank.keys("refund") == []


def test_added_fields_leave_an_episode_running(desk, edited):
    request = ticket("pay 40")
    waiting = desk.run(request, tools={"pay": then_lost(desk.bank.pay)}).ticket
    task = edited(NEW_FIELD, ('    order: str = "A"\n', '    order: str = "A"\n    vip: int = 0\n'))
    assert desk.run(request, task).ticket == waiting
    desk.answer("settle", waiting, True, {"amount": 40})
    assert (desk.run(request, task).status, desk.bank.paid()) == ("closed", [40])


@pytest.mark.parametrize(
    "edits",
    [
        [RENAMED],
        [("[Lookup, Pay, Refund,", "[Lookup, Refund,"), ("Pay | Refund", "Refund")],
        [("Pay(Once)", "Pay(Keyed)")],
    ],
    ids=["other facts", "action removed", "other effect"],
)
def test_an_episode_that_no_longer_fits_ends_once_its_call_is_settled(desk, edited, edits):
    asking, unknown = ticket("pay 60", id="asking"), ticket("pay 40", id="unknown")
    desk.answer("approve", desk.run(asking).ticket)
    waiting = desk.run(unknown, tools={"pay": then_lost(desk.bank.pay)}).ticket
    task = edited(*edits)
    assert desk.run(asking, task).reason == "task-changed"
    assert desk.run(unknown, task).ticket == waiting
    desk.answer("settle", waiting, True, {"amount": 40})
    result = desk.run(unknown, task)
    assert (result.reason, outcomes(result)) == ("task-changed", ["lookup ok", "pay ok"])
    assert (desk.waiting(), len(desk.bank.keys("pay"))) == ([], 1)
    assert desk.submit(Pay("A", 61), id="probe").refusal.reason == "limit-reached"


def test_a_question_that_no_longer_fits_is_not_reported_as_done(desk, edited):
    desk.submit(Pay("A", 60))
    reply = desk.submit(Proposal("pay", {"order": "A", "amount": 60}), task=edited(RENAMED))
    assert reply.refusal.reason == "task-changed"


def test_a_late_result_that_the_old_code_cannot_fold_in_is_not_paid_again(desk, edited):
    request, slow, newer = ticket("pay 40"), Gate(desk.bank.pay), edited(NEW_FIELD)
    with desk.runtime(tools={"pay": slow}, tool_timeout=0.5) as older:
        older.run(request)
        desk.run(request, newer, {"reconcile_pay": down})  # This stores the new facts.
        slow.opened.set()
    assert desk.run(request, newer).reason == "task-changed"
    assert desk.bank.paid() == [40]


HELPED = """
import os, till, limits
from peaslab import *

SEEN = [os.getpid()]
calls = order = os.getpid()

def large(facts: till.Facts, pay: till.Pay) -> Verdict:
    global calls
    calls += 1
    SEEN.append(pay.order)
    return Ask("large") if limits.is_large(pay.amount) and pay.order in {"A", "B"} else Allow()

task = replace(till.task(), guards=[large], unguarded=[till.Refund])
"""


def test_a_helper_module_counts_and_a_mutable_global_does_not(desk):
    def run():
        args = ["live", "helped.py", "--tools", TOOLS, "--json", "run.jsonl"]
        args += ["--journal", desk.journal]
        return Command(desk.folder, "run", args).wait().results[0].get("ticket")

    (desk.folder / "run.jsonl").write_text('{"id": "t", "todo": ["pay 60"]}')
    (desk.folder / "helped.py").write_text(HELPED)
    (desk.folder / "limits.py").write_text("def is_large(amount): return amount > 50")
    first = run()
    assert run() == first
    desk.answer("approve", first)
    (desk.folder / "limits.py").write_text("def is_large(amount): return amount >= 50")
    assert run() not in (first, None)
    assert desk.bank.paid() == []


def above(facts: Facts, action: Pay | Refund, *, amount=0) -> Verdict:
    return Ask("large") if action.amount > amount else Allow()


class Above:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, facts: Facts, action: Pay | Refund) -> Verdict:
        return above(facts, action, amount=self.amount)


def by_default(amount):
    def guard(facts: Facts, action: Pay | Refund, *, amount=amount) -> Verdict:
        return above(facts, action, amount=amount)

    return guard


def by_list(amount):
    amounts = [amount]

    def guard(facts: Facts, action: Pay | Refund) -> Verdict:
        return above(facts, action, amount=amounts[0])

    return guard


@pytest.mark.parametrize(
    "guard",
    [lambda n: partial(above, amount=n), Above, lambda n: Above(n).__call__, by_default, by_list],
)
def test_a_guards_parameter_counts_however_it_is_bound(guard):
    one, same, other = (source_hash(replace(till.task(), guards=[guard(n)])) for n in (1, 1, 2))
    assert one == same != other


def test_a_built_in_tasks_parameter_counts():
    one, same, other = (source_hash(load_task("freshness", {"max_age_ms": n})) for n in (1, 1, 2))
    assert one == same != other
