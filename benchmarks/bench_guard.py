"""Single decisions, through each library's public API."""

import sys


def measure(bench):
    yield bench.race(
        "Guard decisions a second",
        lambda: bench.rate(sys.executable, "guard_peaslab.py", 500_000),
        "agent-os-kernel",
        lambda: bench.rate(bench.peers, "guard_agent_os.py", 100_000),
        2,
    )
