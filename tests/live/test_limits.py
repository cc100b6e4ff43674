"""The journal's totals: their windows, and what becomes of them when a guard is renamed."""

import random

import pytest
import till
from till_rig import down, ticket

from peaslab import InputError, Limit, replace
from peaslab.core.boundary import Hold, total
from peaslab.live import Runtime
from peaslab.live.journal import Journal


def test_any_window_is_the_sum_of_its_amounts_in_whatever_order_they_came(place):
    draw, holds = random.Random(1), []
    with Journal(place) as journal:

        def check(transaction):
            limits = transaction.limits("task")
            for _ in range(150):
                hold = Hold("cap", draw.choice("ab"), draw.randrange(9), draw.randrange(1, 30))
                limits.spend(draw.randrange(3), [hold], 0)
                holds.append(hold)
                limit = ("cap", draw.choice("ab"), draw.choice([None, *range(31)]))
                assert limits.used(*limit) == total(holds, *limit)

        journal.write(check)
    assert len(holds) == 150


def test_a_long_episode_does_not_grow_its_row(desk):
    with Runtime(replace(till.task(cap=999), max_steps=99), desk.bank, desk.journal) as runtime:
        session, sizes = runtime.open(ticket()), []
        for number in range(60):
            assert session.submit(till.Pay("A", 1), f"\0\ud800{number}").ok
            sizes += runtime.journal.database.read("SELECT length(state) FROM episodes", ())[0]
        assert session.submit(till.Pay("A", 1), "\0\ud8003").step.step == 4
    assert sizes[-1] == sizes[20]
    assert len(desk.bank.paid()) == 60


def renamed():
    def order_cap(facts, action: till.Pay | till.Refund):
        return Limit(key=action.order, amount=action.amount, cap=100)

    return replace(till.task(), guards=[order_cap])


@pytest.mark.parametrize(
    ("option", "told"), [("--to=order_cap", "Only 30 of 100 is left."), ("--forget", None)]
)
def test_a_renamed_guard_does_not_quietly_start_from_zero(desk, peas, option, told):
    with desk.runtime(tools={"refund": down}, attempts=1) as runtime:
        runtime.run(ticket("pay 40", id="spent"))
        assert runtime.run(ticket("refund 30", id="reserved")).status == "waiting"
    with pytest.raises(InputError, match="peas journal move-limit till within-cap"):
        Runtime(renamed(), desk.bank, desk.journal)

    move = ["journal", "move-limit", "--journal", desk.journal, "till"]
    assert "did you mean 'within-cap'" in peas(*move, "within-cup", option).stderr
    assert peas(*move, "within-cap", option).returncode == 0
    with Runtime(renamed(), desk.bank, desk.journal) as runtime:
        refusal = runtime.open(ticket()).submit(till.Pay("A", 31)).refusal
    assert (refusal and refusal.message) == told
