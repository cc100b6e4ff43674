"""The totals that audits and replays keep must be those that the boundary would have kept."""

from random import Random

import pytest

from peaslab import Deny, Limit, Once, Task, Value
from peaslab.core.boundary import Hold, total
from peaslab.core.totals import Totals, claims


@pytest.mark.parametrize("seed", range(5))
def test_totals_are_the_plain_sums_even_if_times_come_out_of_order(seed):
    dice, totals, reserved, spent = Random(seed), Totals(), [], []
    for _ in range(40):
        if reserved and dice.random() < 0.5:
            hold, now = reserved.pop(dice.randrange(len(reserved))), dice.randrange(10)
            totals.reserve([hold], -1)
            totals.spend([hold], now)
            spent.append(Hold(hold.guard, hold.key, hold.amount, now))
        else:
            reserved.append(Hold(dice.choice("gh"), dice.choice("kl"), dice.randrange(100)))
            totals.reserve(reserved[-1:])
        for query in [(g, k, since) for g in "gh" for k in "kl" for since in (None, *range(10))]:
            assert totals(*query) == total(reserved + spent, *query)


class Facts(Value):
    id: str = "t"


class Pay(Once):
    amount: int


@pytest.mark.parametrize(("amount", "taken"), [(500, 500), (-5, 0)])
def test_a_call_that_happened_takes_from_its_limits_whatever_the_guards_say(amount, taken):
    def never(facts, pay: Pay):
        return Deny("no")

    def broken(facts, pay: Pay):
        raise KeyError

    def cap(facts, pay: Pay):
        return Limit(key="all", amount=pay.amount, cap=100)

    def daily(facts, pay: Pay, now: int):
        return Limit(key=f"day-{now}", cap=1)

    plan = Task(name="t", request=Facts, actions=[Pay], guards=[never, broken, cap, daily]).plan
    holds = claims(plan, Facts(), Pay(amount), 7)
    assert holds == (Hold("cap", "all", taken), Hold("daily", "day-7", 1))
