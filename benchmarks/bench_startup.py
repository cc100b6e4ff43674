"""A whole command, against the peer's import alone: its interpreter's start is not counted."""

from time import perf_counter

from harness import PEAS, Row, goal, output

IMPORT = "from time import perf_counter as now; t = now(); import langgraph.graph; print(now() - t)"


def run_demo():
    start = perf_counter()
    printed = output(PEAS, "run", "maintenance")
    seconds = perf_counter() - start
    assert printed.startswith("demo-1: drafted"), printed
    return seconds


def measure(bench):
    def import_peer():
        return float(output(bench.peers, "-c", IMPORT))

    run_demo(), import_peer()  # Compiles the bytecode.
    us, them = map(min, bench.interleave(run_demo, import_peer))
    yield Row(
        "All of `peas run maintenance`",
        f"{us * 1000:.0f} ms",
        f"{them * 1000:.0f} ms (importing {bench.peer('langgraph')})",
        f"{us / them:.2f} of the time",
        goal("Under a third", us < them / 3),
    )
