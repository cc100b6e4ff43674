"""A journal that holds a million episodes, beside an empty one, on each database."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
from bench_durable import PROGRAMS, rate
from harness import PEAS, Row, best, captured, goal, output
from servers import Postgres

WAITING = 60


def fill(place, count):
    """In a process of its own, since later children would inherit this one's peak of memory."""
    output(sys.executable, PROGRAMS / "stored_journal.py", place, count, WAITING)


def inbox(place):
    used, printed = captured(PEAS, "inbox", "--journal", place)
    assert printed.count("outcome-unknown") == 50
    return used


def pages(place, count):
    """The median time of each page of `peas serve`, and words that it must hold."""
    middle = max(count // 2, 2)
    wanted = {
        "inbox": ("/", "outcome unknown"),
        "escalated": (f"/episodes?status=escalated&before={middle + 1}", "human-review"),
        "episode": (f"/episodes/{middle}", "Timeline"),
        "search": ("/episodes?q=nowhere", "matches"),
    }
    command = [PEAS, "serve", "freshness", "--http", "0", "--journal", place]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, link = server.stderr.readline().split()[1], server.stderr.readline()
            with httpx.Client(base_url=url, trust_env=False) as browser:
                browser.post("/sign-in", data={"secret": link.split("=")[-1].strip()})

                def load(path, words):
                    start = perf_counter()
                    assert words in browser.get(path).text, path
                    return perf_counter() - start

                return {n: median(load(*page) for _ in range(21)) for n, page in wanted.items()}
        finally:
            server.terminate()


def on(database, new, bench):
    count = bench.size(1_000_000)
    fill(full := new(), count)
    stored = f"{count:,} stored in {database}"
    loads = pages(full, count)
    times = ", ".join(f"{name} {s * 1000:.0f} ms" for name, s in loads.items())
    aim = goal("Under 100 ms", max(loads.values()) < 0.1)
    yield Row(f"Pages of `peas serve`, {stored}", times, goal=aim)
    fill(empty := new(), 0)
    runs = bench.interleave(partial(inbox, full), partial(inbox, empty))
    us, fresh = (best(side).seconds * 1000 for side in runs)
    peer = f"{fresh:.0f} ms (none stored)"
    yield Row(
        f"All of `peas inbox`, {stored}", f"{us:.0f} ms", peer, f"{us / fresh:.2f} of the time"
    )
    run = partial(rate, sys.executable, "peaslab", bench.size(5_000), 32)
    runs = bench.interleave(partial(run, journal=full), lambda: run(journal=new()))
    us, fresh = map(max, runs)
    peer, ratio = f"{fresh:,.0f} (none stored)", f"{us / fresh:.2f}x as many"
    aim = goal("Within 20%", us >= 0.8 * fresh)
    yield Row(f"Episodes a second, 32 at once, {stored}", f"{us:,.0f}", peer, ratio, aim)


def measure(bench):
    with TemporaryDirectory() as folder:
        paths = (str(Path(folder, f"{number}.db")) for number in range(10_000))
        yield from on("SQLite", paths.__next__, bench)
    with Postgres(durable=True) as postgres:
        yield from on("PostgreSQL", postgres.new_database, bench)
