import json
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
AIRLINE, REFUNDS = EXAMPLES / "airline", EXAMPLES / "refunds"
CHATS = AIRLINE / "chats.jsonl"
CLEAN, BLOCKED, _ = CHATS.read_text().splitlines()


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_line_for_each_transcript(peas):
    done = peas("audit", AIRLINE / "task.py", CHATS, "--json")
    clean, blocked, _ = lines(done)
    assert (done.returncode, done.stderr) == (1, "")
    assert clean == {"id": "insured", "calls": 2, "blocked": []}
    [call] = blocked["blocked"]
    keys = "call", "action", "guard", "reason", "outcome"
    assert [*map(call.get, keys)] == [
        1,
        "cancel_reservation",
        "may-cancel",
        "not-cancellable",
        "ok",
    ]


def test_nothing_blocked_exits_0(peas):
    assert peas("audit", AIRLINE, "-", input=CLEAN).returncode == 0


def test_a_transcript_that_was_followed_in_part_is_not_clean(peas):
    row = json.loads(CLEAN)
    row["messages"].append({"role": "tool", "tool_call_id": "unseen", "content": "Cancelled."})
    assert peas("audit", AIRLINE, "-", input=json.dumps(row)).returncode == 3


def test_one_id_cannot_have_two_requests(peas, tmp_path):
    rows = [{"id": "a", "hasLocation": has, "requestedAction": "send"} for has in (True, False)]
    (tmp_path / "requests.json").write_text(json.dumps(rows))
    done = peas("audit", "freshness", CHATS, "--requests", tmp_path / "requests.json")
    assert (done.returncode, done.stdout) == (4, "")
    assert "line 1, object 2: id: an earlier, different request" in done.stderr


def test_what_cannot_be_read_exits_4_after_the_rest(peas):
    text = f'{BLOCKED}\n{{"id": "odd", "messages": 1}}\n{CLEAN}'
    done = peas("audit", AIRLINE, "missing.json", "-", "--json", input=text)
    assert done.returncode == 4
    assert [(line["id"], "blocked" in line) for line in lines(done)] == [
        ("missing.json", False),
        ("insistent", True),
        ("odd", False),
        ("insured", True),
    ]
    assert "<stdin>, line 2: messages: expected array | null, got int" in done.stderr


def test_a_log_cannot_drive_the_terminal(peas):
    row = json.loads(BLOCKED.replace("cancel_reservation", "\\u001b[2J"))
    text = json.dumps(row | {"id": "\x1b[1A", "meta": {"model": "\x1b[31m"}})
    done = peas("audit", AIRLINE, "-", "--by", "meta.model", input=text)
    assert "\x1b" not in done.stdout
    assert "\\x1b[31m" in done.stdout


def test_two_versions_each_keep_their_own_modules(peas, tmp_path):
    shutil.copytree(AIRLINE, tmp_path / "old", ignore=shutil.ignore_patterns("__pycache__"))
    guards = tmp_path / "old/guards.py"
    guards.write_text(guards.read_text().replace("hours=24", "days=30"))
    done = peas("audit", AIRLINE, CHATS, "--baseline", tmp_path / "old", "--json")
    counts = [(len(line["blocked"]), len(line["baseline"]["blocked"])) for line in lines(done)]
    assert counts == [(0, 0), (1, 0), (1, 1)]
    done = peas("audit", tmp_path / "old", CHATS, "--baseline", AIRLINE)
    assert "0 newly blocked and 1 no longer blocked" in done.stdout


@pytest.mark.parametrize("task", [REFUNDS, "freshness"])
def test_a_simulation_is_blocked_just_where_it_was(peas, task):
    cases = task / "cases.csv" if task is REFUNDS else EXAMPLES / "smollm2/cases.jsonl"
    ran = peas("run", task, cases, "--json")
    done = peas("audit", task, "-", "--cases", cases, "--json", input=ran.stdout)
    overruled = [
        [
            s["step"] - 1
            for s in line["trace"]
            if s["enforced"] != s["proposed"] and s.get("guard") != "large-refund"
        ]
        for line in lines(ran)
    ]
    assert any(overruled)
    assert [[call["call"] for call in line["blocked"]] for line in lines(done)] == overruled


def test_a_live_run_with_its_requests(peas, tmp_path):
    requests = REFUNDS / "requests.csv"
    ran = peas("live", REFUNDS, requests, "--tools", REFUNDS / "tools.py", "--json", cwd=tmp_path)
    assert peas("audit", REFUNDS, "-", input=ran.stdout).returncode == 4
    options = "--requests", requests, "--shared-limits", "--json"
    done = peas("audit", REFUNDS, "-", *options, input=ran.stdout)
    for key, outcome in (("blocked", "blocked"), ("asked", "waiting")):
        was = [sum(step["outcome"] == outcome for step in line["trace"]) for line in lines(ran)]
        assert [len(line.get(key, ())) for line in lines(done)] == was


@pytest.mark.parametrize("option", [("--now", "soon"), ("--failed", "("), ("--by", '"')])
def test_a_bad_option(peas, option):
    done = peas("audit", AIRLINE, CHATS, *option)
    assert (done.returncode, done.stdout) == (4, "")
    assert "Traceback" not in done.stderr
