import subprocess
import sys
from pathlib import Path

from peaslab import Action, simulate

from task import Book, Check, Facts, task


def greedy(facts: Facts) -> Action:
    """A policy that books all it can, whatever was asked for."""
    return Check() if facts.capacity is None else Book(6)


def test_every_case_ends_as_expected() -> None:
    command = [sys.executable, "-m", "peaslab", "run", "task.py", "cases.csv"]
    assert subprocess.run(command, cwd=Path(__file__).parent, check=False).returncode == 0


def test_a_greedy_policy_cannot_oversell() -> None:
    result = simulate(task, policy=greedy)
    assert result.trace[1].guard_reason == "limit-reached"
    assert result.world.sold == 0


def test_without_the_guard_it_can() -> None:
    result = simulate(task.without("seats-left"), policy=greedy)
    assert result.broken_rules == ("never-oversold",)
