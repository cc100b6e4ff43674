"""Makes a journal. Arguments: its path, how many episodes have ended, and how many wait."""

import os
import sqlite3
import sys
from contextlib import closing

import durable_tools

from peaslab import Runtime, load_task

# Each run copies every episode and its history, up to the number that is wanted.
DOUBLE = """
BEGIN;
INSERT INTO episodes
SELECT number + {have}, task, lower(hex(randomblob(10))), version, phase, updated_at, state, crc
FROM episodes WHERE number <= {more};
INSERT INTO history (episode, at, entries, crc)
SELECT episode + {have}, at, entries, crc FROM history WHERE episode BETWEEN 1 AND {more};
COMMIT;
"""


def run(ids, tools):
    with Runtime(load_task("freshness"), tools, path) as runtime:
        for id in ids:
            runtime.run({"id": id, "hasLocation": True, "requestedAction": "prepare-draft"})


def no_reply(call):
    raise TimeoutError


path, ended, waiting = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
run(["0", "1"][:ended], durable_tools)
with closing(sqlite3.connect(path)) as db:
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000")
    while (have := db.execute("SELECT count(*) FROM episodes").fetchone()[0]) < ended:
        db.executescript(DOUBLE.format(have=have, more=min(have, ended - have)))
run([f"waits-{n}-0" for n in range(waiting)], {"lookup": durable_tools.lookup, "draft": no_reply})
os.sync()
