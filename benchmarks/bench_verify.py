"""Whole searches, with every fault and with episodes that interleave."""

from harness import EXAMPLES, Row, best, goal, verify

REFUNDS = EXAMPLES / "refunds" / "task.py"
CAP_SECONDS = 60


def row(measure, runs, seconds=None):
    [(verdict, states, why)] = {(f["verdict"], f["states"], f["why"]) for _, f in runs}
    outcome = f"{verdict}, {states:,} states" + (f" ({why})" if why else "")
    used = best([used for used, _ in runs])
    aim = goal(f"Under {seconds} s", used.seconds < seconds) if seconds else ""
    return Row(measure, f"{used}; {outcome}", goal=aim)


def measure(bench):
    refunds, workorder = bench.interleave(
        lambda: verify(REFUNDS, "--faults", "all", "--episodes", 2),
        lambda: verify("workorder", "--faults", "all", "--episodes", 2),
        most=2,
    )
    yield row("Verify `workorder`, 2 episodes", workorder)
    yield row("Verify the refund desk, 2 episodes", refunds, 10)
    short = verify(REFUNDS, "--faults", "all", "--episodes", 3, "--max-steps", 2)
    yield row("Verify the refund desk, 3 episodes of 2 steps", [short])
    # Once, and it may well be cut short: that is exit code 3.
    cap = bench.size(CAP_SECONDS)
    three = verify(REFUNDS, "--faults", "all", "--episodes", 3, "--max-seconds", cap, codes=(0, 3))
    yield row(f"Verify the refund desk, 3 episodes, for at most {cap} s", [three])
