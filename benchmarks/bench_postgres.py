"""Durable episodes on one PostgreSQL server: against DBOS, and through workers on Temporal."""

import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

from bench_durable import PROGRAMS, command, rate
from harness import PEAS, Row, times
from servers import Postgres, Temporal

from peaslab import load_task
from peaslab.live import Inbox
from peaslab.live.journal import Journal


def through_workers(postgres, count, workers):
    """Episodes a second, from the first request to the last end, and who used the CPU."""
    url, task = postgres.new_database(), load_task("freshness")
    with Temporal() as temporal, Journal(url) as journal:
        line = [PEAS, "worker", "freshness", "--tools", PROGRAMS / "durable_tools.py"]
        line += ["--journal", url, "--temporal", temporal.address]
        before = children_cpu()
        with ExitStack() as stack:
            for _ in range(workers):
                worker = stack.enter_context(subprocess.Popen(line, stderr=subprocess.PIPE))
                stack.callback(worker.terminate)
                assert worker.stderr.readline().startswith(b"Working on")
            inbox, started = Inbox(journal), time.perf_counter()
            for n in range(count):
                request = {"id": f"e-{n}", "hasLocation": True, "requestedAction": "prepare-draft"}
                inbox.submit(task, request)
            while next(journal.unfinished(["ready", "calling"]), None):
                time.sleep(0.1)
            seconds = time.perf_counter() - started
        drafted = [row.state.end.status == "drafted" for row in journal.episodes()]
        assert drafted == [n % 2 == 0 for n in range(count)], "wrong answers"
        ours = children_cpu() - before
    return count / seconds, ours, children_cpu() - before - ours


def children_cpu():
    """Of those that have ended."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(bench):
    with Postgres(durable=True) as postgres:

        def fresh(side, *args):
            return side(*args, journal=postgres.new_database())

        ours, theirs = bench.size(5_000), bench.size(500)
        for at_once, manner in ((1, "one at a time"), (32, "32 at once")):
            runs = bench.interleave(
                partial(fresh, rate, sys.executable, "peaslab", ours, at_once),
                partial(fresh, command, ours, at_once),
                partial(fresh, rate, bench.peers, "dbos", theirs, at_once),
            )
            *sides, dbos = map(max, runs)
            for way, us in zip(["`Runtime.run`", "all of `peas live`"], sides, strict=True):
                peer, ratio = f"{dbos:,.0f} ({bench.peer('dbos')})", times(us / dbos, 2)
                yield Row(
                    f"Episodes a second on PostgreSQL, {manner}: {way}", f"{us:,.0f}", peer, *ratio
                )
        for workers in (1, 2, 4):
            count = bench.size(1_000)
            us, *cpu = through_workers(postgres, count, workers)
            spent = "{:.0f} ms of CPU each in workers, {:.0f} in Temporal".format(
                *(seconds / count * 1000 for seconds in cpu)
            )
            yield Row(
                f"Episodes a second on Temporal: `peas worker` x {workers}", f"{us:,.0f}; {spent}"
            )
