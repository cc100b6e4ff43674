import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TILL = '''
from typing import Annotated
from peaslab import *

class Case(Value):
    id: str

class Pay(Once):
    amount: Annotated[int, Meta(gt=0)]

def pay(paid, action: Pay):
    print("paying")
    for fee in {"bank", "card", "cash", "post"}:
        yield paid | {(fee, action.amount)}, None

def start(case: Case):
    return Start(case, frozenset())

@always
def at_most_fifty(paid):
    """No payment is above 50."""
    return all(amount <= 50 for _, amount in paid)

def task(cap: int = 70):
    def small(facts, action: Pay):
        return Allow() if action.amount <= cap else Deny("too-much")

    return Task(
        name="till", request=Case, actions=[Pay], guards=[small], max_steps=1,
        world=World(start=start, cases=[Case("only")], tools=[pay], samples=[Pay(40), Pay(60)]),
        rules=[at_most_fifty],
    )
'''

ENDLESS = """
from peaslab import *

class Case(Value):
    id: str

class Grow(Once):
    pass

def grow(world, action: Grow):
    if world[0] == 100:
        print("searching", flush=True)
    yield (world[0] + 1, str(world[0]).ljust(5_000)), None

def start(case: Case):
    return Start(case, (0, ""))

task = Task(
    name="endless", request=Case, actions=[Grow], unguarded=[Grow], max_steps=10**9,
    world=World(start=start, cases=[Case("only")], tools=[grow]), rules=[always(lambda w: True)],
)
"""

POLICIES = """
import random
from peaslab.policies import Proposal

def modest(seen):
    return Proposal("pay", {"amount": 5})

def lavish(seen):
    return Proposal("pay", {"amount": 65})

def lucky(seen):
    return "pay" if random.random() < 1e-9 else "rest"

def stuck(seen):
    while True:
        pass
"""


@pytest.fixture
def folder(tmp_path):
    for name, source in {"till": TILL, "endless": ENDLESS, "policies": POLICIES}.items():
        (tmp_path / f"{name}.py").write_text(source)
    return tmp_path


def test_holds_comes_with_its_bounds_and_assumptions(peas):
    done = peas("verify", "maintenance")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == HOLDS


HOLDS = """\
maintenance: holds (30 states, 38 transitions)

Bounds
  rules    drafts-are-justified, one-draft-each, gets-drafted
  policy   any
  runs     18 cases; 1 episode of up to 4 steps
  faults   fail, lost, late, crash
  calls    up to 3 go wrong in one run
  assumed  no time fault: the clock is fixed
  assumed  no change fault: records do not change
  assumed  tools do what their models list; unknown calls are settled truthfully
"""


def test_a_violation_is_told_as_a_story(peas, folder):
    done = peas("verify", "till.py", cwd=folder)
    assert done.returncode == 1
    assert done.stdout == VIOLATED


VIOLATED = """\
till: violated (14 states, 17 transitions)

  case  {"id": "only"}
  1.    The agent proposes pay(amount=60). The guards allow it. The call runs.
        => the world gains ["bank", 60]

This breaks the rule at-most-fifty. No payment is above 50.

Bounds
  rules    at-most-fifty
  policy   any
  runs     1 case; 1 episode of up to 1 step
  faults   fail, lost, late, crash, time, change
  calls    up to 3 go wrong in one run
  clock    nothing reads it
  changes  the world declares none
  tried    pay(amount: 40 | 60 | 1 | 9223372036854775808), a sample
  assumed  tools do what their models list; unknown calls are settled truthfully

Keep this run with --save FILE, or as a test with --pytest.
"""


def test_json_is_all_that_reaches_stdout(peas, folder):
    done = peas("verify", "till.py", "--json", cwd=folder)
    found = json.loads(done.stdout)
    assert (done.returncode, found["verdict"]) == (1, "violated")
    assert "paying" in done.stderr
    assert found["states"] > 0 < found["transitions"]
    assert found["bounds"]["arguments"][0]["values"] == {"amount": [40, 60, 1, 2**63]}
    [violation] = found["violations"]
    assert (violation["rule"], len(violation["steps"])) == ("at-most-fifty", 1)


def test_the_counterexample_is_the_same_on_every_run(peas, folder, monkeypatch):
    printed = set()
    for seed in "1234":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(peas("verify", "till.py", "--episodes", 2, "--json", cwd=folder).stdout)
    [only] = printed
    assert json.loads(only)["verdict"] == "violated"


def test_run_replays_a_saved_counterexample_until_the_hole_is_closed(peas, folder):
    found = peas("verify", "till.py", "--set", "cap=61", "--save", "hole.json", cwd=folder)
    assert "Replay it with: peas run till.py hole.json" in found.stdout

    again = peas("run", "till.py", "hole.json", cwd=folder)
    story = [line for line in found.stdout.splitlines() if line.startswith(("  1.", "        =>"))]
    assert again.returncode == 1
    assert story == again.stdout.splitlines()[2:4]
    assert "This breaks the rule at-most-fifty." in again.stdout

    closed = peas("run", "till.py", "hole.json", "--set", "cap=50", cwd=folder)
    assert closed.returncode == 0
    assert "The guard small blocks it (too-much)." in closed.stdout


