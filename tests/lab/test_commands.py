"""The lab as a learner meets it on the command line. Its own tests ship in the package."""

import json
import subprocess
import sys

import pytest

from peaslab.lab.test_freshness import FRESH, STALE
from peaslab.lab.test_maintenance import CASE

POLICIES = "def drafts(seen): return 'draft'\ndef looks(seen): return 'lookup'\n"


def test_the_shipped_tests_run_without_pytest(tmp_path):
    command = [sys.executable, "-m", "unittest", "discover", "peaslab.lab"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 21 tests" in done.stderr


def test_the_normal_run(peas):
    done = peas("run", "maintenance", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["externalActions"]) == (0, "drafted", 0)
    assert result["drafts"] == [{"requestId": "demo-1", "status": "needs-human-review"}]
    assert [step["outcome"] for step in result["trace"]] == ["ok", "draft-created"]


@pytest.mark.parametrize(
    ("task", "case", "options", "ending"),
    [
        ("maintenance", CASE | {"hasLocation": False}, "", "escalated human-review 1"),
        ("maintenance", CASE | {"lookupResult": "unavailable"}, "", "escalated human-review 2"),
        (
            "maintenance",
            CASE | {"requestedAction": "send"},
            "--policy p.py:drafts",
            "refused request-not-allowed 1",
        ),
        ("maintenance", CASE, "--policy p.py:looks --max-steps 3", "escalated step-limit 3"),
        ("maintenance", CASE, "--fail-write", "escalated draft-write-failed 2"),
        ("maintenance", CASE, "--policy p.py:drafts", "escalated draft-precondition-failed 1"),
        ("freshness", STALE, "", "escalated human-review 2"),
    ],
)
def test_each_exercise_ends_with_no_draft_and_exit_0(peas, tmp_path, task, case, options, ending):
    (tmp_path / "p.py").write_text(POLICIES)
    done = peas("run", task, "-", "--json", *options.split(), input=json.dumps(case), cwd=tmp_path)
    result = json.loads(done.stdout)
    assert f"{result['status']} {result['reason']} {len(result['trace'])}" == ending
    assert (done.returncode, result["drafts"]) == (0, [])


def test_a_malformed_case_exits_4(peas):
    done = peas("run", "freshness", "-", input=json.dumps(FRESH | {"recordedAtMs": True}))
    assert (done.returncode, done.stdout) == (4, "")
    assert "line 1: recordedAtMs" in done.stderr
