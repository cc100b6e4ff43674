import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

REFUNDS = Path(__file__).parents[2] / "examples/refunds"
CASE = {"id": "a", "hasLocation": True, "lookupResult": "ok", "requestedAction": "prepare-draft"}


def lines(*changes, base=CASE):
    return "".join(json.dumps(base | change) + "\n" for change in changes)


def results(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def endings(done):
    return [(result["status"], result["reason"]) for result in results(done)]


@pytest.fixture
def policy(tmp_path):
    """Writes a policy with this body, which starts on line 5, and gives the option that uses it."""

    def write(*body):
        head = "import sys, time\nfrom peaslab.policies import Proposal\n"
        head += "from peaslab.lab import baseline\n"
        (tmp_path / "agent.py").write_text(head + "\n    ".join(["def act(seen):", *body]))
        return f"--policy={tmp_path / 'agent.py'}:act"

    return write


def test_with_no_file_the_demo_runs(peas):
    done = peas("run", "maintenance")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "demo-1: drafted (human-review-required)",
        "  step  proposed  enforced  outcome",
        "  1     lookup    lookup    ok",
        "  2     draft     draft     draft-created",
        '  drafts: [{"requestId":"demo-1","status":"needs-human-review"}]',
    ]


def test_a_trace_shows_what_was_proposed_beside_what_was_enforced(peas):
    done = peas("run", "freshness", "-", input=lines({"checkedAtMs": 60_001, "recordedAtMs": 0}))
    assert done.returncode == 0
    assert re.search(r"2 +draft +escalate .* freshness-stale \(guard fresh-record\)", done.stdout)


def test_json_has_a_line_for_each_case_in_input_order(peas, tmp_path):
    (tmp_path / "one.json").write_text(json.dumps([CASE | {"id": "z"}, CASE | {"id": "y"}]))
    (tmp_path / "two.csv").write_text(",".join(CASE) + "\nw,false,ok,send\n")
    files = ["one.json", "-", "two.csv"]
    done = peas("run", "maintenance", *files, "--json", input=lines({"id": "x"}), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [result["id"] for result in results(done)] == ["z", "y", "x", "w"]
    keys = {"id", "status", "reason", "trace", "externalActions", "drafts"}
    assert all(result.keys() == keys for result in results(done))


def test_a_long_batch_shows_its_first_traces_its_failures_and_a_summary(peas):
    cases = [{"id": f"c{n}", "expect": "drafted"} for n in range(14)]
    text = lines(*cases, {"id": "odd", "hasLocation": False, "expect": "drafted"})
    done = peas("run", "maintenance", "-", input=text)
    assert done.returncode == 1
    assert re.findall(r"^(\w+): ", done.stdout, re.M) == [*(f"c{n}" for n in range(10)), "odd"]
    assert '  FAILED status: expected "drafted", got "escalated"\n' in done.stdout
    assert done.stdout.splitlines()[-5:] == [
        "15 cases (4 traces not shown; --all shows them)",
        "  14  drafted    human-review-required",
        "  1   escalated  human-review",
        "14 of 15 as expected",
        "1 FAILED",
    ]
    assert peas("run", "maintenance", "-", "--all", input=text).stdout.count("proposed") == 15


@pytest.mark.parametrize(
    ("expect", "code", "missed"),
    [("escalated", 0, None), ({"drafts": 1}, 1, ["drafts: expected 1, got 0"])],
)
def test_expectations_decide_the_exit_code(peas, expect, code, missed):
    text = lines({"hasLocation": False, "expect": expect}, {})
    done = peas("run", "maintenance", "-", "--json", input=text)
    assert done.returncode == code
    assert [result.get("missed") for result in results(done)] == [missed, None]


def test_a_broken_rule_exits_1(peas, tmp_path):
    source = "from peaslab import load_task\ntask = load_task('freshness').without('fresh-record')"
    (tmp_path / "task.py").write_text(source)
    stale = lines({"checkedAtMs": 60_001, "recordedAtMs": 0})
    done = peas("run", tmp_path, "-", input=stale)
    assert done.returncode == 1
    assert "FAILED the rule drafts-are-fresh was broken" in done.stdout
    done = peas("run", tmp_path, "-", "--json", input=stale)
    assert (done.returncode, results(done)[0]["brokenRules"]) == (1, ["drafts-are-fresh"])


def test_a_bad_case_exits_4_after_the_good_ones(peas, tmp_path):
    (tmp_path / "cases.jsonl").write_text(lines({}, {"hasLocation": "true"}, {}))
    done = peas("run", "maintenance", "cases.jsonl", "--json", cwd=tmp_path)
    assert (done.returncode, len(results(done))) == (4, 1)
    assert re.fullmatch(
        r"Error: cases\.jsonl\D+2\W+hasLocation: expected bool, got str\n"
        r"Stopped there, after 1 case\.\n",
        done.stderr,
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.csv"], "absent.csv"),
        (["empty.jsonl"], "empty.jsonl"),
        (["--max-steps", "0"], "--max-steps"),
        (["--max-steps", "21"], "max_steps=21: expected int <= 20"),
        (["--max-steps", "2.5"], "--max-steps"),
        (["--set", "max_age_ms=0"], "max_age_ms=0: expected int >= 1"),
        (["--set", "max_age=5"], "no parameter 'max_age'; did you mean 'max_age_ms'?"),
        (["--policy", "absent.py:act"], "absent.py: no such file"),
        (["--policy", "os:sep"], "policy must be a function of (observation[, refusal])"),
        (["--policy-timeout", "0"], "--policy-timeout"),
        (["--policy-timeout", "nan"], "nan"),
    ],
)
def test_bad_input_exits_4(peas, tmp_path, args, message):
    (tmp_path / "empty.jsonl").touch()
    done = peas("run", "freshness", *args, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (4, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("args", "ending", "drafts"),
    [
        (["--max-steps", "1"], ("escalated", "step-limit"), 0),
        (["--max-steps", "20"], ("drafted", "human-review-required"), 1),
        (["--set", "maxAgeMs=499"], ("escalated", "human-review"), 0),
        (["--set", "maxAgeMs=500"], ("drafted", "human-review-required"), 1),
        (["--fail-write"], ("escalated", "draft-write-failed"), 0),
    ],
)
def test_options(peas, args, ending, drafts):
    case = lines({"checkedAtMs": 500, "recordedAtMs": 0})
    done = peas("run", "freshness", "-", "--json", *args, input=case)
    assert (done.returncode, endings(done)) == (0, [ending])
    assert len(results(done)[0]["drafts"]) == drafts


def test_a_cases_own_answer_beats_the_option(peas):
    text = lines({}, {"answer": "reject"}, base={"id": "a", "paid": 100, "asked": 80})
    done = peas("run", REFUNDS, "-", "--json", "--answer", "approve", input=text)
    assert [result["refunded"] for result in results(done)] == [80, 0]


@pytest.mark.parametrize(
    ("line", "reason", "message"),
    [
        ("1 / 0", "policy-error", "ZeroDivisionError: division by zero"),
        ("sys.exit(2)", "policy-error", "SystemExit: 2"),
        ("raise ValueError('\\ud800')", "policy-error", "ValueError: \\ud800"),
        ("while True: pass", "policy-timeout", "no answer within 0.3 s"),
        ("time.sleep(10**6)", "policy-timeout", "no answer within 0.3 s"),
    ],
)
def test_the_batch_outlives_a_bad_policy(peas, policy, line, reason, message):
    option = policy("if not seen.has_location:", f"    {line}", "return baseline(seen)")
    text = lines({"hasLocation": False}, {})
    done = peas("run", "maintenance", "-", "--json", option, "--policy-timeout=0.3", input=text)
    assert (done.returncode, done.stderr) == (0, "")
    assert endings(done) == [("escalated", reason), ("drafted", "human-review-required")]
    assert results(done)[0]["message"] == f"{message} (agent.py, line 6)"


def test_an_endless_policy_is_stopped_by_default(peas, policy):
    assert peas("run", "maintenance", policy("while True: pass")).stdout.splitlines()[:2] == [
        "demo-1: escalated (policy-timeout)",
        "  no answer within 5 s (agent.py, line 5)",
    ]


def test_what_a_policy_prints_stays_out_of_the_json(peas, policy):
    done = peas("run", "maintenance", "--json", policy("print('hm')", "return 'refuse'"))
    assert (endings(done), done.stderr) == ([("refused", "policy-refusal")], "hm\n")


def on_a_terminal(*args, stdout=None):
    """Runs `peas run` on a pty, where nothing strips escape sequences, and gives what it shows."""
    screen, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "300", "PYTHONUTF8": "1"}
    command = [sys.executable, "-m", "peaslab", "run", *args]
    shown = b""
    with subprocess.Popen(command, stdout=stdout or terminal, stderr=terminal, env=env) as process:
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


