"""The workload, with every step on disk. Arguments: a count, and how many to run at once."""

import os
import secrets
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import workload

AT_ONCE = int(sys.argv[2]) if sys.argv[2:] else 1

_folder = TemporaryDirectory()
PATH = Path(_folder.name, "durable.db")
JOURNAL = os.environ.get("BENCH_JOURNAL")
"""A PostgreSQL URL, or a journal to add to."""


def new_id(episode):
    """Random, like real ones, so that each lands in another part of an index."""
    return f"{secrets.token_hex(8)}-{episode}"


def use_wal():
    with closing(sqlite3.connect(PATH)) as db:
        db.execute("PRAGMA journal_mode = WAL")


def require_full_sync(db):
    modes = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    if modes != ["wal", 2]:
        sys.exit(f"not equally durable: {modes}")


def in_threads(drafts):
    def run(count):
        if AT_ONCE == 1:
            return [drafts(episode) for episode in range(count)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(drafts, range(count)))

    return run


def time_batch(run):
    """`run(count)` runs that many new episodes, and lists how many drafts each stored."""
    for count in (workload.WARM_UP, int(sys.argv[1])):
        start = perf_counter()
        answers = run(count)
        seconds = perf_counter() - start
        if answers != [1 - episode % 2 for episode in range(count)]:
            sys.exit("wrong answers")
    print(count / seconds)
