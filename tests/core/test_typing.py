"""A task that imports only from `peaslab` satisfies strict mypy, and a wrong one does not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

REFUNDS = Path(__file__).parents[2] / "examples/refunds/task.py"

RIGHT = """\
from peaslab import Allow, Call, Deny, Once, Task, Value, Verdict, always, simulate

class Ticket(Value):
    id: str
    limit: int

class Pay(Once):
    amount: int

def small(facts: Ticket, pay: Pay) -> Verdict:
    return Allow() if pay.amount <= facts.limit else Deny("large")

def send(call: Call[Ticket, Pay]) -> int:
    return call.args.amount + call.facts.limit

task = Task(name="desk", request=Ticket, actions=[Pay], guards=[small])
allowed: bool = task.decide(Ticket("t", 5), Pay(3)).allowed

@always
def solvent(balance: int) -> bool:
    return balance >= 0

def status() -> str:
    return simulate(task).status
"""

WRONG = [
    'Pay("3")',
    "Pay(3).amount = 4",
    "Deny()",
    'Task(name="desk", actions=[Pay(3)])',
    'Task(name="desk", actions=[Pay], guards=[send])',
    'Task(name="desk", actions=[Pay], gaurds=[small])',
    "always(send)",
    "def lax(facts: Ticket, pay: Pay) -> Verdict: return True",
    "def odd(call: Call[Ticket, Pay]) -> int: return call.args.amuont",
]


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """`(file, line)` for each complaint. One run serves every test, as mypy is slow to start."""
    folder = tmp_path_factory.mktemp("typing")
    files = {
        "refunds.py": REFUNDS.read_text(),
        "right.py": RIGHT,
        "wrong.py": RIGHT + "\n".join(WRONG),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "mypy", "--strict", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "checked 3 source files" in done.stdout, done.stdout + done.stderr
    return {(file, int(n)) for file, n in re.findall(r"^(.+):(\d+): error", done.stdout, re.M)}


def test_right_tasks_pass_with_no_casts(errors):
    assert not re.search(r"cast\(|type: ignore|\bAny\b", RIGHT + REFUNDS.read_text())
    assert {file for file, _ in errors} == {"wrong.py"}


def test_each_wrong_line_fails(errors):
    first = RIGHT.count("\n") + 1
    assert sorted(n for _, n in errors) == list(range(first, first + len(WRONG)))
