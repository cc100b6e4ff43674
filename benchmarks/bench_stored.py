"""A journal that holds a million episodes, beside an empty one."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_durable import PROGRAMS, rate
from harness import PEAS, Row, best, captured, output

WAITING = 20


def fill(path, count):
    """In a process of its own, since later children would inherit this one's peak of memory."""
    output(sys.executable, PROGRAMS / "stored_journal.py", path, count, WAITING)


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
        fill(empty, 0)
        runs = bench.interleave(partial(inbox, full), partial(inbox, empty))
        us, fresh = (best(side).seconds * 1000 for side in runs)
        peer = f"{fresh:.0f} ms (none stored)"
        yield Row(f"All of `peas inbox`, {stored}", f"{us:.0f} ms", peer, f"{us / fresh:.2f}")