def test_a_saved_counterexample_remembers_the_guard_that_was_taken_out(peas, tmp_path):
    saved = tmp_path / "hole.json"
    assert peas("verify", "freshness", "--without", "fresh-record", "--save", saved).returncode == 1
    done = peas("run", "freshness", saved, "--json")
    assert (done.returncode, json.loads(done.stdout)["brokenRules"]) == (1, ["drafts-are-fresh"])


def test_the_printed_test_fails_until_the_hole_is_closed(peas, folder):
    def outcome():
        command = [sys.executable, "-m", "pytest", "-q", "test_hole.py"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout

    (folder / "test_hole.py").write_text(peas("verify", "till.py", "--pytest", cwd=folder).stdout)
    assert "assert 'at-most-fifty' not in ('at-most-fifty',)" in outcome()
    (folder / "till.py").write_text(TILL.replace("= 70", "= 50"))
    assert "1 passed" in outcome()

    done = peas("verify", "till.py", "--pytest", cwd=folder)
    assert (done.returncode, done.stdout) == (0, "")


def test_guards_shows_what_each_is_for(peas):
    done = peas("verify", "freshness", "--guards")
    assert done.returncode == 0
    assert "  fresh-record" in done.stdout
    assert "needed: without it, 2 steps can break drafts-are-fresh\n" in done.stdout
    listed = json.loads(peas("verify", "freshness", "--guards", "--json").stdout)["guards"]
    assert (listed[0]["guard"], listed[0]["finding"]) == ("fresh-record", "needed")


@pytest.mark.parametrize(
    ("policy", "code", "text"),
    [
        ("modest", 0, "policies.py:modest"),
        ("lavish", 1, "The agent proposes pay(amount=65)."),
        ("stuck", 3, "the policy ran out of time"),
        ("lucky", 4, "the policy uses the module random"),
    ],
)
def test_policy_checks_that_one_alone(peas, folder, policy, code, text):
    spec = f"policies.py:{policy}"
    done = peas("verify", "till.py", "--policy", spec, "--policy-timeout", 0.5, cwd=folder)
    assert done.returncode == code
    assert text in done.stdout + done.stderr


def test_fuzz_finds_what_the_samples_miss(peas, folder):
    assert peas("verify", "till.py", "--set", "cap=59", cwd=folder).returncode == 0
    done = peas("verify", "till.py", "--set", "cap=59", "--fuzz", 500, cwd=folder)
    assert done.returncode == 1
    assert "pay(amount=51)" in done.stdout


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        ("--max-states=50", "the limit of 50 states"),
        ("--max-seconds=0.1", "the time limit"),
        ("--max-memory=1", "the limit of 1 MiB"),
    ],
)
def test_a_search_that_runs_out_is_inconclusive(peas, folder, limit, why):
    done = peas("verify", "endless.py", limit, cwd=folder)
    assert done.returncode == 3
    assert f"Nothing is proven: the search was stopped by {why}." in done.stdout


def test_ctrl_c_is_inconclusive(folder):
    command = [sys.executable, "-m", "peaslab", "verify", "endless.py", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        assert process.stderr.readline() == "searching\n"
        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate()[0])
    assert (process.returncode, found["verdict"]) == (3, "inconclusive")
    assert found["why"] == "the search was stopped by an interrupt"


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["freshness", "--without", "fresh-recrod"], "did you mean 'fresh-record'?"),
        (["freshness", "--faults", "lost,lte"], "'lte' is not a fault"),
        (["freshness", "--episodes", "9"], "expected 1 to 8"),
        (["freshness", "--max-states", "0"], "--max-states"),
        (["freshness", "--json", "--pytest"], "choose one"),
        (["freshness", "--faults", "all", "--save", "no/such/hole.json"], "hole.json"),
        (["nothing.py"], "no such file"),
    ],
)
def test_bad_usage_exits_4(peas, args, complaint):
    done = peas("verify", *args)
    assert done.returncode == 4
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_max_faults_narrows_the_search_and_says_so(peas):
    whole, narrow = (
        json.loads(
            peas(
                "verify", str(Path(__file__).parents[2] / "examples/refunds"), "--json", *more
            ).stdout
        )
        for more in ([], ["--max-faults", "1"])
    )
    assert (whole["bounds"]["maxFaults"], narrow["bounds"]["maxFaults"]) == (3, 1)
    assert narrow["transitions"] < whole["transitions"]


def test_a_story_hides_the_sensitive_fields_of_its_case(peas, tmp_path):
    source = (Path(__file__).parents[2] / "examples/budget.py").read_text()
    source = source.replace(
        "    budget: int\n", '    budget: int\n    pin: Sensitive[str] = "hush-hush"\n', 1
    )
    source = source.replace("Meta(gt=0)]\n", 'Meta(gt=0)]\n    memo: str = ""\n', 1)
    (tmp_path / "task.py").write_text(f"from peaslab import Sensitive\n{source}")
    told = peas("verify", "task.py", "--without", "within-budget", cwd=tmp_path).stdout
    assert '"pin": "[sensitive]"' in told
    assert 'memo: "[sensitive]"' in told  # The case's values are tried as arguments.
    assert "hush-hush" not in told
