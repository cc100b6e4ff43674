"""A sensitive value reaches no trace in a terminal, and a password no help text."""

from pathlib import Path

import pytest

SECRET = "ada@example.com"
TASK = f"""
from peaslab import Deny, Once, Sensitive, Start, Task, Value, World, Allow, always

class Job(Value):
    id: str
    to: Sensitive[str]

class Send(Once):
    text: str

class Sent(Value):
    last: Sensitive[str]

def short(job, send: Send):
    return Allow() if send.text == job.to else Deny("long", f"Not for {{job.to}}.")

def start(job: Job):
    return Start(job, "")

def post(world, send: Send):
    yield send.text, None

def report(world) -> Sent:
    return Sent(world)

@always
def silent(world):
    return not world

def send(call):
    pass

task = Task(
    name="mail", request=Job, actions=[Send], guards=[short], max_steps=2, rules=[silent],
    policy=lambda job, refusal: Send(job.to if refusal else "Dear " + job.to),
    world=World(start=start, cases=[Job("a", {SECRET!r})], tools=[post], report=report),
)
"""


@pytest.fixture
def mail(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mail.py").write_text(TASK)
    Path("job.csv").write_text(f"id,to\na,{SECRET}\n")
    Path("case.csv").write_text(f"id,to,expect.last\na,{SECRET},bob@example.com\n")


def hides(done):
    return "[sensitive]" in done.stdout and "@example.com" not in done.stdout + done.stderr


def test_in_a_simulation(mail, peas):
    done = peas("run", "mail.py", "case.csv")
    assert hides(done), done.stdout
    assert "last: not as expected" in done.stdout


def test_in_a_replay(mail, peas):
    assert hides(peas("verify", "mail.py", "--save", "hole.json"))
    assert hides(peas("run", "mail.py", "hole.json"))


def test_live_and_as_stored(mail, peas):
    for _ in range(2):
        assert hides(peas("live", "mail.py", "job.csv", "--tools", "mail.py"))


@pytest.mark.parametrize("command", ["inbox", "inbox approve", "inbox submit", "live", "serve"])
def test_help_does_not_show_the_journals_password(peas, monkeypatch, command):
    monkeypatch.setenv("PEAS_JOURNAL", "postgresql://peas:hunter2@127.0.0.1:1/peas")
    done = peas(*command.split(), "--help")
    assert "peas.db" in done.stdout
    assert "hunter2" not in done.stdout
