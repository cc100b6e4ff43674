"""A journal that holds a million episodes, beside an empty one."""

import os
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_durable import rate
from harness import PEAS, Row, best, captured

from peaslab import Runtime, load_task

WAITING = 20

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


def fill(path, count):
    rate(sys.executable, "peaslab", 2, 1, "threads", path)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000")
        while (have := db.execute("SELECT count(*) FROM episodes").fetchone()[0]) < count:
            db.executescript(DOUBLE.format(have=have, more=min(have, count - have)))
    os.sync()


def leave_waiting(path):
    def draft(call):
        raise TimeoutError

    tools = {"lookup": lambda call: {"status": "ok"}, "draft": draft}
    with Runtime(load_task("freshness").without("fresh-record"), tools, path) as runtime:
        for n in range(WAITING):
            runtime.run({"id": f"w-{n}", "hasLocation": True, "requestedAction": "prepare-draft"})


def inbox(path):
    used, printed = captured(PEAS, "inbox", "--journal", path)
    assert printed.count("outcome-unknown") == WAITING
    return used


def measure(bench):
    count = bench.size(1_000_000)
    with TemporaryDirectory() as folder:
        full, empty = Path(folder, "full.db"), Path(folder, "empty.db")
        fill(full, count)
        stored = f"{count:,} stored"
        yield Row(f"The journal's size, {stored}", f"{full.stat().st_size / 2**20:,.0f} MiB")
        for at_once, manner in ((1, "one at a time"), (32, "32 at once")):
            run = partial(rate, sys.executable, "peaslab", bench.size(5_000), at_once, "threads")
            us, fresh = map(max, bench.interleave(partial(run, full), run))
            measure = f"Durable episodes a second, {manner}, {stored}"
            yield Row(measure, f"{us:,.0f}", f"{fresh:,.0f} (none stored)", f"{us / fresh:.2f}")
        leave_waiting(full)
        leave_waiting(empty)
        runs = bench.interleave(partial(inbox, full), partial(inbox, empty))
        us, fresh = (best(side).seconds * 1000 for side in runs)
        peer = f"{fresh:.0f} ms (none stored)"
        yield Row(f"All of `peas inbox`, {stored}", f"{us:.0f} ms", peer, f"{us / fresh:.2f}")
