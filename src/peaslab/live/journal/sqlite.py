"""A journal in a file.

Each worker holds a lock beside it, which the system frees the moment that the worker dies. That is
why a crash needs no waiting out, and why a call that still runs cannot be written off.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from peaslab.live.journal.database import BUSY_SECONDS, Cursor, Database, JournalError, schema

T = TypeVar("T")

APPLICATION = int.from_bytes(b"peas")
# One statement, so that it sees another process's set-up either whole or not at all.
_SURVEY = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"


class SQLite(Database):
    errors = (sqlite3.Error, OSError)

    def __init__(self, path: str, create: bool) -> None:
        super().__init__()
        self.name, self._path = path, Path(path)
        if not create and not self._path.exists():
            raise self.missing()
        self._folder = Path(f"{self._path.resolve()}-workers")
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        self._connections: list[sqlite3.Connection] = []
        self._presence: FileLock | None = None
        try:
            with self.reporting():
                self._open()
        except BaseException:
            self.close()
            raise

    def read(self, query: str, values: Sequence[Any]) -> list[Any]:
        with self._read_lock:
            return self._reader.execute(query, values).fetchall()

    def write(self, work: Callable[[Cursor], T]) -> T:
        # The connection commits, or rolls back: also after Ctrl-C during the wait to begin.
        with self._write_lock, self._writer:
            return work(self._writer.execute("BEGIN IMMEDIATE"))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.read("BEGIN", ())
        try:
            yield
        finally:
            self.read("ROLLBACK", ())

    def enter(self) -> None:
        # Under one lock, so that nobody sweeps up a file between its making and its locking.
        with FileLock(self._folder / "setup"):
            for path in self._folder.glob("*.lock"):
                if not self._is_alive(path.stem):
                    with suppress(OSError):
                        path.unlink()
            self._presence = FileLock(self._lock_of(self.worker), thread_local=False)
            self._presence.acquire()

    def leave(self) -> None:
        if self._presence is not None:
            self._presence.release()
            with suppress(OSError):
                self._lock_of(self.worker).unlink()

    def any_alive(self, workers: Sequence[str], since: int) -> bool:
        return any(map(self._is_alive, workers))

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            for db in self._connections:
                db.close()
        self.leave()

    def _open(self) -> None:
        with suppress(FileExistsError):  # SQLite gives its side files the same permissions.
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        db = self._writer = self._connect()
        application, tables = db.execute(_SURVEY).fetchone()
        if tables and application != APPLICATION:
            raise JournalError(f"{self.name}: this database is not a journal")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self._folder / "setup", timeout=BUSY_SECONDS):
            is_new = not db.execute(_SURVEY).fetchone()[1]
            if is_new:
                self._path.chmod(0o600)
            db.execute("PRAGMA journal_mode = WAL")
            if is_new:
                tables = schema("INTEGER", "TEXT", "BLOB", " WITHOUT ROWID")
                mark = f"PRAGMA application_id = {APPLICATION};"
                db.executescript(f"BEGIN IMMEDIATE; {tables} {mark} COMMIT;")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # Without it, macOS syncs only to the drive's cache.
        db.execute("PRAGMA secure_delete = ON")  # What is pruned should be gone.
        self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._connections.append(db)
        return db

    def _is_alive(self, worker: str) -> bool:
        if not self._lock_of(worker).exists():
            return False
        try:
            with FileLock(self._lock_of(worker), blocking=False):
                return False
        except Timeout:
            return True

    def _lock_of(self, worker: str) -> Path:
        return self._folder / f"{worker}.lock"
