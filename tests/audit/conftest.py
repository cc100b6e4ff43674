import json

import pytest

from peaslab import Allow, Ask, Deny, Instead, Limit, Once, Read, Task, Value, replace
from peaslab.audit.logs import read_transcripts
from peaslab.audit.replay import Auditor


class Request(Value):
    id: str


class Facts(Value):
    request: Request
    open: frozenset[str] = frozenset()
    said: str = ""


class State(Value):
    open: bool


class Look(Read):
    door: str

    def on_result(self, facts, state: State):
        return replace(facts, open=facts.open | {self.door} if state.open else facts.open)


class Enter(Once):
    door: str

    def on_result(self, facts, result: str):
        return replace(facts, open=facts.open | {result})


class Pay(Once):
    amount: int


def is_open(facts, enter: Enter):
    if enter.door == "hatch":
        return Instead(Look("hatch"), "look-first")
    return Allow() if enter.door in facts.open or enter.door == facts.said else Deny("shut")


def large(facts, pay: Pay):
    return Ask("large") if pay.amount > 50 else Allow()


def budget(facts, pay: Pay):
    return Limit(key="all", cap=100, amount=pay.amount, window_ms=60_000)


@pytest.fixture
def doors():
    return Task(
        name="doors",
        request=Request,
        facts=Facts,
        on_message=lambda facts, text: replace(facts, said=text),
        actions=[Look, Enter, Pay],
        guards=[is_open, large, budget],
    )


@pytest.fixture
def read(tmp_path):
    """Reads bytes, or else rows as JSON Lines."""

    def run(*rows, name="log.jsonl", fields=()):
        lines = (r if isinstance(r, bytes) else json.dumps(r).encode() + b"\n" for r in rows)
        (tmp_path / name).write_bytes(b"".join(lines))
        return list(read_transcripts(str(tmp_path / name), fields))

    return run


@pytest.fixture
def audit(doors, read):
    def run(*rows, task=doors, **options):
        auditor = Auditor(task, **options)
        return [auditor.audit(each) for each in read(*rows, fields=auditor.fields)]

    return run
