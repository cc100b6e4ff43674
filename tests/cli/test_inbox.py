import json
import sys
from pathlib import Path

import pytest

from peaslab import load_task
from peaslab.live import Runtime

EVIL = "\x1b[2J\x9b\r\nforged\u202e"


def lost(call):
    raise ConnectionError(f"reset {call.args.order}")


@pytest.fixture
def run(tmp_path, place, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    task = load_task(Path(__file__).parents[1] / "live" / "till.py")
    tools = {
        "lookup": lambda call: {"id": call.args.order, "closed": False},
        "pay": lost,
        "refund": lambda call: {"amount": call.args.amount},
    }
    with Runtime(task, tools, place) as runtime:
        yield lambda id, todo, order="A": runtime.run({"id": id, "todo": [todo], "order": order})


def test_the_list_has_the_oldest_first_and_says_why(peas, run):
    unknown, asking = run("b", "pay 10").ticket, run("a", "refund 60").ticket
    run("c", "refund 10")
    items = [json.loads(line) for line in peas("inbox", "--json").stdout.splitlines()]
    assert [(item["ticket"], item["key"]) for item in items] == [
        (unknown, "till:b:1"),
        (asking, None),
    ]
    text = peas("inbox", "--limit", 1).stdout
    assert "outcome-unknown: ConnectionError" in text
    assert asking not in text
    assert text.endswith("There are more; raise --limit.\n")


def test_an_approval_is_recorded_with_who_gave_it(peas, run):
    ticket = run("a", "refund 60").ticket
    assert 'refund {"order": "A", "amount": 60}' in peas("inbox", "show", ticket).stdout
    done = peas("inbox", "approve", ticket, "--by", "reviewer", "--note", "Checked.")
    assert (done.returncode, "approved by reviewer" in done.stdout) == (0, True)
    assert "its next run (approved by reviewer)" in peas("inbox").stdout
    assert run("a", "refund 60").status == "closed"
    shown = json.loads(peas("inbox", "--json", "show", "a").stdout)
    assert [(a["kind"], a["by"], a["note"]) for a in shown["answers"]] == [
        ("approved", "reviewer", "Checked.")
    ]
    assert (shown["status"], shown["waiting"]) == ("closed", None)
    assert peas("inbox").stdout == "Nothing is waiting.\n"


def test_a_rejection_reaches_the_agent(peas, run):
    peas("inbox", "reject", run("a", "refund 60").ticket, "--note", "Too much.")
    assert run("a", "refund 60").trace[1].message == "Too much."


@pytest.mark.parametrize(
    ("words", "outcome"),
    [(["--acted", "--result", '{"amount": 10}'], "ok"), (["--did-not-act"], "failed")],
)
def test_an_unknown_outcome_is_settled(peas, run, words, outcome):
    assert peas("inbox", "settle", run("a", "pay 10").ticket, *words).returncode == 0
    assert run("a", "pay 10").trace[1].outcome == outcome


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["approve", "asking"], "an answer goes to the ticket"),
        (["approve", "{unknown}"], "is waiting to be settled"),
        (["approve", "{asking}", "--by", " "], "needs the name"),
        (["approve", "{asking}", "--by", EVIL], "as plain text"),
        (["approve", "{asking}", "--note", "\udcff"], "cannot be stored"),
        (["approve", "done"], "is not waiting for anybody"),
        (["settle", "{asking}", "--did-not-act"], "is waiting to be approved or rejected"),
        (["settle", "{unknown}"], "give --acted"),
        (["settle", "{unknown}", "--acted"], "needs the result"),
        (["settle", "{unknown}", "--acted", "--result", "NaN"], "not valid JSON"),
        (["show", "9" * 30 + "-0123456789"], "has no episode or ticket"),
        (["show", "\udcff"], "is not valid text"),
        (["--journal", "other.db"], "other.db: there is no journal here"),
    ],
)
def test_a_mistake_changes_nothing(peas, run, words, message):
    todos = {"asking": "refund 60", "unknown": "pay 10", "done": "refund 1"}
    before = {id: run(id, todo).ticket for id, todo in todos.items()}
    done = peas("inbox", *[word.format(**before) for word in words])
    assert (done.returncode, done.stdout) == (4, "")
    assert message in done.stderr
    assert {id: run(id, todo).ticket for id, todo in todos.items()} == before
    assert not Path("other.db").exists()


def test_hostile_text_stays_text(peas, run):
    ticket = run(EVIL, "pay 10", EVIL).ticket
    settle = ["settle", ticket, "--did-not-act", "--by", "reviewer", "--note", EVIL]
    for words in ([], ["show", ticket], settle, ["show", ticket], ["approve", EVIL]):
        done = peas("inbox", *words)
        assert "\\x1b[2J" in done.stdout + done.stderr
        assert all(line.isprintable() for line in (done.stdout + done.stderr).split("\n"))
        assert "\nforged" not in done.stdout + done.stderr


def test_by_default_nobody_approves_what_they_submitted(peas, run):
    till = Path(__file__).parents[1] / "live" / "till.py"
    assert peas("inbox", "submit", till, "-", input='{"id": "a", "todo": ["pay 60"]}').stdout
    ticket = run("a", "pay 60").ticket
    assert "somebody else must answer" in peas("inbox", "approve", ticket).stderr
    assert peas("inbox", "approve", ticket, "--by", "ada").returncode == 0


def test_a_moved_journal_lists_no_stale_tickets(peas, run):
    run("a", "pay 60")
    assert peas("journal", "copy", "new.db").returncode == 0
    assert "it has moved; use new.db" in peas("inbox").stderr
