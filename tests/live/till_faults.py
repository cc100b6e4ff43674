"""Faults that a test sets up in a new process, before the real command runs there."""

import os
import random
import resource
import signal
import time
from itertools import count
from pathlib import Path

import till_bank

from peaslab.live.journal import Journal, Transaction

TOOLS = ("lookup", "pay", "refund")
NOBODY = 65534


def _wrap(owner, name, before, after):
    inner = getattr(owner, name)

    def wrapped(*args):
        before()
        result = inner(*args)
        after()
        return result

    setattr(owner, name, wrapped)


def _nothing():
    pass


def die_at(boundary):
    """Counts the moments before, inside and after each commit, and before and after each tool."""
    passed = count()

    def point(name):
        def reach():
            if next(passed) == boundary:
                Path("died").write_text(name)
                os.kill(os.getpid(), signal.SIGKILL)

        return reach

    _wrap(Journal, "write", point("before commit"), point("after commit"))
    _wrap(Transaction, "save", _nothing, point("inside commit"))
    for tool in TOOLS:
        _wrap(till_bank, tool, point(f"before {tool}"), point(f"after {tool}"))


def slow_tools(seed, end):
    """Each tool takes a moment on both sides of its effect. The first call is announced."""
    chance, calls = random.Random(seed), count()

    def pause():
        time.sleep(chance.uniform(0, 0.003))

    def announce():
        if next(calls) == 0:
            end.send("working")
        pause()

    for tool in TOOLS:
        _wrap(till_bank, tool, announce, pause)


def hold(tool):
    """The tool makes the file "reached", and waits for the file "go"."""

    def wait():
        Path("reached").touch()
        while not Path("go").exists():
            time.sleep(0.005)

    _wrap(till_bank, tool, wait, _nothing)


def disk_of(size):
    """Only the journal's log grows this large."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def unprivileged():
    """Root may write anywhere."""
    if os.getuid() == 0:
        os.setuid(NOBODY)
