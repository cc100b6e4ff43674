import sys
import textwrap
from itertools import cycle, repeat

import pytest

from peaslab import Ask, Once, Value, load_task, replace, sometimes, verify
from peaslab.core.errors import TaskError

SOURCE = """
from collections.abc import Mapping
from peaslab import *

class Case(Value):
    id: str

class Facts(Value):
    case: Case
    notes: Mapping[str, int] = {{}}
    now: int = 0
    today: int = 0
    time: int = 0

class Do(Once):
    pass

{setup}

def checked(facts: Facts, action: Do):
    {guard}
    return Allow()

def do(count, action: Do):
    {model}
    yield count + 1, None

def policy(facts):
    {policy}
    return Do()

def start(case: Case):
    return Start(case, 0)

@always
def anything(count):
    {rule}
    return True

task = Task(
    name="small", request=Case, facts=Facts, actions=[Do], guards=[checked], policy=policy,
    max_steps=2, world=World(start=start, cases=[Case("only")], tools=[do]), rules=[anything],
)
"""

HELPERS = """
import time

RATES = {"eur": 2}
calls = []

def rate(currency):
    return RATES[currency]

def count():
    calls.append(1)

def clock():
    return time.time()
"""

ROLES = {
    "guard": "the guard 'checked'",
    "model": "the model of 'do'",
    "policy": "the policy",
    "rule": "the rule 'anything'",
}


@pytest.fixture
def verify_with(tmp_path, monkeypatch):
    """Verifies a task in whose guard, model, policy or rule the given line stands."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "desk_helpers.py").write_text(HELPERS)

    def run(role, setup, line):
        lines = dict.fromkeys(ROLES, "pass") | {role: line}
        (tmp_path / "small.py").write_text(SOURCE.format(setup=textwrap.dedent(setup), **lines))
        task = load_task(str(tmp_path / "small.py"))
        return verify(task, task.policy if role == "policy" else None)

    yield run
    sys.modules.pop("desk_helpers", None)


NONLOCAL = """
    def counter():
        count = 0
        def bump():
            nonlocal count
            count += 1
        return bump
    bump = counter()
"""
METHOD = """
    import time
    class Stamp(Value):
        @property
        def age(self):
            return time.time()