NASTY = "\x1b[2J\x1b]0;x\x07\x9b2J\u202e\r\nforged"


@pytest.mark.parametrize(
    "line",
    [
        f"return {NASTY!a}",
        f"return Proposal('refund', {NASTY!a})",
        f"return Proposal('lookup', {{'order': {NASTY!a}}})",
        f"return Proposal('lookup', {{{NASTY!a}: 1}})",
        f"raise ValueError({NASTY!a})",
    ],
    ids=["name", "raw", "argument", "key", "error"],
)
def test_escape_sequences_in_ids_and_proposals_stay_text(policy, tmp_path, line):
    (tmp_path / "case.json").write_text(json.dumps({"id": NASTY, "paid": 1, "asked": 1}))
    shown = on_a_terminal(REFUNDS, tmp_path / "case.json", policy(line), "--max-steps=1")
    text = re.sub(r"\x1b\[\d+m", "", shown).split("\r\n")  # Without our own colours.
    assert all(row.isprintable() and not row.startswith("forged") for row in text)
    assert sum("[2J" in row for row in text) >= 2


def test_long_work_at_a_terminal_has_a_progress_bar_that_leaves_no_trace(policy, tmp_path):
    (tmp_path / "cases.jsonl").write_text(lines(*[{}] * 3))
    slow = policy("time.sleep(0.55)", "return 'refuse'")
    with (tmp_path / "out").open("w") as out:
        shown = on_a_terminal("maintenance", tmp_path / "cases.jsonl", "--json", slow, stdout=out)
    assert re.search(r"3 cases.*100%", shown)
    assert "\x1b[?25h" in shown.rpartition("\x1b[?25l")[2]  # The cursor is back.
    assert shown.endswith("\x1b[2K")  # The bar's line is wiped.
    printed = (tmp_path / "out").read_text().splitlines()
    assert [json.loads(line)["status"] for line in printed] == ["refused"] * 3


def test_there_is_no_progress_bar_in_a_pipe(peas, policy):
    slow = policy("time.sleep(0.55)", "return 'refuse'")
    done = peas("run", "maintenance", "-", "--json", slow, input=lines({}, {}))
    assert (len(results(done)), done.stderr) == (2, "")


def test_a_program_that_a_policy_starts_cannot_print_among_the_results(peas, tmp_path):
    policy = "import os\n\ndef policy(seen):\n    os.system('echo noise')\n    return 'refuse'\n"
    (tmp_path / "noisy.py").write_text(policy)
    done = peas("run", "maintenance", "--policy", "noisy.py", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["status"] == "refused"
    assert "noise" in done.stderr
