import subprocess

import pytest

from peaslab.evidence.review import review
from peaslab.evidence.signers import read_signers

TASK = """
from peaslab import *

class Job(Value):
    id: str
    budget: int

class Pay(Once):
    amount: int

class Purse(Value):
    budget: int
    paid: int = 0

def start(job: Job) -> Start:
    return Start(job, Purse(job.budget))

def bank(purse: Purse, pay: Pay) -> list[tuple[Purse, None]]:
    return [(replace(purse, paid=purse.paid + pay.amount), None)]

def report(purse: Purse) -> Purse:
    return purse

@always
def never_overdrawn(purse: Purse) -> bool:
    return purse.paid <= purse.budget

def within_budget(job: Job, pay: Pay) -> Verdict:
    return Allow() if pay.amount <= job.budget else Stop("refused", "short")

def task(amount: int = 60, steps: int = 1) -> Task:
    world = World(
        start=start, cases=[Job("demo", 10)], tools=[bank], report=report,
        samples=[Pay(10), Pay(11)],
    )
    return Task(
        name="pay", request=Job, actions=[Pay], guards=[within_budget], world=world,
        rules=[never_overdrawn], policy=lambda job: Pay(amount), max_steps=steps,
    )
"""


class Desk:
    """A user's folder, with a task that knows nothing of the lab."""

    def __init__(self, folder):
        self.folder = folder
        self.write("pay.py", TASK)
        self.write("cases.csv", "id,budget,expect.paid\nrich,100,60\npoor,50,0\n")
        self.write("note.toml", 'authors = ["author@example.org"]\n')
        cases = '[{ file = "cases.csv", visibility = "author-visible" }]'
        self.write("review.toml", f'candidate = "pay.py"\ncases = {cases}\n')

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def add(self, name, text):
        self.write(name, f"{self.read(name)}{text}\n")

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new, 1))

    def review(self, **options):
        return review(self.folder, **options)

    def update(self, reason="A reason."):
        return self.review(reason=reason)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with a record, for tests that leave it as it is."""
    made = Desk(tmp_path_factory.mktemp("recorded"))
    made.done = made.update()
    return made


class Keys:
    """Throwaway keys, made on first use."""

    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        path = self.folder / name
        if not path.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        return path

    def allow(self, *lines):
        """Each line is the text before a key, and the key's name."""
        text = "".join(f"{who} {self[key].with_suffix('.pub').read_text()}" for who, key in lines)
        (self.folder / "allowed").write_text(text)
        return read_signers(self.folder / "allowed")


@pytest.fixture(scope="session")
def keys(program, tmp_path_factory):
    program("ssh-keygen")
    return Keys(tmp_path_factory.mktemp("keys"))
