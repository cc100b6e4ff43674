"""What has been taken from limits.

`reserved` has the sum for calls that are under way. `spent` has each finished call with the running
total up to it, so that any window is one subtraction, however many calls it holds.
"""

from collections import Counter
from collections.abc import Iterable

from peaslab.core.boundary import Hold
from peaslab.live.journal.database import LAST, Cursor, hashed

_LIMIT = "task = ? AND guard = ? AND key = ?"
_UP_TO = f"""coalesce((
SELECT total FROM spent WHERE {_LIMIT} AND (at, episode) <= (?, ?)
ORDER BY at DESC, episode DESC LIMIT 1), 0)"""
_USED = f"SELECT coalesce((SELECT amount FROM reserved WHERE {_LIMIT}), 0), {_UP_TO}, {_UP_TO}"
_RESERVE = """
INSERT INTO reserved VALUES (?, ?, ?, ?)
ON CONFLICT (task, guard, key) DO UPDATE SET amount = reserved.amount + excluded.amount
"""
_SPEND = f"""
INSERT INTO spent VALUES (?, ?, ?, ?, ?, ?, ? + {_UP_TO})
ON CONFLICT (task, guard, key, at, episode)
DO UPDATE SET amount = spent.amount + excluded.amount, total = excluded.total
"""
# There are later rows only if another process's clock is ahead.
_CARRY = f"UPDATE spent SET total = total + ? WHERE {_LIMIT} AND (at, episode) > (?, ?)"


class Limits:
    """Those of one task, within a transaction."""

    def __init__(self, db: Cursor, task: str) -> None:
        self._db, self._task = db, task

    def used(self, guard: str, key: str, since: int | None) -> int:
        """A `Ledger`, over every episode."""
        limit = (self._task, guard, hashed(key))
        start = -LAST if since is None else max(since, -LAST)
        values = (*limit, *limit, LAST, LAST, *limit, start, LAST)
        ((reserved, spent, expired),) = self._db.execute(_USED, values).fetchall()
        return int(reserved + spent - expired)

    def reserve(self, before: Iterable[Hold], after: Iterable[Hold]) -> None:
        """An episode's reservations have changed."""
        change: Counter[tuple[str, str]] = Counter()
        for sign, holds in ((-1, before), (1, after)):
            for hold in holds:
                change[hold.guard, hold.key] += sign * hold.amount
        for (guard, key), amount in change.items():
            limit = (self._task, guard, hashed(key))
            if amount:
                self._db.execute(_RESERVE, (*limit, amount))
            if amount < 0:
                self._db.execute(f"DELETE FROM reserved WHERE {_LIMIT} AND amount = 0", limit)

    def spend(self, episode: int, holds: Iterable[Hold], now: int) -> None:
        for hold in holds:
            self._spend(hold.guard, hashed(hold.key), hold.at or now, episode, hold.amount)

    def rename(self, old: str, new: str | None) -> None:
        """Gives what one guard has spent to another, or with no `new` forgets it."""
        where, guard = "FROM spent WHERE task = ? AND guard = ?", (self._task, old)
        if new:
            query = f"SELECT key, at, episode, amount {where} ORDER BY key, at, episode"
            for row in self._db.execute(query, guard).fetchall():
                self._spend(new, *row)
        self._db.execute(f"DELETE {where}", guard)

    def _spend(self, guard: str, key: str, at: int, episode: int, amount: int) -> None:
        place = (self._task, guard, key, at, episode)
        self._db.execute(_SPEND, (*place, amount, amount, *place))
        self._db.execute(_CARRY, (amount, *place))
