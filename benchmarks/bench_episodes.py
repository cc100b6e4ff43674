"""Whole guarded episodes, in memory."""

import sys


def measure(bench):
    yield bench.race(
        "Episodes a second",
        lambda: bench.rate(sys.executable, "episodes_peaslab.py", 100_000),
        "langgraph",
        lambda: bench.rate(bench.peers, "episodes_langgraph.py", 1_000),
        100,
        200,
    )
