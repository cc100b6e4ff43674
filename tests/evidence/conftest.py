import pytest

TASK = """
from peaslab import *

class Job(Value):
    id: str
    budget: int
    card: Sensitive[str] = "none"

class Pay(Once):
    amount: int

class Paid(Value):
    paid: int

def start(job: Job) -> Start:
    return Start(job, 0)

def bank(paid: int, pay: Pay) -> list[tuple[int, None]]:
    return [(paid + pay.amount, None)]

def report(paid: int) -> Paid:
    return Paid(paid)

def task(amount: int = 60) -> Task:
    def within_budget(job: Job, pay: Pay) -> Verdict:
        return Allow() if pay.amount <= job.budget else Stop("refused", f"card {job.card} is short")

    world = World(start=start, cases=[Job("demo", 1)], tools=[bank], report=report)
    return Task(
        name="pay", request=Job, actions=[Pay], guards=[within_budget], world=world,
        policy=lambda job: Pay(amount), max_steps=1,
    )
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's folder, with a task that knows nothing of the lab."""
    monkeypatch.syspath_prepend(tmp_path)  # So that loading the task leaves `sys.path` as it was.
    (tmp_path / "pay.py").write_text(TASK)
    (tmp_path / "cases.csv").write_text("id,budget,expect.paid\nrich,100,60\npoor,50,0\n")
    (tmp_path / "review.toml").write_text(
        'candidate = "pay.py"\ncases = [{ file = "cases.csv", visibility = "author-visible" }]\n'
    )
    return tmp_path
