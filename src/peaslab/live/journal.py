"""The journal: episodes, their history and the totals of limits. All SQL is here.

A commit names the version that it read, so any number of threads and processes may work on one
episode: all but one get a `Conflict`. Limits are read and taken inside the same transaction.
"""

import os
import sqlite3
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from peaslab.core.boundary import Hold
from peaslab.core.errors import InputError
from peaslab.live.clock import Clock
from peaslab.live.presence import Presence
from peaslab.live.records import Entry, Row, State

T = TypeVar("T")

DEFAULT_PATH = "peas.db"
FORMAT = 1
APPLICATION = int.from_bytes(b"peas")
BUSY_SECONDS = 30
PAGE = 500
GRACE_MS = 1_000
"""How long past its deadline a living worker has to record a call, before another gives it up."""

SCHEMA = f"""
CREATE TABLE episodes (
    number INTEGER PRIMARY KEY, task TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL,
    phase TEXT NOT NULL, updated_at INTEGER NOT NULL, state BLOB NOT NULL, crc INTEGER NOT NULL,
    UNIQUE (task, id)
);
CREATE INDEX unfinished ON episodes (phase, number) WHERE phase != 'ended';
CREATE TABLE history (
    number INTEGER PRIMARY KEY, episode INTEGER NOT NULL, at INTEGER NOT NULL,
    entries BLOB NOT NULL, crc INTEGER NOT NULL
);
CREATE INDEX history_of ON history (episode);
CREATE TABLE holds (
    episode INTEGER NOT NULL, task TEXT NOT NULL, guard TEXT NOT NULL, key TEXT NOT NULL,
    at INTEGER NOT NULL, amount INTEGER NOT NULL, PRIMARY KEY (task, guard, key, at, episode)
) WITHOUT ROWID;
CREATE TABLE totals (
    task TEXT NOT NULL, guard TEXT NOT NULL, key TEXT NOT NULL, amount INTEGER NOT NULL,
    PRIMARY KEY (task, guard, key)
) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
"""
_ROW = "SELECT task, id, state, crc, number, version, updated_at FROM episodes"
_PRUNED = "json_extract(CAST(state AS TEXT), '$.pruned')"
_ALWAYS = 2**63 - 1  # The time of a reservation, which is inside every window.

_encode = msgspec.json.Encoder().encode
_states = msgspec.json.Decoder(State)
_entries = msgspec.json.Decoder(list[Entry])


class JournalError(InputError):
    """The journal cannot be read or written."""


class Unstorable(InputError):
    """Something in an episode is not of the type that the task declares."""


class Conflict(Exception):
    """Somebody else has moved the episode on."""


class Transaction:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def used(self, task: str, guard: str, key: str, since: int | None) -> int:
        """A `Ledger`, over every episode of the task."""
        where = "WHERE task = ? AND guard = ? AND key = ?"
        if since is None:
            found = self._db.execute(f"SELECT amount FROM totals {where}", (task, guard, key))
        else:
            query = f"SELECT sum(amount) FROM holds {where} AND at > ?"
            found = self._db.execute(query, (task, guard, key, max(since, -_ALWAYS)))
        return int(next(found, (0,))[0] or 0)

    def save(self, old: Row, state: State, entries: Sequence[Entry], now: int) -> Row:
        try:
            db, body, log = self._db, _encode(state), _encode(entries)
        except (TypeError, ValueError, RecursionError) as error:
            raise Unstorable(f"the episode {old.id!r} cannot be stored: {error}") from None
        values = (state.phase, now, body, zlib.crc32(body))
        if old.version:
            done = db.execute(
                "UPDATE episodes SET version = version + 1, phase = ?, updated_at = ?, state = ?, "
                "crc = ? WHERE number = ? AND version = ?",
                (*values, old.number, old.version),
            )
        else:
            done = db.execute(
                "INSERT INTO episodes (phase, updated_at, state, crc, task, id, version) "
                "VALUES (?, ?, ?, ?, ?, ?, 1) ON CONFLICT DO NOTHING",
                (*values, old.task, old.id),
            )
        if not done.rowcount:
            raise Conflict
        row = Row(old.task, old.id, state, old.number or done.lastrowid or 0, old.version + 1, now)
        if entries:
            self._log(row.number, now, log)
        before, after = old.state.holds + old.state.reserves, state.holds + state.reserves
        if before != after:
            self._move_holds(row, before, after)
        return row

    def prune(self, row: Row) -> None:
        """Keeps only what refuses a repeat of the request, and what counts toward limits."""
        old = row.state
        end = old.end and replace(old.end, message="")
        state = State(
            old.digest,
            old.source,
            old.phase,
            end=end,
            writes=old.writes,
            holds=old.holds,
            pruned=True,
        )
        self.save(row, state, (), row.updated_at)
        self._db.execute("DELETE FROM history WHERE episode = ?", (row.number,))

    def mark(self, now: int) -> None:
        """Makes `now` the latest time that the journal knows."""
        self._log(0, now, b"[]")

    def _log(self, episode: int, now: int, entries: bytes) -> None:
        self._db.execute(
            "INSERT INTO history (episode, at, entries, crc) VALUES (?, ?, ?, ?)",
            (episode, now, entries, zlib.crc32(entries)),
        )

    def _move_holds(self, row: Row, before: Sequence[Hold], after: Sequence[Hold]) -> None:
        change: Counter[tuple[str, str, int]] = Counter()
        for sign, holds in ((-1, before), (1, after)):
            for hold in holds:
                at = _ALWAYS if hold.at is None else hold.at
                change[hold.guard, hold.key, at] += sign * hold.amount
        for (guard, key, at), amount in change.items():
            if not amount:
                continue
            place = (row.task, guard, key, at, row.number)
            self._db.execute(
                "INSERT INTO holds (task, guard, key, at, episode, amount) "
                "VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
                (*place, amount),
            )
            self._db.execute(
                "DELETE FROM holds WHERE task = ? AND guard = ? AND key = ? AND at = ? "
                "AND episode = ? AND amount = 0",
                place,
            )
            self._db.execute(
                "INSERT INTO totals VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
                (row.task, guard, key, amount),
            )


