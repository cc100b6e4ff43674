"""Opens a journal, and reads it."""

import heapq
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import msgspec

from peaslab.core.boundary import Hold
from peaslab.core.errors import InputError, needs
from peaslab.live.clock import Clock
from peaslab.live.journal.commits import Commits
from peaslab.live.journal.database import FORMAT, LAST, Database, JournalError, hashed
from peaslab.live.journal.sqlite import SQLite
from peaslab.live.journal.transaction import Transaction
from peaslab.live.records import Entry, Owed, Row, State, Token

T = TypeVar("T")

Place: TypeAlias = str | os.PathLike[str]
"""A file's path, or a `postgresql://` URL."""

DEFAULT_PATH = "peas.db"
PAGE = 200
GRACE_MS = 1_000
"""How long past its deadline a living worker has to record a call, before another gives it up."""

_ROW = "SELECT task, id, state, crc, number, version, updated_at FROM episodes"

_number = attrgetter("number")
_states = msgspec.json.Decoder(State)
_entries = msgspec.json.Decoder(list[Entry])


class Journal:
    def __init__(
        self,
        place: Place = DEFAULT_PATH,
        *,
        create: bool = True,
        clock: Callable[[], int] | None = None,
    ) -> None:
        self.database = _connect(os.fspath(place), create)
        self.name, self._commits = self.database.name, Commits(self.database)
        try:
            if (found := self._one("SELECT format FROM journal")) != FORMAT:
                raise JournalError(
                    f"{self.name}: this journal has format {found}, and this peaslab reads "
                    f"format {FORMAT}; upgrade peaslab"
                )
            self.id: str = self._one("SELECT id FROM journal")
            """Tells this journal from any other."""
            self.clock = Clock(clock, self.latest())
        except BaseException:
            self.close()
            raise

    def attend(self) -> None:
        """Makes this process a worker, once it is sure that the journal can be written."""
        self.clock.check()
        with self.database.reporting():
            self.database.enter()
        self.write(lambda transaction: transaction.mark(self.clock()))

    def write(self, work: Callable[[Transaction], T]) -> T:
        return self._commits.write(work)

    def is_under_way(self, state: State) -> bool:
        """Whether a living worker can still be expected to record the episode's call."""
        return self.clock() < state.deadline + GRACE_MS and self._alive(state, state.workers[-1:])

    def is_running(self, state: State) -> bool:
        """Whether any attempt at the episode's call may still be running, however late it is."""
        return self._alive(state, state.workers)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def snapshot(self) -> AbstractContextManager[None]:
        return self.database.snapshot()

    def moved_to(self) -> str:
        return str(self._one("SELECT moved_to FROM journal"))

    def latest(self) -> int:
        """The time of the last commit."""
        return int(self._one("SELECT at FROM history ORDER BY number DESC LIMIT 1") or 0)

    # One episode

    def find(self, task: str, id: str) -> Row | None:
        return next(iter(self._rows("WHERE id = ? AND task = ?", id, task)), None)

    def get(self, number: int) -> Row | None:
        return next(iter(self._rows("WHERE number = ?", number)), None)

    def named(self, id: str) -> list[Row]:
        """The episodes with this id, in any task."""
        return self._rows("WHERE id = ? ORDER BY task", id)

    def version(self, row: Row) -> int:
        return int(self._one("SELECT version FROM episodes WHERE number = ?", row.number) or 0)

    def key(self, row: Row, key: str) -> Owed | None:
        """The step for a key that a caller has given."""
        query = "SELECT digest, step FROM keys WHERE episode = ? AND key = ?"
        return next((Owed(*found) for found in self._read(query, row.number, hashed(key))), None)

    def entries(self, row: Row) -> list[Entry]:
        return self.recent(row, LAST)[0]

    def recent(
        self, row: Row, commits: int, before: int | None = None
    ) -> tuple[list[Entry], int | None]:
        """The entries of so many last commits and, if there are earlier ones, their `before`."""
        query = (
            "SELECT number, entries, crc FROM history WHERE episode = ? AND number < ? "
            "ORDER BY number DESC LIMIT ?"
        )
        found = self._read(query, row.number, before or LAST, min(commits + 1, LAST))
        kept = found[:commits][::-1]
        entries = [entry for _, body, crc in kept for entry in self._decode(_entries, body, crc)]
        return entries, kept[0][0] if len(found) > commits else None

    def commits(self, row: Row) -> int:
        """How often `history` names this episode."""
        return int(self._one("SELECT count(*) FROM history WHERE episode = ?", row.number))

    # Many episodes

    def find_all(self, task: str, ids: Sequence[str]) -> dict[str, Row]:
        where = f"WHERE id IN ({', '.join('?' * len(ids))}) AND task = ?"
        return {row.id: row for row in self._rows(where, *ids, task)}

    def unfinished(self, phases: Sequence[str], after: int = 0) -> Iterator[Row]:
        """The oldest first."""
        where = "phase != 'ended' AND phase = ?"
        streams = [self._pages(where, phase, after=after) for phase in phases]
        # One that changes its phase meanwhile can be in two streams.
        same = groupby(heapq.merge(*streams, key=_number), _number)
        return (next(rows) for _, rows in same)

    def episodes(self, ended_before: int | None = None) -> Iterator[Row]:
        """The oldest first."""
        if ended_before is None:
            return self._pages("1 = 1")
        return self._pages("phase = 'ended' AND pruned = 0 AND updated_at < ?", ended_before)

    def newest(
        self, count: int, before: int | None, status: str = "", owner: str = "", text: str = ""
    ) -> tuple[list[Row], int | None]:
        """Looks at up to `count` episodes, going back. Gives those that may hold `text`, in any
        letter case, and the `before` of what is left. `status` is how they ended."""
        where = ["number < ?"]
        where += ["phase = 'ended' AND status = ?"] if status else []
        where += ["owner != '' AND owner = ?"] if owner else []
        query = f"{_ROW} WHERE {' AND '.join(where)} ORDER BY number DESC LIMIT {count + 1}"
        found = self._read(query, before or LAST, *filter(None, [status, owner]))
        text = text.lower()
        as_stored = json.dumps(text, ensure_ascii=False)[1:-1]
        rows = [
            self._row(task, id, body, *rest)
            for task, id, body, *rest in found[:count]
            if text in id.lower() or as_stored in body.decode(errors="replace").lower()
        ]
        return rows, found[count - 1][4] if len(found) > count else None

    def statuses(self, most: int) -> list[str]:
        """The ways in which episodes have ended."""
        query = "SELECT min(status) FROM episodes WHERE phase = 'ended' AND status > ?"
        found = [""]
        while len(found) <= most and (status := self._one(query, found[-1])):
            found.append(status)
        return found[1:]

    def queued(self, task: str, most: int) -> list[tuple[int, int]]:
        """The number of each episode that wants a worker, and the version that it had then."""
        where = f"WHERE queued != 0 AND task = ? ORDER BY number LIMIT {most}"
        return self._read(f"SELECT number, queued FROM episodes {where}", task)

    def history(self, task: str) -> Iterator[tuple[int, list[Entry]]]:
        """Each commit to one of the task's episodes, in order, with the episode's number."""
        query = (
            "SELECT number, episode, entries, crc FROM history WHERE number > ? "
            "AND (SELECT task FROM episodes e WHERE e.number = episode) = ? "
            f"ORDER BY number LIMIT {PAGE}"
        )
        last = 0
        while page := self._read(query, last, task):
            for last, episode, body, crc in page:  # noqa: B007
                yield episode, self._decode(_entries, body, crc)

    def pruned(self, task: str) -> int:
        return int(self._one("SELECT count(*) FROM episodes WHERE task = ? AND pruned = 1", task))

    # Limits

    def pruned_holds(self, task: str) -> Iterator[Hold]:
        """What the task's pruned episodes took from limits, oldest first. The keys are hashed."""
        query = (
            "SELECT guard, key, amount, at FROM spent WHERE task = ? "
            "AND (SELECT pruned FROM episodes WHERE number = episode) = 1 ORDER BY at"
        )
        return (Hold(*fields) for fields in self._read(query, task))

    def limiting_guards(self, task: str) -> set[str]:
        """Those under whose name something is reserved or spent."""
        found = set()
        for table in ("spent", "reserved"):
            query, name = f"SELECT min(guard) FROM {table} WHERE task = ? AND guard > ?", ""
            while name := self._one(query, task, name):
                found.add(name)
        return found

    # Tokens

    def token(self, hash: str) -> Token | None:
        found = self._read("SELECT * FROM tokens WHERE hash = ?", hash)
        return Token(*found[0][1:]) if found else None

    def tokens(self) -> list[Token]:
        found = self._read("SELECT * FROM tokens ORDER BY created_at, name")
        return [Token(*fields) for _, *fields in found]

    def _alive(self, state: State, workers: Sequence[str]) -> bool:
        with self.database.reporting():
            return self.database.any_alive(workers, state.sent_at)

    def _read(self, query: str, *values: object) -> list[Any]:
        if any(type(value) is str and "\0" in value for value in values):
            return []  # No such text is stored, and PostgreSQL would refuse to look.
        try:
            return self.database.read(query, values)
        except self.database.errors as error:
            raise self.database.error(error) from error
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!a} is not valid text") from None

    def _one(self, query: str, *values: object) -> Any:
        found = self._read(query, *values)
        return found[0][0] if found else None

    def _rows(self, where: str, *values: object) -> list[Row]:
        return [self._row(*fields) for fields in self._read(f"{_ROW} {where}", *values)]

    def _row(self, task: str, id: str, body: bytes, crc: int, *rest: int) -> Row:
        return Row(task, id, self._decode(_states, body, crc), *rest)

    def _pages(self, where: str, *values: object, after: int = 0) -> Iterator[Row]:
        query = f"WHERE {where} AND number > ? ORDER BY number LIMIT {PAGE}"
        while page := self._rows(query, *values, after):
            yield from page
            after = page[-1].number

    def _decode(self, decoder: "msgspec.json.Decoder[T]", body: bytes, crc: int) -> T:
        with suppress(msgspec.DecodeError, TypeError):
            if zlib.crc32(body) == crc:
                return decoder.decode(body)
        raise JournalError(f"{self.name}: the journal is damaged; restore it from a backup")


def _connect(place: str, create: bool) -> Database:
    if re.match("postgres(ql)?://", place):
        with needs("postgres"):
            from peaslab.live.journal.postgres import Postgres
        return Postgres(place, create)
    if "://" in place or place == ":memory:":
        raise JournalError("a journal is a SQLite file's path, or a postgresql:// URL")
    return SQLite(place, create)
