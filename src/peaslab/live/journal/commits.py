"""Threads that arrive during a commit share the next one, and so share its wait for the disk."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from peaslab.live.journal.database import Cursor, Database, JournalError
from peaslab.live.journal.transaction import Conflict, Transaction, Unstorable

T = TypeVar("T")


class _Job:
    __slots__ = ("error", "result", "turn", "work")

    def __init__(self, work: Callable[[Transaction], Any]) -> None:
        self.work = work
        self.result: Any = None
        self.error: BaseException | None = None
        self.turn = threading.Lock()
        self.turn.acquire()


class Commits:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: list[_Job] = []
        self._lock = threading.Lock()

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Runs `work`, perhaps more than once, and returns when what it saved is on disk.

        An error in `work`, unless it is one from `save`, fails all who share the commit.
        """
        job = _Job(work)
        with self._lock:
            self._queue.append(job)
            first = len(self._queue) == 1
        if first:
            self._lead()
        else:
            job.turn.acquire()
        if job.error is not None:
            raise job.error
        return job.result  # type: ignore[no-any-return]

    def _lead(self) -> None:
        database = self._database
        jobs: list[_Job] = []

        def run(cursor: Cursor) -> None:
            nonlocal jobs
            transaction = Transaction(cursor)
            if transaction.moved_to:
                raise JournalError(f"{database.name}: it has moved; use {transaction.moved_to}")
            jobs = jobs or self._take()
            for job in jobs:
                try:
                    job.result, job.error = job.work(transaction), None
                except (Conflict, Unstorable) as error:  # Both come before any change.
                    job.error = error

        try:
            with database.reporting():
                database.write(run)
        except BaseException as error:
            jobs = jobs or self._take()
            shared = error if isinstance(error, Exception) else database.error(OSError("stopped"))
            for job in jobs:
                job.error = shared
            raise
        finally:
            for job in jobs:
                job.turn.release()

    def _take(self) -> list[_Job]:
        with self._lock:
            jobs, self._queue = self._queue, []
        return jobs