class _Job:
    __slots__ = ("error", "result", "turn", "work")

    def __init__(self, work: Callable[[Transaction], Any]) -> None:
        self.work = work
        self.result: Any = None
        self.error: BaseException | None = None
        self.turn = threading.Lock()
        self.turn.acquire()


class Journal:
    def __init__(
        self,
        path: str | os.PathLike[str] = DEFAULT_PATH,
        *,
        create: bool = True,
        clock: Callable[[], int] | None = None,
    ) -> None:
        self.path = Path(path)
        if "://" in str(path) or str(path) == ":memory:":
            raise JournalError("a journal is a SQLite file; give its path")
        if not create and not self.path.exists():
            raise JournalError(f"{path}: there is no journal here; `peas live` makes one")
        self._queue: list[_Job] = []
        self._queue_lock, self._write_lock, self._read_lock = (threading.Lock() for _ in range(3))
        self._connections: list[sqlite3.Connection] = []
        try:
            with self._reporting():
                self._open()
            self.clock = Clock(clock, self.latest())
        except BaseException:
            self._disconnect()
            raise

    def attend(self) -> None:
        """Makes this process a worker, once it is sure that the journal can be written."""
        self.clock.check()
        with self._reporting():
            self.presence.enter()
        self.write(lambda transaction: transaction.mark(self.clock()))

    def is_under_way(self, state: State) -> bool:
        """Whether a living worker can still be expected to record the episode's call."""
        due = state.deadline + GRACE_MS
        return self.clock() < due and self.presence.any_alive(state.workers[-1:])

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._disconnect()
        self.presence.leave()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Runs `work`, and returns once what it saved is on disk.

        Threads that arrive during a commit share the next one, and so share its wait for the disk.
        So an error in `work`, unless it is one from `save`, fails them all.
        """
        job = _Job(work)
        with self._queue_lock:
            self._queue.append(job)
            first = len(self._queue) == 1
        if not first:
            job.turn.acquire()
        else:
            self._lead()
        if job.error is not None:
            raise job.error
        return job.result  # type: ignore[no-any-return]

    def find(self, task: str, id: str) -> Row | None:
        rows = self._rows("WHERE task = ? AND id = ?", task, id)
        return rows[0] if rows else None

    def version(self, row: Row) -> int:
        found = self._read("SELECT version FROM episodes WHERE number = ?", row.number)
        return int(found[0][0]) if found else 0

    def get(self, number: int) -> Row | None:
        rows = self._rows("WHERE number = ?", number)
        return rows[0] if rows else None

    def named(self, id: str) -> list[Row]:
        """The episodes with this id, in any task."""
        rows, task = [], ""
        while task := self._read("SELECT min(task) FROM episodes WHERE task > ?", task)[0][0]:
            rows += self._rows("WHERE task = ? AND id = ?", task, id)
        return rows

    def unfinished(self, phases: Sequence[str]) -> Iterator[Row]:
        for phase in phases:
            yield from self._pages("phase != 'ended' AND phase = ?", phase)

    def episodes(self, ended_before: int | None = None) -> Iterator[Row]:
        if ended_before is None:
            return self._pages("1 = 1")
        return self._pages("phase = 'ended' AND updated_at < ?", ended_before)

    def entries(self, row: Row) -> list[Entry]:
        query = "SELECT entries, crc FROM history WHERE episode = ? ORDER BY number"
        return [
            e for found in self._read(query, row.number) for e in self._decode(_entries, *found)
        ]

    def history(self, task: str) -> Iterator[tuple[int, list[Entry]]]:
        """Each commit to one of the task's episodes, in order, with the episode's number."""
        query = (
            "SELECT h.number, episode, entries, h.crc FROM history h "
            "CROSS JOIN episodes e ON e.number = episode "
            f"WHERE h.number > ? AND task = ? ORDER BY h.number LIMIT {PAGE}"
        )
        last = 0
        while page := self._read(query, last, task):
            for last, episode, body, crc in page:  # noqa: B007
                yield episode, self._decode(_entries, body, crc)

    def commits(self, row: Row) -> int:
        """How often `history` names this episode."""
        return int(self._read("SELECT count(*) FROM history WHERE episode = ?", row.number)[0][0])

    def pruned(self, task: str) -> int:
        query = f"SELECT count(*) FROM episodes WHERE task = ? AND {_PRUNED}"
        return int(self._read(query, task)[0][0])

    def pruned_holds(self, task: str) -> Iterator[Hold]:
        """What the task's pruned episodes took from limits, oldest first."""
        query = (
            "SELECT guard, key, amount, at FROM holds h CROSS JOIN episodes ON number = episode "
            f"WHERE h.task = ? AND {_PRUNED} ORDER BY at"
        )
        with self._reporting():
            for found in self._reader.execute(query, (task,)):
                yield Hold(*found)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within this, every read sees the journal as the first one did. Writers go on."""
        self._read("BEGIN")
        try:
            yield
        finally:
            self._read("ROLLBACK")

    def latest(self) -> int:
        """The time of the last commit."""
        found = self._read("SELECT at FROM history ORDER BY number DESC LIMIT 1")
        return int(found[0][0]) if found else 0

    def _lead(self) -> None:
        jobs: list[_Job] = []
        try:
            # The connection commits, or rolls back: also after Ctrl-C during the wait to begin.
            with self._write_lock, self._reporting(), self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                jobs, transaction = self._take(), Transaction(self._writer)
                for job in jobs:
                    try:
                        job.result = job.work(transaction)
                    except (Conflict, Unstorable) as error:  # Both come before any change.
                        job.error = error
        except BaseException as error:
            jobs = jobs or self._take()
            shared = error if isinstance(error, Exception) else self._error(OSError("interrupted"))
            for job in jobs:
                job.error = shared
            raise
        finally:
            for job in jobs:
                job.turn.release()

    def _take(self) -> list[_Job]:
        with self._queue_lock:
            jobs, self._queue = self._queue, []
        return jobs

    def _open(self) -> None:
        with suppress(FileExistsError):  # SQLite gives its side files the same permissions.
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        db = self._writer = self._connect()
        # One statement, so that it sees another process's set-up either whole or not at all.
        survey = (
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        application, _, tables = db.execute(survey).fetchone()
        if tables and application != APPLICATION:
            raise JournalError(f"{self.path}: this database is not a journal")
        self.presence = Presence(Path(f"{self.path.resolve()}-workers"))
        with FileLock(self.presence.folder / "setup", timeout=BUSY_SECONDS):
            _, version, tables = db.execute(survey).fetchone()
            if tables and version != FORMAT:
                raise JournalError(
                    f"{self.path}: this journal has format {version}, and this peaslab reads "
                    f"format {FORMAT}; upgrade peaslab"
                )
            if not tables:
                self.path.chmod(0o600)
            db.execute("PRAGMA journal_mode = WAL")
            if not tables:
                db.executescript(f"BEGIN IMMEDIATE; {SCHEMA} COMMIT;")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # Without it, macOS syncs only to the drive's cache.
        db.execute("PRAGMA secure_delete = ON")  # What is pruned should be gone.
        self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._connections.append(db)
        return db

    def _disconnect(self) -> None:
        for db in self._connections:
            db.close()

    def _read(self, query: str, *values: object) -> list[Any]:
        try:
            with self._read_lock:
                return self._reader.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._error(error) from error
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!a} is not valid text") from None

    def _rows(self, where: str, *values: object) -> list[Row]:
        return [
            Row(task, id, self._decode(_states, body, crc), *rest)
            for task, id, body, crc, *rest in self._read(f"{_ROW} {where}", *values)
        ]

    def _pages(self, where: str, *values: object) -> Iterator[Row]:
        query, last = f"WHERE {where} AND number > ? ORDER BY number LIMIT {PAGE}", 0
        while page := self._rows(query, *values, last):
            yield from page
            last = page[-1].number

    def _decode(self, decoder: "msgspec.json.Decoder[T]", body: bytes, crc: int) -> T:
        with suppress(msgspec.DecodeError, TypeError):
            if zlib.crc32(body) == crc:
                return decoder.decode(body)
        raise JournalError(f"{self.path}: the journal is damaged; restore it from a backup")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from error

    def _error(self, error: Exception) -> JournalError:
        cause = getattr(error, "strerror", None) or str(error)
        return JournalError(f"{self.path}: the journal cannot be used: {cause}")
