"""The disk's limit: one small row to a commit, and nothing else."""

import sqlite3
from contextlib import closing

import durable


def commit(episode):
    query = "INSERT INTO episodes VALUES (?) RETURNING drafts"
    return db.execute(query, [1 - episode % 2]).fetchall()[0][0]


durable.use_wal()
with closing(sqlite3.connect(durable.PATH, isolation_level=None)) as db:
    db.execute("PRAGMA synchronous = FULL")
    durable.require_full_sync(db)
    db.execute("CREATE TABLE episodes (drafts INTEGER)")
    durable.time_batch(durable.in_threads(commit))
