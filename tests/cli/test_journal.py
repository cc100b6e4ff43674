import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from peaslab import load_task
from peaslab.live import Runtime

DAY_MS = 86_400_000


def fill(folder, clock_error_ms=0, status="ok"):
    def now():
        return time.time_ns() // 1_000_000 + clock_error_ms

    def lookup(call):
        age = {"new": 0, "old": 30_000}[call.request.id]
        return {"status": status, "recordedAtMs": now() - age}

    tools = {"lookup": lookup, "draft": lambda call: None}
    with Runtime(load_task("freshness"), tools, folder / "peas.db", clock=now) as runtime:
        for id in ("new", "old"):
            runtime.run({"id": id, "hasLocation": True, "requestedAction": "prepare-draft"})


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def dump(folder):
    with closing(sqlite3.connect(folder / "peas.db")) as db:
        return list(db.iterdump())


@pytest.fixture
def journal(peas, tmp_path):
    return lambda *args: peas("journal", *args, cwd=tmp_path)


def test_replay_lists_what_differs_and_writes_nothing(journal, tmp_path):
    fill(tmp_path)
    before = dump(tmp_path)
    same = journal("replay", "freshness")
    assert (same.returncode, same.stdout.splitlines()) == (
        0,
        [
            "0 of 4 decisions in 2 episodes would differ.",
            "The world allows all that the tools did.",
        ],
    )
    done = journal("replay", "freshness", "--set", "max_age_ms=20000", "--json")
    difference, summary = lines(done.stdout)
    assert done.returncode == 1
    assert (difference["id"], difference["step"]) == ("old", 2)
    assert difference["was"]["enforced"]["name"] == "draft"
    assert difference["now"]["reason"] == "freshness-stale"
    assert summary == {
        "kind": "summary",
        "episodes": 2,
        "decisions": 4,
        "differences": 1,
        "pruned": 0,
        "surprises": 0,
    }
    assert dump(tmp_path) == before


def test_a_result_that_the_world_lacks_fails_and_a_short_search_is_inconclusive(journal, tmp_path):
    fill(tmp_path, status="conflict")
    (tmp_path / "narrow.py").write_text(
        "from peaslab import replace\n"
        "from peaslab.lab import freshness\n"
        "base = freshness.task()\n"
        "task = replace(base, world=replace(base.world, cases=base.world.cases[:1]))\n"
    )
    done = journal("replay", "narrow.py")
    assert (done.returncode, done.stdout.splitlines()[1:]) == (
        1,
        [
            "The world says this cannot happen:",
            '  lookup returned Record(status="conflict", recorded_at_ms=int)',
            "    2 times, first in new; its model never does",
        ],
    )
    short = journal("replay", "narrow.py", "--max-states", "1")
    assert (short.returncode, short.stdout.splitlines()[1]) == (3, "Not checked:")


def test_prune_exports_by_default_and_only_what_is_old(journal, tmp_path):
    fill(tmp_path, -3 * DAY_MS)
    everything = journal("export").stdout
    assert [(line["format"], line["id"]) for line in lines(everything)] == [(1, "new"), (1, "old")]
    for cut in (["--older-than", "4d"], ["--before", "2001-01-01"]):
        assert lines(journal("prune", *cut, "--json").stdout)[0]["pruned"] == 0
    assert list(tmp_path.glob("*.jsonl")) == []

    (told,) = lines(journal("prune", "--older-than", "2d", "--json").stdout)
    assert told["pruned"] == 2
    assert (tmp_path / told["export"]).read_text() == everything
    assert os.name != "posix" or (tmp_path / told["export"]).stat().st_mode & 0o077 == 0
    assert [line["history"] for line in lines(journal("export").stdout)] == [[], []]


def test_no_export_keeps_no_copy(journal, tmp_path):
    fill(tmp_path)
    done = journal("prune", "--before", "9999-01-01T00:00+02:00", "--no-export")
    assert done.stdout == "Pruned 2 episodes that ended before 9998-12-31 22:00:00 UTC.\n"
    assert list(tmp_path.glob("*.jsonl")) == []


def test_a_journal_from_the_future_works_once_the_clock_is_accepted(journal, tmp_path):
    fill(tmp_path, 400 * DAY_MS)
    refused = journal("prune", "--older-than", "1d")
    assert refused.returncode == 4
    assert "peas journal accept-clock" in refused.stderr
    assert journal("accept-clock").returncode == 0
    tools = {"lookup": lambda call: None, "draft": lambda call: None}
    with Runtime(load_task("freshness"), tools, tmp_path / "peas.db") as runtime:
        assert runtime.journal.clock() < time.time() * 1000 + DAY_MS


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["replay", "maintenance"], "no history of the task 'maintenance'"),
        (["replay", "freshness", "--journal", "none.db"], "none.db: there is no journal here"),
        (["export", "peas.db"], "File exists: 'peas.db'"),
        (["prune", "--older-than", "0s", "--export", "peas.db"], "File exists: 'peas.db'"),
        (["prune", "--older-than", "0s", "--export", "no/old.jsonl"], "no/old.jsonl"),
        (["prune"], "give either --before or --older-than"),
        (["prune", "--older-than", "90"], "such as 90d; got '90'"),
        (["prune", "--before", "yesterday"], "got 'yesterday'"),
        (["prune", "--older-than", "0s", "--export", "a", "--no-export"], "give either --export"),
    ],
)
def test_bad_input_changes_nothing(journal, tmp_path, args, complaint):
    fill(tmp_path)
    before = dump(tmp_path)
    done = journal(*args)
    assert (done.returncode, done.stdout) == (4, "")
    assert complaint in done.stderr
    assert dump(tmp_path) == before
