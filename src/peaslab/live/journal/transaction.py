"""Every change to a journal."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from peaslab.core.errors import InputError
from peaslab.live.journal.database import TABLES, Cursor, hashed
from peaslab.live.journal.limits import Limits
from peaslab.live.records import Entry, Owed, Row, State, Token

_HEAD = """
SELECT moved_to, (SELECT coalesce(max(number), 0) FROM episodes),
(SELECT coalesce(max(number), 0) FROM history) FROM journal
"""

_encode = msgspec.json.Encoder().encode


class Unstorable(InputError):
    """Something in an episode is not of the type that the task declares."""


class Conflict(Exception):
    """Somebody else has moved the episode on."""


class Transaction:
    def __init__(self, db: Cursor) -> None:
        self._db = db
        # No other writer is at work, so rows can be numbered here, in the order of their commits.
        self.moved_to, self._last_episode, self._last_commit = db.execute(_HEAD).fetchall()[0]

    def limits(self, task: str) -> Limits:
        return Limits(self._db, task)

    def save(self, old: Row, state: State, entries: Sequence[Entry], now: int) -> Row:
        try:
            db, body, log = self._db, _encode(state), _encode(entries)
        except (TypeError, ValueError, RecursionError) as error:
            raise Unstorable(f"the episode {old.id!r} cannot be stored: {error}") from None
        number = old.number or self._last_episode + 1
        status = _column(state.end.status) if state.end else ""
        values = (state.phase, status, int(state.pruned), now, body, zlib.crc32(body), number)
        if old.version:
            done = db.execute(
                "UPDATE episodes SET phase = ?, status = ?, pruned = ?, updated_at = ?, state = ?, "
                f"crc = ?, version = version + 1{', queued = 0' if state.end else ''} "
                "WHERE number = ? AND version = ?",
                (*values, old.version),
            )
        else:
            done = db.execute(
                "INSERT INTO episodes (phase, status, pruned, updated_at, state, crc, number, "
                "task, id, owner, version, queued) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, 0) "
                "ON CONFLICT DO NOTHING",
                (*values, old.task, old.id, state.owner),
            )
        if not done.rowcount:
            raise Conflict
        self._last_episode = max(self._last_episode, number)
        row = Row(old.task, old.id, state, number, old.version + 1, now)
        if entries:
            self._log(number, now, log)
        if old.state.reserves != state.reserves:
            self.limits(row.task).reserve(old.state.reserves, state.reserves)
        return row

    def add_keys(self, row: Row, keys: Mapping[str, Owed]) -> None:
        rows = [(row.number, hashed(key), *astuple(owed)) for key, owed in keys.items()]
        self.insert("keys", rows)

    def prune(self, row: Row) -> None:
        """Keeps only what refuses a repeat of the request. Its amounts still count."""
        old = row.state
        state = State(
            old.digest,
            old.source,
            old.phase,
            end=old.end and replace(old.end, message=""),
            writes=old.writes,
            owner=old.owner,
            pruned=True,
        )
        self.save(row, state, (), row.updated_at)
        for table in ("history", "keys"):
            self._db.execute(f"DELETE FROM {table} WHERE episode = ?", (row.number,))

    def mark(self, now: int) -> None:
        """Makes `now` the latest time that the journal knows."""
        self._log(0, now, b"[]")

    # An episode is queued in the commit that gives it something to do, so no crash can strand it.

    def enqueue(self, row: Row) -> Row:
        self._enqueue("number = ?", row.number)
        return row

    def enqueue_unfinished(self, task: str) -> None:
        self._enqueue("task = ?", task)

    def dequeue(self, queued: Iterable[tuple[int, int]]) -> None:
        """Takes what `Journal.queued` gave. An episode that has been queued again since stays."""
        self._db.executemany(
            "UPDATE episodes SET queued = 0 WHERE number = ? AND queued = ?", queued
        )

    def add_token(self, hash: str, token: Token) -> None:
        self._db.execute(
            "DELETE FROM tokens WHERE expires_at != 0 AND expires_at <= ?", (token.created_at,)
        )
        self.insert("tokens", [(hash, *astuple(token))])

    def remove_tokens(self, column: str, value: str) -> bool:
        return bool(self._db.execute(f"DELETE FROM tokens WHERE {column} = ?", (value,)).rowcount)

    def tokens(self, column: str, value: str) -> list[Token]:
        found = self._db.execute(f"SELECT * FROM tokens WHERE {column} = ?", (value,))
        return [Token(*fields) for _, *fields in found.fetchall()]

    def is_unused(self) -> bool:
        return not self._last_episode and not self.page("tokens", None, 1)

    def page(self, table: str, after: Sequence[Any] | None, size: int) -> list[Any]:
        """Whole rows in the order of their keys, from just after one that was given earlier."""
        keys = TABLES[table]
        order, start = ", ".join(keys), tuple(after or ())[: len(keys)]
        where = f"WHERE ({order}) > ({_marks(start)})" if start else ""
        query = f"SELECT * FROM {table} {where} ORDER BY {order} LIMIT {size}"
        return self._db.execute(query, start).fetchall()

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        self._db.executemany(f"INSERT INTO {table} VALUES ({_marks(rows[0])})", rows)

    def clear(self, table: str) -> None:
        self._db.execute(f"DELETE FROM {table}")

    def retire(self, successor: str) -> None:
        self._db.execute("UPDATE journal SET moved_to = ?", (successor,))

    def _enqueue(self, where: str, value: object) -> None:
        query = f"UPDATE episodes SET queued = version WHERE phase != 'ended' AND {where}"
        self._db.execute(query, (value,))

    def _log(self, episode: int, now: int, entries: bytes) -> None:
        self._last_commit += 1
        self._db.execute(
            "INSERT INTO history VALUES (?, ?, ?, ?, ?)",
            (self._last_commit, episode, now, entries, zlib.crc32(entries)),
        )


def _column(status: str) -> str:
    return status[:200].replace("\0", "")


def _marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
