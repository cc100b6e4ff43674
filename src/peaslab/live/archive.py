"""Looks after a whole journal: exports, prunes and copies it, and moves its limits."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.structs import replace

from peaslab.core.errors import InputError, suggest
from peaslab.core.values import to_json
from peaslab.live.journal import Conflict, Journal, Transaction
from peaslab.live.journal.database import TABLES
from peaslab.live.records import Row

FORMAT = 1
BATCH = 200
"""Episodes to a commit. Workers wait for no more than one of these."""


def export(journal: Journal, out: BinaryIO) -> int:
    """Writes a line for each episode, as they all stood at one moment. Returns how many."""
    count = 0
    with journal.snapshot():
        for row in journal.episodes():
            out.write(_line(journal, row))
            count += 1
    return count


def prune(journal: Journal, before: int, out: BinaryIO | None) -> int:
    """Prunes the episodes that ended before this time, each once `out` has it on disk."""
    rows = journal.episodes(before)
    count = 0
    while batch := list(islice(rows, BATCH)):
        if out:
            out.writelines(_line(journal, row) for row in batch)
            _sync(out)
        count += journal.write(partial(_prune, journal, batch))
    return count


def copy(source: Journal, target: Journal, retire: bool) -> int:
    """Copies every row, all or nothing, and returns the number of episodes.

    Two journals that both ran would each send the same call. So unless it is told not to, this
    retires the source, which can then only be read.
    """

    def fill(old: Transaction, new: Transaction) -> int:
        if not new.is_unused():
            raise InputError(f"{target.name} already has episodes or tokens; copy to a new journal")
        counts = Counter[str]()
        for table in TABLES:
            new.clear(table)
            page: list[Any] = []
            while page := old.page(table, page[-1] if page else None, BATCH):
                new.insert(table, page)
                counts[table] += len(page)
        return counts["episodes"]

    def move(old: Transaction) -> int:
        for row in source.unfinished(("calling", "unknown")):
            if retire and source.is_running(row.state):
                raise InputError(f"{source.name}: {row.id!r} has a call running; stop its worker")
        count = target.write(partial(fill, old))
        if retire:
            old.retire(target.name)
        return count

    if source.id == target.id:
        raise InputError(f"{target.name} is the journal itself")
    return source.write(move)


def move_limit(journal: Journal, task: str, old: str, new: str | None) -> None:
    """What the guard `old` has taken from limits counts for `new` instead, or else for none."""

    def move(transaction: Transaction) -> None:
        for row in journal.unfinished(("calling", "unknown")):
            reserves = row.state.reserves
            if row.task == task and any(hold.guard == old for hold in reserves):
                moved = [replace(h, guard=new) if h.guard == old else h for h in reserves]
                state = replace(row.state, reserves=tuple(hold for hold in moved if hold.guard))
                transaction.save(row, state, (), row.updated_at)
        transaction.limits(task).rename(old, new)

    if old not in (known := journal.limiting_guards(task)):
        hint = suggest(old, sorted(known))
        raise InputError(f"{journal.name} has no amounts under {old!r} for {task!r}; {hint}")
    if old != new:
        journal.write(move)


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces no other, and that is as private as the journal."""
    with open(path, "xb", opener=partial(os.open, mode=0o600)) as out:
        if os.name == "posix":  # The file's name must outlast a power cut too.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        yield out
        _sync(out)


def _prune(journal: Journal, rows: Sequence[Row], transaction: Transaction) -> int:
    count = 0
    for row in rows:
        with suppress(Conflict):  # It has gained something that the export lacks.
            transaction.prune(row)
            count += 1
    transaction.mark(journal.clock())  # The latest time may have gone with that history.
    return count


def _line(journal: Journal, row: Row) -> bytes:
    data = {"format": FORMAT, "task": row.task, "id": row.id, "updatedAt": row.updated_at}
    return to_json(data | {"state": row.state, "history": journal.entries(row)}) + b"\n"


def _sync(out: BinaryIO) -> None:
    out.flush()
    os.fsync(out.fileno())
