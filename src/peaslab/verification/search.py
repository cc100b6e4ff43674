"""Breadth-first search, so the first broken rule that it meets is at the end of a shortest run.

What a run has left to spend (each episode's steps, its faults, changes and messages) is kept
beside its state, not in it. A state is expanded again only if it is reached with more of one left.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from time import monotonic
from typing import Any

from peaslab.core.values import Value
from peaslab.simulation.models import satisfies
from peaslab.verification.moves import Event
from peaslab.verification.purity import OutOfMemory
from peaslab.verification.scope import Scope, Widen
from peaslab.verification.space import CHANGE, FAULT, FREE, MASK, MESSAGE, STEP, Move, Space


class Budget(Value):
    """Past any of these, the verdict is inconclusive."""

    states: int
    deadline: float | None
    memory_mib: int


def explore(
    scope: Scope, budget: Budget, progress: Callable[[int], None] | None = None
) -> "tuple[Search, str | None]":
    """Searches, and starts again whenever a reduction proves wrong. Also says what stopped it."""
    starts = scope.prepare()
    while True:
        search = Search(Space(scope), starts)
        try:
            stopped = search.run(budget, progress)
            if not stopped:
                search.space.check_late_reads(search.seen)
        except Widen as how:
            scope.widen(how)
            continue
        except KeyboardInterrupt:
            stopped = "an interrupt"
        except (MemoryError, OutOfMemory):
            stopped = "a lack of memory"
        return search, stopped


class Search:
    def __init__(self, space: Space, starts: Sequence[Sequence[Any]]) -> None:
        self.space, self.starts = space, starts
        self.seen: dict[int, int] = {}
        self.transitions = 0
        self.broken: list[str] = []
        self.unmet = list(space.plan.sometimes)
        # The queue, which is also the tree of shortest runs. A root's parent is ~its start.
        self.states: list[int] = []
        self.lefts: list[int] = []
        self.parents: list[int] = []

        # All that is left is packed into one integer, with a spare bit set above each amount.
        # Spending too much of one borrows that bit, and so one subtraction compares them all.
        scope = space.scope
        amounts = [scope.plan.max_steps] * scope.episodes
        amounts += [scope.world.max_faults, scope.world.max_changes, scope.world.max_messages]
        width = max(amounts).bit_length() + 1
        units = [1 << place * width for place in range(len(amounts))]
        self.spare = sum(units) << width - 1
        self.full = self.spare + sum(a * unit for a, unit in zip(amounts, units, strict=True))
        *steps, fault, change, message = units
        self.prices = [
            {FREE: 0, STEP: step, FAULT: fault, STEP + FAULT: step + fault, MESSAGE: message}
            for step in steps
        ]
        self.prices.append({FREE: 0, CHANGE: change})
        self.can_step = cache(self._can_step)

    def run(self, budget: Budget, progress: Callable[[int], None] | None) -> str | None:
        """Goes on to the end, or to a broken rule. If it cannot, it says what stopped it."""
        seen, states, lefts, parents = self.seen, self.states, self.lefts, self.parents
        moves, can_step, prices, spare = self.space.moves, self.can_step, self.prices, self.spare
        rivals: dict[int, list[int]] = {}
        judged: set[int] = set()

        def reach(state: int, left: int, parent: int) -> bool:
            """Queues a state, unless it is nothing new. True if it breaks a rule."""
            if state in seen:
                known = rivals.setdefault(state, [])
                for old in known:
                    if (old - left + spare) & spare == spare:
                        return False
                known.append(left)
            else:
                seen[state] = left
            states.append(state)
            lefts.append(left)
            parents.append(parent)
            if state & MASK not in judged:
                judged.add(state & MASK)
                return self._judge(state & MASK)
            return False

        for number, cases in enumerate(self.starts):
            if reach(self.space.start(cases), self.full, ~number):
                return None
        memory, due = _peak_mib() + budget.memory_mib, 0.0
        for at, state in enumerate(states):
            if len(seen) > budget.states:
                return f"the limit of {budget.states:,} states"
            if (time := monotonic()) >= due:
                due = time + 0.05
                if budget.deadline is not None and time >= budget.deadline:
                    return "the time limit"
                if _peak_mib() > memory:
                    return f"the limit of {budget.memory_mib:,} MiB"
                if progress:
                    progress(len(seen))
            before, count = lefts[at], 0
            for index, rest, found in moves(state, can_step(before)):
                price = prices[index]
                for _, _, cost, part, worlds in found:
                    left = before - price[cost]
                    if left & spare != spare:
                        continue
                    base, need = rest + part, left - spare
                    count += len(worlds)
                    for world in worlds:
                        old = seen.get(base + world)
                        if old is not None and (old - need) & spare == spare:
                            continue
                        if reach(base + world, left, at):
                            self.transitions += count
                            return None
            self.transitions += count
        return None

    def shortest(self) -> tuple[Sequence[Any], list[Event]]:
        """The cases and events that lead to the last state that was reached."""
        at, events = len(self.states) - 1, list[Event]()
        while (parent := self.parents[at]) >= 0:
            index, move = next(
                (index, move)
                for index, move, state, left in self.successors(parent)
                if (state, left) == (self.states[at], self.lefts[at])
            )
            events[:0] = self.space.events(self.states[parent], index, move, self.states[at] & MASK)
            at = parent
        return self.starts[~parent], events

    def successors(self, at: int) -> Iterator[tuple[int, Move, int, int]]:
        """For a place in the queue: who moves, how, to which state, and with what left."""
        before = self.lefts[at]
        for index, rest, found in self.space.moves(self.states[at], self.can_step(before)):
            for move in found:
                left = before - self.prices[index][move[2]]
                if left & self.spare == self.spare:
                    yield from ((index, move, rest + move[3] + w, left) for w in move[4])

    def _can_step(self, left: int) -> list[bool]:
        return [(left - price[STEP]) & self.spare == self.spare for price in self.prices[:-1]]

    def _judge(self, number: int) -> bool:
        world = self.space.worlds.values[number]
        self.unmet = [rule for rule in self.unmet if not satisfies(rule, world)]
        self.broken = [rule.name for rule in self.space.plan.always if not satisfies(rule, world)]
        return bool(self.broken)


def _peak_mib() -> int:
    if sys.platform == "win32":  # There, only a MemoryError stops the search.
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )
