"""Runs the till in a folder: in this process, or in processes that a fork server starts quickly."""

import json
import multiprocessing
import os
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import wait
from pathlib import Path

import till
from till_bank import Bank

from peaslab.cli import main
from peaslab.live import Inbox, Runtime

TASK, TOOLS = (str(Path(__file__).with_name(name)) for name in ("till.py", "till_bank.py"))
PATIENCE = 60
"""Seconds after which a test that waits for something has hung."""

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["pytest", "peaslab.cli.live", "peaslab.cli.inbox"])
# Starting a process polls all the others, and of two threads that poll one, the second gets 255.
_reaping = threading.Lock()


def ticket(*todo, id="t", order="A"):
    return {"id": id, "todo": list(todo), "order": order}


def outcomes(result):
    return [f"{step.proposed} {step.outcome}" for step in result.trace]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found


class Clock:
    """The real clock, with an offset that a test moves."""

    offset = 0

    def __call__(self):
        return time.time_ns() // 1_000_000 + self.offset


class Gate:
    """A tool that waits to be let through."""

    def __init__(self, tool):
        self.tool, self.reached, self.opened = tool, threading.Event(), threading.Event()

    def __call__(self, call):
        self.reached.set()
        assert self.opened.wait(PATIENCE)
        return self.tool(call)


def then_lost(tool):
    def lose(call):
        tool(call)
        raise ConnectionError("reset")

    return lose


def down(call):
    raise ConnectionError("refused")


class Desk:
    def __init__(self, folder, journal=None):
        self.folder, self.journal = Path(folder), journal or Path(folder, "peas.db")
        self.bank = Bank(self.folder / "bank.db")

    def runtime(self, task=None, tools=None, **options):
        bank = self.bank
        tools = {"lookup": bank.lookup, "pay": bank.pay, "refund": bank.refund} | (tools or {})
        return Runtime(task or till.task(), tools, self.journal, **{"backoff": 0} | options)

    def run(self, request, task=None, tools=None, policy=None, **options):
        """In a runtime of its own, so that nothing is carried over but the journal."""
        with self.runtime(task, tools, **options) as runtime:
            return runtime.run(request, policy)

    def submit(self, proposal, key=None, task=None, tools=None, id="t", **options):
        with self.runtime(task, tools, **options) as runtime:
            return runtime.open({"id": id}).submit(proposal, key)

    def waiting(self):
        with Inbox(self.journal) as inbox:
            return list(inbox.waiting())

    def answer(self, verb, ticket, *args, by="reviewer", **options):
        with Inbox(self.journal) as inbox:
            return getattr(inbox, verb)(ticket, by, *args, **options)

    def live(self, *requests, name="run", options=(), prepare=None):
        """Starts `peas live`. `prepare` is called first, in the new process."""
        path = self.folder / f"{name}.jsonl"
        path.write_text("".join(f"{json.dumps(request)}\n" for request in requests))
        args = ["live", TASK, path.name, "--tools", TOOLS, "--json"]
        args += ["--journal", str(self.journal), *options]
        return Command(self.folder, name, args, prepare)

    def at_once(self, *calls):
        """Makes each `(method, *args)` of this desk in its own process, all at the same moment."""
        barrier = forks.Barrier(len(calls))
        with ExitStack() as stack:
            ends = [stack.enter_context(child(_race, self, barrier, *call)) for call in calls]
            return [end.recv() for end in ends]


class Command:
    def __init__(self, folder, name, args, prepare=None):
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        self._out.write_bytes(b"")
        self.process = forks.Process(target=_peas, args=[folder, name, args, prepare], daemon=True)
        with _reaping:
            self.process.start()

    def wait(self):
        assert wait([self.process.sentinel], PATIENCE), "it never ended"
        with _reaping:
            self.code = self.process.exitcode
            self.process.close()
        # A line that a kill cut short was never acknowledged.
        self.results = [json.loads(line) for line in self._out.read_bytes().split(b"\n")[:-1]]
        self.errors = self._err.read_text() if self._err.exists() else ""
        return self


@contextmanager
def child(function, *args):
    """Runs `function(end, *args)` in a new process, and gives the other end of its pipe."""
    ours, theirs = forks.Pipe()
    process = forks.Process(target=function, args=[theirs, *args], daemon=True)
    with ours:
        with theirs:
            process.start()
        try:
            yield ours
        finally:
            process.kill()
            process.join()


def _race(end, desk, barrier, method, *args):
    barrier.wait(PATIENCE)
    try:
        end.send(getattr(desk, method)(*args))
    except ValueError as error:
        end.send(error)


def _peas(folder, name, args, prepare):
    os.chdir(folder)
    for number, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    if prepare:
        prepare()
    sys.exit(main(args))
