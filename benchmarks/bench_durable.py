"""Whole guarded episodes, each step on disk, one at a time and 32 at once."""

import json
import secrets
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, PEAS, Row, captured, output, times

PROGRAMS = HERE / "programs"
COMMITS_PER_EPISODE = 1.5
"""A draft needs its intent on disk, and then its result. An escalation needs one commit."""


def rate(python, program, *args, journal=""):
    program = PROGRAMS / f"durable_{program}.py"
    return float(output(python, program, *args, BENCH_JOURNAL=str(journal)))


def command(count, at_once, journal="peas.db"):
    """Episodes a second, over the whole process."""
    with TemporaryDirectory() as folder:
        with Path(folder, "requests.csv").open("w") as requests:
            print("id,hasLocation,requestedAction", file=requests)
            for n in range(count):
                print(f"{secrets.token_hex(8)}-{n},true,prepare-draft", file=requests)
        options = ["--tools", PROGRAMS / "durable_tools.py", "--journal", journal, "--json"]
        live = [PEAS, "live", "freshness", "requests.csv", "--concurrency", at_once, *options]
        used, printed = captured(*live, cwd=folder)
    drafts = [len(json.loads(line)["drafts"]) for line in printed.splitlines()]
    assert drafts == [1 - n % 2 for n in range(count)]
    return count / used.seconds


def measure(bench):
    ours, theirs = bench.size(5_000), bench.size(500)
    for at_once, manner in ((1, "one at a time"), (32, "32 at once")):
        peaslab = partial(rate, sys.executable, "peaslab", ours, at_once)
        sides = {
            "`Runtime.run`": peaslab,
            "`Runtime.arun`": partial(peaslab, "async"),
            "all of `peas live`": partial(command, ours, at_once),
            "threads": partial(rate, bench.peers, "langgraph", theirs, at_once),
            "async": partial(rate, bench.peers, "langgraph", theirs, at_once, "async"),
            "dbos": partial(rate, bench.peers, "dbos", theirs, at_once),
            "sqlite": partial(rate, sys.executable, "sqlite", ours),
        }
        best = dict(zip(sides, map(max, bench.interleave(*sides.values())), strict=True))
        graph = max(best.pop("threads"), best.pop("async"))
        dbos, limit = best.pop("dbos"), best.pop("sqlite")
        peers = f"{graph:,.0f} ({bench.peer('langgraph')}), {dbos:,.0f} ({bench.peer('dbos')})"
        for way, us in best.items():
            ratio = times(us / max(graph, dbos), *((3, 5) if at_once == 1 else (8, 15)))
            yield Row(f"Durable episodes a second, {manner}: {way}", f"{us:,.0f}", peers, *ratio)
        if at_once == 1:  # With more, episodes share their commits.
            us = best["`Runtime.run`"] * COMMITS_PER_EPISODE
            peer, ratio = f"{limit:,.0f} (bare SQLite)", f"{us / limit:.2f} of the limit"
            yield Row(f"Commits a second, {manner}: `Runtime.run`", f"{us:,.0f}", peer, ratio)
