"""The journal: episodes, their history, the totals of limits, and tokens. All SQL is in here.

The logic and its queries are written once. `sqlite` and `postgres` only connect, take the writers'
lock and tell which workers are alive.

A commit names the version that it read, so any number of threads and processes may work on one
episode: all but one get a `Conflict`. Writers take turns; a limit is read and taken in one turn.
"""

from peaslab.live.journal.database import JournalError
from peaslab.live.journal.journal import DEFAULT_PATH, GRACE_MS, Journal, Place
from peaslab.live.journal.transaction import Conflict, Transaction, Unstorable

__all__ = [
    "DEFAULT_PATH",
    "GRACE_MS",
    "Conflict",
    "Journal",
    "JournalError",
    "Place",
    "Transaction",
    "Unstorable",
]
