"""A journal in the schema `peaslab` of a PostgreSQL database.

A worker is alive while the server has a connection in its name. A lost connection is made again and
its transaction repeated. If that one had in fact committed, the repeat finds a `Conflict`.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from peaslab.live.clock import TOLERANCE_MS
from peaslab.live.journal.database import BUSY_SECONDS, Cursor, Database, JournalError, schema

T = TypeVar("T")

PAUSE_SECONDS = 0.25
RETURN_SECONDS = 5
"""How long workers have to connect again after the server restarts, before they count as dead."""

# So that either side notices within half a minute when the other's machine is gone.
_CLIENT = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_SESSION = f"""
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET search_path = peaslab; SET default_transaction_isolation = 'read committed';
SET lock_timeout = '{BUSY_SECONDS}s';
-- A plan that was made while a table was small is kept as it grows.
SET enable_seqscan = off; SET jit = off;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
"""
# A frozen writer is cut off before those who wait for it give up.
_WRITER = f"SET idle_in_transaction_session_timeout = '{BUSY_SECONDS // 2}s';"
_READER = "SET idle_in_transaction_session_timeout = 0;"
_ALIVE = f"""
SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = ANY(?))
OR pg_postmaster_start_time() > greatest(to_timestamp(?), now() - interval '{RETURN_SECONDS}s')
"""


class Postgres(Database):
    errors = (psycopg.Error,)

    def __init__(self, url: str, create: bool) -> None:
        super().__init__()
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its message would quote the password.
            raise JournalError("expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE") from None
        if any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise JournalError("in a password in a URL, write @ as %40 and / as %2F")
        host = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        user = f"{given['user']}@" if "user" in given else ""
        self.name = f"postgresql://{user}{host}/{given.get('dbname', '')}"
        settings = _CLIENT | given | {"application_name": "peaslab", "client_encoding": "UTF8"}
        self._writer, self._reader = _Link(settings, _WRITER), _Link(settings, _READER)
        self._left = threading.Event()
        try:
            with self.reporting():
                self._open(create)
        except BaseException:
            self.close()
            raise

    def read(self, query: str, values: Sequence[Any]) -> list[Any]:
        return self._reader.run(lambda cursor: cursor.execute(query, values).fetchall())

    def write(self, work: Callable[[Cursor], T]) -> T:
        def transaction(cursor: _Cursor) -> T:
            try:
                cursor.execute("BEGIN; LOCK journal IN EXCLUSIVE MODE")
                result = work(cursor)
                cursor.connection.commit()
            except BaseException:
                with suppress(psycopg.Error):
                    cursor.connection.rollback()
                raise
            return result

        return self._writer.run(transaction)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self._reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._reader.reconnects = False  # A new connection would see another moment.
        try:
            yield
        finally:
            self._reader.reconnects = True
            with suppress(psycopg.Error):
                self._reader.execute("ROLLBACK")

    def enter(self) -> None:
        def stay() -> None:  # Even while every thread is inside a long call.
            while not self._left.wait(1):
                with suppress(psycopg.Error):
                    self._reader.execute("SELECT")

        self._call_me(f"peaslab {self.worker}")
        threading.Thread(target=stay, daemon=True).start()

    def leave(self) -> None:
        self._left.set()
        self._call_me("peaslab")

    def any_alive(self, workers: Sequence[str], since: int) -> bool:
        names = [f"peaslab {worker}" for worker in workers]
        return bool(names and self.read(_ALIVE, [names, since / 1000])[0][0])

    def close(self) -> None:
        self._writer.close()
        self._reader.reconnects = False
        with suppress(psycopg.Error):  # Or the server would list it for a moment longer.
            self.leave()
        self._reader.close()

    def _call_me(self, name: str) -> None:
        self._reader.settings = self._reader.settings | {"application_name": name}
        self.read("SELECT set_config('application_name', ?, false)", [name])

    def _open(self, create: bool) -> None:
        self._reader.connect()
        self._writer.connect()
        before = time.time()
        ((server, encoding),) = self.read(
            "SELECT extract(epoch FROM now())::float, current_setting('server_encoding')", ()
        )
        # Workers compare each other's times: for deadlines, expiry and the windows of limits.
        if (skew := max(before - server, server - time.time())) * 1000 > TOLERANCE_MS:
            raise JournalError(
                f"{self.name}: its clock and this machine's are {skew:.0f} s apart; set them right"
            )
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise JournalError(f"{self.name}: its encoding is {encoding}; use a UTF8 database")

        def set_up(cursor: _Cursor) -> None:
            with cursor.connection.transaction():
                cursor.execute("SELECT pg_advisory_xact_lock(hashtext('peaslab'))")
                cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'peaslab'")
                if ("journal",) in (tables := cursor.fetchall()):
                    return
                if tables:
                    raise JournalError(f"{self.name}: its schema peaslab is not a journal")
                if not create:
                    raise self.missing()
                # An administrator may have made it, for a user who cannot.
                if cursor.execute("SELECT to_regnamespace('peaslab')").fetchall() == [(None,)]:
                    cursor.execute("CREATE SCHEMA peaslab")
                cursor.execute(schema("BIGINT", 'TEXT COLLATE "C"', "BYTEA"))

        self._writer.run(set_up)


class _Cursor:
    """Takes `?` for a parameter, as SQLite does."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection, self._cursor = connection, connection.cursor()

    @property
    def rowcount(self) -> int:
        return self._cursor.rowcount

    def execute(self, query: str, values: Sequence[Any] = (), /) -> Self:
        self._cursor.execute(query.replace("?", "%s"), values or None)
        return self

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._cursor.executemany(query.replace("?", "%s"), rows)

    def fetchall(self) -> list[Any]:
        return self._cursor.fetchall()


class _Link:
    """One connection, for one thread at a time, which outlasts a restart of the server."""

    def __init__(self, settings: dict[str, Any], session: str) -> None:
        self.settings, self._session = settings, _SESSION + session
        self.reconnects = True
        self._cursor: _Cursor | None = None
        self._lock = threading.Lock()

    def connect(self) -> _Cursor:
        self._cursor = _Cursor(psycopg.connect(autocommit=True, **self.settings))
        return self._cursor.execute(self._session)

    def execute(self, statement: str) -> None:
        self.run(lambda cursor: cursor.execute(statement))

    def run(self, work: Callable[[_Cursor], T]) -> T:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            with self._lock:
                if self._cursor is None:
                    raise psycopg.InterfaceError("it is closed")
                try:
                    is_lost = self._cursor.connection.closed and self.reconnects
                    return work(self.connect() if is_lost else self._cursor)
                except psycopg.Error:
                    is_lost = self._cursor.connection.closed and self.reconnects
                    if not is_lost or time.monotonic() > deadline:
                        raise
            time.sleep(PAUSE_SECONDS)

    def close(self) -> None:
        with self._lock:
            if self._cursor:
                self._cursor.connection.close()
            self._cursor = None
