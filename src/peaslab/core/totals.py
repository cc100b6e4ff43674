"""Limits, for drivers that follow a record of what really happened."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any

from peaslab.core.actions import Action
from peaslab.core.boundary import Hold
from peaslab.core.plan import Plan
from peaslab.core.verdicts import Limit


class Totals:
    """A `Ledger` in memory."""

    def __init__(self) -> None:
        self._reserved: dict[tuple[str, str], int] = {}
        # Each time of spending with the sum until then, so that any window is one subtraction.
        self._spent: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)

    def __call__(self, guard: str, key: str, since: int | None) -> int:
        spent = self._spent.get((guard, key), [])
        old = 0 if since is None else bisect_right(spent, since, key=itemgetter(0))
        return self._reserved.get((guard, key), 0) + _sum(spent, len(spent)) - _sum(spent, old)

    def reserve(self, holds: Iterable[Hold], sign: int = 1) -> None:
        for hold in holds:
            if amount := self._reserved.pop((hold.guard, hold.key), 0) + sign * hold.amount:
                self._reserved[hold.guard, hold.key] = amount

    def spend(self, holds: Iterable[Hold], now: int) -> None:
        for hold in holds:
            spent = self._spent[hold.guard, hold.key]
            place = bisect_right(spent, now, key=itemgetter(0))  # Processes' clocks may disagree.
            later = [(now, _sum(spent, place)), *spent[place:]]
            spent[place:] = [(at, sum + hold.amount) for at, sum in later]


def claims(plan: Plan, facts: Any, action: Action, now: int) -> tuple[Hold, ...]:
    """What a call takes from limits, even though a guard would have stopped it."""
    holds = []
    for guard in plan.by_type[type(action)].guards:
        with suppress(Exception, SystemExit):  # It may count on an earlier guard to have blocked.
            verdict = guard.function(facts, action, *[now] * guard.timed)
            if type(verdict) is Limit:
                holds.append(Hold(guard.name, str(verdict.key), max(int(verdict.amount), 0)))
    return tuple(holds)


def _sum(spent: list[tuple[int, int]], count: int) -> int:
    return spent[count - 1][1] if count else 0
