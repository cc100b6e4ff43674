"""In a process of its own, so that a failure cannot hang the tests or leave them a signal."""

import subprocess
import sys

import pytest

from peaslab import InputError
from peaslab.simulation.timeout import time_limit

POLICIES = """\
import re, time

def spins(observation):
    while True: pass

def naps(observation):
    while True: time.sleep(0.01)

def retries(observation):
    while True:
        try: time.sleep(0.01)
        except Exception: pass

def swallows(observation):
    while True:
        try: time.sleep(0.01)
        except: pass

def swallows_in_a_helper(observation):
    return swallows(observation)

def answers_late(observation):
    try: naps(observation)
    except: return "lookup"

def blames_something_else(observation):
    try: naps(observation)
    except: raise ConnectionError

def sleeps(observation):
    time.sleep(10**6)

def sleeps_and_swallows(observation):
    while True:
        try: time.sleep(10**6)
        except: pass

def backtracks(observation):
    re.match("(a+)+$", "a" * 80 + "b")
"""

BATCH = """\
import signal, sys, threading, time
import policies
from peaslab import load_task, simulate
from peaslab.simulation.timeout import time_limit

timer, *names = sys.argv[1:]
if timer == "thread":
    vars(signal).pop("setitimer", None)
task = load_task("maintenance")
handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
for name in names:
    with time_limit(lambda seen: chosen(seen), 0.2) as limited:
        for chosen in getattr(policies, name), task.policy:
            print(name, simulate(task, policy=limited).reason)
            assert sys.gettrace() is None
time.sleep(0.2)  # A timer that is still running would end the process now.
assert handlers == {number: signal.getsignal(number) for number in handlers}
assert threading.active_count() == 1
"""

IN_PYTHON = [
    "spins",
    "naps",
    "retries",
    "swallows",
    "swallows_in_a_helper",
    "answers_late",
    "blames_something_else",
]
IN_C = ["sleeps", "sleeps_and_swallows", "backtracks"]


@pytest.mark.parametrize(("timer", "names"), [("signal", IN_PYTHON + IN_C), ("thread", IN_PYTHON)])
def test_an_endless_policy_times_out_and_the_next_case_runs(tmp_path, timer, names):
    (tmp_path / "policies.py").write_text(POLICIES)
    command = [sys.executable, "-c", BATCH, timer, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        f"{name} {reason}"
        for name in names
        for reason in ("policy-timeout", "human-review-required")
    ]


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_limit_that_would_never_fire_is_refused(seconds):
    with pytest.raises(InputError, match="above 0 seconds"), time_limit(print, seconds):
        pass