"""
IMPURE = [
    ("calls = 0", "global calls; calls += 1", "`calls`, which changed"),
    (NONLOCAL, "bump()", "`count`, which changed"),
    ("seen = []", "seen.append(1)", "`seen`, which changed"),
    ("class Tally:\n    calls = 0", "Tally.calls += 1", "`Tally`, which changed"),
    ("class Tally:\n    calls = 0\ntally = Tally()", "tally.calls += 1", "`tally`, which changed"),
    ("class Tally:\n    n = 0\ntally = Tally()", "type(tally).n += 1", "`Tally.n`, which changed"),
    ("def note(seen=[]):\n    seen.append(1)", "note()", "`its defaults`, which changed"),
    ("import itertools\nids = itertools.count()", "next(ids)", "`ids`, which changed"),
    ("import desk_helpers", "desk_helpers.count()", "`calls`, which changed"),
    ("import random", "random.random()", "uses the module random"),
    ("from random import choice", "choice([1, 2])", "uses the module random"),
    ("import time", "time.time()", "uses time.time"),
    ("from time import time", "time()", "uses time.time"),
    ("", "import time; time.monotonic()", "uses time.monotonic"),
    ("from datetime import datetime", "datetime.now()", "uses datetime.now"),
    ("import datetime as dt", "dt.date.today()", "uses datetime.today"),
    ("from datetime import datetime\nclock = datetime.now", "clock()", "uses datetime.now"),
    ("from desk_helpers import clock", "clock()", "uses time.time"),
    ("import time\nCHECKS = {'a': lambda: time.time()}", "CHECKS['a']()", "uses time.time"),
    ("import functools, time\nt = functools.cache(lambda: time.time())", "t()", "uses time.time"),
    (METHOD, "Stamp().age", "uses time.time"),
    ("import os", "os.environ.get('CAP')", "uses os.environ"),
    ("from pathlib import Path", "Path('cap').exists()", "uses pathlib.exists"),
]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(("setup", "line", "complaint"), IMPURE)
def test_impure_code_is_named(verify_with, role, setup, line, complaint):
    with pytest.raises(TaskError) as raised:
        verify_with(role, setup, line)
    assert [p for p in raised.value.problems if p.startswith(ROLES[role]) and complaint in p]


@pytest.mark.parametrize("role", ["guard", "policy"])
def test_writing_to_a_mapping_in_the_facts_is_named(verify_with, role):
    with pytest.raises(TaskError, match=f"{ROLES[role]} changes what it is given"):
        verify_with(role, "", "facts.notes['seen'] = 1")


def test_two_answers_to_one_question_are_named(verify_with):
    setup = "import itertools\nturns = itertools.cycle([True, False])"
    with pytest.raises(TaskError, match="the guard 'checked' gave two answers"):
        verify_with("guard", setup, "if next(turns): return Deny('no')")


FACTS = "Facts(Case('x'))"
HONEST = [
    ("CAPS = {'eur': [1, 2], 'usd': {3}}", "CAPS['eur'][0]"),
    ("import enum\nclass Tier(enum.Enum):\n    GOLD = 1", "Tier(1) is Tier.GOLD"),
    ("import enum\nclass May(enum.Flag):\n    A = 1\n    B = 2", "May.A | May.B"),
    ("import re\nID = re.compile('[a-z]+')", "ID.fullmatch('a'), re.match('b', 'b')"),
    ("from functools import cache\n@cache\ndef double(n):\n    return 2 * n", "double(2)"),
    ("import desk_helpers", "desk_helpers.rate('eur')"),
    ("from datetime import *", "datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=1)"),
    ("from datetime import UTC, datetime", f"datetime.fromtimestamp({FACTS}.now, UTC)"),
    ("from datetime import timedelta", f"timedelta(days={FACTS}.today)"),
    ("import time", f"time.gmtime({FACTS}.time)"),
    ("import logging\nlog = logging.getLogger('desk')", "log.debug('x'); log.warning('y')"),
    ("import logging", "logging.getLogger('desk').info('x')"),
    ("import sys", "print('here'); print('here', file=sys.stderr)"),
    ("from decimal import Decimal\nimport math", "math.ceil(Decimal(1) / 3)"),
    ("", "seen = []; seen.append(1)"),
    ("from random import random", f"{FACTS}.case"),
]


@pytest.mark.parametrize("role", ["guard", "model"])
@pytest.mark.parametrize(("setup", "line"), HONEST)
def test_honest_code_raises_no_alarm(verify_with, role, setup, line):
    found = verify_with(role, setup, line)
    assert (found.verdict, found.warnings) == ("holds", ("the guard checked never fires",))


class Wipe(Once):
    pass


class Notes(Value):
    case: object


@pytest.mark.parametrize(
    "label",
    [
        "Do.on_result",
        "Do.on_failure",
        "the model of 'do'",
        "the change 'meddle'",
        "the rule 'varies'",
        "the sensor",
        "`facts`",
        "`on_message`",
        "`on_approval`",
    ],
)
def test_every_kind_of_function_must_give_one_answer(task_of, label):
    turns = cycle([True, False])

    def flip(name):
        return name == label and next(turns)

    class Do(Once):
        def on_result(self, facts, result):
            return Notes(flip("Do.on_result"))

        def on_failure(self, facts):
            return Notes(flip("Do.on_failure"))

    def model(world, action):
        yield flip("the model of 'do'"), None

    def meddle(world):
        yield flip("the change 'meddle'")

    @sometimes
    def varies(world):
        return flip("the rule 'varies'")

    def facts(case) -> Notes:
        return Notes(flip("`facts`"))

    def ask(facts, action: Do):
        return Ask("sure")

    task = task_of(
        Do,
        guards=[ask],
        model=model,
        changes=[meddle],
        messages=["hello"],
        on_approval=lambda world, action: flip("`on_approval`"),
        more={
            "facts": facts,
            "sensor": lambda facts: flip("the sensor"),
            "on_message": lambda facts, text: Notes(flip("`on_message`")),
        },
    )
    with pytest.raises(TaskError, match=f"{label} gave two answers"):
        verify(replace(task, rules=[varies]), lambda seen: "do")


def test_a_model_that_never_stops_listing_is_an_error_and_is_not_cut_short(task_of):
    with pytest.raises(TaskError, match="lists more than 100,000 outcomes"):
        verify(task_of(Wipe, model=lambda world, action: repeat((world, None), 100_001)))


def test_state_on_a_function_is_named(verify_with):
    with pytest.raises(TaskError, match="`note`, which changed"):
        verify_with("guard", "def note():\n    pass\nnote.calls = 0", "note.calls += 1")
