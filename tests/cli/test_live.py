import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TASK = Path(__file__).parents[1] / "live" / "till.py"

TOOLS = """
import json, time
from pathlib import Path
from peaslab import Failed

def lookup(call):
    print("looking")
    return {"id": call.args.order, "closed": False}

async def refund(call):
    raise Failed(call.args.order)

def pay(call):
    Path("reached").touch()
    while call.args.order == "slow" and not Path("go").exists():
        time.sleep(0.005)
    with open("paid", "a") as paid:
        paid.write(f"{call.args.amount}\\n")
    return {"amount": call.args.amount}
"""


def lines(*todos, order="A"):
    rows = [{"id": f"t{n}", "todo": [todo], "order": order} for n, todo in enumerate(todos)]
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def statuses(stdout):
    return [json.loads(line)["status"] for line in stdout.splitlines()]


def paid():
    return list(map(int, Path("paid").read_text().split())) if Path("paid").exists() else []


def until_reached():
    deadline = time.monotonic() + 60
    while not Path("reached").exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def live(peas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tools.py").write_text(TOOLS)
    return lambda *args, **options: peas("live", TASK, "--tools", "tools.py", *args, **options)


@contextmanager
def started(*args):
    with subprocess.Popen(
        [sys.executable, "-m", "peaslab", "live", TASK, "--tools", "tools.py", "--json", *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job starts with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process):
    process.send_signal(signal.SIGINT)
    assert any(line.startswith("Stopping once the calls") for line in process.stderr)


def test_results_come_in_input_order_and_only_they_reach_stdout(live):
    todos = [f"pay {n % 2 * 59 + 1}" for n in range(20)]
    done = live("-", "--json", "--concurrency", 8, input=lines(*todos))
    assert (done.returncode, statuses(done.stdout)) == (2, ["closed", "waiting"] * 10)
    assert done.stderr.count("looking") == 20


def test_with_no_file_the_unfinished_episodes_go_on(live, peas):
    first = live("-", input=lines("pay 1", "pay 60"))
    assert "t1: waiting (approval-required)" in first.stdout
    assert "1 waiting for a person" in first.stdout
    peas("inbox", "approve", json.loads(peas("inbox", "--json").stdout)["ticket"])
    done = live("--json")
    assert (done.returncode, statuses(done.stdout), paid()) == (0, ["closed"], [1, 60])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"id": "x"}\n{"id": "y", "tod": []}', "b.jsonl, line 2: tod: unknown field"),
        ('{"id": "x"}\n{"id": ', "b.jsonl, line 2"),
        ('{"id": ""}', "b.jsonl, line 1: id: expected a string of 1 to 256"),
        ('{"id": "t0"}', "b.jsonl, line 1: id: an earlier, different request has the id 't0'"),
        ('{"id": "old", "order": "B"}', "b.jsonl, line 1: id: the journal has a different request"),
        (None, "b.jsonl: no such file"),
    ],
)
def test_a_bad_file_runs_nothing(live, second, message):
    live("-", input='{"id": "old"}')
    Path("a.jsonl").write_text(lines("pay 1"))
    if second:
        Path("b.jsonl").write_text(second)
    done = live("a.jsonl", "b.jsonl", "--json")
    assert (done.returncode, done.stdout, paid()) == (4, "", [])
    assert done.stderr.startswith(f"Error: {message}")


def test_a_request_twice_in_a_file_runs_once(live):
    Path("a.jsonl").write_text(lines("pay 1") * 8)
    done = live("a.jsonl", "--json", "--concurrency", 8)
    assert (statuses(done.stdout), paid()) == (["closed"] * 8, [1])


def test_a_stream_stops_at_its_bad_line(live):
    first, last = lines("pay 1", "pay 2").splitlines()
    done = live("-", "--json", input=f'{first}\n{{"id": "t0"}}\n{last}')
    assert (done.returncode, statuses(done.stdout), paid()) == (4, ["closed"], [1])
    assert "<stdin>, line 2: id: the journal has a different request" in done.stderr


def test_a_policy_that_hangs_is_timed_out(live):
    Path("hang.py").write_text("def policy(facts):\n    while True: pass")
    done = live("-", "--json", "--policy", "hang.py", "--policy-timeout", 0.1, input=lines("", ""))
    assert [json.loads(line)["reason"] for line in done.stdout.splitlines()] == [
        "policy-timeout"
    ] * 2


def test_hostile_text_stays_text(live):
    evil = "\x1b[2J\x9b\r\nt9: closed\u202e"
    done = live("-", input=json.dumps({"id": evil, "todo": ["refund 1"], "order": evil}))
    assert "\\x1b[2J" in done.stdout
    assert all(line.isprintable() and line[:2] != "t9" for line in done.stdout.split("\n"))


@pytest.mark.parametrize("source", ["a.jsonl", "-"])
def test_ctrl_c_sees_the_call_out_and_starts_no_other(live, source):
    Path("a.jsonl").write_text(requests := lines("pay 1", "pay 2", order="slow"))
    with started(source) as process:
        process.stdin.write(requests)
        process.stdin.flush()
        until_reached()
        interrupt(process)
        Path("go").touch()
        assert (process.wait(60), process.stderr.read().strip()) == (130, "Interrupted.")
    assert paid() == [1]
    assert (statuses(live("a.jsonl", "--json").stdout), paid()) == (["closed"] * 2, [1, 2])


def test_a_second_ctrl_c_leaves_at_once_and_the_call_unknown(live):
    Path("a.jsonl").write_text(lines("pay 1", order="slow"))
    with started("a.jsonl") as process:
        until_reached()
        interrupt(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert json.loads(live("a.jsonl", "--json").stdout)["reason"] == "outcome-unknown"


def test_a_closed_pipe_stops_quietly_and_loses_nothing(live):
    Path("a.jsonl").write_text(lines(*["pay 1"] * 100))
    with started("a.jsonl") as process:
        process.stdout.close()
        assert process.wait(60) == 130
        assert set(process.stderr.read().split()) == {"looking"}
    assert len(paid()) < 100
    assert (statuses(live("a.jsonl", "--json").stdout), paid()) == (["closed"] * 100, [1] * 100)


def test_a_named_pipe_is_read_once(live):
    os.mkfifo("pipe")
    with started("pipe") as process:
        Path("pipe").write_text(lines("pay 1"))
        assert statuses(process.communicate(timeout=60)[0]) == ["closed"]
